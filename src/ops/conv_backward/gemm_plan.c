// Planning the GEMM of a weight gradient: its cost, its boxes and what it stages.
#include "ops/conv_backward/gemm.h"

#include <math.h>

enum {
    MOST_JOINED_ROWS = 4096,
    MOST_PADDED_FLOATS = 1 << 20,
    PANEL_PIXELS = 256,
    FAR_PITCH = 512,
    LEAST_TILE_FLOATS = 2048
};

#define PAIRING_CYCLES 0.8 // per vector of one pixel

static int64_t panels_of(const kn_geometry *g, kn_sums_order order) {
    return kn_ceil_div(kn_column_channels(g, order), kn_gemm()->panel_columns);
}

// A narrow panel has more pixels, so that a box is still worth its overheads.
static void choose_tiling(kn_tiling *tiling, const kn_geometry *g, kn_sums_order order,
                          const kn_word_gemm *words) {
    int64_t narrowing =
        kn_gemm()->panel_columns / kn_round_up(kn_column_channels(g, order), kn_gemm()->lanes);
    kn_tile_pixels(tiling, g, PANEL_PIXELS * kn_max(narrowing, 1) * (words ? words->depth : 1));
}

static bool can_join(const kn_geometry *g, kn_sums_order order, const kn_word_gemm *words) {
    if (order != KN_COARSE_LAST || g->in_channels >= KN_FEW_CHANNELS || kn_tap_count(g) == 1 ||
        kn_tap_count(g) > MOST_JOINED_ROWS / g->in_channels)
        return false;
    kn_tiling tiling;
    int64_t sizes[KN_PLACE_AXES];
    choose_tiling(&tiling, g, order, words);
    kn_tiling_largest(&tiling, sizes);
    return kn_padded_pixels(g, sizes) <= MOST_PADDED_FLOATS / g->in_channels;
}

// Of one group.
static double product_cycles(const kn_geometry *g, kn_sums_order order, const kn_word_gemm *words,
                             bool joins) {
    const double taps = (double)kn_tap_count(g);
    const double vectors = (double)kn_column_vectors(g, order);
    const double rows = (double)kn_row_channels(g, order) * (joins ? taps : 1);
    // A tile that is one vector wide has a load for each multiply-add, and a small one waits.
    double per_pixel = fmax(rows * (vectors > 1 ? 0.5 * vectors : 0.62), 4 + vectors);
    if (words) {
        const double runs = joins ? taps / (double)g->axes[KN_WIDTH].kernel : 1;
        per_pixel = per_pixel * words->cycles / words->depth +
                    PAIRING_CYCLES * (rows / kn_gemm()->lanes + 4 * runs + vectors + 3);
    }
    const double pixels = kn_output_pixels(g) * (joins ? 1 : kn_inside_share(g));
    // Each row of pixels is listed, and started in each tile.
    int64_t row_pixels = g->axes[KN_WIDTH].output;
    for (int a = 0; a < KN_WIDTH && !joins && kn_has_short_rows(g); a++)
        row_pixels = kn_max(row_pixels, g->axes[a].output);
    if (taps > 1)
        per_pixel += (14 + rows / 4) / (double)row_pixels;
    const double boxes = ceil(kn_output_pixels(g) / PANEL_PIXELS);
    return (joins ? 1 : taps) *
           (pixels * per_pixel +
            (3 * rows * vectors + 100 + 150 * (double)panels_of(g, order)) * boxes);
}

static bool joins_taps(const kn_geometry *g, kn_sums_order order, const kn_word_gemm *words) {
    if (!can_join(g, order, words))
        return false;
    const double padding =
        kn_reads_padding(g) ? kn_pixel_staging_cycles(g, KN_SLOT_FINE, g->in_channels) : 0;
    return product_cycles(g, order, words, true) + padding / 2 <
           1.1 * product_cycles(g, order, words, false);
}

double kn_gemm_gradient_cycles(const kn_geometry *g, kn_sums_order order, const kn_word_gemm *words,
                               bool converts) {
    const bool coarse_last = order == KN_COARSE_LAST, joins = joins_taps(g, order, words);
    double cycles = product_cycles(g, order, words, joins);
    for (int slot = KN_SLOT_FINE; slot <= KN_SLOT_COARSE; slot++) {
        const bool is_fine = slot == KN_SLOT_FINE, is_broadcast = is_fine == coarse_last;
        const bool is_apart = !kn_is_channels_last(is_fine ? g->src_strides : g->dst_strides);
        const int64_t channels = is_fine ? g->in_channels : g->out_channels;
        if (converts || (is_apart && (words || !is_broadcast) && channels > 1) ||
            (is_fine && joins && kn_reads_padding(g)))
            cycles += kn_pixel_staging_cycles(g, slot, channels);
    }
    return (double)g->groups * cycles;
}

