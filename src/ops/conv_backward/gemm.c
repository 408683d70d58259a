// The weight gradient as a GEMM whose terms are pixels. The image whose channels come last in the
// sums gives the vectors, and the other is broadcast from where it lies, with any strides.
//
// Each tap is a product over the pixels for which it falls inside the image. With few fine
// channels that would be too few rows, so the taps are joined into one product over a padded copy.
#include "kernels/gemm.h"

#include "ops/conv_backward/gradient.h"
#include "ops/sliding/sliding.h"

enum {
    FEW_CHANNELS = 32,
    MOST_JOINED_ROWS = 4096,
    MOST_PADDED_FLOATS = 1 << 20,
    LEAST_PIXELS = 128,
    MOST_PIXELS = 512
};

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

// `sums` are those of the first tap and the images' first channels.
static void multiply_each_tap(const kn_gradient_work *work, const kn_pixels *fine,
                              const kn_pixels *coarse, float *sums, int64_t columns) {
    const kn_geometry *g = &work->plan->geometry;
    const bool coarse_last = work->plan->order == KN_COARSE_LAST;
    const int64_t taps = kn_tap_count(g), last = coarse_last ? kn_coarse_channels(g) : 1;
    const kn_pixels *a = coarse_last ? fine : coarse, *b = coarse_last ? coarse : fine;
    kn_product product = {.rows = row_channels(g, work->plan->order),
                          .columns = columns,
                          .a = a->data,
                          .a_rows = {NULL, a->strides[KN_CHANNEL]},
                          .b = b->data,
                          .c_rows = {NULL, coarse_last ? last : taps * g->in_channels}};
    for (int64_t tap = 0; tap < taps; tap++) {
        int64_t place[KN_PLACE_AXES];
        kn_tap_place(g, tap, place);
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
    int64_t *offsets = (int64_t *)(work->scratch + work->plan->at.state), place[KN_PLACE_AXES];
    for (int64_t tap = 0, taps = kn_tap_count(g); tap < taps; tap++) {
        kn_tap_place(g, tap, place);
        for (int64_t channel = 0; channel < g->in_channels; channel++)
            *offsets++ =
                kn_place_offset(place, fine->strides) + channel * fine->strides[KN_CHANNEL];
    }
}

static void multiply_joined(const kn_gradient_work *work, const kn_pixels *fine,
                            const kn_pixels *coarse, float *sums, int64_t columns) {
    const kn_geometry *g = &work->plan->geometry;
    kn_product product = {.rows = kn_tap_count(g) * g->in_channels,
                          .columns = columns,
                          .a = fine->data,
                          .a_rows = {(const int64_t *)(work->scratch + work->plan->at.state), 0},
                          .b = coarse->data,
                          .c_rows = {NULL, kn_coarse_channels(g)}};
    kn_walk on_fine = kn_fine_walk(g, fine, &work->box);
    kn_walk on_coarse = kn_coarse_walk(coarse, &work->box);
    kn_list_rows(work, work->box.size, &on_fine, &on_coarse, &product);
    multiply(work, &product, sums);
}

void kn_gemm_gradient_add_box(kn_gradient_work *work) {
    const kn_gradient_plan *plan = work->plan;
    const kn_geometry *g = &plan->geometry;
    const int64_t panels = panels_of(g, plan->order), width = kn_gemm()->panel_columns;
    kn_pixels fine, coarse;
    for (int64_t unit = work->first_unit; unit < work->end_unit; unit++) {
        const int64_t first = unit % panels * width;
        const int64_t columns = kn_min(width, column_channels(g, plan->order) - first);
        const int64_t in = unit / panels * g->in_channels, out = unit / panels * g->out_channels;
        if (plan->order == KN_FINE_LAST) {
            fine = kn_open_pixels(work, KN_SLOT_FINE, in + first, columns);
            coarse = kn_pixels_in_place(work, KN_SLOT_COARSE, out);
            if (first == 0)
                kn_add_to_bias(work, &coarse, out, g->out_channels);
            float *sums = work->sums + out * kn_tap_count(g) * g->in_channels + first;
            multiply_each_tap(work, &fine, &coarse, sums, columns);
            continue;
        }
        if (first == 0 || unit == work->first_unit)
            fine = kn_open_pixels(work, KN_SLOT_FINE, in, g->in_channels);
        if (plan->joins_taps && unit == work->first_unit)
            list_joined_rows(work, &fine);
        coarse = kn_open_pixels(work, KN_SLOT_COARSE, out + first, columns);
        (plan->joins_taps ? multiply_joined : multiply_each_tap)(work, &fine, &coarse,
                                                                 work->sums + out + first, columns);
        kn_add_to_bias(work, &coarse, out + first, columns);
    }
}

// The broadcast image's share of a box stays in the second cache while each panel passes over it.
static void choose_tiling(kn_tiling *tiling, const kn_geometry *g, kn_sums_order order) {
    int64_t fitting = kn_process.cpu.l2_bytes / 4 / (int64_t)sizeof(float) / row_channels(g, order);
    kn_tile_pixels(tiling, g, kn_clamp(fitting, knob("LEAST", 256), knob("MOST", 256)));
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

void kn_gemm_gradient_plan(kn_gradient_plan *plan) {
    const kn_geometry *g = &plan->geometry;
    const bool coarse_last = plan->order == KN_COARSE_LAST;
    plan->units = g->groups * panels_of(g, plan->order);
    plan->joins_taps = can_join(g, plan->order);
    plan->sums_bias &= coarse_last || kn_is_channels_last(g->dst_strides);
    choose_tiling(&plan->tiling, g, plan->order);
    int64_t sizes[KN_PLACE_AXES];
    kn_gradient_cut(plan, sizes);

    // A copy of a panel stays in the first cache, which pixels that are far apart would not.
    const int64_t *strides = coarse_last ? g->dst_strides : g->src_strides;
    const int64_t width = kn_min(kn_gemm()->panel_columns, column_channels(g, plan->order));
    const bool copy_pays =
        kn_abs(strides[KN_WIDTH]) >= knob("PITCH", 2) * kn_gemm()->panel_columns &&
        row_channels(g, plan->order) * kn_tap_count(g) >= knob("ROWS", 48);
    if ((!kn_is_channels_last(strides) && width > 1) || copy_pays)
        kn_reserve_pixels(plan, coarse_last ? KN_SLOT_COARSE : KN_SLOT_FINE, sizes, width);
    if (plan->joins_taps) {
        plan->at.state =
            kn_reserve(&plan->base.thread_bytes, kn_tap_count(g) * g->in_channels, sizeof(int64_t));
        if (kn_reads_padding(g))
            kn_reserve_pixels(plan, KN_SLOT_FINE, sizes, g->in_channels);
    }
    plan->add_box = kn_gemm_gradient_add_box;
    plan->base.kernel = "gemm";
}
