// A 1x1 convolution commutes with averaging and resampling, so it can run on the smaller image.
#include "graph/rewrite.h"

// Null unless the node is such a convolution, without a stride.
static const kilnn_tensor *mixing_weights(const kilnn_graph *graph, const kn_node *node) {
    const kilnn_tensor *weights = node && node->kind == KN_CONV && kn_is_plain(node)
                                      ? kilnn_graph_read(graph, kn_input(node, 1))
                                      : NULL;
    if (!weights || weights->type != KILNN_F32 || !kn_is_pointwise(node, weights))
        return NULL;
    const kilnn_list *stride = &((const kilnn_conv_args *)node->args)->stride;
    for (int i = 0; i < stride->count; i++)
        if (stride->values[i] != 1)
            return NULL;
    return weights;
}

// Each window's weights must add up to 1, or the bias would change.
static bool shrinks_by_averaging(const kilnn_pool_args *pool) {
    // The lists have not been checked yet.
    for (int i = 0; i < kn_min(pool->padding.count, KILNN_MAX_RANK); i++)
        if (pool->padding.values[i] != 0)
            return false;
    const kilnn_list *stride = pool->stride.count ? &pool->stride : &pool->kernel;
    return pool->kind != KILNN_POOL_MAX && !pool->divisor &&
           (pool->global || (stride->count && stride->values[0] > 1));
}

bool kn_average_first(kilnn_graph *graph, kn_node *node) {
    if (node->kind != KN_POOL || !kn_is_plain(node) || !shrinks_by_averaging(node->args))
        return false;
    const kn_node *conv = kn_made_only_for_us(graph, kn_input(node, 0), KN_CONV);
    if (!mixing_weights(graph, conv))
        return false;
    const kilnn_value small = kilnn_graph_pool(graph, kn_input(conv, 0), node->args, NULL);
    return kn_replace(graph, node,
                      kilnn_graph_conv(graph, small, kn_input(conv, 1), kn_input(conv, 2), NULL));
}

// The node that enlarges an f32 value, if it would have no more channels after the convolution.
static const kn_node *enlarger_of(const kilnn_graph *graph, kilnn_value value, int64_t channels) {
    const kn_node *resample = kn_made_only_for_us(graph, value, KN_RESAMPLE);
    const kilnn_tensor *large = kn_tensor_of(graph, value);
    if (!resample || large->type != KILNN_F32 || large->shape[1] < channels)
        return NULL;
    const int64_t small = kn_element_count(kn_tensor_of(graph, kn_input(resample, 0)));
    return small > 0 && 2 * small <= kn_element_count(large) ? resample : NULL;
}

// The terms of a convolution of several parts, as they are gathered.
typedef struct terms {
    kilnn_value sum;
    int count; // of the parts that are not enlarged
    kilnn_value *parts, *weights;
} terms;

static void add_term(kilnn_graph *graph, terms *t, kilnn_value term) {
    t->sum = t->sum ? kilnn_graph_binary(graph, KILNN_ADD, t->sum, term) : term;
}

static kilnn_value convolve_parts(kilnn_graph *graph, const kn_node *conv, const kn_port *parts,
                                  int count, terms *t) {
    const kilnn_value weights = kn_input(conv, 1);
    const int64_t channels = kn_tensor_of(graph, weights)->shape[0];
    kilnn_value bias = kn_input(conv, 2);
    int64_t start = 0;
    for (int i = 0; i < count; i++) {
        const int64_t end = start + kn_tensor_of(graph, parts[i].value)->shape[1];
        const kilnn_value own = kilnn_graph_slice(graph, weights, 1, start, end, 1);
        const kn_node *resample = enlarger_of(graph, parts[i].value, channels);
        start = end;
        if (!resample) {
            t->parts[t->count] = parts[i].value;
            t->weights[t->count++] = own;
            continue;
        }
        // A copy has memory of its own, which packing frees.
        const kilnn_value small = kilnn_graph_conv(
            graph, kn_input(resample, 0), kilnn_graph_concat(graph, &own, 1, 1), bias, NULL);
        add_term(graph, t, kilnn_graph_resample(graph, small, resample->args));
        bias = KILNN_NO_VALUE;
    }
    if (t->count)
        add_term(graph, t,
                 kilnn_graph_conv(graph,
                                  t->count > 1 ? kilnn_graph_concat(graph, t->parts, t->count, 1)
                                               : t->parts[0],
                                  kilnn_graph_concat(graph, t->weights, t->count, 1), 0, NULL));
    return t->sum;
}

// Feature pyramids join enlarged images with others, and mix their channels.
bool kn_enlarge_last(kilnn_graph *graph, kn_node *node) {
    const kilnn_tensor *weights = node->is_described ? mixing_weights(graph, node) : NULL;
    if (!weights)
        return false;
    const kn_node *concat = kn_made_only_for_us(graph, kn_input(node, 0), KN_CONCAT);
    const bool has_parts = concat && kn_concat_axis(graph, concat) == 1;
    const kn_port *parts = has_parts ? concat->inputs : node->inputs;
    const int count = has_parts ? concat->input_count : 1;
    bool pays = false;
    for (int i = 0; i < count; i++) {
        if (kn_tensor_of(graph, parts[i].value)->type != KILNN_F32)
            return false;
        pays |= enlarger_of(graph, parts[i].value, weights->shape[0]) != NULL;
    }
    kilnn_value *room =
        pays ? kn_graph_allocate(graph, NULL, 2 * (size_t)count * sizeof *room) : NULL;
    terms t = {.parts = room, .weights = room ? room + count : NULL};
    return room && kn_replace(graph, node, convolve_parts(graph, node, parts, count, &t));
}
