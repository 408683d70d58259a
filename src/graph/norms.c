// Norms by channel as exporters write them, and the factors and addends that follow them.
#include "graph/rewrite.h"

static bool has_known_parameters(const kilnn_graph *graph, const kn_node *norm) {
    for (int i = 1; i < norm->input_count; i++)
        if (kn_input(norm, i) && !kn_is_f32_constant(graph, kn_input(norm, i)))
            return false;
    return true;
}

static kilnn_value by_channel(kilnn_graph *graph, kilnn_value by_group, int64_t groups,
                              int64_t channels) {
    if (!by_group)
        return KILNN_NO_VALUE;
    const kilnn_value column = kilnn_graph_reshape(graph, by_group, KILNN_LIST(groups, 1));
    const kilnn_value all =
        kilnn_graph_broadcast(graph, column, KILNN_LIST(groups, channels / groups));
    return kilnn_graph_reshape(graph, all, KILNN_LIST(channels));
}

// PyTorch exports a group norm as an instance norm of (batch, groups, the rest).
bool kn_recognise_group_norm(kilnn_graph *graph, kn_node *node) {
    const kn_node *norm =
        node->kind == KN_RESHAPE ? kn_made_only_for_us(graph, kn_input(node, 0), KN_NORM) : NULL;
    const kn_node *grouping = norm ? kn_made_by(graph, kn_input(norm, 0), KN_RESHAPE) : NULL;
    if (!grouping || !kn_have_same_shape(graph, kn_input(grouping, 0), kn_output(node)))
        return false;
    kilnn_norm_args args = *(const kilnn_norm_args *)norm->args;
    const kilnn_tensor *whole = kn_tensor_of(graph, kn_output(node));
    const kilnn_tensor *grouped = kn_tensor_of(graph, kn_output(grouping));
    if (args.kind != KILNN_NORM_INSTANCE || args.uses_given_statistics || whole->rank < 2 ||
        kn_element_count(whole) == 0 || grouped->shape[0] != whole->shape[0] ||
        whole->shape[1] % grouped->shape[1] != 0)
        return false;
    args.kind = KILNN_NORM_GROUP;
    args.groups = grouped->shape[1];
    const kilnn_value scale = by_channel(graph, kn_input(norm, 1), args.groups, whole->shape[1]);
    const kilnn_value shift = by_channel(graph, kn_input(norm, 2), args.groups, whole->shape[1]);
    return kn_replace(graph, node,
                      kilnn_graph_norm(graph, kn_input(grouping, 0), scale, shift, 0, 0, &args));
}

bool kn_fold_into_norm(kilnn_graph *graph, kn_node *node) {
    const bool adds = kn_is_binary(node, KILNN_ADD);
    for (int i = 0; i < 2 && (adds || kn_is_binary(node, KILNN_MULTIPLY)); i++) {
        kn_node *norm = kn_made_only_for_us(graph, kn_input(node, i), KN_NORM);
        const kilnn_tensor *operand = kn_tensor_of(graph, kn_input(node, 1 - i));
        const kilnn_tensor *dst = kn_tensor_of(graph, kn_output(node));
        const int axis = operand->rank - dst->rank + 1;
        if (!norm || ((const kilnn_norm_args *)norm->args)->kind >= KILNN_NORM_LAYER ||
            !has_known_parameters(graph, norm) ||
            !kn_is_f32_constant(graph, kn_input(node, 1 - i)) ||
            kn_tensor_of(graph, kn_output(norm))->type != dst->type ||
            !kn_have_same_shape(graph, kn_output(norm), kn_output(node)) || axis < 0 ||
            operand->shape[axis] != dst->shape[1] || kn_element_count(operand) != dst->shape[1])
            continue;
        for (int j = 1 + adds; j <= 2; j++) {
            kilnn_value value =
                kilnn_graph_reshape(graph, kn_input(node, 1 - i), KILNN_LIST(dst->shape[1]));
            if (kn_input(norm, j))
                value = kilnn_graph_binary(graph, adds ? KILNN_ADD : KILNN_MULTIPLY,
                                           kn_input(norm, j), value);
            if (kn_input(norm, j) || j == 1 + adds)
                kn_set_input(graph, norm, j, (kn_port){.value = value});
        }
        return kn_replace(graph, node, kn_output(norm));
    }
    return false;
}

kilnn_value kn_batch_norm_factor(kilnn_graph *graph, const kn_node *norm) {
    const float epsilon = ((const kilnn_norm_args *)norm->args)->epsilon;
    const kilnn_value variance =
        kilnn_graph_unary(graph, KILNN_AFFINE, kn_input(norm, 4), 1, epsilon);
    const kilnn_value factor = kilnn_graph_unary(graph, KILNN_RSQRT, variance, 0, 0);
    return kn_input(norm, 1) ? kilnn_graph_binary(graph, KILNN_MULTIPLY, factor, kn_input(norm, 1))
                             : factor;
}

// After a product, a batch norm of rows is spelled out, since its scale and bias can take that in.
bool kn_spell_out_batch_norm(kilnn_graph *graph, kn_node *node) {
    if (node->kind != KN_NORM || ((const kilnn_norm_args *)node->args)->kind != KILNN_NORM_BATCH ||
        !kn_is_plain(node) || !kn_input(node, 3) || !kn_input(node, 4) ||
        !has_known_parameters(graph, node))
        return false;
    const kilnn_value x = kn_input(node, 0);
    const kn_node *reshape = kn_made_only_for_us(graph, x, KN_RESHAPE);
    const kn_value *product = kn_value_of(graph, reshape ? kn_input(reshape, 0) : x);
    if (kn_tensor_of(graph, x)->rank != 2 || product->tensor.type != KILNN_F32 ||
        product->holds != 1 || !product->producer || product->producer->kind != KN_MATMUL)
        return false;
    const kilnn_value factor = kn_batch_norm_factor(graph, node);
    kilnn_value addend =
        kilnn_graph_binary(graph, KILNN_MULTIPLY, factor,
                           kilnn_graph_unary(graph, KILNN_NEGATE, kn_input(node, 3), 0, 0));
    if (kn_input(node, 2))
        addend = kilnn_graph_binary(graph, KILNN_ADD, addend, kn_input(node, 2));
    const kilnn_value scaled = kilnn_graph_binary(graph, KILNN_MULTIPLY, x, factor);
    return kn_replace(graph, node, kilnn_graph_binary(graph, KILNN_ADD, scaled, addend));
}
