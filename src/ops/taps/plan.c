// Choosing a kernel and cutting up the work.
#include "ops/taps/plan.h"

#include <string.h>

enum {
    MOST_PICKED_TAPS = 128, // along the width, and in rows
    STRIP_TAPS = 4096,
    STRIP_PIXELS = 1024,
    TILE_FLOATS = 8192,
    L1_FLOATS = 4096,
    LAST_CACHE_BYTES = 24 << 20, // what one call can count on
    LISTING_LINES = 3,
    LONG_SLIDE = 256,    // outputs from the middle of a row on
    SPAN_FLOATS = 32768, // about what a tile converts, unless one window has more
    CHANNEL_GRANULE = 128,
    STAGED_CHANNELS = 32
};

static bool takes_whole_images(const kn_tap_plan *plan) {
    return plan->source.copy == KN_TRANSPOSED_IMAGES;
}

static bool is_plain(const kn_tap_plan *plan, int slot) {
    return kn_is_plain_f32(kn_plan_tensor(&plan->base, slot));
}

// Rows of a few outputs would leave most of each vector empty.
static bool suits_staged_source(const kn_tap_plan *plan) {
    const int64_t lanes = kn_tap_picks()->lanes, *sizes = plan->sizes;
    const int64_t inputs = kn_volume(KN_TAP_AXES, plan->source.sizes + KN_DEPTH);
    const int64_t outputs = kn_volume(KN_TAP_AXES, sizes + KN_DEPTH);
    const kilnn_type type = kn_plan_tensor(&plan->base, KN_TAP_FROM)->type;
    return plan->block.divides && type != KILNN_S32 && plan->src_strides[KN_CHANNEL] != 1 &&
           sizes[KN_CHANNEL] > lanes / 2 && sizes[KN_WIDTH] <= lanes / 4 && outputs > 1 &&
           inputs > 0 && kn_max(inputs, outputs) <= TILE_FLOATS / STAGED_CHANNELS;
}

static void stage_source(kn_tap_plan *plan) {
    const int64_t pixels = kn_max(kn_volume(KN_TAP_AXES, plan->source.sizes + KN_DEPTH),
                                  kn_volume(KN_TAP_AXES, plan->sizes + KN_DEPTH));
    int64_t floats = kn_min(kn_clamp(L1_FLOATS / pixels / STAGED_CHANNELS, 1, 4) * STAGED_CHANNELS,
                            kn_round_up(plan->sizes[KN_CHANNEL], KN_MOST_LANES));
    plan->source.copy = KN_TRANSPOSED_IMAGES;
    plan->src_strides[KN_CHANNEL] = 1;
    for (int a = KN_WIDTH; a >= KN_BATCH; floats *= plan->source.sizes[a--])
        plan->src_strides[a] = floats;
    plan->source.tile_at =
        kn_reserve(&plan->base.thread_bytes, plan->src_strides[KN_BATCH], sizeof(float));
}

// A tile's copy has no gaps. Choosing a kernel takes only the strides within a row.
static void convert_source(kn_tap_plan *plan) {
    plan->source.copy = KN_CONVERTED_SPANS;
    memcpy(plan->source.strides, plan->src_strides, sizeof plan->src_strides);
    plan->src_strides[KN_WIDTH] = plan->is_interleaved ? plan->sizes[KN_CHANNEL] : 1;
}

// How many of the source's elements to convert for each output.
static int64_t inputs_per_output(const kn_tap_plan *plan) {
    if (plan->source.copy != KN_CONVERTED_SPANS)
        return 1;
    return kn_max(kn_volume(KN_TAP_AXES, plan->source.sizes + KN_DEPTH) /
                      kn_volume(KN_TAP_AXES, plan->sizes + KN_DEPTH),
                  1);
}

