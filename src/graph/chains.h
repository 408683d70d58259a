// Chains of pointwise and depthwise convolutions, which run a strip of lines at a time so that the
// values between them stay in the second cache.
#ifndef KN_GRAPH_CHAINS_H
#define KN_GRAPH_CHAINS_H

#include "graph/operations.h"

enum {
    KN_MOST_STAGES = 3,
    KN_LINE_AXIS = 2
};

// The arguments of a KN_CHAIN, whose inputs are all that its stages read from outside.
typedef struct kn_chain {
    int count;
    kn_node stages[KN_MOST_STAGES];
    int64_t strips; // in each image
} kn_chain;

// A stride or a dilation.
static inline int64_t kn_along_lines(const kilnn_list *list) {
    return list->count ? list->values[0] : 1;
}

static inline int64_t kn_lines_reached(const kilnn_conv_args *conv, const kilnn_tensor *weights) {
    return (weights->shape[KN_LINE_AXIS] - 1) * kn_along_lines(&conv->dilation) + 1;
}

// Above, left, below and right.
static inline kilnn_list kn_padding_by_end(const kilnn_conv_args *conv) {
    kilnn_list padding = {.count = 4};
    for (int i = 0; conv->padding.count && i < 4; i++)
        padding.values[i] = conv->padding.values[i % conv->padding.count];
    return padding;
}

// The last pass over a session's graph.
void kn_join_chains(kilnn_graph *graph);
kilnn_status kn_plan_chain(kilnn_graph *graph, const kn_chain *chain, kilnn_plan **plan);

#endif
