// Copies that a convolution or one shuffle can stand for.
#include "graph/rewrite.h"

static bool pads_images_with_zeros(const kilnn_pad_args *pad, int rank) {
    for (int i = 0; i < rank; i++) {
        const int64_t before = pad->before.count ? pad->before.values[i] : 0;
        const int64_t after = pad->after.count ? pad->after.values[i] : 0;
        if (kn_min(before, after) < 0 || kn_max(before, after) > (i < 2 ? 0 : 1 << 16))
            return false;
    }
    return pad->mode == KILNN_PAD_CONSTANT && pad->value.real == 0 && pad->value.integer == 0;
}

bool kn_fold_padding(kilnn_graph *graph, kn_node *node) {
    kilnn_conv_args *conv = node->args;
    if (node->kind != KN_CONV || conv->transposed || node->inputs[0].zero_point ||
        (conv->padding.count && conv->padding.values[0] < 0)) // "same"
        return false;
    const kn_node *pad = kn_made_by(graph, kn_input(node, 0), KN_PAD);
    const int spatial = kn_tensor_of(graph, kn_input(node, 0))->rank - 2;
    if (!pad || !pads_images_with_zeros(pad->args, spatial + 2) ||
        kn_element_count(kn_tensor_of(graph, kn_input(pad, 0))) == 0)
        return false;
    const kilnn_pad_args *args = pad->args;
    const kilnn_list own = conv->padding;
    conv->padding.count = 2 * spatial;
    for (int i = 0; i < 2 * spatial; i++) {
        const kilnn_list *end = i < spatial ? &args->before : &args->after;
        conv->padding.values[i] = (own.count ? own.values[i % own.count] : 0) +
                                  (end->count ? end->values[2 + i % spatial] : 0);
    }
    kn_set_input(graph, node, 0, (kn_port){kn_input(pad, 0), node->inputs[0].scale, 0});
    return true;
}

// Splitting the channels in two axes, swapping those, and joining them again.
bool kn_recognise_shuffle(kilnn_graph *graph, kn_node *node) {
    const kn_node *swap =
        node->kind == KN_RESHAPE ? kn_made_by(graph, kn_input(node, 0), KN_PERMUTE) : NULL;
    const kn_node *split = swap ? kn_made_by(graph, kn_input(swap, 0), KN_RESHAPE) : NULL;
    if (!split || !kn_have_same_shape(graph, kn_output(node), kn_input(split, 0)) ||
        kn_is_in(kn_tensor_of(graph, kn_output(node))->type, KN_NIBBLES))
        return false;
    const kilnn_tensor *whole = kn_tensor_of(graph, kn_output(node));
    const kilnn_tensor *parts = kn_tensor_of(graph, kn_output(split));
    const kilnn_list *axes = swap->args;
    if (whole->rank < 2 || axes->count < 3 || parts->shape[0] != whole->shape[0] ||
        parts->shape[1] * parts->shape[2] != whole->shape[1] || kn_element_count(whole) == 0)
        return false;
    for (int i = 0; i < axes->count; i++)
        if (axes->values[i] != (i == 1 || i == 2 ? 3 - i : i))
            return false;
    const kilnn_shuffle_args args = {.groups = parts->shape[1]};
    return kn_replace(graph, node, kilnn_graph_shuffle(graph, kn_input(split, 0), &args));
}
