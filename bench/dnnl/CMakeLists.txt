# dnnl_overhead: what the drop-in's ABI costs. It is not installed.

add_executable(dnnl_overhead overhead.c)
target_include_directories(dnnl_overhead SYSTEM PRIVATE ${KILNN_DNNL_ROOT}/include)
target_compile_definitions(dnnl_overhead PRIVATE OUR_DNNL="$<TARGET_FILE:kilnn_dnnl>")
target_link_libraries(dnnl_overhead PRIVATE kilnn::kilnn m ${CMAKE_DL_LIBS})
add_dependencies(dnnl_overhead kilnn_dnnl)
