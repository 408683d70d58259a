// A network is built twice. In the *folded* graph every input is a constant, so each node is
// computed as it is added. The *real* one is compiled, rewritten and run, and must agree with it.
#ifndef TESTS_FUZZ_OPS_NETWORK_H
#define TESTS_FUZZ_OPS_NETWORK_H

#include "ops/problems.h"

enum {
    MOST_NODE_INPUTS = 8
};

// clang-format off
typedef enum node_kind {
    // These only move elements.
    PERMUTE, RESHAPE, BROADCAST, SLICE, CONCAT, PAD, SHUFFLE, SEQUENCE_MASK, GATHER,
    GATHER_ELEMENTS, GATHER_ND, TRIANGLE,
    // These may be smooth functions of their inputs.
    CONV, MATMUL, ATTENTION, UNARY, BINARY, POOL, RESAMPLE, NORM, LRN, SOFTMAX, REDUCE, CUMSUM,
    // These are not.
    SCALED, CONVERT, SELECT, SCATTER_ELEMENTS, SCATTER_ND, TOP_K, ARANGE, ROI_ALIGN, RNN,
    // The shapes of these depend on the data.
    NONZERO, SUPPRESSION,
    NODE_KINDS
} node_kind;
// clang-format on

typedef struct recipe {
    node_kind kind;
    kilnn_value inputs[MOST_NODE_INPUTS]; // places among the network's values; 0 for none
    int input_count;
    bool is_rough;     // a small error in an input may become a large one
    bool gives_second; // the indices, or an RNN's final state
    int axis;
    kilnn_type type;
    int64_t start, stop, step;
    union {
        kilnn_list list;
        kilnn_conv_args conv;
        kilnn_attention_args attention;
        kilnn_unary_args unary;
        kilnn_binary_function function;
        kilnn_pool_args pool;
        kilnn_resample_args resample;
        kilnn_norm_args norm;
        kilnn_lrn_args lrn;
        kilnn_softmax_args softmax;
        kilnn_reduce_args reduce;
        kilnn_pad_args pad;
        kilnn_roi_align_args roi;
        kilnn_non_max_suppression_args suppression;
        kilnn_rnn_network network;
    };
} recipe;

// Adds the node to a graph, on that graph's values.
kilnn_value add_node(kilnn_graph *graph, const recipe *n, const kilnn_value *inputs);
// The same inside an expander or a body, if the choice falls on one. The node must last.
kilnn_value add_node_indirectly(kilnn_graph *graph, const recipe *n, const kilnn_value *inputs,
                                const kilnn_type *types);

// These add to both graphs. They return a place among the network's values, or 0 for a refusal.
int emit(const recipe *n);
int leaf(const operand *source, bool is_constant);
int number(float value);
// The type and the shape of a value, which for 0 is an f32 scalar.
const kilnn_tensor *like(int place);
int earlier_value(void);

// Each adds one node or a few, which start from `x`.
int draw_node(int x);
int draw_idiom(int x);
int draw_conv_node(int x);
// A new input or constant.
int draw_leaf(unsigned types, kilnn_list shape);

#endif
