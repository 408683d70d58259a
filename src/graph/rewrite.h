// Rewriting a graph. A pass shows each node in turn to its rules, which look back from it.
#ifndef KN_GRAPH_REWRITE_H
#define KN_GRAPH_REWRITE_H

#include "graph/operations.h"

// Returns whether it has changed the node, which then may be gone. What it adds goes before it.
typedef bool kn_rule(kilnn_graph *graph, kn_node *node);

// Tries the rules on each node until one applies, and then drops what no output needs.
void kn_rewrite(kilnn_graph *graph, kn_rule *const *rules, int count);

// Gives the readers of the node's output another value instead, and drops the node. Returns true.
bool kn_replace(kilnn_graph *graph, kn_node *node, kilnn_value value);
void kn_set_input(kilnn_graph *graph, kn_node *node, int input, kn_port port);

static inline kilnn_value kn_input(const kn_node *node, int input) {
    return node->inputs[input].value;
}

static inline kilnn_value kn_output(const kn_node *node) {
    return node->outputs[0].value;
}

// Whether the node has one output, no tail, and no scale or zero point.
bool kn_is_plain(const kn_node *node);
// The plain node of this kind that makes the value, or null.
kn_node *kn_made_by(const kilnn_graph *graph, kilnn_value value, kn_kind kind);
// The same if nothing else reads the value.
kn_node *kn_made_only_for_us(const kilnn_graph *graph, kilnn_value value, kn_kind kind);
// Whether the node, which may be null, is a plain one with this function.
static inline bool kn_is_unary(const kn_node *node, kilnn_unary_function function) {
    return node && node->kind == KN_UNARY && kn_is_plain(node) &&
           ((const kilnn_unary_args *)node->args)->function == function;
}

static inline bool kn_is_binary(const kn_node *node, kilnn_binary_function function) {
    return node && node->kind == KN_BINARY && kn_is_plain(node) &&
           ((const kilnn_binary_args *)node->args)->function == function;
}

// The one element of a constant, as an f32; NaN for any other value.
float kn_number(kilnn_graph *graph, kilnn_value value);
bool kn_have_same_shape(const kilnn_graph *graph, kilnn_value a, kilnn_value b);
bool kn_is_f32_constant(const kilnn_graph *graph, kilnn_value value);
// What a norm with given statistics multiplies each channel by.
kilnn_value kn_batch_norm_factor(kilnn_graph *graph, const kn_node *norm);
int kn_concat_axis(const kilnn_graph *graph, const kn_node *concat);
// Whether a convolution is a product over the channels alone, of every pixel or with a stride.
bool kn_is_pointwise(const kn_node *node, const kilnn_tensor *weights);

// The passes. This one needs no shapes, and changes weights: batch norms and quantisation.
void kn_fold_weights(kilnn_graph *graph);
// These are for a session's graph, in this order.
void kn_recognise_patterns(kilnn_graph *graph);
void kn_prune(kilnn_graph *graph);
void kn_fuse_tails(kilnn_graph *graph);

// Rules that have files of their own.
bool kn_fold_padding(kilnn_graph *graph, kn_node *node);
bool kn_recognise_shuffle(kilnn_graph *graph, kn_node *node);
bool kn_recognise_group_norm(kilnn_graph *graph, kn_node *node);
bool kn_fold_into_norm(kilnn_graph *graph, kn_node *node);
bool kn_spell_out_batch_norm(kilnn_graph *graph, kn_node *node);
bool kn_join_reshapes(kilnn_graph *graph, kn_node *node);
bool kn_average_first(kilnn_graph *graph, kn_node *node);
bool kn_enlarge_last(kilnn_graph *graph, kn_node *node);
bool kn_keep_batch_axis(kilnn_graph *graph, kn_node *node);
bool kn_ready_for_pairing(kilnn_graph *graph, kn_node *node);
bool kn_recognise_attention(kilnn_graph *graph, kn_node *node);

#endif
