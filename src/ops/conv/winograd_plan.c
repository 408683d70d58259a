// What Winograd's method costs, and how its work is blocked.
#include "ops/conv/winograd.h"

#include <math.h>

enum {
    // Up to which the error has been measured, with two transformed axes and with one.
    MOST_TERMS = 4096,
    MOST_TERMS_IN_A_ROW = 16384,
    // A block with fresh filters has up to this many tiles, to spread the cost of making them.
    FRESH_FILTER_TILES = 64,
    LEAST_TILES = 24,
    MOST_TILES = 96
};

static int64_t tiles_along(const kn_winograd_axis *x, int64_t outputs) {
    return kn_piece_count((kn_pieces){x->side, x->dense.dilation}, outputs);
}

static int64_t all_tiles(const kn_winograd_shape *shape) {
    const kn_winograd_axis *x = shape->axes;
    int64_t tiles = x[KN_BATCH].dense.output * x[KN_DEPTH].dense.output;
    for (int a = KN_HEIGHT; a <= KN_WIDTH; a++)
        tiles *= tiles_along(&x[a], x[a].dense.output);
    return tiles;
}

// Of the inputs, for each tile of the output.
static int64_t transformed_copies(const kn_winograd_shape *shape) {
    return kn_shares_slices(shape) ? shape->copies : shape->pieces;
}

// The tiles along an axis that lack their last output: those of the last run, if it is short.
static int64_t cut_tiles(const kn_winograd_shape *shape, int axis, int64_t outputs) {
    const kn_winograd_axis *x = &shape->axes[axis];
    const int64_t dilation = x->dense.dilation, rest = outputs % (x->side * dilation);
    return kn_shares_slices(shape) || rest > (x->side - 1) * dilation ? 0 : kn_min(rest, dilation);
}

static bool applies(const kn_geometry *g, const kn_winograd_shape *shape) {
    int64_t pixels = 1;
    for (int a = KN_HEIGHT; a <= KN_WIDTH; a++) {
        const kn_winograd_axis *x = &shape->axes[a];
        pixels *= (x->side - 1) * x->dense.stride + x->dense.kernel;
    }
    return pixels <= KN_MOST_TILE_PIXELS &&
           g->in_channels <= (is_square(shape) ? MOST_TERMS : MOST_TERMS_IN_A_ROW) / shape->pieces;
}

// The products of a tile, over all its pieces and phases, and their mean where some tiles are cut.
typedef struct product_count {
    double whole, mean;
} product_count;

static product_count count_products(const kn_winograd_shape *shape) {
    product_count count = {1, 1};
    for (int a = KN_DEPTH; a < KN_PLACE_AXES; a++) {
        const kn_winograd_axis *x = &shape->axes[a];
        int points = 0, infinite = 0;
        for (int64_t piece = 0; piece < x->pieces; piece++) {
            const kn_slots slots = kn_piece_slots(x, piece);
            for (int64_t phase = 0; phase < x->phases; phase++) {
                const unsigned bits =
                    kn_points_of(x, kn_slots_within(x, slots, kn_phase_taps(x, phase)));
                points += __builtin_popcount(bits);
                infinite += (int)(bits >> (x->points - 1));
            }
        }
        const int64_t cut = cut_tiles(shape, a, x->dense.output);
        count.whole *= points;
        count.mean *= points - (double)(cut * infinite) / (double)tiles_along(x, x->dense.output);
    }
    return count;
}

// Each thread keeps its filters from block to block if there are several, and the last cache can
// hold them. Threads do not share them: many CPUs pass fresh data between cores very slowly.
static bool keeps_filters(const kn_geometry *g, const kn_winograd_shape *shape, double products) {
    const double bytes = products * (double)(g->in_channels * (int64_t)sizeof(float)) *
                         (double)(g->groups * whole_vectors(g->out_channels));
    return all_tiles(shape) > FRESH_FILTER_TILES && bytes <= 5.0 * (double)kn_process.cpu.l2_bytes;
}

// With kept filters, a block's inputs and products take half of the second cache. A block has at
// least one tile for each pixel of the dilation.
static int64_t block_tiles(const kn_geometry *g, const kn_winograd_shape *shape, bool keeps) {
    const int64_t per_plane = kn_process.cpu.l2_bytes / 2 / (int64_t)sizeof(float) / shape->planes;
    const int64_t per_tile = whole_vectors(g->in_channels) * transformed_copies(shape) +
                             kn_min(g->out_channels, kn_gemm()->panel_columns);
    const int64_t tiles =
        keeps ? kn_clamp(per_plane / per_tile, LEAST_TILES, MOST_TILES) : FRESH_FILTER_TILES;
    return kn_max(tiles, g->axes[KN_HEIGHT].dilation * g->axes[KN_WIDTH].dilation);
}

