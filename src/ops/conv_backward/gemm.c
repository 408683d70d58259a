// The weight gradient as a GEMM whose terms are pixels. The image whose channels come last in the
// sums gives the vectors, and the other is broadcast from where it lies, with any strides.
//
// Each tap is a product over the pixels for which it falls inside the image. With few fine
// channels that would be too few rows, so the taps are joined into one product over a padded copy.
#include "kernels/gemm.h"

#include "ops/conv_backward/gradient.h"
#include "ops/shared/copy.h"

enum {
    FEW_CHANNELS = 32,
    MOST_JOINED_ROWS = 4096,
    MOST_PADDED_FLOATS = 1 << 20,
    PANEL_PIXELS = 256,
    FAR_PITCH = 512,
    STAGED_ROWS = 264,
    UNIT_ROWS = 12
};

// Some of one group's sums, for every tap. Rows and columns count channels.
typedef struct sums_block {
    int64_t group, row, rows, column, columns;
} sums_block;

static int64_t column_channels(const kn_geometry *g, kn_sums_order order) {
    return order == KN_COARSE_LAST ? g->out_channels : g->in_channels;
}

static int64_t row_channels(const kn_geometry *g, kn_sums_order order) {
    return order == KN_COARSE_LAST ? g->in_channels : g->out_channels;
}

static int64_t panels_of(const kn_geometry *g, kn_sums_order order) {
    return kn_ceil_div(column_channels(g, order), kn_gemm()->panel_columns);
}

// Narrows a box to the pixels whose tap at `place` is inside the fine image.
static void clip_to_tap(const kn_geometry *g, const int64_t *place, kn_box *box) {
    for (int a = KN_DEPTH; a < KN_PLACE_AXES; a++) {
        const kn_axis *axis = &g->axes[a];
        int64_t first = axis->before - place[a], end = first + axis->input;
        if (axis->stride > 1) {
            first = kn_ceil_div(first, axis->stride);
            end = kn_ceil_div(end, axis->stride);
        }
        end = kn_min(end, box->start[a] + box->size[a]);
        box->start[a] = kn_max(first, box->start[a]);
        box->size[a] = kn_max(end - box->start[a], 0);
    }
}

static void multiply(const kn_gradient_work *work, kn_product *product, float *sums) {
    product->c = sums;
    product->finish = kn_no_finish();
    product->finish.addend = work->adds ? sums : NULL;
    kn_gemm()->multiply(product);
}

