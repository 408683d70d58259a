// How the kernel with vectors along the channels takes a problem.
#include "ops/taps/plan.h"

enum {
    CALL_LOADS = 16, // what one more call of a kernel is worth
    WIDE_WINDOW = 6,
    WIDE_PIXEL = 512 // bytes
};

static bool only_copies(const kn_tap_plan *plan) {
    for (int axis = 0; axis < KN_TAP_AXES; axis++) {
        const kn_taps *taps = plan->block.axes[axis].taps;
        for (int64_t i = 0; i < plan->sizes[KN_DEPTH + axis]; i++)
            if (taps[i].count != 1 || taps[i].weights[0] != 1)
                return false;
    }
    return true;
}

kn_pixel_method kn_pixel_method_of(const kn_tap_plan *plan) {
    switch (plan->block.kind) {
    case KN_TAP_MAX:
        return KN_LARGEST;
    case KN_TAP_ARGMAX:
        return KN_LOCATED;
    case KN_TAP_ROUTE:
        return plan->block.index_bytes == 8 ? KN_ROUTED_WIDE : KN_ROUTED;
    default:
        return plan->block.divides ? KN_AVERAGE : only_copies(plan) ? KN_COPIED : KN_WEIGHTED;
    }
}

// Compares loads, where a store counts as two.
static bool suits_shared_columns(const kn_tap_plan *plan, int64_t rows, int64_t pixel_bytes) {
    const kn_taps *taps = plan->block.axes[KN_TAP_WIDTH].taps;
    const int64_t outputs = plan->sizes[KN_WIDTH];
    int64_t columns = 0, first = 0, end = 0;
    for (const kn_taps *at = taps; at < taps + outputs; at++) {
        if (at->count == 0 || at->first < first || at->first + at->count < end)
            return false;
        first = at->first;
        end = first + at->count;
        columns += at->count;
    }
    const int64_t vector = 4 * (int64_t)kn_tap_picks()->lanes;
    // Loads that straddle cache lines take two turns. On the way down, no lane is wasted.
    const double load = pixel_bytes % vector ? 1 + (double)vector / KN_CACHE_LINE : 1;
    const double saved =
        (double)(rows - 1) * (double)columns * load * (double)kn_ceil_div(pixel_bytes, vector) -
        ((double)rows * load + 2) * (double)end * (double)pixel_bytes / (double)vector;
    return plan->block.axes[KN_TAP_WIDTH].step == 1 && plan->block.axes[KN_TAP_WIDTH].period == 1 &&
           saved > CALL_LOADS &&
           plan->most_taps[KN_TAP_WIDTH] * kn_min(pixel_bytes, KN_TAP_SLICE) <= KN_TAP_ROOM;
}

static kn_window_order order_of(const kn_tap_plan *plan, kilnn_type type, int64_t channels) {
    const kn_pixel_method method = plan->pixel_method;
    const int64_t rows = plan->most_taps[0] * plan->most_taps[1];
    const int64_t taps = plan->most_taps[KN_TAP_WIDTH], bytes = channels * kn_type_bytes(type);
    const bool is_sum = method == KN_AVERAGE || method == KN_WEIGHTED;
    if ((!is_sum && method != KN_LARGEST) || type == KILNN_S32)
        return KN_BY_WINDOWS;
    const bool are_passes_short = plan->most_taps[0] + plan->most_taps[1] + taps <= KN_SHORT_SUM;
    if ((method == KN_LARGEST || (type == KILNN_F32 && taps > 2 && are_passes_short)) &&
        suits_shared_columns(plan, rows, bytes))
        return KN_BY_COLUMNS;
    if (is_sum && rows + taps > KN_SHORT_SUM)
        return KN_BY_ROWS;
    const bool is_wide = taps >= (bytes >= WIDE_PIXEL ? 1 : 2) * WIDE_WINDOW;
    return is_wide && method != KN_WEIGHTED ? KN_BY_ROWS : KN_BY_WINDOWS;
}

bool kn_takes_pixels(kn_pixel_method method, kilnn_type type, int64_t channels) {
    const kn_line_functions all = kn_tap_pixels()->functions(method, type);
    return all.shallow.whole && (channels >= all.lanes || channels % all.granule == 0);
}

bool kn_choose_pixel_kernels(const kn_tap_plan *plan, kilnn_type type, int64_t channels,
                             kn_pixel_kernels *kernels) {
    const kn_pixel_method method = plan->pixel_method;
    if (!kn_takes_pixels(method, type, channels))
        return false;
    kernels->order = order_of(plan, type, channels);
    kernels->line = kn_tap_pixels()->functions(method, type);
    if (kernels->order == KN_BY_COLUMNS)
        kernels->columns =
            kn_tap_pixels()->functions(method == KN_AVERAGE ? KN_WEIGHTED : method, type);
    return kernels->order != KN_BY_ROWS || kernels->line.deep.whole;
}
