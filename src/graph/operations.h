// What the graph knows of each operation: where its tensors go, its results, and its plan.
#ifndef KN_GRAPH_OPERATIONS_H
#define KN_GRAPH_OPERATIONS_H

#include "graph/graph.h"

enum {
    KN_RNN_OWN_INPUTS = 4, // then six for each direction
    KN_MOST_RESULTS = 3
};

// The order in memory that suits an operation's result.
typedef enum kn_order {
    KN_ROW_MAJOR,
    KN_CHANNELS_LAST,
    KN_AS_IMAGE,  // channels-last if its first input is
    KN_AS_FIRST,  // that of its first input
    KN_AS_LARGEST // that of its largest input
} kn_order;

typedef struct kn_operation {
    const char *name;
    uint16_t args_bytes;
    uint8_t input_count, in_place_count; // the result may lie on one of the first few inputs
    uint8_t order;
    // Offsets in the argument struct. `post` is 0 if there is no tail.
    uint16_t inputs[5], outputs[KN_MOST_RESULTS], post;
} kn_operation;

const kn_operation *kn_operation_of(kn_kind kind);

// A node's tail, or null if its operation takes none.
static inline kilnn_post *kn_tail_of(const kn_node *node) {
    const int offset = kn_operation_of(node->kind)->post;
    return offset ? (kilnn_post *)((char *)node->args + offset) : NULL;
}

// Gives a value a type and a shape, within the limits.
kilnn_status kn_describe(kn_value *value, kilnn_type type, const kilnn_list *shape);
// Describes the outputs of a node whose inputs are described.
kilnn_status kn_infer(const kilnn_graph *graph, const kn_node *node);
// Plans a node on its values' present tensors, with lasting weights packed. For a view, that is the
// copy which stands in for it.
kilnn_status kn_plan_node(kilnn_graph *graph, const kn_node *node, kilnn_plan **plan);
double kn_flops(const kilnn_graph *graph, const kn_node *node);

// layout.c

// Applies a view to `src`. A reshape or KN_DENSE fails if it needs a copy.
kilnn_status kn_view(const kn_node *node, const kilnn_tensor *src, kilnn_tensor *view);
// The axis of a permute's source that becomes `axis`.
int kn_permuted_axis(const kn_node *permute, int rank, int axis);
// A tensor like `like`, without data or gaps, whose axes lie in the order of `model`'s.
kilnn_tensor kn_in_order_of(const kilnn_tensor *like, const kilnn_tensor *model);
// The tensor, without data, in which a node is best to write one of its outputs.
kilnn_tensor kn_result_layout(const kilnn_graph *graph, const kn_node *node, int output);

// weights.c

// Replaces the lasting weights among a node's bound arguments with their packed forms.
kilnn_status kn_pack_weights(kilnn_graph *graph, const kn_node *node, void *args);

#endif
