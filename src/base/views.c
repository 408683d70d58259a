// Slices, permutations, broadcasts and reshapes that share their source's memory.
#include "base/tensor.h"

#include <inttypes.h>

static kilnn_status check_view(const char *operation, const kilnn_tensor *src,
                               const kilnn_tensor *view) {
    KN_REQUIRE_POINTER(operation, src);
    KN_REQUIRE_POINTER(operation, view);
    return kn_check_tensor(operation, "src", src, KN_ANY_TYPE | KN_NIBBLES | KN_SCALED);
}

static int64_t clip_bound(int64_t bound, int64_t size, int64_t step) {
    if (bound < 0)
        bound += size;
    return step > 0 ? kn_clamp(bound, 0, size) : kn_clamp(bound, -1, size - 1);
}

kilnn_status kilnn_slice(const kilnn_tensor *src, int axis, int64_t start, int64_t stop,
                         int64_t step, kilnn_tensor *view) {
    KN_TRY(check_view("slice", src, view));
    KN_TRY(kn_check_axis("slice", "axis", axis, src->rank, &axis));
    if (step == 0)
        return KN_INVALID("slice", "step is 0, but must be positive or negative");
    step = kn_max(step, -INT64_MAX);
    start = clip_bound(start, src->shape[axis], step);
    stop = clip_bound(stop, src->shape[axis], step);
    int64_t count = kn_ceil_div(kn_max(step > 0 ? stop - start : start - stop, 0), kn_abs(step));

    kilnn_tensor result = *src;
    result.shape[axis] = count;
    if (count > 1)
        result.strides[axis] *= step;
    const int64_t first = kn_element_count(&result) > 0 ? start * src->strides[axis] : 0;
    const bool has_nibbles = kn_is_in(src->type, KN_NIBBLES);
    if (has_nibbles && first % 2 != 0)
        return KN_UNSUPPORTED("slice", "the view of src, which is %s, would begin inside a byte",
                              kilnn_type_name(src->type));
    if (src->data)
        result.data =
            (char *)src->data + (has_nibbles ? first / 2 : first * kn_type_bytes(src->type));
    *view = result;
    return KILNN_OK;
}

kilnn_status kilnn_permute(const kilnn_tensor *src, kilnn_list axes, kilnn_tensor *view) {
    KN_TRY(check_view("permute", src, view));
    if (axes.count != src->rank)
        return KN_INVALID("permute", "axes has %d %s, but src has %d %s", axes.count,
                          kn_plural(axes.count, "value", "values"), src->rank,
                          kn_plural(src->rank, "axis", "axes"));
    kilnn_tensor result = *src;
    unsigned seen = 0;
    for (int i = 0; i < src->rank; i++) {
        int axis;
        KN_TRY(kn_check_axis("permute", "one of axes", axes.values[i], src->rank, &axis));
        if (seen & 1U << axis)
            return KN_INVALID("permute", "axes is %s, which names axis %d twice",
                              kn_values_text(axes.count, axes.values).text, axis);
        seen |= 1U << axis;
        result.shape[i] = src->shape[axis];
        result.strides[i] = src->strides[axis];
    }
    *view = result;
    return KILNN_OK;
}

kilnn_status kn_broadcast(const char *operation, const char *name, const kilnn_tensor *tensor,
                          const kilnn_list *shape, kilnn_tensor *view) {
    kilnn_tensor result = {.data = tensor->data,
                           .type = tensor->type,
                           .rank = shape->count,
                           .scale = tensor->scale,
                           .zero_point = tensor->zero_point};
    int added = shape->count - tensor->rank;
    bool fits = added >= 0;
    for (int i = 0; fits && i < shape->count; i++) {
        result.shape[i] = shape->values[i];
        if (i < added)
            continue;
        fits = tensor->shape[i - added] == 1 || tensor->shape[i - added] == shape->values[i];
        result.strides[i] = kn_stride(tensor, i - added);
    }
    if (!fits)
        return KN_INVALID(operation, "%s has shape %s, which does not broadcast to %s", name,
                          kn_shape_text(tensor).text,
                          kn_values_text(shape->count, shape->values).text);
    *view = result;
    return KILNN_OK;
}

