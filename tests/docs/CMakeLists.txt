# Runs the manual's samples, and checks its links and names.

find_package(Python3 REQUIRED COMPONENTS Interpreter)

set(environment PYTHONPATH=${PROJECT_BINARY_DIR}/python KILNN_BUILD=${PROJECT_BINARY_DIR}
  KILNN_DNNL_ROOT=${KILNN_DNNL_ROOT} CC=${CMAKE_C_COMPILER} CMAKE_GENERATOR=${CMAKE_GENERATOR}
  OMP_WAIT_POLICY=passive)
add_test(NAME docs COMMAND Python3::Interpreter -B -m pytest -q ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(docs PROPERTIES ENVIRONMENT "${environment}" RESOURCE_LOCK install_manifest)
