// Tensors for descriptors, and views of them.
#include "program/builder.h"

kilnn_tensor tensor_of(const desc *md, void *place) {
    kilnn_tensor tensor = {.data = place, .type = kilnn_type_of(md->type), .rank = md->ndims};
    memcpy(tensor.shape, md->dims, sizeof tensor.shape);
    memcpy(tensor.strides, md->strides, sizeof tensor.strides);
    return tensor;
}

kilnn_list list_of(const int64_t *values, int count) {
    kilnn_list list = {.count = count};
    memcpy(list.values, values, (size_t)count * sizeof *values);
    return list;
}

kilnn_tensor sliced(builder *b, kilnn_tensor tensor, int axis, int64_t start, int64_t stop) {
    // The caller sees to it that scales and zero points do not vary along the axis.
    kilnn_tensor view = tensor;
    view.scale = view.zero_point = NULL;
    succeeds(b, kilnn_slice(&view, axis, start, stop, 1, &view));
    view.scale = tensor.scale;
    view.zero_point = tensor.zero_point;
    return view;
}

static void drop_axis(kilnn_tensor *tensor, int axis) {
    tensor->rank--;
    for (int i = axis; i < tensor->rank; i++) {
        tensor->shape[i] = tensor->shape[i + 1];
        tensor->strides[i] = tensor->strides[i + 1];
    }
    tensor->shape[tensor->rank] = tensor->strides[tensor->rank] = 0;
}

kilnn_tensor part(kilnn_tensor tensor, int64_t index) {
    if (tensor.rank == 0)
        return tensor;
    // Stacked packed weights count their strides in bytes.
    const int64_t unit = tensor.packing ? 1 : kilnn_type_bits(tensor.type) / 8;
    tensor.data = (char *)tensor.data + index * tensor.strides[0] * unit;
    drop_axis(&tensor, 0);
    return tensor;
}

// The axis of oneDNN's that comes at position i once one has been moved.
static int axis_at(arrangement how, int i) {
    if (i < how.moved || i > how.moved + how.passed)
        return i;
    return i == how.moved + how.passed ? how.moved : i + 1;
}

desc arrangeable(const desc *shape, dnnl_data_type_t type, arrangement how) {
    if (!how.passed && !how.joined)
        return plain_like(shape, type);
    desc md = {.ndims = shape->ndims, .type = type};
    int order[DNNL_MAX_NDIMS];
    for (int i = 0; i < md.ndims; i++) {
        md.dims[i] = shape->dims[i];
        order[i] = axis_at(how, i);
    }
    lay_out_in_order(&md, order);
    return md;
}

bool can_arrange(const kilnn_tensor *tensor, arrangement how) {
    if (!how.joined)
        return true;
    const int outer = axis_at(how, how.joined - 1), inner = axis_at(how, how.joined);
    return tensor->shape[outer] <= 1 || tensor->shape[inner] <= 1 ||
           tensor->strides[outer] == tensor->strides[inner] * tensor->shape[inner];
}

static const kilnn_tensor *arranged_parameter(builder *b, const kilnn_tensor *parameter,
                                              arrangement how) {
    if (!parameter || parameter->rank == 0)
        return parameter;
    const kilnn_tensor view = arranged(b, *parameter, how);
    return keep(b, &view, sizeof view);
}

kilnn_tensor arranged(builder *b, kilnn_tensor tensor, arrangement how) {
    if (!how.passed && !how.joined)
        return tensor;
    if (!tensor.packing && !can_arrange(&tensor, how))
        fail(b, KILNN_UNSUPPORTED, "two axes that kilnn takes as one are apart in memory");
    kilnn_tensor view = tensor;
    for (int i = 0; i < tensor.rank; i++) {
        view.shape[i] = tensor.shape[axis_at(how, i)];
        view.strides[i] = tensor.strides[axis_at(how, i)];
    }
    if (how.joined) {
        if (view.shape[how.joined] != 1)
            view.strides[how.joined - 1] = view.strides[how.joined];
        view.shape[how.joined - 1] *= view.shape[how.joined];
        drop_axis(&view, how.joined);
    }
    view.scale = arranged_parameter(b, tensor.scale, how);
    view.zero_point = arranged_parameter(b, tensor.zero_point, how);
    return view;
}
