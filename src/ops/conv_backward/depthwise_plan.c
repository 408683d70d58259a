// Planning the depthwise method: its kernel's shape, its cost and its boxes.
#include "kernels/correlate.h"
#include "kernels/gemm.h"
#include "ops/conv_backward/gradient.h"

#include <math.h>

enum {
    UNIT_CHANNELS = 32,
    RUN_CHANNELS = 64,
    CACHED_BYTES = 28 << 10,
    LEAST_PIXELS = 64,
    MOST_PIXELS = 1024
};

static bool spreads(const kn_geometry *g) {
    return g->in_channels > 1 || g->out_channels > 1;
}

// Per pixel and vector of channels.
static double shape_cycles(const kn_geometry *g, const kn_tap_shape *shape) {
    const kn_axis *width = &g->axes[KN_WIDTH];
    const kn_axis *height = &g->axes[KN_HEIGHT];
    if ((shape->shift < shape->columns && width->stride != shape->shift * width->dilation) ||
        (shape->stack > 1 && height->stride != height->dilation))
        return INFINITY;
    double passes = (double)g->axes[KN_DEPTH].kernel *
                    (double)kn_ceil_div(height->kernel, shape->rows) *
                    (double)kn_ceil_div(width->kernel, shape->columns);
    const double stack = (double)kn_min(shape->stack, height->output);
    const double loads = shape->shift * (shape->rows + shape->stack - 1) / stack;
    // A sum takes a term every four cycles, which a second vector of channels can hide.
    const double least = kn_coarse_channels(g) % (2 * kn_gemm()->lanes) &&
                                 kn_coarse_channels(g) < 4 * kn_gemm()->lanes
                             ? 4
                             : 2;
    return passes * (fmax(0.4 * (shape->rows * shape->columns + loads) + 0.5, least) +
                     5 * (shape->rows + shape->stack - 1) / stack / (double)width->output);
}

static const kn_tap_shape *best_shape(const kn_geometry *g, kilnn_type type) {
    const kn_tap_shape *shapes = kn_correlate_taps()->shapes, *best = shapes;
    for (int i = 1; i < KN_TAP_SHAPES && shapes[i].add; i++)
        if ((type != KILNN_S16 || kn_is_in(type, shapes[i].types)) &&
            shape_cycles(g, &shapes[i]) < shape_cycles(g, best))
            best = &shapes[i];
    return best;
}

// Whether the images are too large for the caches. The hardware does not prefetch a walk over one
// vector of each pixel, but in dense images the next box follows this one.
static bool streams(const kn_gradient_plan *plan) {
    const kn_geometry *g = &plan->geometry;
    return !spreads(g) && g->src_strides[KN_WIDTH] == g->groups &&
           g->dst_strides[KN_WIDTH] == g->groups && kn_exceeds_caches(plan);
}

// Of those that are staged or spread. Long runs of channels are the faster to read, but what is
// spread several times had better stay in the first cache.
static int64_t groups_at_once(const kn_gradient_plan *plan) {
    const kn_geometry *g = &plan->geometry;
    const bool takes_runs = kn_is_channels_last(g->src_strides) && g->in_channels == 1;
    const int64_t units = takes_runs ? RUN_CHANNELS / plan->unit_groups / g->out_channels : 1;
    return kn_min(plan->unit_groups * kn_max(units, 1), g->groups);
}

// Their coarse channels are whole vectors.
static int64_t unit_groups(const kn_geometry *g) {
    const int64_t lanes = kn_gemm()->lanes, least = spreads(g) ? lanes : UNIT_CHANNELS;
    return kn_min(least / kn_gcd(least, g->out_channels), g->groups);
}

double kn_depthwise_gradient_cycles(const kn_geometry *g, kilnn_type type) {
    const int64_t lanes = kn_gemm()->lanes;
    if (g->in_channels > lanes || g->out_channels > lanes)
        return INFINITY;
    const double vectors = (double)kn_ceil_div(kn_coarse_channels(g), lanes);
    double cycles = vectors * kn_output_pixels(g) * (shape_cycles(g, best_shape(g, type)) + 1.2);
    if (spreads(g)) {
        const int64_t step = kn_spread_groups(lanes, g->in_channels, g->out_channels);
        cycles += 3 * kn_input_pixels(g) * (double)kn_ceil_div(g->groups, step) + 300 * vectors;
    } else {
        cycles += 1.2 * kn_input_pixels(g) * vectors;
    }
    return (double)g->in_channels * cycles + kn_staging_cycles(g);
}

