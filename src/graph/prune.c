// Computing only the slice of a value that is read. A classifier takes one token of its last layer,
// and needs the others only as keys and values.
#include "graph/rewrite.h"

enum {
    WHOLE = -1
};

// What a value's readers want of it. It is cut to that if all of them agree.
typedef struct demand {
    int axis, readers;
    int64_t start, count;
    bool is_met;
} demand;

static demand demand_of_slice(const kilnn_graph *graph, const kn_node *slice) {
    const int64_t *at = ((const kilnn_list *)slice->args)->values;
    const kilnn_tensor *src = kn_tensor_of(graph, kn_input(slice, 0));
    const int axis = (int)(at[0] + src->rank) % src->rank;
    const int64_t size = src->shape[axis],
                  count = kn_tensor_of(graph, kn_output(slice))->shape[axis];
    if (at[3] != 1 || count == size || kn_element_count(kn_tensor_of(graph, kn_output(slice))) == 0)
        return (demand){.axis = WHOLE};
    return (demand){
        .axis = axis, .start = at[1] < 0 ? kn_max(at[1] + size, 0) : at[1], .count = count};
}

static int reshaped_axis(const kilnn_tensor *src, const kilnn_tensor *dst, int axis) {
    for (int i = 0; i < src->rank; i++)
        if (src->shape[i] == dst->shape[axis] &&
            kn_volume(i, src->shape) == kn_volume(axis, dst->shape))
            return i;
    return WHOLE;
}

// Whether each index along the result's axis needs only that index of the inputs.
static bool keeps_indices_apart(const kilnn_graph *graph, const kn_node *node, int axis) {
    const kilnn_tensor *dst = kn_tensor_of(graph, kn_output(node));
    const kilnn_norm_args *norm = node->args;
    switch (node->kind) {
    case KN_UNARY:
    case KN_BINARY:
    case KN_SELECT:
    case KN_CONVERT:
    case KN_PERMUTE:
        return kn_is_plain(node);
    case KN_RESHAPE:
        return reshaped_axis(kn_tensor_of(graph, kn_input(node, 0)), dst, axis) != WHOLE;
    case KN_NORM:
        return kn_is_plain(node) && norm->kind >= KILNN_NORM_LAYER &&
               !norm->uses_given_statistics && axis < dst->rank - kn_max(norm->inner_axes, 1);
    case KN_MATMUL:
        return !node->inputs->scale && !node->inputs->zero_point && !node->outputs->scale &&
               kn_tensor_of(graph, kn_input(node, 1))->rank == 2 && axis < dst->rank - 1;
    case KN_ATTENTION:
        return kn_is_plain(node) && axis == dst->rank - 2 &&
               !((const kilnn_attention_args *)node->args)->causal;
    default:
        return false;
    }
}

// What a node that is to be cut wants of an input. Its own shapes are still whole.
static demand demand_on(const kilnn_graph *graph, const kn_node *node, int input, demand wanted) {
    const kilnn_tensor *src = kn_tensor_of(graph, kn_input(node, input));
    const kilnn_tensor *dst = kn_tensor_of(graph, kn_output(node));
    const int aligned = wanted.axis + src->rank - dst->rank;
    const bool is_weights = (node->kind == KN_MATMUL && input == 1) ||
                            (node->kind == KN_ATTENTION && (input == 1 || input == 2));
    if (node->kind == KN_PERMUTE)
        wanted.axis = kn_permuted_axis(node, dst->rank, wanted.axis);
    else if (node->kind == KN_RESHAPE)
        wanted.axis = reshaped_axis(src, dst, wanted.axis);
    else
        wanted.axis = is_weights || aligned < 0 || src->shape[aligned] == 1 ? WHOLE : aligned;
    return wanted;
}

static void vote(demand *on_value, demand wanted) {
    if (wanted.axis != WHOLE && on_value->readers == 0)
        *on_value = (demand){wanted.axis, 0, wanted.start, wanted.count, false};
    on_value->readers += wanted.axis == on_value->axis && wanted.start == on_value->start &&
                         wanted.count == on_value->count;
}

static void cut(kilnn_graph *graph, const kn_node *node, demand wanted) {
    kilnn_tensor *dst = kn_tensor_of(graph, kn_output(node));
    kilnn_list shape = kn_shape_of(dst);
    shape.values[wanted.axis] = wanted.count;
    *dst = kilnn_dense(NULL, dst->type, shape);
    if (node->kind == KN_RESHAPE)
        *(kilnn_list *)node->args = shape;
}

// Every node that is cut slices its inputs. Where those are cut too, the slices become idle
// reshapes.
static void pass_demands_back(kilnn_graph *graph, demand *demands) {
    for (kn_node *node = graph->last, *previous; node && !kn_is_stopped(graph); node = previous) {
        previous = node->previous;
        if (!node->is_described)
            continue;
        demand *wanted = &demands[kn_output(node)];
        if (node->kind == KN_SLICE) {
            vote(&demands[kn_input(node, 0)], demand_of_slice(graph, node));
            continue;
        }
        wanted->is_met = wanted->readers == kn_value_of(graph, kn_output(node))->holds &&
                         wanted->readers > 0 && keeps_indices_apart(graph, node, wanted->axis);
        graph->cursor = node;
        for (int i = 0; wanted->is_met && i < node->input_count; i++) {
            const demand d = demand_on(graph, node, i, *wanted);
            const kilnn_value whole = kn_input(node, i);
            if (d.axis == WHOLE)
                continue;
            const kilnn_value part =
                kilnn_graph_slice(graph, whole, d.axis, d.start, d.start + d.count, 1);
            kn_set_input(graph, node, i, (kn_port){.value = part});
            vote(&demands[whole], d);
        }
        if (wanted->is_met)
            cut(graph, node, *wanted);
    }
    graph->cursor = NULL;
}

void kn_prune(kilnn_graph *graph) {
    demand *demands = kn_graph_allocate(graph, NULL, (size_t)graph->value_count * sizeof *demands);
    if (!demands)
        return;
    pass_demands_back(graph, demands);
    for (kn_node *node = graph->first; node && !kn_is_stopped(graph); node = node->next)
        if (node->kind == KN_SLICE && demands[kn_input(node, 0)].is_met) {
            node->kind = KN_RESHAPE;
            *(kilnn_list *)node->args = kn_shape_of(kn_tensor_of(graph, kn_output(node)));
        }
}
