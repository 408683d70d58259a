// The rewrites that change a model's weights, and so are made once, before shapes are known.
#include "graph/rewrite.h"

#include <math.h>

// The convolution that alone makes the value, if its weights and bias can take a factor.
static kn_node *foldable_conv(const kilnn_graph *graph, kilnn_value value) {
    kn_node *conv = kn_made_only_for_us(graph, value, KN_CONV);
    if (!conv || !kn_is_f32_constant(graph, kn_input(conv, 1)) ||
        (kn_input(conv, 2) && !kn_is_f32_constant(graph, kn_input(conv, 2))))
        return NULL;
    const kilnn_conv_args *args = conv->args;
    const bool has_channel_axis = !args->transposed || args->groups <= 1;
    return has_channel_axis && kn_tensor_of(graph, kn_input(conv, 1))->rank >= 3 ? conv : NULL;
}

static int channel_axis(const kn_node *conv) {
    return ((const kilnn_conv_args *)conv->args)->transposed ? 1 : 0;
}

// Whether a constant has one value for each of the convolution's channels, with `after` more axes.
static bool is_by_channel(const kilnn_graph *graph, const kn_node *conv, kilnn_value value,
                          int after) {
    const kilnn_tensor *tensor = kn_tensor_of(graph, value);
    const int64_t channels = kn_tensor_of(graph, kn_input(conv, 1))->shape[channel_axis(conv)];
    const int axis = tensor->rank - 1 - after;
    return kn_is_f32_constant(graph, value) && (axis == 0 || (axis == 1 && after > 0)) &&
           tensor->shape[axis] == channels && kn_element_count(tensor) == channels;
}

static kilnn_value plus(kilnn_graph *graph, kilnn_value a, kilnn_value b) {
    return a && b ? kilnn_graph_binary(graph, KILNN_ADD, a, b) : a ? a : b;
}

// Makes the convolution give (result + before) * factor + after. Each has rank 1, or is left out.
static void fold_into(kilnn_graph *graph, kn_node *conv, kilnn_value before, kilnn_value factor,
                      kilnn_value after) {
    kilnn_value weights = kn_input(conv, 1), bias = plus(graph, kn_input(conv, 2), before);
    if (factor) {
        kilnn_list shape = {.count = kn_tensor_of(graph, weights)->rank};
        for (int i = 0; i < shape.count; i++)
            shape.values[i] = i == channel_axis(conv) ? -1 : 1;
        weights = kilnn_graph_binary(graph, KILNN_MULTIPLY, weights,
                                     kilnn_graph_reshape(graph, factor, shape));
        bias = bias ? kilnn_graph_binary(graph, KILNN_MULTIPLY, bias, factor) : bias;
    }
    bias = plus(graph, bias, after);
    if (kn_is_stopped(graph))
        return;
    kn_set_input(graph, conv, 1, (kn_port){.value = weights});
    kn_set_input(graph, conv, 2, (kn_port){.value = bias});
}

static bool fold_batch_norm(kilnn_graph *graph, kn_node *node) {
    const kilnn_norm_args *args = node->args;
    if (node->kind != KN_NORM || args->kind != KILNN_NORM_BATCH || !kn_is_plain(node) ||
        !kn_input(node, 3) || !kn_input(node, 4) || !(args->epsilon >= 0))
        return false;
    kn_node *conv = foldable_conv(graph, kn_input(node, 0));
    for (int i = 1; conv && i < node->input_count; i++)
        if (kn_input(node, i) && !is_by_channel(graph, conv, kn_input(node, i), 0))
            return false;
    if (!conv)
        return false;
    const kilnn_value factor = kn_batch_norm_factor(graph, node);
    fold_into(graph, conv, kilnn_graph_unary(graph, KILNN_NEGATE, kn_input(node, 3), 0, 0), factor,
              kn_input(node, 2));
    return kn_replace(graph, node, kn_output(conv));
}

// A batch norm that is spelled out, or a bias that is added apart.
static bool fold_channel_constant(kilnn_graph *graph, kn_node *node) {
    const bool adds = kn_is_binary(node, KILNN_ADD);
    for (int i = 0; i < 2 && (adds || kn_is_binary(node, KILNN_MULTIPLY)); i++) {
        kn_node *conv = foldable_conv(graph, kn_input(node, i));
        if (!conv || !is_by_channel(graph, conv, kn_input(node, 1 - i),
                                    kn_tensor_of(graph, kn_input(conv, 1))->rank - 2))
            continue;
        const kilnn_value values =
            kilnn_graph_reshape(graph, kn_input(node, 1 - i), KILNN_LIST(-1));
        fold_into(graph, conv, KILNN_NO_VALUE, adds ? KILNN_NO_VALUE : values,
                  adds ? values : KILNN_NO_VALUE);
        // The result has the first operand's type. An idle conversion goes once types are known.
        const kilnn_value result = kn_output(conv);
        return kn_replace(graph, node,
                          i == 0 ? result : kilnn_graph_convert(graph, result, KILNN_F32, 0, 0));
    }
    return false;
}

