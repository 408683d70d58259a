# Failing each allocation in turn. The libraries' objects are linked once more, to the allocator in
# heap.c. So are the other folders' test programs, whose problems then reach every method.

add_library(failing_heap SHARED heap.c)
target_include_directories(failing_heap PRIVATE .. ${PROJECT_SOURCE_DIR}/include)
set(wrapped malloc calloc realloc posix_memalign free mmap mmap64 munmap)
list(TRANSFORM wrapped PREPEND LINKER:--wrap=)

# Without its blocks, each of a graph's small requests goes to the allocator, and can fail.
get_target_property(objects kilnn SOURCES)
get_target_property(dependencies kilnn LINK_LIBRARIES)
add_library(failing_kilnn SHARED "$<FILTER:${objects},EXCLUDE,/graph/graph[.]c[.]o$>"
  ${PROJECT_SOURCE_DIR}/src/graph/graph.c)
add_dependencies(failing_kilnn kilnn)
target_compile_definitions(failing_kilnn PRIVATE KILNN_BUILDING KN_GRAPH_BLOCK_BYTES=0)
target_include_directories(failing_kilnn PRIVATE ${PROJECT_SOURCE_DIR}/include
  ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(failing_kilnn PRIVATE ${dependencies} failing_heap)
target_link_options(failing_kilnn PRIVATE ${wrapped})

add_library(failing_start OBJECT attach.c)
target_link_libraries(failing_start PRIVATE test_support)

# Further arguments are libraries. Of two that have a function, the first is called.
function(add_failing_test name scale sources)
  string(REPLACE . _ program failing_${name})
  add_executable(${program} ${sources} $<TARGET_OBJECTS:failing_start>)
  target_link_libraries(${program} PRIVATE ${ARGN} failing_heap)
  target_link_options(${program} PRIVATE LINKER:--no-as-needed)
  kilnn_register_test(allocation.${name} ${program} KILNN_TEST_SCALE=${scale} OMP_NUM_THREADS=1)
endfunction()

add_failing_test(networks 1 test_networks.c failing_kilnn test_support)
if(KILNN_ONNX AND KILNN_PROTOBUF_C_LIBRARY MATCHES "[.]a$") # or its calls are not wrapped
  add_failing_test(onnx 1 "test_onnx.c;onnx_writer.c" failing_kilnn test_support)
endif()

# One program or two for each family of operations.
foreach(name array attention conv conv_backward_dots conv_dots detection elementwise
             elementwise_types indexing linear_dots lrn matmul matmul_dots norm norm_backward
             packing pool pool_training quantize reduce reorder resample rnn_dots softmax
             graph_arena graph_fusion graph_near_misses)
  add_failing_test(${name} 0.01 $<TARGET_OBJECTS:test_${name}> failing_kilnn test_support)
endforeach()

if(NOT TARGET kilnn_dnnl)
  return()
endif()
get_target_property(options kilnn_dnnl LINK_OPTIONS)
add_library(failing_dnnl SHARED $<TARGET_OBJECTS:kilnn_dnnl>)
target_link_libraries(failing_dnnl PRIVATE kilnn_static failing_heap)
target_link_options(failing_dnnl PRIVATE ${options} ${wrapped})

add_library(failing_dnnl_start OBJECT dnnl/attach.c)
target_link_libraries(failing_dnnl_start PRIVATE dnnl_test_support)
target_compile_definitions(failing_dnnl_start PRIVATE FAILING_DNNL="$<TARGET_FILE:failing_dnnl>")
add_dependencies(failing_dnnl_start failing_dnnl)

add_failing_test(dnnl_objects 1 dnnl/test_objects.c failing_dnnl_start dnnl_test_support)
foreach(name arranging convolution elementwise products rnn statistics windows)
  add_failing_test(dnnl_${name} 0.03 $<TARGET_OBJECTS:test_dnnl_${name}> failing_dnnl_start
                   dnnl_test_support)
endforeach()
