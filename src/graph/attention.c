// Recognising softmax(scale * query @ key + mask) @ value, as exporters write it.
#include "graph/rewrite.h"

#include <math.h>

// Looks through products and quotients with a constant number, and gathers those in `scale`.
static kilnn_value unscaled(kilnn_graph *graph, kilnn_value value, float *scale) {
    for (;;) {
        const kn_node *node = kn_made_only_for_us(graph, value, KN_BINARY);
        const bool divides = kn_is_binary(node, KILNN_DIVIDE);
        if (!divides && !kn_is_binary(node, KILNN_MULTIPLY))
            return value;
        const int side = !divides && isnan(kn_number(graph, kn_input(node, 1))) ? 1 : 0;
        const float number = kn_number(graph, kn_input(node, 1 - side));
        if (!isfinite(number) || number == 0 ||
            !kn_have_same_shape(graph, kn_input(node, side), value))
            return value;
        *scale = divides ? *scale / number : *scale * number;
        value = kn_input(node, side);
    }
}

// PyTorch follows the softmax with where(isnan(p), 0, p), for the queries that see no key.
static const kn_node *softmax_behind(kilnn_graph *graph, kilnn_value value) {
    const kn_node *select = kn_made_only_for_us(graph, value, KN_SELECT);
    if (!select)
        return kn_made_only_for_us(graph, value, KN_SOFTMAX);
    const kn_node *test = kn_made_only_for_us(graph, kn_input(select, 2), KN_UNARY);
    const kilnn_value weights = kn_input(select, 1);
    return kn_is_unary(test, KILNN_IS_NAN) && kn_input(test, 0) == weights &&
                   kn_number(graph, kn_input(select, 0)) == 0 &&
                   kn_value_of(graph, weights)->holds == 2
               ? kn_made_by(graph, weights, KN_SOFTMAX)
               : NULL;
}

static bool is_over_keys(const kilnn_graph *graph, const kn_node *softmax) {
    const kilnn_softmax_args *args = softmax->args;
    const int64_t axis = args->axis.count ? args->axis.values[0] : -1;
    return !args->log && (axis == -1 || axis == kn_tensor_of(graph, kn_output(softmax))->rank - 1);
}

static const kn_node *product_behind(kilnn_graph *graph, kilnn_value value, float *scale) {
    *scale = 1;
    const kn_node *product = kn_made_only_for_us(graph, unscaled(graph, value, scale), KN_MATMUL);
    return product && !kn_input(product, 2) ? product : NULL;
}

// Constants are left to matmul, which packs them.
static bool fits(const kilnn_graph *graph, kilnn_value value, const kilnn_tensor *query) {
    const kilnn_tensor *tensor = kn_tensor_of(graph, value);
    for (int i = 0; i < query->rank - 2; i++)
        if (tensor->shape[i] != query->shape[i] && tensor->shape[i] != 1)
            return false;
    return tensor->rank == query->rank && tensor->rank >= 2 && tensor->type == query->type &&
           kn_is_in(tensor->type, KN_FLOATS) && kn_element_count(tensor) > 0 &&
           !kn_value_of(graph, value)->is_constant;
}

bool kn_recognise_attention(kilnn_graph *graph, kn_node *node) {
    if (node->kind != KN_MATMUL || !kn_is_plain(node) || kn_input(node, 2))
        return false;
    const kn_node *softmax = softmax_behind(graph, kn_input(node, 0));
    if (!softmax || !is_over_keys(graph, softmax) ||
        !kn_have_same_shape(graph, kn_input(node, 0), kn_output(softmax)))
        return false;
    kilnn_attention_args args = {.has_scale = true};
    kilnn_value mask = KILNN_NO_VALUE;
    const kn_node *scores = product_behind(graph, kn_input(softmax, 0), &args.scale);
    const kn_node *sum = kn_made_only_for_us(graph, kn_input(softmax, 0), KN_BINARY);
    for (int i = 0; i < 2 && !scores && kn_is_binary(sum, KILNN_ADD); i++) {
        scores = product_behind(graph, kn_input(sum, i), &args.scale);
        mask = kn_input(sum, 1 - i);
    }
    if (!scores || !kn_have_same_shape(graph, kn_output(scores), kn_output(softmax)) ||
        (mask && !kn_is_in(kn_tensor_of(graph, mask)->type, KN_FLOATS)))
        return false;
    const kilnn_value query = unscaled(graph, kn_input(scores, 0), &args.scale);
    const kilnn_value keys = unscaled(graph, kn_input(scores, 1), &args.scale);
    const kilnn_tensor *like = kn_tensor_of(graph, query);
    if (!fits(graph, query, like) || !fits(graph, keys, like) ||
        !fits(graph, kn_input(node, 1), like) || !isnormal(args.scale))
        return false;
    // A table of biases by position is usually looked up with the heads last, and then transposed.
    const kilnn_tensor *table = kilnn_graph_read(graph, mask);
    if (table && table->rank > 0 && kn_stride(table, table->rank - 1) > 1)
        mask = kn_add(graph, KN_DENSE, NULL, &mask, 1);
    kilnn_list swap = {.count = like->rank};
    for (int i = 0; i < swap.count; i++)
        swap.values[i] = i < swap.count - 2 ? i : 2 * swap.count - 3 - i;
    const kilnn_value key = kilnn_graph_permute(graph, keys, swap);
    return kn_replace(graph, node,
                      kilnn_graph_attention(graph, query, key, kn_input(node, 1), mask, &args));
}
