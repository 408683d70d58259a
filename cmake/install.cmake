# Installation: the libraries, the headers, a CMake package and a pkg-config file.

include(CMakePackageConfigHelpers)

# The static library's users link to the OpenMP runtime that it was compiled for. Naming that
# runtime, and not the target OpenMP::OpenMP_C, serves projects that have not enabled C.
set(static_link_flags "")
if(KILNN_OPENMP AND MSVC)
  list(APPEND static_link_flags ${OpenMP_C_LIBRARIES})
elseif(KILNN_OPENMP)
  foreach(name IN LISTS OpenMP_C_LIB_NAMES)
    cmake_path(GET OpenMP_${name}_LIBRARY PARENT_PATH folder)
    if(NOT folder IN_LIST CMAKE_C_IMPLICIT_LINK_DIRECTORIES OR NOT name MATCHES "gomp|pthread")
      list(APPEND static_link_flags -L${folder})
    endif()
    list(APPEND static_link_flags -l${name})
  endforeach()
endif()
if(KILNN_ONNX)
  list(APPEND static_link_flags ${KILNN_PROTOBUF_C_LIBRARY})
endif()
list(APPEND static_link_flags ${CMAKE_THREAD_LIBS_INIT} ${math_library})
set_target_properties(kilnn_static PROPERTIES INTERFACE_LINK_LIBRARIES "${static_link_flags}")

if(NOT KILNN_INSTALL)
  return()
endif()

install(TARGETS kilnn kilnn_static EXPORT kilnn INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/kilnn TYPE INCLUDE)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/kilnn)
install(EXPORT kilnn NAMESPACE kilnn:: FILE kilnnConfig.cmake DESTINATION ${package_folder})
write_basic_package_version_file(kilnnConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/kilnnConfigVersion.cmake DESTINATION ${package_folder})

# The pkg-config file's paths start from its own folder, so an installed tree can be moved.
file(RELATIVE_PATH pc_to_include
  ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(JOIN static_link_flags " " pc_static_link_flags)
configure_file(${CMAKE_CURRENT_LIST_DIR}/kilnn.pc.in kilnn.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/kilnn.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
