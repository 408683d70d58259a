# Each fuzz_NAME.c is a fuzzer, with any further sources in NAME/. With KILNN_FUZZ it is linked to
# libFuzzer; see scripts/fuzz. Otherwise it is the test fuzz.NAME, which replays:
#   seeds/NAME/     inputs to start from
#   seeds_NAME.sh   more of those, which it writes to the folder that it is given
#   findings/NAME/  inputs that once showed a fault

file(GLOB fuzzers CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} fuzz_*.c)
if(NOT KILNN_ONNX OR APPLE) # whose linker has no --wrap
  list(REMOVE_ITEM fuzzers fuzz_onnx.c)
endif()
if(NOT KILNN_PROGRAMS)
  list(REMOVE_ITEM fuzzers fuzz_npy.c fuzz_suite.c)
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

# These two call the command's readers.
foreach(program fuzz_npy fuzz_suite)
  if(TARGET ${program})
    target_sources(${program} PRIVATE "$<FILTER:$<TARGET_OBJECTS:kilnn_cli>,EXCLUDE,/main[.]c[.]>")
    target_include_directories(${program} PRIVATE ${PROJECT_SOURCE_DIR}/cli)
    target_link_libraries(${program} PRIVATE m ${CMAKE_DL_LIBS})
  endif()
endforeach()

# This one shares the loader's parser, and puts onnx/budget.c before some of the library's functions.
if(TARGET fuzz_onnx)
  add_dependencies(fuzz_onnx kilnn_onnx_parser)
  target_include_directories(fuzz_onnx PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_include_directories(fuzz_onnx SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/generated
                                                      ${KILNN_PROTOBUF_C_INCLUDE_DIR})
  target_compile_definitions(fuzz_onnx PRIVATE
                             EXTERNAL_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/onnx/external")
  target_link_options(fuzz_onnx PRIVATE
    LINKER:--wrap=kn_allocate_tensor,--wrap=kn_plan_node,--wrap=kn_graph_create_transient)
endif()

# This one forces small plans onto several threads.
target_include_directories(fuzz_ops PRIVATE ${PROJECT_SOURCE_DIR}/src)
if(KILNN_FUZZ)
  target_compile_definitions(fuzz_ops PRIVATE WRAPS_PLANS)
  target_link_options(fuzz_ops PRIVATE LINKER:--wrap=kn_plan_finish)
  # Its loops over elements are most of its own time, and their branches say nothing.
  set_source_files_properties(ops/elements.c ops/trial.c ops/draw.c PROPERTIES
    COMPILE_OPTIONS "-O2;-fno-sanitize=fuzzer-no-link,undefined")
endif()
