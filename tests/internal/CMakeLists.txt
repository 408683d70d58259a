# Tests of what no result shows. They use the headers in src/, and so need the static library.

add_executable(test_lookahead test_lookahead.c)
target_include_directories(test_lookahead PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_include_directories(test_lookahead SYSTEM PRIVATE ${CMOCKA_INCLUDE_DIR})
target_link_libraries(test_lookahead PRIVATE kilnn_static ${CMOCKA_LIBRARY})
kilnn_register_test(internal.lookahead test_lookahead)
