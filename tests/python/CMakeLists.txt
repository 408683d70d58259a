# Runs pytest on the package in the build tree. Importing PyTorch takes seconds, so there are only
# three groups of files. The real models are downloaded or exported once.

find_package(Python3 REQUIRED COMPONENTS Interpreter)

file(GLOB torch_files CONFIGURE_DEPENDS test_torch*.py)
file(GLOB arrays_files CONFIGURE_DEPENDS test_*.py)
file(GLOB models_files CONFIGURE_DEPENDS test_*model*.py test_onnx*.py)
list(REMOVE_ITEM arrays_files ${torch_files} ${models_files})
list(FILTER arrays_files EXCLUDE REGEX "/test_command_[a-z]+[.]py$") # ../cli runs these
# Idle threads sleep, but still take small jobs; see ../CMakeLists.txt.
set(environment PYTHONPATH=${PROJECT_BINARY_DIR}/python GOMP_SPINCOUNT=0 KMP_BLOCKTIME=0)
if(KILNN_EXAMPLES)
  list(APPEND environment KILNN_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
endif()
if(TARGET kilnn_dnnl)
  list(APPEND environment KILNN_DNNL=$<TARGET_FILE:kilnn_dnnl>)
endif()
if(TARGET failing_onnx)
  list(APPEND environment KILNN_FAILING_ONNX=$<TARGET_FILE:failing_onnx>)
endif()
foreach(group arrays torch models)
  add_test(NAME python.${group} COMMAND Python3::Interpreter -B -m pytest -q ${${group}_files})
  set_tests_properties(python.${group} PROPERTIES COST 30 ENVIRONMENT "${environment}")
endforeach()
# The hard cases once more, on AVX2 without its dot products.
if(KILNN_X86_64)
  add_test(NAME python.cases.avx2 COMMAND Python3::Interpreter -B -m pytest -q
    ${CMAKE_CURRENT_SOURCE_DIR}/test_cases_shapes.py ${CMAKE_CURRENT_SOURCE_DIR}/test_cases_values.py)
  set_tests_properties(python.cases.avx2 PROPERTIES ENVIRONMENT "${environment};KILNN_MAX_ISA=avx2")
endif()
