#include "ops/shared/geometry.h"

#include "kilnn/names.h"

#include <inttypes.h>

#define LIST_LIMIT INT32_MAX

kilnn_status kn_check_image(const char *operation, const char *name, const kilnn_tensor *src) {
    if (src->rank < 3 || src->rank > 5)
        return KN_INVALID(operation,
                          "%s has shape %s, but must have rank 3 to 5: batch, channels "
                          "and 1 to 3 spatial axes",
                          name, kn_shape_text(src).text);
    return KILNN_OK;
}

static kilnn_status check_values(const char *operation, const char *name, int count,
                                 const int64_t *values, int64_t least) {
    for (int i = 0; i < count; i++)
        if (values[i] < least || values[i] > LIST_LIMIT)
            return KN_INVALID(operation, "%s is %s, but each value must be from %" PRId64 " to %d",
                              name, kn_values_text(count, values).text, least, LIST_LIMIT);
    return KILNN_OK;
}

static kilnn_status check_list(const char *operation, const char *name, const kilnn_list *list,
                               int64_t least, const kn_window_lists *lists, int rank) {
    if (!list || list->count == 0)
        return KILNN_OK;
    bool has_two_ends = list == lists->padding;
    if (list->count != rank && !(has_two_ends && list->count == 2 * rank))
        return KN_INVALID(operation, "%s has %d %s, but the kernel (%s) has %d %s%s", name,
                          list->count, kn_plural(list->count, "value", "values"),
                          kn_sizes_text(rank, lists->kernel).text, rank,
                          kn_plural(rank, "axis", "axes"),
                          has_two_ends ? ": give one or two values per axis" : "");
    return check_values(operation, name, list->count, list->values, least);
}

static int64_t value_or(const kilnn_list *list, int index, int64_t otherwise) {
    return list && list->count ? list->values[index % list->count] : otherwise;
}

static kilnn_status size_forward(kn_axis *axis, const char *operation, int index, bool round_up) {
    int64_t padded = axis->input + axis->before + axis->after, room = padded - kn_reach(axis);
    if (round_up)
        room += axis->stride - 1;
    if (room < 0)
        return KN_INVALID(operation,
                          "along spatial axis %d the kernel reaches over %" PRId64
                          " elements, but src has only %" PRId64 " with its padding",
                          index, kn_reach(axis), padded);
    axis->output = room / axis->stride + 1;
    if (round_up && (axis->output - 1) * axis->stride >= axis->input + axis->before)
        axis->output--;
    return KILNN_OK;
}

static kilnn_status size_transposed(kn_axis *axis, const char *operation, int index,
                                    int64_t extra) {
    if (extra >= axis->stride && extra >= axis->dilation)
        return KN_INVALID(operation,
                          "along spatial axis %d output_padding is %" PRId64 ", but must "
                          "be below the stride (%" PRId64 ") or the dilation (%" PRId64 ")",
                          index, extra, axis->stride, axis->dilation);
    int64_t full =
        kn_saturating_add(kn_saturating_mul(axis->input - 1, axis->stride), kn_reach(axis) + extra);
    if (full == INT64_MAX)
        return KN_INVALID(operation,
                          "along spatial axis %d the output is too large: src has %" PRId64
                          " elements, and the stride is %" PRId64,
                          index, axis->input, axis->stride);
    axis->output = full - axis->before - axis->after;
    if (axis->output < 1)
        return KN_INVALID(operation,
                          "along spatial axis %d padding removes %" PRId64 " elements, "
                          "but the output has only %" PRId64,
                          index, axis->before + axis->after, full);
    return KILNN_OK;
}

static bool is_same(const kilnn_list *padding) {
    return padding && padding->count == 1 && padding->values[0] <= KILNN_SAME_LOWER;
}

// A transposed kernel shorter than its stride needs less than no padding: the output grows at the
// end, as with output_padding.
static void pad_to_same(kn_axis *axis, const kn_window_lists *lists, int64_t extra) {
    const int64_t total = lists->transposed
                              ? kn_reach(axis) + extra - axis->stride
                              : kn_max(kn_reach(axis) - 1 - (axis->input - 1) % axis->stride, 0);
    const bool is_lower = lists->padding->values[0] == KILNN_SAME_LOWER;
    axis->before = kn_max((total + is_lower) / 2, 0);
    axis->after = total - axis->before;
}

kilnn_status kn_geometry_init(kn_geometry *geometry, const char *operation, const kilnn_tensor *src,
                              const kn_window_lists *lists) {
    const int rank = src->rank - 2;
    KN_TRY(check_values(operation, "the kernel", rank, lists->kernel, 1));
    KN_TRY(check_list(operation, "stride", lists->stride, 1, lists, rank));
    if (!is_same(lists->padding))
        KN_TRY(check_list(operation, "padding", lists->padding, 0, lists, rank));
    KN_TRY(check_list(operation, "dilation", lists->dilation, 1, lists, rank));
    KN_TRY(check_list(operation, "output_padding", lists->output_padding, 0, lists, rank));

    *geometry = (kn_geometry){.spatial_rank = rank, .transposed = lists->transposed};
    for (int a = 0; a < KN_PLACE_AXES; a++) {
        int64_t size = a == KN_BATCH ? src->shape[0] : 1;
        geometry->axes[a] = (kn_axis){size, size, 1, 1, 1, 0, 0};
    }
    for (int i = 0; i < rank; i++) {
        kn_axis *axis = &geometry->axes[KN_PLACE_AXES - rank + i];
        int64_t kernel = lists->kernel[i];
        *axis = (kn_axis){
            .input = src->shape[2 + i],
            .kernel = kernel,
            .stride = value_or(lists->stride, i, lists->stride_defaults_to_kernel ? kernel : 1),
            .dilation = value_or(lists->dilation, i, 1),
            .before = value_or(lists->padding, i, 0),
            .after = value_or(lists->padding, rank + i, 0)};
        const int64_t extra = value_or(lists->output_padding, i, 0);
        if (is_same(lists->padding))
            pad_to_same(axis, lists, extra);
        if (axis->input > 0 && lists->transposed)
            KN_TRY(size_transposed(axis, operation, i, extra));
        else if (axis->input > 0)
            KN_TRY(size_forward(axis, operation, i, lists->round_up));
    }
    kn_image_strides(geometry, src, geometry->src_strides);
    return KILNN_OK;
}