// The images and the sums start at the block's first channels.
static void multiply_each_tap(const kn_gradient_work *work, const kn_pixels *fine,
                              const kn_pixels *coarse, const sums_block *block, float *sums) {
    const kn_geometry *g = &work->plan->geometry;
    const bool coarse_last = work->plan->order == KN_COARSE_LAST;
    const int64_t taps = kn_tap_count(g), last = coarse_last ? kn_coarse_channels(g) : 1;
    const kn_pixels *a = coarse_last ? fine : coarse, *b = coarse_last ? coarse : fine;
    kn_product product = {.rows = block->rows,
                          .columns = block->columns,
                          .a = a->data,
                          .a_rows = {NULL, a->strides[KN_CHANNEL]},
                          .b = b->data,
                          .c_rows = {NULL, coarse_last ? last : taps * g->in_channels}};

    int64_t place[KN_PLACE_AXES] = {0};
    for (int64_t tap = 0; tap < taps; tap++, kn_next_tap(g, place)) {
        kn_box box = work->box;
        clip_to_tap(g, place, &box);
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
                            const kn_pixels *coarse, const sums_block *block, float *sums) {
    const kn_geometry *g = &work->plan->geometry;
    kn_product product = {.rows = kn_tap_count(g) * g->in_channels,
                          .columns = block->columns,
                          .a = fine->data,
                          .a_rows = {(const int64_t *)(work->scratch + work->plan->at.state), 0},
                          .b = coarse->data,
                          .c_rows = {NULL, kn_coarse_channels(g)}};
    kn_walk on_fine = kn_fine_walk(g, fine, &work->box);
    kn_walk on_coarse = kn_coarse_walk(coarse, &work->box);
    kn_list_rows(work, work->box.size, &on_fine, &on_coarse, &product);
    multiply(work, &product, sums);
}

// `broadcast` starts at the block's first row.
static void add_block(const kn_gradient_work *work, const sums_block *block,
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
static void add_rows(const kn_gradient_work *work, sums_block block, int64_t first, int64_t end) {
    const kn_geometry *g = &work->plan->geometry;
    const kn_sums_order order = work->plan->order;
    const int64_t panels = panels_of(g, order), width = kn_gemm()->panel_columns;
    kn_pixels broadcast;
    for (int64_t panel = first; panel < end; panel++) {
        block.group = panel / panels;
        block.column = panel % panels * width;
        block.columns = kn_min(width, column_channels(g, order) - block.column);
        if (panel == first || block.column == 0)
            broadcast =
                kn_open_pixels(work, order == KN_COARSE_LAST ? KN_SLOT_FINE : KN_SLOT_COARSE,
                               block.group * row_channels(g, order) + block.row, block.rows);
        if (panel == first && work->plan->joins_taps)
            list_joined_rows(work, &broadcast);
        add_block(work, &block, &broadcast);
    }
}

// A unit is a panel of one group, or if the plan cuts rows, a few rows of every panel.
void kn_gemm_gradient_add_box(kn_gradient_work *work) {
    const kn_gradient_plan *plan = work->plan;
    int64_t row = 0, end_row = row_channels(&plan->geometry, plan->order);
    int64_t first = work->first_unit, end = work->end_unit;
    if (plan->cuts_rows) {
        row = first * UNIT_ROWS;
        end_row = kn_min(end * UNIT_ROWS, end_row);
        first = 0;
        end = panels_of(&plan->geometry, plan->order);
    }
    const bool stages_rows =
        plan->order == KN_COARSE_LAST ? plan->stages_fine : plan->stages_coarse;
    const int64_t step = stages_rows ? STAGED_ROWS : end_row;
    for (; row < end_row; row += step)
        add_rows(work, (sums_block){.row = row, .rows = kn_min(step, end_row - row)}, first, end);
}

// A narrow panel has more pixels, so that a box is still worth its overheads.
static void choose_tiling(kn_tiling *tiling, const kn_geometry *g, kn_sums_order order) {
    int64_t narrowing =
        kn_gemm()->panel_columns / kn_round_up(column_channels(g, order), kn_gemm()->lanes);
    kn_tile_pixels(tiling, g, PANEL_PIXELS * kn_max(narrowing, 1));
}

static bool can_join(const kn_geometry *g, kn_sums_order order) {
    if (order != KN_COARSE_LAST || g->in_channels >= FEW_CHANNELS || kn_tap_count(g) == 1 ||
        kn_tap_count(g) > MOST_JOINED_ROWS / g->in_channels)
        return false;
    kn_tiling tiling;
    int64_t sizes[KN_PLACE_AXES];
    choose_tiling(&tiling, g, order);
    kn_tiling_largest(&tiling, sizes);
    return kn_padded_pixels(g, sizes) <= MOST_PADDED_FLOATS / g->in_channels;
}

double kn_gemm_gradient_cycles(const kn_geometry *g, kn_sums_order order) {
    const bool coarse_last = order == KN_COARSE_LAST, joins = can_join(g, order);
    const double taps = (double)kn_tap_count(g), pixels = kn_output_pixels(g);
    const double channels = (double)column_channels(g, order);
    const double vectors = (double)kn_ceil_div(column_channels(g, order), kn_gemm()->lanes);
    const double rows = (double)row_channels(g, order) * (joins ? taps : 1);
    // A tile that is one vector wide has a load for each multiply-add, and a small one waits.
    double per_pixel = rows * (vectors > 1 ? 0.5 * vectors : 0.62), least = 4 + vectors;
    double cycles = (joins ? 1 : taps) *
                    (pixels * (per_pixel > least ? per_pixel : least) + rows * vectors + 200);
    if (!kn_is_channels_last(coarse_last ? g->dst_strides : g->src_strides))
        cycles += KN_TRANSPOSE_CYCLES * channels * (coarse_last ? pixels : kn_input_pixels(g));
    return (double)g->groups * cycles;
}

// Pixels that are far apart share a few cache sets, so they are copied if they are used often.
static void reserve_copies(kn_gradient_plan *plan, const int64_t *sizes) {
    const kn_geometry *g = &plan->geometry;
    const bool coarse_last = plan->order == KN_COARSE_LAST;
    const int64_t rows = row_channels(g, plan->order), columns = column_channels(g, plan->order);
    const int64_t *row_strides = coarse_last ? g->src_strides : g->dst_strides;
    const int64_t *column_strides = coarse_last ? g->dst_strides : g->src_strides;
    const int64_t taps = kn_tap_count(g), width = kn_gemm()->panel_columns;
    if (!kn_is_channels_last(column_strides)
            ? columns > 1
            : kn_abs(column_strides[KN_WIDTH]) >= FAR_PITCH && rows * taps >= 4 * UNIT_ROWS)
        kn_reserve_pixels(plan, coarse_last ? KN_SLOT_COARSE : KN_SLOT_FINE, sizes,
                          kn_min(width, columns));
    const int64_t row_pitch =
        kn_abs(row_strides[KN_WIDTH]) * (coarse_last ? g->axes[KN_WIDTH].stride : 1);
    if (plan->joins_taps ? kn_reads_padding(g)
                         : kn_is_channels_last(row_strides) && row_pitch >= 2 * FAR_PITCH &&
                               columns * taps >= 8 * width)
        kn_reserve_pixels(plan, coarse_last ? KN_SLOT_FINE : KN_SLOT_COARSE, sizes,
                          kn_min(rows, STAGED_ROWS));
}

void kn_gemm_gradient_plan(kn_gradient_plan *plan) {
    const kn_geometry *g = &plan->geometry;
    const int64_t rows = row_channels(g, plan->order), columns = column_channels(g, plan->order);
    plan->joins_taps = can_join(g, plan->order);
    plan->cuts_rows =
        g->groups == 1 && !plan->joins_taps && rows >= 4 * UNIT_ROWS && 2 * rows >= columns;
    plan->units =
        plan->cuts_rows ? kn_ceil_div(rows, UNIT_ROWS) : g->groups * panels_of(g, plan->order);
    plan->sums_bias &= plan->order == KN_COARSE_LAST || kn_is_channels_last(g->dst_strides);
    choose_tiling(&plan->tiling, g, plan->order);
    int64_t sizes[KN_PLACE_AXES];
    kn_gradient_cut(plan, sizes);
    reserve_copies(plan, sizes);
    if (plan->joins_taps)
        plan->at.state =
            kn_reserve(&plan->base.thread_bytes, kn_tap_count(g) * rows, sizeof(int64_t));
    plan->add_box = kn_gemm_gradient_add_box;
    plan->base.kernel = "gemm";
}
