// The public functions that add one operation each.
#include "graph/operations.h"

#include "kilnn/reorder.h"

#include <string.h>

#define INPUTS(...) \
    (const kilnn_value[]){__VA_ARGS__}, KN_COUNT_OF(((const kilnn_value[]){__VA_ARGS__}))

static kilnn_status check_node(const kn_node *node) {
    const char *name = kn_operation_of(node->kind)->name;
    if (node->kind != KN_ARANGE && (node->input_count < 1 || !node->inputs[0].value))
        return KN_INVALID(name, "its first input is missing");
    if (node->args && kn_tail_of(node) && kn_tail_of(node)->count)
        return KN_INVALID(name, "post must be empty in a graph: add its steps as operations");
    if (kn_is_view(node->kind) && (node->inputs[0].scale || node->inputs[0].zero_point))
        return KN_UNSUPPORTED(name, "src has a scale or a zero point: take the view first");
    return KILNN_OK;
}

static const kn_node *add_node(kilnn_graph *graph, kn_node node, const kilnn_value *inputs) {
    if (kn_is_stopped(graph))
        return NULL;
    node.input_count = inputs ? (int)kn_max(node.input_count, 0) : 0;
    node.inputs = kn_graph_allocate(graph, NULL, (size_t)node.input_count * sizeof(kn_port));
    for (int i = 0; node.inputs && i < node.input_count; i++)
        node.inputs[i] = kn_port_of(graph, inputs[i]);
    if (!node.inputs || kn_is_stopped(graph) || !kn_graph_check(graph, check_node(&node)))
        return NULL;
    return kn_add_node(graph, &node);
}

// The further outputs are made up to the last one whose pointer is not null.
static kilnn_value add_several(kilnn_graph *graph, kn_node node, const kilnn_value *inputs,
                               int input_count, kilnn_value *second, kilnn_value *third) {
    node.input_count = input_count;
    node.output_count = third ? 3 : second ? 2 : 1;
    const kn_node *added = add_node(graph, node, inputs);
    if (second)
        *second = added ? added->outputs[1].value : KILNN_NO_VALUE;
    if (third)
        *third = added ? added->outputs[2].value : KILNN_NO_VALUE;
    return added ? added->outputs[0].value : KILNN_NO_VALUE;
}

static kn_node node_of(kn_kind kind, const void *args, kilnn_type type) {
    return (kn_node){.kind = kind, .args = (void *)args, .type = type};
}

kilnn_value kn_add(kilnn_graph *graph, kn_kind kind, const void *args, const kilnn_value *inputs,
                   int input_count) {
    return add_several(graph, node_of(kind, args, KILNN_NO_TYPE), inputs, input_count, NULL, NULL);
}

kilnn_value kilnn_graph_permute(kilnn_graph *graph, kilnn_value src, kilnn_list axes) {
    return kn_add(graph, KN_PERMUTE, &axes, &src, 1);
}

kilnn_value kilnn_graph_reshape(kilnn_graph *graph, kilnn_value src, kilnn_list shape) {
    return kn_add(graph, KN_RESHAPE, &shape, &src, 1);
}

kilnn_value kilnn_graph_broadcast(kilnn_graph *graph, kilnn_value src, kilnn_list shape) {
    return kn_add(graph, KN_BROADCAST, &shape, &src, 1);
}

kilnn_value kilnn_graph_slice(kilnn_graph *graph, kilnn_value src, int axis, int64_t start,
                              int64_t stop, int64_t step) {
    return kn_add(graph, KN_SLICE, &KILNN_LIST(axis, start, stop, step), &src, 1);
}

static bool check_coding(kilnn_graph *graph, kilnn_value src, kilnn_value scale,
                         kilnn_value zero_point) {
    const kilnn_value values[] = {src, scale, zero_point};
    for (int i = 0; i < KN_COUNT_OF(values); i++)
        if (kn_check_value(graph, values[i]) && kn_value_of(graph, values[i])->scaled.value)
            kn_graph_check(graph, KN_INVALID("graph", "a scaled value is scaled again, or is used "
                                                      "as a scale or a zero point"));
    return !kn_is_stopped(graph);
}

kilnn_value kilnn_graph_scaled(kilnn_graph *graph, kilnn_value src, kilnn_value scale,
                               kilnn_value zero_point) {
    if (!check_coding(graph, src, scale, zero_point) || !src)
        return KILNN_NO_VALUE;
    const kilnn_value value = scale || zero_point ? kn_new_value(graph) : src;
    if (value && value != src)
        kn_value_of(graph, value)->scaled = (kn_port){src, scale, zero_point};
    return value;
}

kilnn_value kilnn_graph_convert(kilnn_graph *graph, kilnn_value src, kilnn_type type,
                                kilnn_value scale, kilnn_value zero_point) {
    if (!check_coding(graph, KILNN_NO_VALUE, scale, zero_point))
        return KILNN_NO_VALUE;
    if (!kilnn_type_bits(type))
        kn_graph_check(graph, KN_INVALID("convert", "%d is not a type", (int)type));
    const kilnn_tensor *known = kilnn_graph_describe(graph, src);
    if (known && known->type == type && !scale && !zero_point)
        return src;
    kn_node node = node_of(KN_CONVERT, NULL, type);
    node.outputs = &(kn_port){KILNN_NO_VALUE, scale, zero_point};
    return add_several(graph, node, &src, 1, NULL, NULL);
}

