#include "reference/arrange.h"

static double *element(const ref_array *array, kilnn_list at) {
    int64_t index = 0;
    for (int axis = 0; axis < at.count; axis++)
        index = index * array->shape.values[axis] + at.values[axis];
    return &array->values[index];
}

ref_array ref_concat(const ref_array *src, int count, int axis) {
    kilnn_list shape = src[0].shape;
    for (int input = 1; input < count; input++)
        shape.values[axis] += src[input].shape.values[axis];
    ref_array dst = ref_zeros(shape);
    int64_t start = 0;
    for (int input = 0; input < count; input++) {
        for (int64_t i = 0; i < src[input].count; i++) {
            kilnn_list at = ref_coordinates(src[input].shape, i);
            at.values[axis] += start;
            *element(&dst, at) = src[input].values[i];
        }
        start += src[input].shape.values[axis];
    }
    return dst;
}

// Brings a position into [first, last], one fold or turn at a time.
static int64_t bring_inside(int64_t at, int64_t first, int64_t last, kilnn_pad_mode mode) {
    while (at < first || at > last) {
        int64_t edge = at < first ? first : last;
        if (mode == KILNN_PAD_EDGE || first == last)
            at = edge;
        else if (mode == KILNN_PAD_REFLECT)
            at = 2 * edge - at;
        else
            at += (at < first ? 1 : -1) * (last - first + 1);
    }
    return at;
}

ref_array ref_pad(const ref_array *src, kilnn_list before, kilnn_list after, kilnn_pad_mode mode,
                  double value) {
    kilnn_list shape = src->shape;
    for (int axis = 0; axis < shape.count; axis++)
        shape.values[axis] += ref_value_or(before, axis, 0) + ref_value_or(after, axis, 0);
    ref_array dst = ref_zeros(shape);
    for (int64_t i = 0; i < dst.count; i++) {
        kilnn_list at = ref_coordinates(shape, i);
        bool inside = true;
        for (int axis = 0; axis < shape.count; axis++) {
            int64_t front = ref_value_or(before, axis, 0), back = ref_value_or(after, axis, 0);
            int64_t first = front < 0 ? -front : 0;
            int64_t last = src->shape.values[axis] - 1 + (back < 0 ? back : 0);
            int64_t place = at.values[axis] - front;
            at.values[axis] =
                mode == KILNN_PAD_CONSTANT ? place : bring_inside(place, first, last, mode);
            inside = inside && at.values[axis] >= first && at.values[axis] <= last;
        }
        dst.values[i] = inside ? *element(src, at) : value;
    }
    return dst;
}

ref_array ref_gather(const ref_array *src, const ref_array *indices, int axis) {
    kilnn_list shape = ref_axes(src->shape, 0, axis);
    for (int i = 0; i < indices->shape.count; i++)
        shape = ref_append(shape, indices->shape.values[i]);
    for (int i = axis + 1; i < src->shape.count; i++)
        shape = ref_append(shape, src->shape.values[i]);
    ref_array dst = ref_zeros(shape);
    int64_t size = src->shape.values[axis];
    int64_t inner = ref_count(ref_axes(src->shape, axis + 1, src->shape.count));
    for (int64_t i = 0; i < dst.count; i++) {
        int64_t index = ((int64_t)indices->values[i / inner % indices->count] + size) % size;
        dst.values[i] =
            src->values[(i / inner / indices->count * size + index) * inner + i % inner];
    }
    return dst;
}

ref_array ref_shuffle(const ref_array *src, int axis, int64_t groups) {
    ref_array dst = ref_zeros(src->shape);
    int64_t members = src->shape.values[axis] / groups;
    for (int64_t i = 0; i < dst.count; i++) {
        kilnn_list at = ref_coordinates(src->shape, i);
        at.values[axis] = at.values[axis] % groups * members + at.values[axis] / groups;
        dst.values[i] = *element(src, at);
    }
    return dst;
}

ref_array ref_sequence_mask(const ref_array *src, const ref_array *lengths, int axis,
                            int batch_axis, double value) {
    ref_array dst = ref_zeros(src->shape);
    for (int64_t i = 0; i < dst.count; i++) {
        kilnn_list at = ref_coordinates(src->shape, i);
        dst.values[i] = (double)at.values[axis] < lengths->values[at.values[batch_axis]]
                            ? src->values[i]
                            : value;
    }
    return dst;
}