// Any `count` adjacent outputs lie within two of the runs that start at its multiples.
static int64_t longest_span(const kn_tap_plan *plan, int axis, int64_t count) {
    const bool is_aligned = axis == KN_TAP_WIDTH && !plan->folds[axis].repeats;
    const int runs = is_aligned || count == 1 ? 1 : 2;
    int64_t longest = 0;
    for (int64_t first = 0; first < plan->sizes[KN_DEPTH + axis]; first += count) {
        const kn_tap_span span = kn_span_read(plan, axis, first, runs * count);
        longest = kn_max(longest, span.end - span.start);
    }
    return longest;
}

// `sizes` are those of the tiling's axes.
static void reserve_spans(kn_tap_plan *plan, const int64_t *sizes) {
    const int64_t *spatial = sizes + (plan->is_interleaved ? 1 : 2);
    const int64_t lengths[] = {sizes[0], sizes[plan->is_interleaved ? 3 : 1],
                               longest_span(plan, 0, spatial[0]), longest_span(plan, 1, spatial[1]),
                               longest_span(plan, KN_TAP_WIDTH, plan->strip)};
    plan->source.tile_at =
        kn_reserve(&plan->base.thread_bytes, kn_volume(KN_IMAGE_AXES, lengths), sizeof(float));
}

static bool is_interleaved(const kn_tap_plan *plan) {
    const int64_t *src = plan->src_strides;
    if (plan->block.kind == KN_TAP_ROUTE || takes_whole_images(plan))
        return true;
    if (plan->sizes[KN_CHANNEL] == 1 || src[KN_CHANNEL] != 1)
        return plan->sizes[KN_CHANNEL] == 1;
    // A single pixel is in both orders at once.
    bool is_one_pixel = !src[KN_DEPTH] && !src[KN_HEIGHT] && !src[KN_WIDTH];
    return !is_one_pixel || kn_is_channels_last(plan->values.strides);
}

// For pixels of a few channels.
static bool picks_beat_pixels(const kn_tap_plan *plan, int64_t channels) {
    const int64_t lanes = kn_tap_picks()->lanes, taps = plan->most_taps[KN_TAP_WIDTH];
    const int64_t outputs = plan->sizes[KN_WIDTH];
    const kn_taps *middle = plan->block.axes[KN_TAP_WIDTH].taps + outputs / 2;
    // Listing the picks takes as long as a few lines, and sliding windows fill their vectors
    // anyway.
    if (plan->sizes[KN_DEPTH] * plan->sizes[KN_HEIGHT] < LISTING_LINES ||
        (middle->slides && plan->src_strides[KN_WIDTH] == channels))
        return false;
    const kilnn_type type = kn_plan_tensor(&plan->base, KN_TAP_FROM)->type;
    if (type != KILNN_F32 && plan->block.kind == KN_TAP_MAX &&
        kn_takes_pixels(KN_LARGEST, type, channels))
        return false;
    // Each pick of a wide window serves few lanes.
    return taps * channels <= lanes || outputs > plan->input_width;
}

// Sliding windows fill their vectors without picks, whose list a few long rows would not repay.
static bool slides_far(const kn_tap_plan *plan) {
    const kn_taps *middle = plan->block.axes[KN_TAP_WIDTH].taps + plan->sizes[KN_WIDTH] / 2;
    const int64_t lines = kn_volume(KN_WIDTH - KN_CHANNEL, plan->sizes + KN_CHANNEL);
    return plan->block.kind != KN_TAP_ARGMAX && middle->slides && middle->run >= LONG_SLIDE &&
           lines <= middle->run / 4 && plan->src_strides[KN_WIDTH] == 1 &&
           plan->values.strides[KN_WIDTH] == 1;
}

