# libdnnl.so.3: oneDNN's C ABI in one file, with kilnn linked into it.

set(headers ${KILNN_DNNL_ROOT}/include/oneapi/dnnl)
include(enumerators.cmake)
kilnn_list_enumerators(${CMAKE_CURRENT_BINARY_DIR}/enumerators.h
  ${headers}/dnnl_common_types.h ${headers}/dnnl_types.h)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(kilnn_dnnl SHARED ${sources})
target_include_directories(kilnn_dnnl PRIVATE . ${CMAKE_CURRENT_BINARY_DIR})
target_include_directories(kilnn_dnnl SYSTEM PRIVATE ${KILNN_DNNL_ROOT}/include)
target_compile_definitions(kilnn_dnnl PRIVATE DNNL_DLL DNNL_DLL_EXPORTS
  DROP_IN_RUNTIME=DNNL_RUNTIME_$<IF:$<BOOL:${KILNN_OPENMP}>,OMP,SEQ>)
target_link_libraries(kilnn_dnnl PRIVATE kilnn::kilnn_static)

# Creating a primitive is mostly copying structs, for which gcc's `rep movs` is slow to start.
if(KILNN_X86_64)
  target_compile_options(kilnn_dnnl PRIVATE $<$<C_COMPILER_ID:GNU>:-mstringop-strategy=libcall>)
endif()

# -Bsymbolic keeps our calls out of a real oneDNN in the same process. The library stays loaded,
# since threads free their scratch space through it when they end.
target_link_options(kilnn_dnnl PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
  LINKER:-Bsymbolic LINKER:-z,nodelete)

# A folder of its own, in the build tree too, so that it never hides a real oneDNN by accident.
set_target_properties(kilnn_dnnl PROPERTIES
  OUTPUT_NAME dnnl SOVERSION 3 C_VISIBILITY_PRESET hidden
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/kilnn-dnnl)
if(KILNN_INSTALL)
  install(TARGETS kilnn_dnnl LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/kilnn-dnnl)
endif()
