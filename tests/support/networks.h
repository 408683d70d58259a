// Each network is built twice. On a constant, the graph computes it call by call as it is built. On
// an input, it is fused and placed in the arena. The two must agree.
// Dequantised weights wait for the rewrites in both, so test_onnx_options.py checks their products.
#ifndef TESTS_SUPPORT_NETWORKS_H
#define TESTS_SUPPORT_NETWORKS_H

#include "support/graphs.h"

typedef kilnn_value network(kilnn_graph *g, kilnn_value x);

#define ADD(a, b) kilnn_graph_binary(g, KILNN_ADD, a, b)
#define TIMES(a, b) kilnn_graph_binary(g, KILNN_MULTIPLY, a, b)
#define OVER(a, b) kilnn_graph_binary(g, KILNN_DIVIDE, a, b)
#define APPLY(function, x) kilnn_graph_unary(g, function, x, 0, 0)
#define NUMBER(value) f32_scalar(g, value)
#define WEIGHTS(...) random_constant(g, KILNN_LIST(__VA_ARGS__))

// `layers` is as for assert_layers, and null allows any. The error is a share of the largest value.
void check_within(network *build, kilnn_list shape, const char *layers, double error);
void check(network *build, kilnn_list shape, const char *layers);
// For the rewrites that need the shapes when the model is compiled.
void check_with_fixed_shape(network *build, kilnn_list shape, const char *layers);

// fail_in_model, for one run on each input. Without a signature, the input's sizes are free.
void fail_in_network(network *build, const kilnn_signature *signature, const kilnn_tensor *inputs,
                     int count, const kilnn_session_options *options);

#endif
