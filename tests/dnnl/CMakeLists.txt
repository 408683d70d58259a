# The drop-in beside the real oneDNN. Each test_NAME.c loads both, and links to neither.

enable_language(CXX)
find_library(KILNN_REAL_DNNL dnnl PATHS ${KILNN_DNNL_ROOT} PATH_SUFFIXES lib lib64
  NO_DEFAULT_PATH REQUIRED)
cmake_path(GET KILNN_REAL_DNNL PARENT_PATH real_folder)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
add_library(dnnl_test_support STATIC ${support_sources})
target_include_directories(dnnl_test_support SYSTEM PUBLIC ${KILNN_DNNL_ROOT}/include)
target_compile_definitions(dnnl_test_support PRIVATE
  REAL_DNNL="${KILNN_REAL_DNNL}" OUR_DNNL="$<TARGET_FILE:kilnn_dnnl>")
target_link_libraries(dnnl_test_support PUBLIC test_support ${CMAKE_DL_LIBS})
add_dependencies(dnnl_test_support kilnn_dnnl)

# A sanitizer or oneTBB would load the system's libstdc++, which may be too old for the real oneDNN.
if((KILNN_SANITIZE OR KILNN_TEST_POOL STREQUAL tbb) AND EXISTS ${real_folder}/libstdc++.so.6)
  target_link_libraries(dnnl_test_support INTERFACE
    -Wl,--push-state,--no-as-needed ${real_folder}/libstdc++.so.6 -Wl,--pop-state)
endif()

file(GLOB test_sources CONFIGURE_DEPENDS test_*.c)
foreach(source ${test_sources})
  cmake_path(GET source STEM name)
  string(REGEX REPLACE "^test_" "" name ${name})
  add_executable(test_dnnl_${name} ${source})
  target_link_libraries(test_dnnl_${name} PRIVATE dnnl_test_support)
  kilnn_register_test(dnnl.${name} test_dnnl_${name})
endforeach()

# Users' programs, built against the real library and with no path to it.
if(NOT KILNN_SANITIZE)
  add_executable(dnnl_user_c programs/convolve.c)
  add_executable(dnnl_user_cxx programs/train.cpp)
  add_executable(dnnl_user_habits programs/habits.cpp)
  target_compile_options(dnnl_user_habits PRIVATE -O0) # most of dnnl.hpp is slow to optimise
  foreach(program dnnl_user_c dnnl_user_cxx dnnl_user_habits)
    target_include_directories(${program} SYSTEM PRIVATE ${KILNN_DNNL_ROOT}/include)
    target_link_libraries(${program} PRIVATE ${KILNN_REAL_DNNL} m)
    target_link_options(${program} PRIVATE LINKER:--allow-shlib-undefined)
    set_target_properties(${program} PROPERTIES SKIP_BUILD_RPATH ON)
  endforeach()
  set_target_properties(dnnl_user_cxx dnnl_user_habits PROPERTIES CXX_STANDARD 17)
  # As conda links its programs: LD_LIBRARY_PATH does not override this kind of path.
  target_link_options(dnnl_user_habits PRIVATE LINKER:--disable-new-dtags,-rpath,${real_folder})
  foreach(check exports programs habits settings)
    add_test(NAME dnnl.installed_${check}
      COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/installed.sh ${check} ${PROJECT_BINARY_DIR}
              ${CMAKE_INSTALL_LIBDIR} ${KILNN_DNNL_ROOT}/include ${real_folder})
    set_tests_properties(dnnl.installed_${check} PROPERTIES ENVIRONMENT OMP_WAIT_POLICY=passive)
  endforeach()
endif()
