// Where Winograd's method applies, what it costs, and how its work is blocked.
#include "ops/conv/winograd.h"

#include <math.h>

enum {
    MOST_REACH = 128,
    MOST_TERMS = 4096, // up to which the error has been measured
    // A block with fresh filters has up to this many tiles, to spread the cost of making them.
    FRESH_FILTER_TILES = 64,
    LEAST_TILES = 18,
    MOST_TILES = 96
};

static int64_t all_tiles(const kn_geometry *g, int side) {
    int64_t tiles = g->axes[KN_BATCH].output * g->axes[KN_DEPTH].output;
    for (int a = KN_HEIGHT; a <= KN_WIDTH; a++)
        tiles *= kn_tiles_along(&g->axes[a], side, g->axes[a].output);
    return tiles;
}

// Taps along the depth rely on whole slices being adjacent, so they have one kind of tile.
static bool is_cut(const kn_geometry *g, int axis, int side, int64_t outputs) {
    return depth_taps(g) == 1 && g->axes[axis].dilation == 1 && outputs % side != 0;
}

static bool applies(const kn_geometry *g) {
    for (int a = KN_DEPTH; a < KN_PLACE_AXES; a++)
        if (g->axes[a].stride != 1 || kn_reach(&g->axes[a]) > MOST_REACH ||
            (a != KN_DEPTH && g->axes[a].kernel != KN_WINOGRAD_TAPS))
            return false;
    return !g->transposed && g->in_channels > 0 && g->in_channels * depth_taps(g) <= MOST_TERMS;
}

// Each thread keeps its filters from block to block if there are several, and the last cache can
// hold them. Threads do not share them: many CPUs pass fresh data between cores very slowly.
static bool keeps_filters(const kn_geometry *g, int side) {
    double bytes =
        (double)(plane_count(side) * depth_taps(g) * g->in_channels * (int64_t)sizeof(float)) *
        (double)(g->groups * whole_vectors(g->out_channels));
    return all_tiles(g, side) > FRESH_FILTER_TILES &&
           bytes <= 5.0 * (double)kn_process.cpu.l2_bytes;
}

// What is left of the products when the tiles at the edges skip their last planes.
static double share_of_planes(const kn_geometry *g, int side) {
    double share = 1;
    for (int a = KN_HEIGHT; a <= KN_WIDTH; a++)
        if (is_cut(g, a, side, g->axes[a].output))
            share *= 1 - 1 / (double)((side + 2) * kn_ceil_div(g->axes[a].output, side));
    return share;
}

// The transforms are bound by the second cache, at a few cycles for each vector of each plane.
double kn_winograd_cycles(const kn_geometry *g, int side) {
    if (!applies(g))
        return INFINITY;
    const int64_t lanes = kn_gemm()->lanes;
    double in_vectors = (double)kn_ceil_div(g->in_channels, lanes);
    double out_vectors = (double)kn_ceil_div(g->out_channels, lanes);
    double tiles = (double)all_tiles(g, side),
           filters = (double)(g->in_channels * depth_taps(g)) * out_vectors;
    double passes = keeps_filters(g, side) ? 1 : ceil(tiles / FRESH_FILTER_TILES);
    if (side > 4 && !keeps_filters(g, side))
        passes *= 2; // a chunk of its filters outgrows the second cache
    double multiplying =
        filters *
        (tiles * share_of_planes(g, side) * (out_vectors > 1 ? 0.54 : 0.65) + 3.3 * passes);
    if (are_few_tiles(g, side, all_tiles(g, side)))
        multiplying = filters * (0.5 * tiles + 1.5);
    double transforming = tiles * (5 * in_vectors + 3.5 * out_vectors) + 60;
    // Larger tiles leave fewer rows to each product.
    double per_group =
        (double)plane_count(side) * (multiplying + transforming) * (side > 4 ? 1.1 : 1);
    return (double)g->groups * (per_group + 250 * tiles) + kn_staging_cycles(g);
}