int kn_tensor_axis(const kn_geometry *geometry, int image_axis) {
    if (image_axis == KN_BATCH || image_axis == KN_CHANNEL)
        return image_axis == KN_CHANNEL;
    int spatial = image_axis - (KN_PLACE_AXES - geometry->spatial_rank);
    return spatial < 0 ? -1 : 2 + spatial;
}

kilnn_status kn_geometry_output(const kn_geometry *geometry, const char *operation,
                                kilnn_list *shape) {
    kilnn_list result = {.count = geometry->spatial_rank + 2};
    for (int a = 0; a < KN_PLACE_AXES; a++)
        if (kn_tensor_axis(geometry, a) >= 0)
            result.values[kn_tensor_axis(geometry, a)] = geometry->axes[a].output;
    result.values[1] = kn_saturating_mul(geometry->groups, geometry->out_channels);
    KN_TRY(kn_check_sizes(operation, "the output", result.count, result.values));
    *shape = result;
    return KILNN_OK;
}

void kn_image_strides(const kn_geometry *geometry, const kilnn_tensor *tensor, int64_t *strides) {
    bool is_empty = kn_element_count(tensor) == 0;
    for (int a = 0; a < KN_IMAGE_AXES; a++) {
        int axis = kn_tensor_axis(geometry, a);
        strides[a] = axis < 0 || is_empty ? 0 : kn_stride(tensor, axis);
    }
    if (tensor->shape[1] <= 1)
        strides[KN_CHANNEL] = 1;
}

static bool has_unit_strides(const kn_geometry *geometry) {
    for (int a = 0; a < KN_PLACE_AXES; a++)
        if (geometry->axes[a].stride != 1)
            return false;
    return true;
}

bool kn_geometry_simplify(kn_geometry *geometry) {
    // Without input channels there are no terms, and the window does not matter.
    for (int a = 0; a < KN_PLACE_AXES && geometry->in_channels == 0; a++)
        geometry->axes[a] =
            (kn_axis){geometry->axes[a].output, geometry->axes[a].output, 1, 1, 1, 0, 0};
    bool flips = geometry->transposed && has_unit_strides(geometry);
    geometry->transposed &= !flips;
    for (int a = 0; a < KN_PLACE_AXES; a++) {
        kn_axis *axis = &geometry->axes[a];
        if (axis->kernel == 1)
            axis->dilation = 1;
        if (flips)
            axis->before = kn_reach(axis) - 1 - axis->before;
        // A stride with a kernel of 1 only skips inputs, which is a view.
        if (!geometry->transposed && axis->kernel == 1 && axis->before == 0 &&
            (axis->output - 1) * axis->stride < axis->input) {
            geometry->src_strides[a] *= axis->output > 1 ? axis->stride : 0;
            *axis = (kn_axis){axis->output, axis->output, 1, 1, 1, 0, 0};
        }
    }
    return flips;
}

void kn_geometry_join_axes(kn_geometry *geometry) {
    kn_axis *width = &geometry->axes[KN_WIDTH];
    int64_t *src = geometry->src_strides, *dst = geometry->dst_strides;
    for (int a = KN_WIDTH; a >= 0; a--) {
        kn_axis *axis = &geometry->axes[a];
        if (!kn_is_one_to_one(axis))
            return;
        if (a == KN_WIDTH || axis->input == 1)
            continue;
        if (width->input == 1) {
            src[KN_WIDTH] = src[a];
            dst[KN_WIDTH] = dst[a];
        } else if (src[a] != src[KN_WIDTH] * width->input ||
                   dst[a] != dst[KN_WIDTH] * width->input) {
            return;
        }
        width->input = width->output = width->input * axis->input;
        axis->input = axis->output = 1;
    }
}

int64_t kn_tap_count(const kn_geometry *geometry) {
    int64_t taps = 1;
    for (int a = 0; a < KN_PLACE_AXES; a++)
        taps = kn_saturating_mul(taps, geometry->axes[a].kernel);
    return taps;
}

double kn_input_pixels(const kn_geometry *geometry) {
    double pixels = 1;
    for (int a = 0; a < KN_PLACE_AXES; a++)
        pixels *= (double)geometry->axes[a].input;
    return pixels;
}

double kn_output_pixels(const kn_geometry *geometry) {
    double pixels = 1;
    for (int a = 0; a < KN_PLACE_AXES; a++)
        pixels *= (double)geometry->axes[a].output;
    return pixels;
}
