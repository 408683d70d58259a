# Runs pytest on the package in the build tree. Importing PyTorch takes seconds, so there are only
# two groups of files.

find_package(Python3 REQUIRED COMPONENTS Interpreter)

file(GLOB torch_files CONFIGURE_DEPENDS test_torch*.py)
file(GLOB arrays_files CONFIGURE_DEPENDS test_*.py)
list(REMOVE_ITEM arrays_files ${torch_files})
foreach(group arrays torch)
  add_test(NAME python.${group} COMMAND Python3::Interpreter -B -m pytest -q ${${group}_files})
  set_tests_properties(python.${group} PROPERTIES COST 30
    ENVIRONMENT "PYTHONPATH=${PROJECT_BINARY_DIR}/python;OMP_WAIT_POLICY=passive")
endforeach()