// Pixels that are far apart share a few cache sets, so they are copied if they are used often.
// Pairing is such a copy already, but needs adjacent channels.
static bool stages_columns(const kn_gradient_plan *plan, int64_t rows, int64_t columns) {
    const kn_geometry *g = &plan->geometry;
    const int64_t *strides = plan->order == KN_COARSE_LAST ? g->dst_strides : g->src_strides;
    if (!kn_is_channels_last(strides))
        return columns > 1;
    return !plan->words && kn_abs(strides[KN_WIDTH]) >= FAR_PITCH &&
           rows * kn_tap_count(g) >= 4 * KN_UNIT_ROWS;
}

static bool stages_rows(const kn_gradient_plan *plan, int64_t rows, int64_t columns) {
    const kn_geometry *g = &plan->geometry;
    const bool coarse_last = plan->order == KN_COARSE_LAST;
    const int64_t *strides = coarse_last ? g->src_strides : g->dst_strides;
    if (plan->words && !kn_is_channels_last(strides) && rows > 1)
        return true;
    if (plan->joins_taps)
        return kn_reads_padding(g);
    const int64_t pitch = kn_abs(strides[KN_WIDTH]) * (coarse_last ? g->axes[KN_WIDTH].stride : 1);
    return !plan->words && kn_is_channels_last(strides) && pitch >= 2 * FAR_PITCH &&
           columns * kn_tap_count(g) >= 8 * (int64_t)kn_gemm()->panel_columns;
}

static void reserve_copies(kn_gradient_plan *plan, const int64_t *sizes, int64_t rows,
                           int64_t columns) {
    const bool coarse_last = plan->order == KN_COARSE_LAST;
    const int of_rows = coarse_last ? KN_SLOT_FINE : KN_SLOT_COARSE;
    const int of_columns = coarse_last ? KN_SLOT_COARSE : KN_SLOT_FINE;
    if (kn_converts(plan, of_columns) || stages_columns(plan, rows, columns))
        kn_reserve_pixels(plan, of_columns, sizes,
                          kn_min(kn_block_panels(plan->words) * kn_gemm()->panel_columns, columns));
    if (kn_converts(plan, of_rows) || stages_rows(plan, rows, columns))
        kn_reserve_pixels(plan, of_rows, sizes, kn_min(rows, KN_STAGED_ROWS));
    if (plan->words)
        kn_reserve_words(plan, sizes,
                         rows * (plan->joins_taps ? kn_tap_count(&plan->geometry) : 1));
}

// With one box a block's sums are final, and can be reordered while they are in cache. Words
// would be paired again for each tile.
static void reserve_tile(kn_gradient_plan *plan, int64_t rows, int64_t columns) {
    const int64_t row_floats =
        kn_tap_count(&plan->geometry) * kn_min(columns, kn_gemm()->panel_columns);
    const int64_t fitting = kn_process.cpu.l2_bytes / 3 / (int64_t)sizeof(float) / row_floats;
    const int64_t tile_rows =
        kn_min(rows, kn_min(fitting / KN_UNIT_ROWS * KN_UNIT_ROWS, KN_STAGED_ROWS));
    const bool is_cached =
        kn_weight_count(&plan->geometry) * (int64_t)sizeof(float) < kn_process.cpu.l2_bytes;
    if (!plan->reorders || plan->words || kn_tiling_count(&plan->tiling) > 1 ||
        tile_rows * row_floats < LEAST_TILE_FLOATS ||
        (tile_rows < rows && (plan->joins_taps || is_cached)))
        return;
    plan->tile_rows = tile_rows;
    plan->at.tile = kn_reserve(&plan->base.thread_bytes, tile_rows * row_floats, sizeof(float));
}

void kn_gemm_gradient_plan(kn_gradient_plan *plan) {
    const kn_geometry *g = &plan->geometry;
    const int64_t rows = kn_row_channels(g, plan->order),
                  columns = kn_column_channels(g, plan->order);
    plan->joins_taps = joins_taps(g, plan->order, plan->words);
    plan->cuts_rows =
        g->groups == 1 && !plan->joins_taps && rows >= 4 * KN_UNIT_ROWS && 2 * rows >= columns;
    plan->units =
        plan->cuts_rows ? kn_ceil_div(rows, KN_UNIT_ROWS) : g->groups * panels_of(g, plan->order);
    plan->sums_bias &= plan->order == KN_COARSE_LAST || kn_is_channels_last(g->dst_strides) ||
                       plan->words || kn_converts(plan, KN_SLOT_COARSE);
    choose_tiling(&plan->tiling, g, plan->order, plan->words);
    int64_t sizes[KN_PLACE_AXES];
    kn_gradient_cut(plan, sizes);
    // Parts are chosen as if panels were whole, but threads may split them.
    if (!plan->cuts_rows)
        plan->units = g->groups * kn_column_vectors(g, plan->order);
    reserve_copies(plan, sizes, rows, columns);
    reserve_tile(plan, rows, columns);
    if (plan->joins_taps)
        plan->at.state =
            kn_reserve(&plan->base.thread_bytes, kn_tap_count(g) * rows, sizeof(int64_t));
    plan->add_box = kn_gemm_gradient_add_box;
    plan->base.kernel = plan->words ? "gemm_words" : "gemm";
}