static kn_tap_method choose_method(const kn_tap_plan *plan, int64_t channels) {
    const kn_tap_axis *width = &plan->block.axes[KN_TAP_WIDTH];
    const int64_t lanes = kn_tap_picks()->lanes, taps = plan->most_taps[KN_TAP_WIDTH];
    const int64_t rows = plan->most_taps[0] * plan->most_taps[1];
    if (plan->block.kind == KN_TAP_ROUTE || channels > lanes / 2)
        return KN_ALONG_CHANNELS;
    bool can_pick = plan->block.kind == KN_TAP_SUM
                        ? taps + rows <= KN_SHORT_SUM
                        : taps <= MOST_PICKED_TAPS && rows <= MOST_PICKED_TAPS;
    bool has_runs = width->step == 1 && plan->src_strides[KN_WIDTH] == channels;
    bool is_wide = taps >= lanes || taps * channels >= 2 * lanes ||
                   (2 * plan->sizes[KN_WIDTH] < taps &&
                    (plan->sizes[KN_WIDTH] == 1 || plan->input_width > lanes));
    if (has_runs && (!can_pick || is_wide))
        return KN_ALONG_TAPS;
    return can_pick && (channels == 1 ? !slides_far(plan) : picks_beat_pixels(plan, channels))
               ? KN_ALONG_OUTPUTS
               : KN_ALONG_CHANNELS;
}

static bool suits_kernel(const kn_tap_plan *plan, const int64_t *strides, int64_t channels) {
    return (channels == 1 || strides[KN_CHANNEL] == 1) &&
           (plan->method != KN_ALONG_OUTPUTS || plan->sizes[KN_WIDTH] == 1 ||
            strides[KN_WIDTH] == channels);
}

static int64_t channel_granule(const kn_tap_plan *plan) {
    const int64_t channels = plan->sizes[KN_CHANNEL];
    const int64_t room = SPAN_FLOATS / inputs_per_output(plan);
    if (room < (plan->is_interleaved ? CHANNEL_GRANULE : 16))
        return plan->is_interleaved ? kn_min(channels, KN_MOST_LANES) : 1;
    if (plan->is_interleaved)
        return kn_min(channels,
                      takes_whole_images(plan) ? plan->src_strides[KN_WIDTH] : CHANNEL_GRANULE);
    // A transposition wants whole vectors of channels, and kernels take four planes at once.
    if (kn_is_channels_last(plan->values.strides))
        return kn_min(channels, 16);
    return channels >= 16 ? 4 : 1;
}

// The tiling's axes are those of a tile in memory, less the width.
static void cut_up(kn_tap_plan *plan, int64_t channels) {
    const int64_t *sizes = plan->sizes, granule = channel_granule(plan);
    const bool is_converted = plan->source.copy == KN_CONVERTED_SPANS;
    const bool is_staged = plan->values.is_staged || plan->indices.is_staged || is_converted;
    const int64_t outputs = kn_min(TILE_FLOATS, SPAN_FLOATS / inputs_per_output(plan));
    int64_t strip = is_staged ? kn_min(STRIP_PIXELS, outputs / granule) : STRIP_PIXELS;
    if (plan->method == KN_ALONG_OUTPUTS)
        strip = kn_min(strip, STRIP_TAPS / (channels * plan->most_taps[KN_TAP_WIDTH]));
    // Threads had better share a line's pixels than their channels. No bits depend on it.
    if (plan->method == KN_ALONG_CHANNELS && kn_volume(KN_WIDTH, sizes) == 1 &&
        !takes_whole_images(plan))
        strip = kn_min(strip, kn_ceil_div(sizes[KN_WIDTH], 2));
    const int64_t multiple = is_converted && plan->method != KN_ALONG_OUTPUTS ? 1 : 16;
    plan->strip = kn_min(kn_round_up(kn_max(strip, 1), multiple), sizes[KN_WIDTH]);
    plan->strips = kn_ceil_div(kn_unfolded_size(plan, KN_WIDTH), plan->strip);

    kn_tiling_add(&plan->tiling, sizes[KN_BATCH], 1);
    if (!plan->is_interleaved)
        kn_tiling_add(&plan->tiling, sizes[KN_CHANNEL], granule);
    for (int a = KN_DEPTH; a <= KN_HEIGHT; a++)
        kn_tile_unfolded(&plan->tiling, plan, a, takes_whole_images(plan) ? sizes[a] : 1);
    if (plan->is_interleaved)
        kn_tiling_add(&plan->tiling, sizes[KN_CHANNEL], granule);
    if (takes_whole_images(plan))
        kn_tiling_limit(&plan->tiling, 1, NULL);
    else if (is_staged)
        kn_tiling_limit(&plan->tiling, kn_max(outputs / (plan->strip * granule), 1), NULL);
}

