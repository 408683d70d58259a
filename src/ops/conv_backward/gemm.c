// The weight gradient as a GEMM whose terms are pixels. The image whose channels come last in the
// sums gives the vectors, and the other is broadcast from where it lies, with any strides.
//
// Each tap is a product over the pixels for which it falls inside the image. With few fine
// channels that would be too few rows, so the taps are joined into one product over a padded copy.
#include "kernels/gemm.h"

#include "ops/conv_backward/gradient.h"
#include "ops/shared/copy.h"

#include <math.h>

enum {
    FEW_CHANNELS = 32,
    MOST_JOINED_ROWS = 4096,
    MOST_PADDED_FLOATS = 1 << 20,
    PANEL_PIXELS = 256,
    FAR_PITCH = 512,
    WORD_PANELS = 4, // that share one pairing of the rows
    UNIT_ROWS = 12
};

#define PAIRING_CYCLES 0.8 // per vector of one pixel

static int64_t column_channels(const kn_geometry *g, kn_sums_order order) {
    return order == KN_COARSE_LAST ? g->out_channels : g->in_channels;
}

static int64_t row_channels(const kn_geometry *g, kn_sums_order order) {
    return order == KN_COARSE_LAST ? g->in_channels : g->out_channels;
}

static int64_t panels_of(const kn_geometry *g, kn_sums_order order) {
    return kn_ceil_div(column_channels(g, order), kn_gemm()->panel_columns);
}

static int64_t block_panels(const kn_word_gemm *words) {
    return words ? WORD_PANELS : 1;
}

static void multiply(const kn_gradient_work *work, kn_product *product, float *sums) {
    product->c = sums;
    if (work->plan->words) {
        kn_multiply_in_words(work, product);
        return;
    }
    product->finish = kn_no_finish();
    product->finish.addend = work->adds ? sums : NULL;
    kn_gemm()->multiply(product);
}

// The images and the sums start at the block's first channels.
static void multiply_each_tap(const kn_gradient_work *work, const kn_pixels *fine,
                              const kn_pixels *coarse, const kn_channel_block *block, float *sums) {
    const kn_geometry *g = &work->plan->geometry;
    const bool coarse_last = work->plan->order == KN_COARSE_LAST;
    const int64_t taps = kn_tap_count(g), last = coarse_last ? kn_coarse_channels(g) : 1;
    const kn_pixels *a = coarse_last ? fine : coarse, *b = coarse_last ? coarse : fine;
    kn_product product = {.rows = block->rows,
                          .columns = block->columns,
                          .a_data = a->elements,
                          .a_rows = {NULL, a->strides[KN_CHANNEL]},
                          .b_data = b->elements,
                          .c_rows = {NULL, coarse_last ? last : taps * g->in_channels}};

    int64_t place[KN_PLACE_AXES] = {0};
    for (int64_t tap = 0; tap < taps; tap++, kn_next_tap(g, place)) {
        const kn_box box = kn_pixels_under(g, place, &work->box);
        product.segment_count = 0;
        if (kn_volume(KN_PLACE_AXES, box.size) > 0) {
            kn_walk on_fine = kn_fine_walk(g, fine, &box), on_coarse = kn_coarse_walk(coarse, &box);
            on_fine.first += kn_place_offset(place, fine->strides);
            kn_list_rows(work, box.size, coarse_last ? &on_fine : &on_coarse,
                         coarse_last ? &on_coarse : &on_fine, &product);
        }
        multiply(work, &product, sums + tap * g->in_channels * last);
    }
}

static void list_joined_rows(const kn_gradient_work *work, const kn_pixels *fine) {
    const kn_geometry *g = &work->plan->geometry;
    int64_t *offsets = (int64_t *)(work->scratch + work->plan->at.state),
            place[KN_PLACE_AXES] = {0};
    for (int64_t tap = 0, taps = kn_tap_count(g); tap < taps; tap++, kn_next_tap(g, place)) {
        for (int64_t channel = 0; channel < g->in_channels; channel++)
            *offsets++ =
                kn_place_offset(place, fine->strides) + channel * fine->strides[KN_CHANNEL];
    }
}

