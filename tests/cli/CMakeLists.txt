# The kilnn command, run as a user runs it. Each test_NAME.sh is one test.

# The same command, but with the faults that faults.c puts into the library's results.
add_executable(kilnn_faulty $<TARGET_OBJECTS:kilnn_cli> faults.c)
target_link_libraries(kilnn_faulty PRIVATE kilnn::kilnn m ${CMAKE_DL_LIBS})
target_link_options(kilnn_faulty PRIVATE LINKER:--wrap=kilnn_matmul_plan)

list(JOIN CMAKE_CROSSCOMPILING_EMULATOR " " emulator)
set(environment
  EMULATOR=${emulator}
  WINDOWS=${WIN32}
  KILNN=$<TARGET_FILE:kilnn_cli>
  KILNN_FAULTY=$<TARGET_FILE:kilnn_faulty>
  SUITES=${CMAKE_CURRENT_SOURCE_DIR}/../../bench/suites
  PEER=$<$<NOT:$<BOOL:${CMAKE_CROSSCOMPILING}>>:${KILNN_DNNL_ROOT}>
  OMP_WAIT_POLICY=passive)

file(GLOB scripts CONFIGURE_DEPENDS test_*.sh)
foreach(script ${scripts})
  cmake_path(GET script STEM name)
  string(REGEX REPLACE "^test_" "cli." name ${name})
  # A sanitizer loads the system's libstdc++, which may be too old for the peer.
  if(KILNN_SANITIZE AND KILNN_DNNL_ROOT AND name STREQUAL cli.peer)
    continue()
  elseif(name STREQUAL cli.files AND NOT KILNN_ONNX)
    continue()
  endif()
  add_test(NAME ${name} COMMAND sh ${script})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}")
endforeach()

# NumPy and onnx write the files for `kilnn run`. Builds with the examples have such a Python.
if(KILNN_EXAMPLES AND KILNN_ONNX)
  find_package(Python3 REQUIRED COMPONENTS Interpreter)
  file(GLOB files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/python/test_command_*.py)
  add_test(NAME cli.run COMMAND Python3::Interpreter -B -m pytest -q ${files})
  set(environment KILNN_BIN=$<TARGET_FILE_DIR:kilnn_cli> KILNN_SANITIZED=$<BOOL:${KILNN_SANITIZE}>
                  OMP_WAIT_POLICY=passive)
  set_tests_properties(cli.run PROPERTIES ENVIRONMENT "${environment}")
endif()