static double bytes_of(const kn_tap_plan *plan, int slot) {
    const kilnn_tensor *tensor = kn_plan_tensor(&plan->base, slot);
    return (double)kn_element_count(tensor) * (double)kn_type_bytes(tensor->type);
}

static bool suits_streaming(const kn_tap_plan *plan) {
    const double written = bytes_of(plan, KN_TAP_TO);
    return written >= LAST_CACHE_BYTES / 8.0 &&
           written + bytes_of(plan, KN_TAP_FROM) >= LAST_CACHE_BYTES;
}

static void reserve_scratch(kn_tap_plan *plan) {
    int64_t *bytes = &plan->base.thread_bytes, sizes[KN_PLACE_AXES];
    const int64_t elements = kn_tiling_largest(&plan->tiling, sizes) * plan->strip;
    plan->rows_at = kn_reserve(bytes, plan->most_taps[0] * plan->most_taps[1], sizeof(kn_tap_row));
    if (plan->floats.order != KN_BY_WINDOWS || plan->narrow.order != KN_BY_WINDOWS)
        plan->room_at = kn_reserve(bytes, KN_TAP_ROOM, 1);
    plan->has_large_source = bytes_of(plan, KN_TAP_FROM) > LAST_CACHE_BYTES / 4.0;
    plan->streams = suits_streaming(plan);
    if (plan->method == KN_ALONG_OUTPUTS)
        kn_reserve_picks(plan);
    if (plan->source.copy == KN_CONVERTED_SPANS)
        reserve_spans(plan, sizes);
    if (plan->values.is_staged) {
        plan->values.tile_at = kn_reserve(bytes, elements, sizeof(float));
        kn_tail_reserve(&plan->tail, &plan->base, elements);
    }
    if (plan->indices.is_staged)
        plan->indices.tile_at = kn_reserve(bytes, elements, plan->block.index_bytes);
}

static void choose_kernel(kn_tap_plan *plan, int64_t channels) {
    static const char *const names[] = {"taps_channels", "taps_picks", "taps_runs"};
    const kn_tap_table *const kernels[] = {NULL, kn_tap_picks(), kn_tap_runs()};
    plan->method = choose_method(plan, channels);
    plan->pixel_method = kn_pixel_method_of(plan);
    if (plan->method == KN_ALONG_CHANNELS)
        kn_choose_pixel_kernels(plan, KILNN_F32, channels, &plan->floats);
    plan->kernel = kernels[plan->method];
    plan->base.kernel = names[plan->method];
}

static double cycles_of(const kn_tap_plan *plan, int64_t channels) {
    const int64_t lanes = kn_tap_picks()->lanes;
    const double outputs = (double)kn_element_count(kn_plan_tensor(&plan->base, KN_TAP_TO));
    const double per_vector = 3 + 1.5 * (double)kn_volume(KN_TAP_AXES, plan->most_taps);
    if (plan->method != KN_ALONG_CHANNELS)
        return outputs / (double)lanes * per_vector;
    return outputs / (double)channels * (5 + (double)kn_ceil_div(channels, lanes) * per_vector);
}

