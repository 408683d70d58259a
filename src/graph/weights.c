// Which weights of a node are packed, and the arithmetic that they take.
#include "graph/operations.h"

#include "kilnn/matmul.h"

#include <string.h>

static kn_storage *lasting_storage(const kilnn_graph *graph, const kn_node *node, int input) {
    const kn_value *value = kn_value_of(graph, node->inputs[input].value);
    kn_storage *storage = value->storage;
    return storage && storage->is_lasting && kn_element_count(&value->tensor) > 0 ? storage : NULL;
}

static kn_packing_key key_of(const kn_node *node, const kilnn_tensor *weights, int64_t use) {
    kn_packing_key key = {.data = weights->data,
                          .settings = {node->kind * 2 + (weights->zero_point != NULL), use}};
    for (int i = 0; i < weights->rank; i++) {
        key.shape[i] = weights->shape[i];
        key.strides[i] = kn_stride(weights, i);
    }
    return key;
}

static kilnn_status pack_conv(kn_storage *storage, kn_shelf *shelf, const kn_node *node,
                              kilnn_conv_args *args) {
    kn_packing_key key = key_of(node, &args->weights, args->src.type);
    key.settings[2] = args->groups;
    key.settings[3] = args->transposed;
    for (int i = 0; i < kn_min(args->dilation.count, 3); i++)
        key.settings[4 + i] = args->dilation.values[i];
    // Joined taps do not suit every stride along the width.
    key.settings[7] = args->stride.count ? args->stride.values[args->stride.count - 1] : 1;
    kilnn_tensor form;
    KN_TRY(kilnn_conv_packed_layout(args, &form));
    return kn_storage_pack(storage, shelf, &key, &form, &args->weights);
}

// A constant that is stretched would be packed at its full size.
static bool is_stretched(const kilnn_tensor *tensor) {
    for (int i = 0; i < tensor->rank; i++)
        if (tensor->shape[i] > 1 && tensor->strides[i] == 0)
            return true;
    return false;
}

static kilnn_status pack_matmul(kn_storage *storage, kn_shelf *shelf, const kn_node *node,
                                kilnn_matmul_args *args) {
    if (args->weights.rank < 2 || is_stretched(&args->weights))
        return KILNN_OK;
    const kn_packing_key key = key_of(node, &args->weights, args->src.type);
    kilnn_tensor form;
    KN_TRY(kilnn_matmul_packed_layout(args, &form));
    return kn_storage_pack(storage, shelf, &key, &form, &args->weights);
}

static kilnn_status pack_rnn(kilnn_graph *graph, const kn_node *node, kilnn_rnn_args *args) {
    const int directions = args->network.direction >= KILNN_RNN_BOTH_CONCAT ? 2 : 1;
    for (int d = 0; d < directions; d++) {
        kilnn_rnn_weights *weights = (kilnn_rnn_weights *)&args->network.weights[d], forms;
        KN_TRY(kilnn_rnn_packed_layout(args->network.cell, weights, &forms));
        const struct {
            int input;
            kilnn_tensor *plain, *form;
        } matrices[] = {{0, &weights->src, &forms.src},
                        {1, &weights->state, &forms.state},
                        {5, &weights->projection, &forms.projection}};
        for (int i = 0; i < KN_COUNT_OF(matrices); i++) {
            kn_storage *storage =
                lasting_storage(graph, node, KN_RNN_OWN_INPUTS + 6 * d + matrices[i].input);
            const kn_packing_key key = key_of(node, matrices[i].plain, 3 * args->network.cell + i);
            if (storage)
                KN_TRY(kn_storage_pack(storage, &graph->shelf, &key, matrices[i].form,
                                       matrices[i].plain));
        }
    }
    return KILNN_OK;
}

kilnn_status kn_pack_weights(kilnn_graph *graph, const kn_node *node, void *args) {
    if (node->kind == KN_RNN)
        return pack_rnn(graph, node, args);
    const bool is_product = node->kind == KN_CONV || node->kind == KN_MATMUL;
    kn_storage *storage = is_product ? lasting_storage(graph, node, 1) : NULL;
    if (!storage)
        return KILNN_OK;
    return node->kind == KN_CONV ? pack_conv(storage, &graph->shelf, node, args)
                                 : pack_matmul(storage, &graph->shelf, node, args);
}

static const kilnn_tensor *input_of(const kilnn_graph *graph, const kn_node *node, int input) {
    return kn_tensor_of(graph, node->inputs[input].value);
}

static double count_from(const kilnn_tensor *tensor, int axis) {
    return (double)kn_volume(tensor->rank - axis, tensor->shape + axis);
}

static double rnn_flops(const kilnn_graph *graph, const kn_node *node) {
    double weights = 0;
    for (int i = KN_RNN_OWN_INPUTS; i < node->input_count; i++)
        if (input_of(graph, node, i)->rank == 2)
            weights += count_from(input_of(graph, node, i), 0);
    return 2 * weights * (double)kn_volume(2, input_of(graph, node, 0)->shape);
}

double kn_flops(const kilnn_graph *graph, const kn_node *node) {
    const kilnn_tensor *dst = kn_tensor_of(graph, node->outputs[0].value);
    const kilnn_tensor *src = node->input_count ? input_of(graph, node, 0) : dst;
    switch (node->kind) {
    case KN_CONV:
        return 2 * count_from(((const kilnn_conv_args *)node->args)->transposed ? src : dst, 0) *
               count_from(input_of(graph, node, 1), 1);
    case KN_MATMUL:
        return 2 * count_from(dst, 0) * count_from(src, src->rank - 1);
    case KN_ATTENTION:
        return 2 * (count_from(src, 0) + count_from(dst, 0)) *
               (double)input_of(graph, node, 1)->shape[src->rank - 2];
    case KN_RNN:
        return rnn_flops(graph, node);
    case KN_POOL:
    case KN_REDUCE:
        return count_from(src, 0);
    default:
        return count_from(dst, 0);
    }
}
