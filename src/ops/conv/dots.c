// Convolution with a kernel of one point, from many channels to a few, on a channels-last src. Each
// output is a dot product, with vectors along the input channels.
#include "kernels/dot.h"
#include "kernels/gemm.h"
#include "ops/conv/depthwise.h"

#include <math.h>

enum {
    MOST_IN_CHANNELS = 1 << 16
};

double kn_dots_cycles(const kn_geometry *g) {
    const int64_t lanes = kn_gemm()->lanes;
    if (g->in_channels < 2 * lanes || g->in_channels > MOST_IN_CHANNELS ||
        g->out_channels >= lanes || !kn_is_channels_last(g->src_strides) || !kn_is_one_point(g))
        return INFINITY;
    // It must beat a pixel of the direct and the planar method. Its bits are its own, so the number
    // of pixels has no say.
    const double in = (double)g->in_channels, out = (double)g->out_channels;
    const double cycles = (double)kn_ceil_div(g->in_channels, lanes) * fmax(0.6 * out, 1) +
                          3 * (double)kn_ceil_div(g->out_channels, 4) + 15;
    if (cycles > fmin(0.6 * in, KN_TRANSPOSE_CYCLES * (in + out) + 0.53 * in * out / (double)lanes))
        return INFINITY;
    return cycles * (double)g->groups * kn_output_pixels(g) + kn_staging_cycles(g);
}

static void do_unit(kn_sliding_work *work, int64_t group) {
    const kn_sliding_plan *plan = work->plan;
    const int64_t terms = plan->geometry.in_channels, columns = plan->geometry.out_channels;
    const kn_panel panel = kn_panel_at(work, group, 0);
    float *filter = (float *)(work->scratch + plan->at.state);
    if (kn_changes_unit(work))
        kn_recode_box(2, (int64_t[]){columns, terms}, kn_plain(filter, KILNN_F32),
                      (int64_t[]){terms, 1}, kn_plain(panel.data, KILNN_F32),
                      (int64_t[]){1, panel.channel_step});
    kn_open_source(work, group * terms, terms);
    kn_open_target(work, panel.channel);
    kn_cell cell;
    kn_product product;
    kn_first_cell(kn_cells_of(work), &cell);
    kn_cell_product(work, &cell, &product);
    product.segments = &(kn_segment){0, 0, terms};
    product.columns = columns;
    product.b = filter;
    product.b_step = terms;
    product.prefetches_a = true;
    kn_dot()->multiply(&product);
    kn_close_target(work, panel.channel, columns);
}

void kn_dots_plan(kn_sliding_plan *plan) {
    static const kn_sliding_method method = {kn_cells_start_tile, do_unit, false};
    const kn_geometry *g = &plan->geometry;
    int64_t sizes[KN_PLACE_AXES];
    plan->tail.kernels_activate = true;
    kn_cut_channels(plan, g->groups, g->out_channels, g->out_channels);
    const int64_t pixel_bytes = g->groups * g->in_channels * (int64_t)sizeof(float);
    kn_tile_pixels(&plan->tiling, g, kn_clamp(kn_process.cpu.l2_bytes / 8 / pixel_bytes, 32, 512));
    kn_tiling_largest(&plan->tiling, sizes);
    kn_cells_reserve(plan, sizes);
    kn_reserve_source(plan, g->in_channels);
    kn_reserve_target(plan);
    plan->at.state =
        kn_reserve(&plan->base.thread_bytes, g->in_channels * g->out_channels, sizeof(float));
    plan->method = &method;
    plan->base.kernel = "dots";
}
