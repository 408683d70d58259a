# Example programs. They use only the public API.

enable_language(CXX)
find_package(TBB REQUIRED CONFIG)
find_package(ZLIB REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(photo_libraries REQUIRED IMPORTED_TARGET stb libcjson libexif)

foreach(program fused_conv run_onnx)
  add_executable(${program} ${program}.c)
  target_link_libraries(${program} PRIVATE kilnn::kilnn)
endforeach()

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
add_library(example_support STATIC ${support_sources})
target_link_libraries(example_support PUBLIC kilnn::kilnn PkgConfig::photo_libraries ZLIB::ZLIB m)

foreach(program resnet18 train_digits)
  add_executable(${program} ${program}.c)
  target_link_libraries(${program} PRIVATE example_support)
endforeach()

add_executable(tbb_threads tbb_threads.cpp)
target_compile_features(tbb_threads PRIVATE cxx_std_17)
target_link_libraries(tbb_threads PRIVATE kilnn::kilnn TBB::tbb)