static void plan_work(kn_tap_plan *plan) {
    plan->is_interleaved = is_interleaved(plan);
    if (!takes_whole_images(plan) && !is_plain(plan, KN_TAP_FROM) &&
        kn_volume(KN_IMAGE_AXES, plan->source.sizes))
        convert_source(plan);
    const int64_t channels = plan->is_interleaved ? plan->sizes[KN_CHANNEL] : 1;
    choose_kernel(plan, channels);
    plan->values.is_staged = plan->tail.count || !is_plain(plan, KN_TAP_TO) ||
                             !suits_kernel(plan, plan->values.strides, channels);
    plan->indices.is_staged =
        plan->block.kind == KN_TAP_ARGMAX && !suits_kernel(plan, plan->indices.strides, channels);
    cut_up(plan, channels);
    plan->base.cycles = cycles_of(plan, channels);
    if (plan->source.copy == KN_CONVERTED_SPANS)
        kn_choose_narrow_kernel(plan);
    reserve_scratch(plan);
}

static void describe(kn_tap_plan *plan, const kn_tap_problem *problem) {
    const kn_geometry *g = problem->geometry;
    plan->block.kind = problem->kind;
    plan->block.divides = !problem->is_weighted && !problem->is_backward;
    plan->block.zero = problem->is_weighted && !problem->is_backward ? -0.0F : 0.0F;
    for (int a = 0; a < KN_IMAGE_AXES; a++) {
        int axis = plan->tensor_axes[a] = kn_tensor_axis(g, a);
        plan->sizes[a] = axis < 0 ? 1 : problem->to->shape[axis];
        plan->source.sizes[a] = axis < 0 ? 1 : problem->from->shape[axis];
    }
    for (int axis = 0; axis < KN_TAP_AXES; axis++) {
        const kn_fold fold = plan->folds[axis] = problem->folds[axis];
        plan->sizes[KN_DEPTH + axis] -= fold.repeats * fold.written;
        plan->source.sizes[KN_DEPTH + axis] -= fold.repeats * fold.read;
    }
    plan->input_width = plan->source.sizes[KN_WIDTH];
    kn_image_strides(g, problem->from, plan->src_strides);
    kn_image_strides(g, problem->to, plan->values.strides);
    if (problem->indices) {
        kn_image_strides(g, problem->indices, plan->indices.strides);
        plan->block.index_bytes = (int)kn_type_bytes(problem->indices->type);
    }
}

kilnn_status kn_taps_plan(const kn_tap_problem *problem, kilnn_plan **result) {
    const bool is_backward = problem->is_backward, is_empty = kn_element_count(problem->to) == 0;
    if (!is_empty)
        KN_TRY(kn_check_tap_tables(problem));
    size_t bytes = sizeof(kn_tap_plan) + (is_empty ? 0 : (size_t)kn_tap_table_bytes(problem));
    kilnn_plan *base;
    KN_TRY(kn_plan_new(problem->operation, bytes, 3 + (problem->post ? problem->post->count : 0),
                       &base));
    kn_tap_plan *plan = (kn_tap_plan *)base;
    base->run = kn_taps_run;
    kn_plan_add(base, is_backward ? "dst_grad" : "src", problem->from, KN_INPUT);
    kn_plan_add(base, is_backward ? "src_grad" : "dst", problem->to, KN_OUTPUT);
    if (problem->indices)
        kn_plan_add(base, "indices", problem->indices, is_backward ? KN_INPUT : KN_OUTPUT);
    plan->tail.dst_slot = KN_TAP_TO;
    if (problem->post)
        kn_tail_init(&plan->tail, base, problem->post, KN_TAP_TO, KN_NO_SLOT, 0);
    if (!is_empty) {
        describe(plan, problem);
        memcpy(plan->source.strides, plan->src_strides, sizeof plan->src_strides);
        if (suits_staged_source(plan))
            stage_source(plan);
        kn_fill_tap_tables(plan, problem);
        plan_work(plan);
    }
    return kn_plan_finish(base, result);
}