bool kn_broadcast_shapes(const kilnn_list *a, const kilnn_list *b, kilnn_list *shape) {
    const kilnn_list *shorter = a->count < b->count ? a : b;
    kilnn_list result = a->count < b->count ? *b : *a;
    int64_t *sizes = result.values + result.count - shorter->count;
    for (int i = 0; i < shorter->count; i++) {
        if (sizes[i] == 1)
            sizes[i] = shorter->values[i];
        else if (shorter->values[i] != 1 && shorter->values[i] != sizes[i])
            return false;
    }
    *shape = result;
    return true;
}

kilnn_status kilnn_broadcast(const kilnn_tensor *src, kilnn_list shape, kilnn_tensor *view) {
    KN_TRY(check_view("broadcast", src, view));
    KN_TRY(kn_check_sizes("broadcast", "the view", shape.count, shape.values));
    return kn_broadcast("broadcast", "src", src, &shape, view);
}

// Replaces a -1 in the shape, and checks that the shape holds src's elements.
static kilnn_status resolve_shape(const kilnn_tensor *src, kilnn_list *shape) {
    kilnn_list known = *shape;
    int unknown = -1;
    for (int i = 0; i < kn_min(known.count, KILNN_MAX_RANK); i++) {
        if (known.values[i] != -1)
            continue;
        if (unknown >= 0)
            return KN_INVALID("reshape", "shape is %s, but only one size may be -1",
                              kn_values_text(shape->count, shape->values).text);
        unknown = i;
        known.values[i] = 1;
    }
    KN_TRY(kn_check_sizes("reshape", "the view", known.count, known.values));
    int64_t count = kn_element_count(src), volume = kn_volume(known.count, known.values);
    if (unknown >= 0 ? volume == 0 || count % volume != 0 : volume != count)
        return KN_INVALID(
            "reshape", "shape is %s, which does not fit the %" PRId64 " elements of src %s",
            kn_values_text(shape->count, shape->values).text, count, kn_shape_text(src).text);
    if (unknown >= 0)
        shape->values[unknown] = count / volume;
    return KILNN_OK;
}

// From the innermost axis out, each new axis takes its size out of an evenly spaced run of src's
// elements, which grows by src's next axis whenever it is too short.
static bool find_strides(const kilnn_tensor *src, kilnn_tensor *view) {
    int next = src->rank - 1;
    int64_t run = 1, stride = 1;
    for (int i = view->rank - 1; i >= 0; i--) {
        for (; run % view->shape[i] != 0; next--) {
            if (run == 1)
                stride = kn_stride(src, next);
            else if (src->shape[next] > 1 && src->strides[next] != stride * run)
                return false;
            run *= src->shape[next];
        }
        view->strides[i] = stride;
        stride *= view->shape[i];
        run /= view->shape[i];
    }
    return true;
}

kilnn_status kilnn_reshape(const kilnn_tensor *src, kilnn_list shape, kilnn_tensor *view) {
    KN_TRY(check_view("reshape", src, view));
    KN_TRY(resolve_shape(src, &shape));
    kilnn_tensor result = kilnn_dense(src->data, src->type, shape);
    result.scale = src->scale;
    result.zero_point = src->zero_point;
    if (kn_element_count(src) > 0 && !find_strides(src, &result))
        return KN_INVALID("reshape",
                          "src has shape %s and strides %s, of which no view has shape "
                          "%s: reorder it into a dense tensor first",
                          kn_shape_text(src).text, kn_values_text(src->rank, src->strides).text,
                          kn_shape_text(&result).text);
    *view = result;
    return KILNN_OK;
}
