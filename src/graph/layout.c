// Views, and the order in memory of each result.
#include "graph/operations.h"

#include "base/overlap.h"

static kilnn_status permute(const kilnn_tensor *src, kilnn_list axes, kilnn_tensor *view) {
    if (axes.count == 0)
        for (; axes.count < src->rank; axes.count++)
            axes.values[axes.count] = src->rank - 1 - axes.count;
    return kilnn_permute(src, axes, view);
}

int kn_permuted_axis(const kn_node *permute, int rank, int axis) {
    const kilnn_list *axes = permute->args;
    return axes->count ? (int)(axes->values[axis] + rank) % rank : rank - 1 - axis;
}

static kilnn_status reshape(const kilnn_tensor *src, kilnn_list shape, kilnn_tensor *view) {
    for (int i = 0; i < kn_min(shape.count, src->rank); i++)
        if (shape.values[i] == KILNN_SAME_SIZE)
            shape.values[i] = src->shape[i];
    return kilnn_reshape(src, shape, view);
}

static kilnn_status dense(const kilnn_tensor *src, kilnn_tensor *view) {
    const kilnn_tensor wanted = kilnn_dense(src->data, src->type, kn_shape_of(src));
    if (kn_element_count(src) > 0 && !kn_steps_alike(src, &wanted))
        return KILNN_INVALID_ARGUMENT;
    *view = wanted;
    return KILNN_OK;
}

kilnn_status kn_view(const kn_node *node, const kilnn_tensor *src, kilnn_tensor *view) {
    const kilnn_list *list = node->args;
    const int64_t *at = list->values;
    switch (node->kind) {
    case KN_PERMUTE:
        return permute(src, *list, view);
    case KN_SLICE:
        return kilnn_slice(src, (int)at[0], at[1], at[2], at[3], view);
    case KN_BROADCAST:
        return kilnn_broadcast(src, *list, view);
    case KN_RESHAPE:
        return reshape(src, *list, view);
    default:
        return dense(src, view);
    }
}

// `order` lists the axes from the outermost in.
static kilnn_tensor in_order(const kilnn_tensor *like, const int *order) {
    kilnn_tensor tensor = kilnn_dense(NULL, like->type, kn_shape_of(like));
    int64_t stride = 1;
    for (int i = like->rank - 1; i >= 0; i--) {
        tensor.strides[order[i]] = stride;
        stride *= kn_max(like->shape[order[i]], 1);
    }
    return tensor;
}

// The axes along which the model does not move keep their places.
kilnn_tensor kn_in_order_of(const kilnn_tensor *like, const kilnn_tensor *model) {
    int order[KILNN_MAX_RANK];
    for (int i = 0; i < KILNN_MAX_RANK; i++)
        order[i] = i;
    for (int i = 0; model->rank == like->rank && i < like->rank; i++)
        for (int j = i + 1; kn_stride(model, i) && j < like->rank; j++)
            if (kn_abs(kn_stride(model, order[j])) > kn_abs(kn_stride(model, order[i]))) {
                const int outer = order[j];
                order[j] = order[i];
                order[i] = outer;
            }
    return in_order(like, order);
}

static int64_t distinct_elements(const kilnn_tensor *tensor) {
    int64_t count = 1;
    for (int i = 0; i < tensor->rank; i++)
        count *= kn_stride(tensor, i) ? tensor->shape[i] : 1;
    return count;
}

static const kilnn_tensor *largest_input(const kilnn_graph *graph, const kn_node *node, int rank) {
    const kilnn_tensor *largest = kn_tensor_of(graph, KILNN_NO_VALUE);
    for (int i = 0; i < node->input_count; i++) {
        const kilnn_tensor *input = kn_tensor_of(graph, node->inputs[i].value);
        if (input->rank == rank && distinct_elements(input) > distinct_elements(largest))
            largest = input;
    }
    return largest;
}

// The copy that a reshape needs keeps the channels last, if src's innermost axis goes into them.
// Short axes inside a long one, such as a pixel shuffle's, do not count.
static bool reshapes_into_channels(const kilnn_tensor *src, const kilnn_tensor *dst) {
    enum {
        LONG_AXIS = 16
    };
    int inner = src->rank - 1;
    while (inner > 0 && kn_stride(src, inner) != 1)
        inner--;
    if (inner > 1 && src->shape[inner] < LONG_AXIS && src->shape[1] >= LONG_AXIS &&
        kn_stride(src, 1) > 0 && kn_stride(src, 1) <= LONG_AXIS)
        inner = 1;
    if (dst->rank < 3 || inner <= 0 || kn_volume(inner, src->shape) < dst->shape[0] ||
        kn_volume(inner + 1, src->shape) > kn_volume(2, dst->shape))
        return false;
    kilnn_tensor last = kilnn_channels_last(NULL, dst->type, kn_shape_of(dst));
    return kilnn_reshape(&last, kn_shape_of(src), &last) == KILNN_OK;
}

kilnn_tensor kn_result_layout(const kilnn_graph *graph, const kn_node *node, int output) {
    const kilnn_tensor *dst = kn_tensor_of(graph, node->outputs[output].value);
    const kilnn_tensor *src = node->input_count ? kn_tensor_of(graph, node->inputs[0].value) : dst;
    kn_order order = kn_operation_of(node->kind)->order;
    if (order == KN_AS_IMAGE)
        order = src->shape[1] == 1 || src->strides[1] == 1 ? KN_CHANNELS_LAST : KN_ROW_MAJOR;
    if (node->kind == KN_RESHAPE && reshapes_into_channels(src, dst))
        order = KN_CHANNELS_LAST;
    if (order == KN_AS_FIRST || order == KN_AS_LARGEST)
        return kn_in_order_of(dst,
                              order == KN_AS_FIRST ? src : largest_input(graph, node, dst->rank));
    return order == KN_CHANNELS_LAST ? kilnn_channels_last(NULL, dst->type, kn_shape_of(dst))
                                     : kilnn_dense(NULL, dst->type, kn_shape_of(dst));
}
