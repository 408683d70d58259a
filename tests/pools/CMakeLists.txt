# The threads that the tests run on; see pool.h.

set(KILNN_TEST_POOL own CACHE STRING "The threads for the tests: own, posix or tbb")
include_directories(${PROJECT_SOURCE_DIR}/include ..)

add_library(own_pool OBJECT EXCLUDE_FROM_ALL own.c)
add_library(posix_pool OBJECT EXCLUDE_FROM_ALL posix.c)
if(KILNN_TEST_POOL STREQUAL tbb)
  find_package(TBB REQUIRED CONFIG)
  add_library(tbb_pool OBJECT EXCLUDE_FROM_ALL tbb.cpp)
  target_link_libraries(tbb_pool PUBLIC TBB::tbb)
endif()
target_link_libraries(test_support PRIVATE ${KILNN_TEST_POOL}_pool)