// The filters and the products of one group. A chunk of the largest filters outgrows the second
// cache.
static double multiplying_cycles(const kn_geometry *g, const kn_winograd_shape *shape,
                                 product_count products, double out_vectors) {
    const double tiles = (double)all_tiles(shape), channels = (double)g->in_channels;
    if (are_few_tiles(g, shape, all_tiles(shape)))
        return channels * out_vectors * (0.6 * tiles * products.mean + 1.5 * products.whole);
    const double blocks = ceil(tiles / FRESH_FILTER_TILES);
    // Threads that share out the tiles of a single panel each make all its filters.
    const double passes = fmax(keeps_filters(g, shape, products.whole) ? 1 : blocks,
                               g->groups * kn_panels_per_group(g) == 1 ? 1.6 : 1);
    const double chunks = (double)kn_ceil_div(g->in_channels, chunk_channels(g, shape));
    const double per_row = channels * (out_vectors > 1 ? 0.56 : 0.71) + 0.45 * chunks;
    const double filtering = channels * passes * (shape->planes > 36 ? 3 : 1.9);
    const double starting = 80 * chunks * blocks * (double)kn_panels_per_group(g);
    return out_vectors * products.mean * tiles * per_row +
           products.whole * (out_vectors * filtering + starting);
}

// The transforms are bound by the second cache, at a few cycles for each vector of each plane. A
// block's inputs cost far more once they outgrow a core's share of the last cache.
static double tile_cycles(const kn_geometry *g, const kn_winograd_shape *shape, bool keeps,
                          double out_vectors) {
    const double in_vectors = (double)kn_ceil_div(g->in_channels, kn_gemm()->lanes);
    const double per_vector = shape->planes * (is_square(shape) ? 1 : 0.7);
    const int64_t tiles = kn_min(all_tiles(shape), block_tiles(g, shape, keeps));
    const double inputs = (double)(tiles * transformed_copies(shape) * shape->planes) *
                          (double)(whole_vectors(g->in_channels) * (int64_t)sizeof(float));
    const double spilling = fmin(fmax(2 * (inputs / (double)kn_process.cpu.l2_bytes - 8), 0), 30);
    // Without probes, the guard takes each pixel's energy.
    const kn_axis *row = &shape->axes[shape->is_turned ? KN_HEIGHT : KN_WIDTH].dense;
    const bool has_probes = !g->transposed && row->kernel > 2 * row->stride;
    const double guarding = has_probes ? 0 : shape->planes * (0.5 * in_vectors + 4);
    return (double)transformed_copies(shape) *
               ((5.7 + spilling) * per_vector * in_vectors + guarding + 20) +
           (double)shape->phases *
               (4.3 * per_vector * out_vectors + 60 * (double)kn_panels_per_group(g));
}

double kn_winograd_cycles(const kn_geometry *g, int form) {
    kn_winograd_shape shape;
    if (!kn_winograd_describe(&shape, g, form) || !applies(g, &shape))
        return INFINITY;
    const double out_vectors = (double)kn_ceil_div(g->out_channels, kn_gemm()->lanes);
    const product_count products = count_products(&shape);
    const bool keeps = keeps_filters(g, &shape, products.whole);
    // Smaller tiles are the more accurate, so the largest must win by a margin.
    return (shape.planes > 36 ? 1.03 : 1) * (double)g->groups *
               (multiplying_cycles(g, &shape, products, out_vectors) +
                (double)all_tiles(&shape) * tile_cycles(g, &shape, keeps, out_vectors)) +
           kn_staging_cycles(g);
}

static void choose_blocks(kn_sliding_plan *plan) {
    const kn_geometry *g = &plan->geometry;
    struct kn_winograd_blocks *b = &plan->winograd;
    const kn_winograd_shape *shape = &b->shape;
    const kn_winograd_axis *x = shape->axes;
    b->keeps_filters = keeps_filters(g, shape, count_products(shape).whole);
    b->chunk = chunk_channels(g, shape);
    for (int a = 0; a < KN_PLACE_AXES; a++)
        kn_tiling_add(&plan->tiling, g->axes[a].output,
                      x[a].phases * (a < KN_HEIGHT ? 1 : x[a].side * x[a].dense.dilation));
    int64_t least[KN_PLACE_AXES] = {1, 1, 1, 1};
    if (kn_shares_slices(shape)) {
        plan->tiling.axes[KN_BATCH].parts = g->axes[KN_BATCH].output;
        least[KN_DEPTH] = 3 * (kn_reach(&x[KN_DEPTH].dense) - 1) * x[KN_DEPTH].phases;
    }
    const int64_t granule_tiles = g->axes[KN_HEIGHT].dilation * g->axes[KN_WIDTH].dilation;
    kn_tiling_limit(&plan->tiling, block_tiles(g, shape, b->keeps_filters) / granule_tiles, least);
    if (b->keeps_filters)
        kn_plan_lookahead(plan, true);
}