// Floats that must be transposed are better converted on the way.
static bool reads_as_it_is(const kn_gradient_plan *plan, kilnn_type type) {
    const kn_geometry *g = &plan->geometry;
    return type == KILNN_S16 ||
           (type == kn_plan_tensor(&plan->base, KN_SLOT_COARSE)->type && !spreads(g) &&
            kn_is_in(type, best_shape(g, type)->types) &&
            g->groups % kn_correlate_taps()->narrow_channels == 0 &&
            kn_is_channels_last(g->src_strides) && kn_is_channels_last(g->dst_strides));
}

// A box that streams shares the second cache with the next, and one with several passes stays in
// it.
static void choose_tiling(kn_gradient_plan *plan) {
    const kn_geometry *g = &plan->geometry;
    const kn_tap_shape *shape = plan->depthwise.shape;
    const bool repeats = kn_tap_count(g) > (int64_t)shape->rows * shape->columns;
    const int64_t fitting =
        (int64_t)((double)kn_process.cpu.l2_bytes / 3 / kn_bytes_per_pixel(plan));
    if (!kn_is_channels_last(g->src_strides) || spreads(g))
        kn_tile_pixels_with_halo(&plan->tiling, g, MOST_PIXELS / (spreads(g) ? 4 : 2));
    else if (streams(plan) || repeats)
        kn_tile_pixels(&plan->tiling, g, kn_clamp(fitting, LEAST_PIXELS, MOST_PIXELS));
    else
        kn_tile_pixels(&plan->tiling, g, MOST_PIXELS);
}

static int64_t cached_lines(const kn_gradient_plan *plan, int64_t width) {
    const int64_t lines =
        (int64_t)(CACHED_BYTES / kn_bytes_per_pixel(plan)) / width / plan->depthwise.shape->stack;
    const bool are_aligned = plan->geometry.groups % (KN_CACHE_LINE / sizeof(float)) == 0;
    return are_aligned || lines == 0 || spreads(&plan->geometry) ? INT64_MAX : lines;
}

static void reserve_spread(kn_gradient_plan *plan, const int64_t *sizes, int64_t channels) {
    int64_t fine[KN_PLACE_AXES], *bytes = &plan->base.thread_bytes;
    for (int a = 0; a < KN_PLACE_AXES; a++)
        fine[a] = kn_inputs_for(&plan->geometry, a, sizes[a]);
    plan->at.planes = kn_reserve(bytes, kn_volume(KN_PLACE_AXES, fine) + 1,
                                 kn_round_up(channels, kn_gemm()->lanes) * (int64_t)sizeof(float));
    const int64_t rows = kn_max(kn_volume(KN_WIDTH, fine), kn_volume(KN_WIDTH, sizes));
    plan->at.segments = kn_reserve(bytes, rows, sizeof(kn_segment));
}

void kn_depthwise_gradient_plan(kn_gradient_plan *plan) {
    const kn_geometry *g = &plan->geometry;
    const kilnn_type type = kn_plan_tensor(&plan->base, KN_SLOT_FINE)->type;
    if (reads_as_it_is(plan, type))
        plan->pixel_type = type;
    plan->depthwise.shape = best_shape(g, plan->pixel_type);
    plan->unit_groups = unit_groups(g);
    plan->units = kn_ceil_div(g->groups, plan->unit_groups);
    choose_tiling(plan);
    int64_t sizes[KN_PLACE_AXES];
    kn_gradient_cut(plan, sizes);
    plan->depthwise.cached_lines = cached_lines(plan, sizes[KN_WIDTH]);
    const int64_t groups = groups_at_once(plan), channels = groups * g->out_channels;
    kn_reserve_channels_last(plan, sizes, groups * g->in_channels, channels);
    plan->at.state =
        kn_reserve(&plan->base.thread_bytes, kn_volume(KN_WIDTH, sizes), sizeof(kn_line));
    plan->depthwise.spreads = spreads(g);
    if (spreads(g))
        reserve_spread(plan, sizes, channels);
    const bool is_copied = plan->stages_fine || plan->stages_coarse || spreads(g);
    plan->depthwise.step = is_copied ? groups : g->groups;
    plan->depthwise.prefetches = streams(plan) && !is_copied;
    plan->fetches &= !plan->depthwise.prefetches;
    plan->add_box = kn_depthwise_gradient_add_box;
    plan->base.kernel = spreads(g) ? "spread" : "depthwise";
}
