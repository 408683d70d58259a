# Tests of what no result shows. They use the headers in src/, and so need the static library.

foreach(name arena lookahead)
  add_executable(test_${name} test_${name}.c)
  target_include_directories(test_${name} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_include_directories(test_${name} SYSTEM PRIVATE ${CMOCKA_INCLUDE_DIR})
  target_link_libraries(test_${name} PRIVATE kilnn_static ${CMOCKA_LIBRARY})
  kilnn_register_test(internal.${name} test_${name})
endforeach()