static void multiply_joined(const kn_gradient_work *work, const kn_pixels *fine,
                            const kn_pixels *coarse, const kn_channel_block *block, float *sums) {
    const kn_geometry *g = &work->plan->geometry;
    kn_product product = {.rows = kn_tap_count(g) * g->in_channels,
                          .columns = block->columns,
                          .a_data = fine->elements,
                          .a_rows = {(const int64_t *)(work->scratch + work->plan->at.state), 0},
                          .b_data = coarse->elements,
                          .c_rows = {NULL, kn_coarse_channels(g)}};
    kn_walk on_fine = kn_fine_walk(g, fine, &work->box);
    kn_walk on_coarse = kn_coarse_walk(coarse, &work->box);
    kn_list_rows(work, work->box.size, &on_fine, &on_coarse, &product);
    multiply(work, &product, sums);
}

void kn_gemm_gradient_add_block(const kn_gradient_work *work, const kn_channel_block *block,
                                const kn_pixels *broadcast) {
    const kn_geometry *g = &work->plan->geometry;
    const int64_t in = block->group * g->in_channels, out = block->group * g->out_channels;
    if (work->plan->order == KN_FINE_LAST) {
        kn_pixels fine = kn_open_pixels(work, KN_SLOT_FINE, in + block->column, block->columns);
        float *sums =
            work->sums + (out + block->row) * kn_tap_count(g) * g->in_channels + block->column;
        multiply_each_tap(work, &fine, broadcast, block, sums);
        if (block->column == 0)
            kn_add_to_bias(work, broadcast, out + block->row, block->rows);
        return;
    }
    kn_pixels coarse = kn_open_pixels(work, KN_SLOT_COARSE, out + block->column, block->columns);
    float *sums = work->sums + block->row * kn_coarse_channels(g) + out + block->column;
    (work->plan->joins_taps ? multiply_joined : multiply_each_tap)(work, broadcast, &coarse, block,
                                                                   sums);
    if (block->row == 0)
        kn_add_to_bias(work, &coarse, out + block->column, block->columns);
}

// Takes some rows through panels [first, end), which are numbered across the groups.
static void add_rows(const kn_gradient_work *work, kn_channel_block block, int64_t first,
                     int64_t end) {
    const kn_geometry *g = &work->plan->geometry;
    const kn_sums_order order = work->plan->order;
    const int64_t panels = panels_of(g, order), width = kn_gemm()->panel_columns;
    kn_pixels broadcast;
    for (int64_t panel = first; panel < end; panel += kn_ceil_div(block.columns, width)) {
        block.group = panel / panels;
        block.column = panel % panels * width;
        block.columns = kn_min(width * kn_min(block_panels(work->plan->words), end - panel),
                               column_channels(g, order) - block.column);
        if (panel == first || block.column == 0)
            broadcast =
                kn_open_pixels(work, order == KN_COARSE_LAST ? KN_SLOT_FINE : KN_SLOT_COARSE,
                               block.group * row_channels(g, order) + block.row, block.rows);
        if (panel == first && work->plan->joins_taps)
            list_joined_rows(work, &broadcast);
        kn_gemm_gradient_add_block(work, &block, &broadcast);
    }
}

// A unit is a panel of one group, or if the plan cuts rows, a few rows of every panel.
static void add_box(kn_gradient_work *work) {
    const kn_gradient_plan *plan = work->plan;
    int64_t row = 0, end_row = row_channels(&plan->geometry, plan->order);
    int64_t first = work->first_unit, end = work->end_unit;
    if (plan->cuts_rows) {
        row = first * UNIT_ROWS;
        end_row = kn_min(end * UNIT_ROWS, end_row);
        first = 0;
        end = panels_of(&plan->geometry, plan->order);
    }
    const bool are_staged = plan->order == KN_COARSE_LAST ? plan->stages_fine : plan->stages_coarse;
    const int64_t step = are_staged || plan->words ? KN_STAGED_ROWS : end_row;
    for (; row < end_row; row += step)
        add_rows(work, (kn_channel_block){.row = row, .rows = kn_min(step, end_row - row)}, first,
                 end);
}