static bool is_single(const kilnn_graph *graph, kilnn_value parameter) {
    const kilnn_tensor *tensor = kilnn_graph_describe(graph, parameter);
    return !parameter || (tensor && kn_element_count(tensor) == 1);
}

// The bytes that a value dequantises to f32; none if it does not, or if that is not yet known.
static kn_port bytes_behind(const kilnn_graph *graph, kilnn_value value) {
    const kn_node *node = kn_value_of(graph, value)->producer;
    if (!node || node->kind != KN_CONVERT || node->type != KILNN_F32 || !node->inputs->scale ||
        node->outputs->scale || node->outputs->zero_point)
        return (kn_port){0};
    const kn_port port = node->inputs[0];
    const kn_value *coded = kn_value_of(graph, port.value);
    const kilnn_type type = coded->is_described ? coded->tensor.type
                            : coded->producer   ? coded->producer->type
                                                : KILNN_NO_TYPE;
    const kilnn_type zero_type = kn_tensor_of(graph, port.zero_point)->type;
    return kn_is_in(type ? type : zero_type, KN_BYTES) ? port : (kn_port){0};
}

static bool varies_only_along(const kilnn_graph *graph, kn_port port, int axis) {
    const kilnn_tensor *tensor = kn_tensor_of(graph, port.value);
    const kilnn_value parameters[] = {port.scale, port.zero_point};
    for (int i = 0; i < 2; i++) {
        const kilnn_tensor *parameter = kilnn_graph_describe(graph, parameters[i]);
        if (!is_single(graph, parameters[i]) &&
            (!parameter || kn_element_count(parameter) != tensor->shape[axis] ||
             kn_parameter_size(tensor, parameter, axis) != tensor->shape[axis]))
            return false;
    }
    return true;
}

static bool multiply_bytes(kilnn_graph *graph, kn_node *node) {
    if ((node->kind != KN_CONV && node->kind != KN_MATMUL) || !kn_is_plain(node))
        return false;
    const kn_port src = bytes_behind(graph, kn_input(node, 0));
    const kn_port weights = bytes_behind(graph, kn_input(node, 1));
    const kilnn_tensor *matrix = kilnn_graph_read(graph, weights.value);
    if (!src.value || !matrix || matrix->rank < 2 || !is_single(graph, src.scale) ||
        !is_single(graph, src.zero_point) ||
        !varies_only_along(graph, weights,
                           node->kind == KN_CONV ? channel_axis(node) : matrix->rank - 1))
        return false;
    kn_set_input(graph, node, 0, src);
    kn_set_input(graph, node, 1, weights);
    return true;
}

// What waited for multiply_bytes, and what followed from it.
static bool fold_constant(kilnn_graph *graph, kn_node *node) {
    if (!node->is_described || node->output_count != 1 || !kn_reads_only_constants(graph, node))
        return false;
    if (!kn_graph_check(graph, kn_evaluate(graph, node)))
        return true;
    kn_value *result = kn_value_of(graph, kn_output(node));
    const kilnn_value constant = kn_new_constant(graph, &result->tensor, result->storage);
    result->storage = NULL;
    result->is_constant = false;
    return kn_replace(graph, node, constant);
}

// Exporters transpose dequantised weights for a product. Transposing the bytes instead keeps them.
static bool transpose_bytes(kilnn_graph *graph, kn_node *node) {
    if (node->kind != KN_PERMUTE)
        return false;
    const kn_port port = bytes_behind(graph, kn_input(node, 0));
    const kilnn_tensor *matrix = kilnn_graph_read(graph, port.value);
    if (!matrix || matrix->rank != 2)
        return false;
    kilnn_value parts[] = {port.value, port.scale, port.zero_point};
    for (int i = 0; i < KN_COUNT_OF(parts); i++)
        if (i > 0 && !is_single(graph, parts[i]) && kn_tensor_of(graph, parts[i])->rank != 2)
            return false;
    for (int i = 0; i < KN_COUNT_OF(parts); i++)
        if (i == 0 || !is_single(graph, parts[i]))
            parts[i] = kilnn_graph_permute(graph, parts[i], *(const kilnn_list *)node->args);
    const kilnn_value scaled = kilnn_graph_scaled(graph, parts[0], parts[1], parts[2]);
    return kn_replace(graph, node, kilnn_graph_convert(graph, scaled, KILNN_F32, 0, 0));
}

void kn_fold_weights(kilnn_graph *graph) {
    static kn_rule *const first[] = {transpose_bytes, multiply_bytes};
    static kn_rule *const second[] = {fold_constant, fold_batch_norm, fold_channel_constant};
    static kn_rule *const third[] = {kn_average_first, kn_enlarge_last, kn_keep_batch_axis};
    kn_rewrite(graph, first, KN_COUNT_OF(first));
    kn_rewrite(graph, second, KN_COUNT_OF(second));
    kn_rewrite(graph, third, KN_COUNT_OF(third));
    kn_rewrite(graph, (kn_rule *const[]){kn_ready_for_pairing}, 1);
}