void kn_winograd_measure(kn_winograd_block *block, const kn_sliding_plan *plan,
                         const int64_t *sizes) {
    const kn_winograd_shape *shape = &plan->winograd.shape;
    const kn_winograd_axis *x = shape->axes;
    int64_t *cut = block->cut, *uncut = block->uncut, *start = block->kind_start;
    for (int a = 0; a < KN_PLACE_AXES; a++)
        block->size[a] = kn_outputs_in_phase(&x[a], sizes[a], 0);
    for (int i = 0, a = KN_HEIGHT; i < 2; i++, a++) {
        cut[i] = cut_tiles(shape, a, block->size[a]);
        uncut[i] = tiles_along(&x[a], block->size[a]) - cut[i];
    }
    const int64_t slice_tiles = (uncut[0] + cut[0]) * (uncut[1] + cut[1]);
    const int64_t slices = block->size[KN_BATCH] * block->size[KN_DEPTH];
    const int64_t counts[] = {uncut[0] * cut[1], uncut[0] * uncut[1], cut[0] * uncut[1],
                              cut[0] * cut[1]};
    start[0] = 0;
    for (int kind = 0; kind < KN_TILE_KINDS; kind++)
        start[kind + 1] = start[kind] + counts[kind] * slices;
    const kn_axis *depth = &x[KN_DEPTH].dense;
    block->tiles = slices * slice_tiles;
    block->depth_rows = kn_shares_slices(shape) ? depth->dilation * slice_tiles : block->tiles;
    block->source_tiles = block->tiles + (depth->kernel - 1) * block->depth_rows;
    kn_planes *inputs = &block->inputs;
    inputs->chunk = plan->winograd.chunk;
    inputs->plane_step = kn_odd_pitch(block->source_tiles * inputs->chunk);
    inputs->chunk_step = inputs->plane_step * shape->planes;
    block->copy_step = inputs->chunk_step * kn_ceil_div(plan->geometry.in_channels, inputs->chunk);
    block->product_step = kn_odd_pitch(block->tiles * whole_vectors(plan->unit_channels));
}

static void reserve_scratch(kn_sliding_plan *plan) {
    const kn_geometry *g = &plan->geometry;
    struct kn_winograd_blocks *b = &plan->winograd;
    const kn_winograd_shape *shape = &b->shape;
    int64_t sizes[KN_PLACE_AXES], *bytes = &plan->base.thread_bytes;
    kn_winograd_block largest;
    kn_tiling_largest(&plan->tiling, sizes);
    kn_winograd_measure(&largest, plan, sizes);
    plan->at.state = kn_reserve(bytes, 1, sizeof largest);
    b->flags_at = kn_reserve(bytes, largest.source_tiles, sizeof(bool));
    b->parts_at = kn_reserve(bytes, shape->pieces, sizeof(kn_winograd_part));
    b->segments_at = kn_reserve(bytes, shape->pieces * kn_ceil_div(g->in_channels, b->chunk),
                                sizeof(kn_segment));
    b->inputs_at = kn_reserve(bytes, shape->copies * largest.copy_step, sizeof(float));
    b->products_at = kn_reserve(bytes, shape->planes * largest.product_step, sizeof(float));
    const int64_t planes =
        b->keeps_filters ? plan->units * shape->phases * shape->planes : shape->planes;
    b->filters_at =
        kn_reserve(bytes, planes * filter_plane_floats(plan, plan->unit_channels), sizeof(float));
    kn_direct_reserve(plan,
                      (int64_t[]){1, 1, shape->axes[KN_HEIGHT].side, shape->axes[KN_WIDTH].side});
    kn_reserve_source(plan, g->in_channels);
    kn_reserve_target(plan);
}

void kn_winograd_plan(kn_sliding_plan *plan) {
    const kn_geometry *g = &plan->geometry;
    kn_winograd_describe(&plan->winograd.shape, g, plan->packing.winograd_form);
    kn_cut_channels(plan, g->groups, g->out_channels, kn_gemm()->panel_columns);
    choose_blocks(plan);
    plan->streams_weights = kn_tiling_count(&plan->tiling) == 1 && !plan->winograd.keeps_filters &&
                            is_3x3(g) && g->axes[KN_DEPTH].kernel == 1 &&
                            kn_streamed_order(plan) != KN_NOT_STREAMED;
    reserve_scratch(plan);
    plan->method = &kn_winograd_method;
    plan->base.kernel = kn_winograd()->forms[plan->packing.winograd_form - 1].name;
}
