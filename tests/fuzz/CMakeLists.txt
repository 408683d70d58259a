# Each fuzz_NAME.c is a fuzzer, with any further sources in NAME/. With KILNN_FUZZ it is linked to
# libFuzzer; see scripts/fuzz. Otherwise it is the test fuzz.NAME, which replays:
#   seeds/NAME/     inputs to start from
#   seeds_NAME.sh   more of those, which it writes to the folder that it is given
#   findings/NAME/  inputs that once showed a fault

file(GLOB fuzzers CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} fuzz_*.c)
if(NOT KILNN_ONNX)
  list(REMOVE_ITEM fuzzers fuzz_onnx.c)
endif()

foreach(source ${fuzzers})
  cmake_path(GET source STEM program)
  string(REGEX REPLACE "^fuzz_" "" name ${program})
  file(GLOB parts CONFIGURE_DEPENDS ${name}/*.c)
  add_executable(${program} ${source} ${parts})
  target_include_directories(${program} PRIVATE .)
  target_link_libraries(${program} PRIVATE kilnn_static)
  if(KILNN_FUZZ)
    target_link_options(${program} PRIVATE -fsanitize=fuzzer)
    continue()
  endif()
  target_sources(${program} PRIVATE replay.c)

  file(GLOB inputs CONFIGURE_DEPENDS LIST_DIRECTORIES ON seeds/${name} findings/${name})
  set(maker ${CMAKE_CURRENT_SOURCE_DIR}/seeds_${name}.sh)
  set(made ${CMAKE_CURRENT_BINARY_DIR}/seeds/${name})
  if(EXISTS ${maker})
    file(MAKE_DIRECTORY ${made})
    list(APPEND inputs ${made})
    add_test(NAME fuzz.${name}.seeds COMMAND sh ${maker} ${made})
    set_tests_properties(fuzz.${name}.seeds PROPERTIES FIXTURES_SETUP seeds_${name})
  endif()
  add_test(NAME fuzz.${name} COMMAND ${program} ${inputs})
  set_tests_properties(fuzz.${name} PROPERTIES FIXTURES_REQUIRED seeds_${name}
                                               ENVIRONMENT "GOMP_SPINCOUNT=0;KMP_BLOCKTIME=0")
endforeach()