kilnn_value kilnn_graph_conv(kilnn_graph *graph, kilnn_value src, kilnn_value weights,
                             kilnn_value bias, const kilnn_conv_args *args) {
    return kn_add(graph, KN_CONV, args, INPUTS(src, weights, bias));
}

kilnn_value kilnn_graph_matmul(kilnn_graph *graph, kilnn_value src, kilnn_value weights,
                               kilnn_value bias) {
    return kn_add(graph, KN_MATMUL, NULL, INPUTS(src, weights, bias));
}

kilnn_value kilnn_graph_attention(kilnn_graph *graph, kilnn_value query, kilnn_value key,
                                  kilnn_value value, kilnn_value mask,
                                  const kilnn_attention_args *args) {
    kilnn_attention_args settings = args ? *args : (kilnn_attention_args){0};
    settings.log_sum_exp = (kilnn_tensor){0};
    return kn_add(graph, KN_ATTENTION, &settings, INPUTS(query, key, value, mask));
}

kilnn_value kilnn_graph_unary(kilnn_graph *graph, kilnn_unary_function function, kilnn_value src,
                              float alpha, float beta) {
    const kilnn_post_step step = kilnn_post_unary(function, alpha, beta);
    const kilnn_unary_args args = {
        .function = (kilnn_unary_function)step.function, .alpha = step.alpha, .beta = step.beta};
    return kn_add(graph, KN_UNARY, &args, &src, 1);
}

kilnn_value kilnn_graph_binary(kilnn_graph *graph, kilnn_binary_function function, kilnn_value a,
                               kilnn_value b) {
    return kn_add(graph, KN_BINARY, &(kilnn_binary_args){.function = function}, INPUTS(a, b));
}

kilnn_value kilnn_graph_select(kilnn_graph *graph, kilnn_value condition, kilnn_value a,
                               kilnn_value b) {
    return kn_add(graph, KN_SELECT, NULL, INPUTS(a, b, condition));
}

kilnn_value kilnn_graph_pool(kilnn_graph *graph, kilnn_value src, const kilnn_pool_args *args,
                             kilnn_value *indices) {
    kilnn_pool_args settings = args ? *args : (kilnn_pool_args){0};
    settings.indices = (kilnn_tensor){0};
    return add_several(graph, node_of(KN_POOL, &settings, KILNN_NO_TYPE), &src, 1, indices, NULL);
}

kilnn_value kilnn_graph_norm(kilnn_graph *graph, kilnn_value src, kilnn_value scale,
                             kilnn_value shift, kilnn_value mean, kilnn_value variance,
                             const kilnn_norm_args *args) {
    kilnn_norm_args settings = args ? *args : (kilnn_norm_args){0};
    settings.inverse_deviation = settings.running_mean = settings.running_variance =
        (kilnn_tensor){0};
    settings.uses_given_statistics = variance != KILNN_NO_VALUE;
    if (mean && !variance)
        kn_graph_check(graph, KN_INVALID("norm", "a mean is given without a variance"));
    return kn_add(graph, KN_NORM, &settings, INPUTS(src, scale, shift, mean, variance));
}

kilnn_value kilnn_graph_lrn(kilnn_graph *graph, kilnn_value src, const kilnn_lrn_args *args) {
    const kilnn_lrn_args settings = {.window = args ? args->window : (kilnn_lrn_window){0}};
    return kn_add(graph, KN_LRN, &settings, &src, 1);
}

#define OF_ONE_INPUT(KIND, name)                                        \
    kilnn_value kilnn_graph_##name(kilnn_graph *graph, kilnn_value src, \
                                   const kilnn_##name##_args *args) {   \
        return kn_add(graph, KN_##KIND, args, &src, 1);                 \
    }

OF_ONE_INPUT(RESAMPLE, resample)
OF_ONE_INPUT(SOFTMAX, softmax)
OF_ONE_INPUT(REDUCE, reduce)
OF_ONE_INPUT(PAD, pad)
OF_ONE_INPUT(SHUFFLE, shuffle)
OF_ONE_INPUT(CUMSUM, cumsum)
OF_ONE_INPUT(TRIANGLE, triangle)

kilnn_value kilnn_graph_concat(kilnn_graph *graph, const kilnn_value *src, int count, int axis) {
    return kn_add(graph, KN_CONCAT, &(kilnn_concat_args){.axis = axis}, src, count);
}

kilnn_value kilnn_graph_sequence_mask(kilnn_graph *graph, kilnn_value src, kilnn_value lengths,
                                      const kilnn_sequence_mask_args *args) {
    return kn_add(graph, KN_SEQUENCE_MASK, args, INPUTS(src, lengths));
}

