#include "ops/shared/view.h"

static const struct {
    float zero_and_one[2];
    int16_t s16_one;
} constants = {{0, 1}, 1};

void *kn_data_at(const kn_run *run, kn_place place) {
    if (place.region == KN_NOWHERE)
        return NULL;
    char *data = place.region == KN_IN_SCRATCH     ? run->shared
                 : place.region == KN_IN_CONSTANTS ? (char *)&constants
                                                   : run->data[place.slot];
    const int64_t size = kn_type_bytes(place.type);
    return data ? data + (size ? place.offset * size : place.offset / 2) : run->shared;
}

static kn_place operand_place(const kilnn_plan *plan, int slot) {
    return (kn_place){KN_IN_OPERAND, slot, 0, kn_plan_tensor(plan, slot)->type};
}

kn_view kn_operand_view(const kilnn_plan *plan, int slot) {
    const kn_operand *operand = &plan->operands[slot];
    kn_view view = {.tensor = operand->tensor, .place = operand_place(plan, slot)};
    if (view.tensor.scale)
        view.scale = operand_place(plan, operand->scale_slot);
    if (view.tensor.zero_point)
        view.zero_point = operand_place(plan, operand->zero_point_slot);
    if (!kn_is_given(&view.tensor))
        return (kn_view){0};
    view.tensor.data = NULL;
    // An empty tensor's strides may be anything.
    if (operand->extent.high == 0)
        for (int axis = 0; axis < view.tensor.rank; axis++)
            view.tensor.strides[axis] = 0;
    return view;
}

static kn_view repeated(kilnn_type type, int64_t offset, kilnn_list shape) {
    return (kn_view){.tensor = kilnn_strided(NULL, type, shape, (kilnn_list){.count = shape.count}),
                     .place = {KN_IN_CONSTANTS, 0, offset, type}};
}

kn_view kn_constant_view(bool is_one, kilnn_list shape) {
    return repeated(KILNN_F32, is_one, shape);
}

kn_view kn_s16_ones_view(kilnn_list shape) {
    return repeated(KILNN_S16, 2 * sizeof(float) / sizeof(int16_t), shape);
}

kn_view kn_view_unscaled(kn_view view) {
    view.tensor.scale = view.tensor.zero_point = NULL;
    return view;
}

kn_view kn_view_slice(kn_view view, int axis, int64_t start, int64_t count) {
    if (kn_view_exists(&view)) {
        view.place.offset += start * view.tensor.strides[axis];
        view.tensor.shape[axis] = count;
    }
    return view;
}

// Puts one axis in the place of [first, end), or none if `size` is negative.
static void replace_axes(kilnn_tensor *tensor, int first, int end, int64_t size, int64_t stride) {
    const kilnn_tensor old = *tensor;
    tensor->rank = first;
    if (size >= 0) {
        tensor->shape[first] = size;
        tensor->strides[tensor->rank++] = stride;
    }
    for (int axis = end; axis < old.rank; axis++) {
        tensor->shape[tensor->rank] = old.shape[axis];
        tensor->strides[tensor->rank++] = old.strides[axis];
    }
}

kn_view kn_view_at(kn_view view, int64_t index) {
    view = kn_view_slice(view, 0, index, 1);
    replace_axes(&view.tensor, 0, 1, -1, 0);
    return view;
}

kn_view kn_view_transposed(kn_view view) {
    kn_view result = view;
    for (int axis = 0; axis < 2; axis++) {
        result.tensor.shape[axis] = view.tensor.shape[1 - axis];
        result.tensor.strides[axis] = view.tensor.strides[1 - axis];
    }
    return result;
}

bool kn_view_join(kn_view *view, int first, int end) {
    kilnn_tensor *tensor = &view->tensor;
    const bool is_empty = kn_element_count(tensor) == 0;
    int64_t size = 1, stride = 1;
    for (int axis = end - 1; axis >= first; size *= tensor->shape[axis--]) {
        if (is_empty || tensor->shape[axis] == 1)
            continue;
        if (size == 1)
            stride = tensor->strides[axis];
        else if (tensor->strides[axis] != size * stride)
            return false;
    }
    replace_axes(tensor, first, end, size, stride);
    return true;
}

bool kn_view_make_matrix(kn_view *view, int split) {
    kn_view matrix = *view;
    if (!kn_view_join(&matrix, split, matrix.tensor.rank) || !kn_view_join(&matrix, 0, split))
        return false;
    *view = matrix;
    return true;
}
