#include "ops/pool/windows.h"

#include <inttypes.h>

static kilnn_status check_choices(const kn_pool_windows *w) {
    if (w->kind < KILNN_POOL_MAX || w->kind > KILNN_POOL_AVERAGE_PADDED)
        return KN_INVALID(w->operation, "kind is %d, which is not a kilnn_pool_kind", (int)w->kind);
    if (w->divisor && w->kind == KILNN_POOL_MAX)
        return KN_INVALID(w->operation, "divisor is %" PRId64 ", but max pooling takes none",
                          w->divisor);
    if (w->global && w->output_size->count)
        return KN_INVALID(w->operation,
                          "both global and output_size are given, but only one may be");
    const char *extra = w->kernel->count     ? "kernel"
                        : w->stride->count   ? "stride"
                        : w->padding->count  ? "padding"
                        : w->dilation->count ? "dilation"
                        : w->round_up        ? "round_up"
                                             : NULL;
    if (extra && (w->global || w->output_size->count))
        return KN_INVALID(w->operation, "%s is given, but must be left out with %s", extra,
                          w->global ? "global" : "output_size");
    return KILNN_OK;
}

static kilnn_status check_sliding(kn_pool_windows *w, const char *name, const kilnn_tensor *src) {
    KN_TRY(kn_check_per_axis(w->operation, "kernel", w->kernel, name, src));
    kn_window_lists lists = {.kernel = w->kernel->values,
                             .stride = w->stride,
                             .padding = w->padding,
                             .dilation = w->dilation,
                             .stride_defaults_to_kernel = true,
                             .round_up = w->round_up};
    KN_TRY(kn_geometry_init(&w->geometry, w->operation, src, &lists));
    w->geometry.groups = src->shape[1];
    w->geometry.in_channels = w->geometry.out_channels = 1;
    return KILNN_OK;
}

kilnn_status kn_check_windows(kn_pool_windows *w, const char *name, const kilnn_tensor *src,
                              unsigned types) {
    KN_TRY(check_choices(w));
    KN_TRY(kn_check_tensor(w->operation, name, src, types));
    KN_TRY(kn_check_image(w->operation, name, src));
    const kilnn_list ones = {src->rank - 2, {1, 1, 1}};
    if (w->global || w->output_size->count)
        KN_TRY(kn_resizing_geometry(&w->geometry, w->operation, name, src, "output_size",
                                    w->global ? &ones : w->output_size));
    else
        KN_TRY(check_sliding(w, name, src));
    return kn_geometry_output(&w->geometry, w->operation, &w->dst_shape);
}

kilnn_status kn_check_pool_indices(const kn_pool_windows *w, const kilnn_tensor *indices) {
    if (w->kind != KILNN_POOL_MAX)
        return KN_INVALID(w->operation, "indices is given, but only max pooling has indices");
    KN_TRY(kn_check_shaped(w->operation, "indices", indices, KN_INDEX_TYPES, &w->dst_shape));
    int64_t places = 1;
    for (int a = KN_DEPTH; a <= KN_WIDTH; a++)
        places = kn_saturating_mul(places, w->geometry.axes[a].input);
    if (places > INT32_MAX)
        return KN_UNSUPPORTED(
            w->operation, "a channel has %" PRId64 " elements, but with indices the limit is %d",
            places, INT32_MAX);
    return KILNN_OK;
}

bool kn_pool_is_global(const kn_pool_windows *w) {
    for (int a = KN_DEPTH; a <= KN_WIDTH; a++) {
        const kn_axis *axis = &w->geometry.axes[a];
        bool is_whole = axis->kernel == axis->input && axis->dilation == 1 && !axis->before;
        if (axis->output != 1 || (w->kernel->count && !is_whole))
            return false;
    }
    return true;
}

static int64_t taps_before(const kn_axis *axis, int64_t start, int64_t end) {
    return kn_clamp(kn_ceil_div(end - start, axis->dilation), 0, axis->kernel);
}

static kn_reading sliding_window(const kn_axis *axis, int64_t output, bool counts_padding) {
    const int64_t start = output * axis->stride - axis->before;
    // Most windows lie wholly inside, and planning them needs no division.
    if (start >= 0 && start + (axis->kernel - 1) * axis->dilation < axis->input)
        return (kn_reading){.first = start, .count = axis->kernel, .divisor = (float)axis->kernel};
    const int64_t skipped = taps_before(axis, start, 0);
    const int64_t count = taps_before(axis, start, axis->input) - skipped;
    int64_t counted = counts_padding ? taps_before(axis, start, axis->input + axis->after) : count;
    return (kn_reading){.first = count ? start + skipped * axis->dilation : 0,
                        .count = count,
                        .divisor = (float)kn_max(counted, 1)};
}

static kn_reading adaptive_window(const kn_axis *axis, int64_t output) {
    int64_t first = kn_split(axis->input, axis->output, output);
    int64_t end = axis->input - kn_split(axis->input, axis->output, axis->output - 1 - output);
    return (kn_reading){.first = first, .count = end - first, .divisor = (float)(end - first)};
}

static kn_reading window_rule(const void *context, int axis, int64_t output) {
    const kn_pool_windows *w = context;
    const kn_axis *sizes = &w->geometry.axes[axis];
    return w->kernel->count ? sliding_window(sizes, output, w->kind == KILNN_POOL_AVERAGE_PADDED)
                            : adaptive_window(sizes, output);
}

static kn_reading window_rule_with_divisor(const void *context, int axis, int64_t output) {
    const kn_pool_windows *w = context;
    kn_reading reading = window_rule(context, axis, output);
    reading.divisor = axis == KN_WIDTH ? (float)w->divisor : 1;
    return reading;
}

kn_tap_problem kn_pool_taps(const kn_pool_windows *windows) {
    return (kn_tap_problem){.operation = windows->operation,
                            .geometry = &windows->geometry,
                            .rule = windows->divisor ? window_rule_with_divisor : window_rule,
                            .context = windows};
}
