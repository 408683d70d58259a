# Runs the example programs. ResNet-18's tests need PyTorch, and download the model once.
# The digits are read from scikit-learn.

find_package(Python3 REQUIRED COMPONENTS Interpreter)

foreach(name small_programs resnet18 fetch_model train_digits)
  add_test(NAME examples.${name}
    COMMAND Python3::Interpreter -B -m pytest -q -p no:cacheprovider
            ${CMAKE_CURRENT_SOURCE_DIR}/test_${name}.py)
  set_tests_properties(examples.${name} PROPERTIES COST 20
    ENVIRONMENT "KILNN_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY};KILNN_OPENMP=$<BOOL:${KILNN_OPENMP}>")
endforeach()
