# Installs the build in a temporary folder, and uses it as an outside project would.

enable_language(CXX)

foreach(check cmake_c cmake_cxx pkg_config_shared pkg_config_static exports dependencies)
  add_test(NAME package.${check}
    COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/check.sh ${check} ${PROJECT_BINARY_DIR}
            ${CMAKE_INSTALL_LIBDIR} ${PROJECT_VERSION})
  set_tests_properties(package.${check} PROPERTIES
    ENVIRONMENT "CC=${CMAKE_C_COMPILER};CXX=${CMAKE_CXX_COMPILER};CMAKE_GENERATOR=${CMAKE_GENERATOR}"
    RESOURCE_LOCK install_manifest)
endforeach()

# Never built here: this puts the programs in the compilation database, for clang-tidy.
add_library(package_consumers OBJECT EXCLUDE_FROM_ALL consumer/fused.c consumer/fused.cpp)
target_compile_features(package_consumers PRIVATE cxx_std_17)
target_link_libraries(package_consumers PRIVATE kilnn::kilnn)