// A narrow panel has more pixels, so that a box is still worth its overheads.
static void choose_tiling(kn_tiling *tiling, const kn_geometry *g, kn_sums_order order,
                          const kn_word_gemm *words) {
    int64_t narrowing =
        kn_gemm()->panel_columns / kn_round_up(column_channels(g, order), kn_gemm()->lanes);
    kn_tile_pixels(tiling, g, PANEL_PIXELS * kn_max(narrowing, 1) * (words ? words->depth : 1));
}

static bool can_join(const kn_geometry *g, kn_sums_order order, const kn_word_gemm *words) {
    if (order != KN_COARSE_LAST || g->in_channels >= FEW_CHANNELS || kn_tap_count(g) == 1 ||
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
    const double vectors = (double)kn_ceil_div(column_channels(g, order), kn_gemm()->lanes);
    const double rows = (double)row_channels(g, order) * (joins ? taps : 1);
    // A tile that is one vector wide has a load for each multiply-add, and a small one waits.
    double per_pixel = fmax(rows * (vectors > 1 ? 0.5 * vectors : 0.62), 4 + vectors);
    if (words) {
        const double runs = joins ? taps / (double)g->axes[KN_WIDTH].kernel : 1;
        per_pixel = per_pixel * words->cycles / words->depth +
                    PAIRING_CYCLES * (rows / kn_gemm()->lanes + 4 * runs + vectors + 3);
    }
    const double pixels = kn_output_pixels(g) * (joins ? 1 : kn_inside_share(g));
    const double boxes = ceil(kn_output_pixels(g) / PANEL_PIXELS);
    return (joins ? 1 : taps) * (pixels * per_pixel + (3 * rows * vectors + 200) * boxes);
}

static bool joins_taps(const kn_geometry *g, kn_sums_order order, const kn_word_gemm *words) {
    return can_join(g, order, words) &&
           product_cycles(g, order, words, true) < 1.1 * product_cycles(g, order, words, false);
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
           rows * kn_tap_count(g) >= 4 * UNIT_ROWS;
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
                          kn_min(block_panels(plan->words) * kn_gemm()->panel_columns, columns));
    if (kn_converts(plan, of_rows) || stages_rows(plan, rows, columns))
        kn_reserve_pixels(plan, of_rows, sizes, kn_min(rows, KN_STAGED_ROWS));
    if (plan->words)
        kn_reserve_words(plan, sizes,
                         rows * (plan->joins_taps ? kn_tap_count(&plan->geometry) : 1));
}

void kn_gemm_gradient_plan(kn_gradient_plan *plan) {
    const kn_geometry *g = &plan->geometry;
    const int64_t rows = row_channels(g, plan->order), columns = column_channels(g, plan->order);
    plan->joins_taps = joins_taps(g, plan->order, plan->words);
    plan->cuts_rows =
        g->groups == 1 && !plan->joins_taps && rows >= 4 * UNIT_ROWS && 2 * rows >= columns;
    plan->units =
        plan->cuts_rows ? kn_ceil_div(rows, UNIT_ROWS) : g->groups * panels_of(g, plan->order);
    plan->sums_bias &= plan->order == KN_COARSE_LAST || kn_is_channels_last(g->dst_strides) ||
                       plan->words || kn_converts(plan, KN_SLOT_COARSE);
    choose_tiling(&plan->tiling, g, plan->order, plan->words);
    int64_t sizes[KN_PLACE_AXES];
    kn_gradient_cut(plan, sizes);
    reserve_copies(plan, sizes, rows, columns);
    if (plan->joins_taps)
        plan->at.state =
            kn_reserve(&plan->base.thread_bytes, kn_tap_count(g) * rows, sizeof(int64_t));
    plan->add_box = add_box;
    plan->base.kernel = plan->words ? "gemm_words" : "gemm";
}