kilnn_value kilnn_graph_gather(kilnn_graph *graph, kilnn_value src, kilnn_value indices, int axis) {
    return kn_add(graph, KN_GATHER, &(kilnn_gather_args){.axis = axis}, INPUTS(src, indices));
}

kilnn_value kilnn_graph_gather_elements(kilnn_graph *graph, kilnn_value src, kilnn_value indices,
                                        int axis) {
    const kilnn_gather_elements_args args = {.axis = axis};
    return kn_add(graph, KN_GATHER_ELEMENTS, &args, INPUTS(src, indices));
}

kilnn_value kilnn_graph_gather_nd(kilnn_graph *graph, kilnn_value src, kilnn_value indices,
                                  int batch_axes) {
    const kilnn_gather_nd_args args = {.batch_axes = batch_axes};
    return kn_add(graph, KN_GATHER_ND, &args, INPUTS(src, indices));
}

kilnn_value kilnn_graph_scatter_elements(kilnn_graph *graph, kilnn_value src, kilnn_value indices,
                                         kilnn_value updates,
                                         const kilnn_scatter_elements_args *args) {
    return kn_add(graph, KN_SCATTER_ELEMENTS, args, INPUTS(src, indices, updates));
}

kilnn_value kilnn_graph_scatter_nd(kilnn_graph *graph, kilnn_value src, kilnn_value indices,
                                   kilnn_value updates, const kilnn_scatter_nd_args *args) {
    return kn_add(graph, KN_SCATTER_ND, args, INPUTS(src, indices, updates));
}

kilnn_value kilnn_graph_top_k(kilnn_graph *graph, kilnn_value src, const kilnn_top_k_args *args,
                              kilnn_value *indices) {
    kilnn_top_k_args settings = args ? *args : (kilnn_top_k_args){0};
    settings.indices = (kilnn_tensor){0};
    return add_several(graph, node_of(KN_TOP_K, &settings, KILNN_NO_TYPE), &src, 1, indices, NULL);
}

kilnn_value kilnn_graph_arange(kilnn_graph *graph, kilnn_type type, int64_t count,
                               kilnn_scalar start, kilnn_scalar step) {
    if (!kilnn_type_bits(type))
        kn_graph_check(graph, KN_INVALID("arange", "%d is not a type", (int)type));
    const kilnn_arange_args args = {kilnn_dense(NULL, type, KILNN_LIST(count)), start, step};
    return add_several(graph, node_of(KN_ARANGE, &args, type), NULL, 0, NULL, NULL);
}

kilnn_value kilnn_graph_roi_align(kilnn_graph *graph, kilnn_value src, kilnn_value regions,
                                  kilnn_value images, const kilnn_roi_align_args *args) {
    return kn_add(graph, KN_ROI_ALIGN, args, INPUTS(src, regions, images));
}

// Cuts inputs[0] to inputs[1] places along the axis that `state` points to.
static void cut_to_count(const void *state, kilnn_graph *graph, const kilnn_value *inputs,
                         kilnn_value *outputs) {
    const kilnn_tensor *count = kilnn_graph_read(graph, inputs[1]);
    if (count)
        outputs[0] = kilnn_graph_slice(graph, inputs[0], *(const int *)state, 0,
                                       *(const int64_t *)count->data, 1);
    else
        kilnn_graph_postpone(graph);
}

static kilnn_value add_search(kilnn_graph *graph, kn_kind kind, const void *args,
                              const kilnn_value *inputs, int input_count) {
    static const int axes[] = {0, 1};
    kilnn_value count, found;
    const kilnn_value room =
        add_several(graph, node_of(kind, args, KILNN_S64), inputs, input_count, &count, NULL);
    kilnn_graph_expand(graph, cut_to_count, &axes[kind == KN_NONZERO], INPUTS(room, count), &found,
                       1);
    return found;
}

kilnn_value kilnn_graph_nonzero(kilnn_graph *graph, kilnn_value src) {
    return add_search(graph, KN_NONZERO, NULL, &src, 1);
}

kilnn_value kilnn_graph_non_max_suppression(kilnn_graph *graph, kilnn_value boxes,
                                            kilnn_value scores,
                                            const kilnn_non_max_suppression_args *args) {
    return add_search(graph, KN_NON_MAX_SUPPRESSION, args, INPUTS(boxes, scores));
}

kilnn_value kilnn_graph_rnn(kilnn_graph *graph, const kilnn_graph_rnn_args *args,
                            kilnn_value *final_state, kilnn_value *final_cell) {
    static const kilnn_graph_rnn_args nothing;
    args = args ? args : &nothing;
    kilnn_rnn_args settings = {.network = args->network};
    settings.network.layers = 1;
    kilnn_value inputs[KN_RNN_OWN_INPUTS + 12] = {args->src, args->lengths, args->initial_state,
                                                  args->initial_cell};
    memcpy(inputs + KN_RNN_OWN_INPUTS, args->weights, sizeof args->weights);
    return add_several(graph, node_of(KN_RNN, &settings, KILNN_NO_TYPE), inputs,
                       KN_COUNT_OF(inputs), final_state, final_cell);
}
