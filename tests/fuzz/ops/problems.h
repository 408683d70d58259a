// Each try_NAME draws arguments for one operation, and tries them.
#ifndef TESTS_FUZZ_OPS_PROBLEMS_H
#define TESTS_FUZZ_OPS_PROBLEMS_H

#include "ops/trial.h"

// A place in this list is a byte of the findings: add to its end.
// clang-format off
#define FOR_EACH_PROBLEM(X)                                                                       \
    X(conv) X(conv_backward_src) X(conv_backward_weights) X(matmul) X(linear) X(linear_backward)  \
    X(attention) X(gemm) X(rnn) X(rnn_backward) X(pool) X(pool_backward) X(resample)              \
    X(resample_backward) X(lrn) X(lrn_backward) X(norm) X(norm_backward) X(softmax)               \
    X(softmax_backward) X(reduce) X(unary) X(unary_backward) X(binary) X(select) X(weighted_sum) X(prelu)  \
    X(prelu_backward) X(reorder) X(fill) X(concat) X(pad) X(gather) X(shuffle)                    \
    X(shuffle_backward) X(sequence_mask) X(top_k) X(gather_elements) X(gather_nd)                 \
    X(scatter_elements) X(scatter_nd) X(nonzero) X(cumsum) X(arange) X(triangle)                  \
    X(non_max_suppression) X(roi_align) X(views) X(graph)
// clang-format on

#define DECLARE_PROBLEM(name) void try_##name(void);
FOR_EACH_PROBLEM(DECLARE_PROBLEM)

// Settings, which graphs need too. The shapes are src's.
kilnn_list draw_conv_settings(kilnn_conv_args *args, int axes); // returns the kernel's sizes
void draw_pool_settings(kilnn_pool_args *args, kilnn_list shape);
void draw_resample_settings(kilnn_resample_args *args, int axes);
kilnn_lrn_window draw_lrn_window(void);
void draw_reduce_settings(kilnn_reduce_args *args, int rank);
void draw_pad_settings(kilnn_pad_args *args, int rank);
void draw_suppression_settings(kilnn_non_max_suppression_args *args);
void draw_roi_settings(kilnn_roi_align_args *args);
kilnn_list draw_permutation(int rank);
kilnn_list draw_reshaping(kilnn_list shape);
kilnn_binary_function draw_combination(void);
kilnn_list draw_padding(int axes);

// The types of a product's tensors.
typedef struct product_types {
    unsigned src, weights, result;
} product_types;

product_types draw_product_types(void);
// The output channels are `columns` of the weights.
void draw_product_scales(kilnn_tensor *src, unsigned rows, kilnn_tensor *weights, unsigned columns);

#endif
