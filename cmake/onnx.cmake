# The ONNX loader, with a parser that protobuf-c generates from src/onnx/onnx.proto.

find_path(KILNN_PROTOBUF_C_INCLUDE_DIR protobuf-c/protobuf-c.h)
# Its archive is small, and leaves libkilnn.so and the wheel with no further need at run time.
find_library(KILNN_PROTOBUF_C_LIBRARY NAMES libprotobuf-c.a protobuf-c)
if(NOT KILNN_PROTOC_C OR NOT KILNN_PROTOBUF_C_INCLUDE_DIR OR NOT KILNN_PROTOBUF_C_LIBRARY)
  message(FATAL_ERROR "The ONNX loader needs protobuf-c and its compiler, protoc-c. Install them "
    "(Debian: libprotobuf-c-dev protobuf-c-compiler), or leave the loader out with -DKILNN_ONNX=OFF "
    "(pip: --config-settings cmake.define.KILNN_ONNX=OFF).")
endif()
list(APPEND dependencies ${KILNN_PROTOBUF_C_LIBRARY}
  $<$<PLATFORM_ID:Linux>:-Wl,--exclude-libs,libprotobuf-c.a>)

set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
add_custom_command(
  OUTPUT ${generated}/onnx.pb-c.c ${generated}/onnx.pb-c.h
  COMMAND ${KILNN_PROTOC_C} --c_out=${generated} onnx.proto
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/onnx
  DEPENDS onnx/onnx.proto)
add_custom_target(kilnn_onnx_parser DEPENDS ${generated}/onnx.pb-c.h)
add_dependencies(kilnn_network kilnn_onnx_parser)

file(GLOB_RECURSE onnx_sources CONFIGURE_DEPENDS onnx/*.c)
list(FILTER onnx_sources EXCLUDE REGEX "/absent[.]c$")
target_sources(kilnn_network PRIVATE ${onnx_sources} ${generated}/onnx.pb-c.c)
target_include_directories(kilnn_network SYSTEM PRIVATE ${generated} ${KILNN_PROTOBUF_C_INCLUDE_DIR})
