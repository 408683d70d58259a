# Offsets past 2^32, the growth of plans, and the stated limits. The tests named heavy.* need
# minutes and 9 GB, so only `ctest -C heavy` runs them, as `scripts/test large` does.

file(GLOB sources CONFIGURE_DEPENDS test_*.c)
add_library(large_support STATIC confine.c families.c)
target_link_libraries(large_support PUBLIC test_support)
foreach(source ${sources})
  cmake_path(GET source STEM program)
  add_executable(${program} ${source})
  target_link_libraries(${program} PRIVATE large_support)
endforeach()

# Further arguments are environment variables.
function(kilnn_register_heavy_test name program)
  add_test(NAME heavy.${name} COMMAND ${program} CONFIGURATIONS heavy)
  set_tests_properties(heavy.${name} PROPERTIES
    SKIP_RETURN_CODE 77 ENVIRONMENT "GOMP_SPINCOUNT=0;KMP_BLOCKTIME=0;${ARGN}")
endfunction()

kilnn_register_test(large.limits test_limits)
kilnn_register_heavy_test(limits "test_limits;heavy")
foreach(isa ${instruction_sets} ${extensions})
  kilnn_register_test(large.far_strides.${isa} test_far_strides KILNN_MAX_ISA=${isa})
  kilnn_register_test(large.growth.${isa} test_growth KILNN_MAX_ISA=${isa})
  kilnn_register_heavy_test(dense.${isa} test_dense KILNN_MAX_ISA=${isa})
  set_tests_properties(heavy.dense.${isa} PROPERTIES RUN_SERIAL ON)
endforeach()

# Every operation's random problems once more, with far strides in half of their tensors.
file(GLOB ops_sources CONFIGURE_DEPENDS ../ops/test_*.c)
foreach(source ${ops_sources})
  cmake_path(GET source STEM program)
  file(STRINGS ${source} has_random_problems REGEX for_each_seed)
  if(NOT has_random_problems)
    continue()
  endif()
  string(REGEX REPLACE "^test_" "far." name ${program})
  set(levels ${instruction_sets})
  if(program MATCHES "_dots$")
    list(APPEND levels ${extensions})
  endif()
  foreach(isa ${levels})
    kilnn_register_heavy_test(${name}.${isa} ${program} KILNN_MAX_ISA=${isa} KILNN_TEST_FAR=1)
  endforeach()
endforeach()