// With kept filters, a block's inputs and products take half of the second cache.
static void choose_blocks(kn_sliding_plan *plan) {
    const kn_geometry *g = &plan->geometry;
    struct kn_winograd_blocks *b = &plan->winograd;
    const int side = side_of(plan);
    const int64_t per_plane =
        kn_process.cpu.l2_bytes / 2 / (int64_t)sizeof(float) / plane_count(side);
    int64_t tiles = FRESH_FILTER_TILES;
    b->keeps_filters = keeps_filters(g, side);
    b->chunk = chunk_channels(g);
    if (b->keeps_filters)
        tiles = kn_clamp(per_plane / (whole_vectors(g->in_channels) + plan->unit_channels),
                         LEAST_TILES, MOST_TILES);

    for (int a = 0; a < KN_PLACE_AXES; a++)
        kn_tiling_add(&plan->tiling, g->axes[a].output,
                      a < KN_HEIGHT ? 1 : side * g->axes[a].dilation);
    if (depth_taps(g) > 1)
        plan->tiling.axes[KN_BATCH].parts = g->axes[KN_BATCH].output;
    const int64_t least[KN_PLACE_AXES] = {1, 3 * (kn_reach(&g->axes[KN_DEPTH]) - 1), 1, 1};
    const int64_t granule_tiles = g->axes[KN_HEIGHT].dilation * g->axes[KN_WIDTH].dilation;
    kn_tiling_limit(&plan->tiling, kn_max(tiles / granule_tiles, 1), least);
}

void kn_winograd_measure(kn_winograd_block *block, const kn_sliding_plan *plan,
                         const int64_t *sizes) {
    const kn_axis *axes = plan->geometry.axes;
    int64_t cut[2], *uncut = block->uncut, *start = block->kind_start;
    for (int i = 0; i < 2; i++) {
        const int a = KN_HEIGHT + i;
        cut[i] = is_cut(&plan->geometry, a, side_of(plan), sizes[a]);
        uncut[i] = kn_tiles_along(&axes[a], side_of(plan), sizes[a]) - cut[i];
    }
    block->slice_tiles = (uncut[0] + cut[0]) * (uncut[1] + cut[1]);
    block->slices = sizes[KN_BATCH] * sizes[KN_DEPTH];
    const int64_t counts[] = {uncut[0] * cut[1], uncut[0] * uncut[1], cut[0] * uncut[1],
                              cut[0] * cut[1]};
    start[0] = 0;
    for (int kind = 0; kind < KN_TILE_KINDS; kind++)
        start[kind + 1] = start[kind] + counts[kind] * block->slices;
    block->source_slices = block->slices + kn_reach(&axes[KN_DEPTH]) - 1;
    kn_planes *inputs = &block->inputs;
    inputs->chunk = plan->winograd.chunk;
    inputs->plane_step = kn_odd_pitch(block->source_slices * block->slice_tiles * inputs->chunk);
    inputs->chunk_step = inputs->plane_step * plane_count(side_of(plan));
    block->product_step =
        kn_odd_pitch(block->slices * block->slice_tiles * whole_vectors(plan->unit_channels));
}

static void reserve_scratch(kn_sliding_plan *plan) {
    const kn_geometry *g = &plan->geometry;
    struct kn_winograd_blocks *b = &plan->winograd;
    const int side = side_of(plan);
    int64_t sizes[KN_PLACE_AXES], *bytes = &plan->base.thread_bytes;
    kn_winograd_block largest;
    kn_tiling_largest(&plan->tiling, sizes);
    kn_winograd_measure(&largest, plan, sizes);
    plan->at.state = kn_reserve(bytes, 1, sizeof largest);
    b->flags_at = kn_reserve(bytes, largest.source_slices * largest.slice_tiles, sizeof(bool));
    b->segments_at = kn_reserve(bytes, depth_taps(g) * kn_ceil_div(g->in_channels, b->chunk),
                                sizeof(kn_segment));
    b->inputs_at = kn_reserve(
        bytes, kn_ceil_div(g->in_channels, b->chunk) * largest.inputs.chunk_step, sizeof(float));
    b->products_at = kn_reserve(bytes, plane_count(side) * largest.product_step, sizeof(float));
    if (b->keeps_filters)
        b->filters_at = kn_reserve(bytes, (plan->units * depth_taps(g) + 1) * filter_floats(plan),
                                   sizeof(float));
    else
        b->filters_at = kn_reserve(bytes, filter_floats(plan), sizeof(float));
    kn_direct_reserve(plan, (int64_t[]){1, 1, side, side});
    kn_reserve_source(plan, g->in_channels);
    kn_reserve_target(plan);
}

void kn_winograd_plan(kn_sliding_plan *plan) {
    static const char *const names[] = {"winograd2", "winograd4", "winograd6"};
    const kn_geometry *g = &plan->geometry;
    kn_cut_channels(plan, g->groups, g->out_channels, kn_gemm()->panel_columns);
    choose_blocks(plan);
    plan->streams_weights = kn_tiling_count(&plan->tiling) == 1 && !plan->winograd.keeps_filters &&
                            depth_taps(g) == 1 && kn_streamed_order(plan) != KN_NOT_STREAMED;
    reserve_scratch(plan);
    plan->method = &kn_winograd_method;
    plan->base.kernel = names[side_of(plan) / 2 - 1];
}
