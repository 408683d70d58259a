// Depthwise convolution cell by cell: for lines too short to slide along, and for sums in s32.
#include "kernels/gemm.h"
#include "kernels/window.h"
#include "ops/conv/depthwise.h"

enum {
    CELL_CYCLES = 120
};

static void convolve_cell(const kn_sliding_work *work, const kn_cell *cell, int64_t channel,
                          int64_t count) {
    const kn_panel panel = kn_panel_at(work, channel, 0);
    const kn_cells *cells = kn_cells_of(work);
    kn_product product;
    kn_cell_product(work, cell, &product);
    for (int64_t i = 0; i < product.segment_count; i++)
        cells->segments[i].b *= panel.tap_step;
    product.columns = count;
    product.b = panel.data;
    product.b_step = panel.tap_step * cells->axes[KN_WIDTH].tap_step;
    (work->plan->kernel_type == KILNN_S32 ? kn_window()->multiply_integers
                                          : kn_window()->multiply)(&product);
}

static void do_unit(kn_sliding_work *work, int64_t unit) {
    const kn_sliding_plan *plan = work->plan;
    const int64_t channel = unit * plan->unit_channels;
    const int64_t count = kn_min(plan->unit_channels, plan->geometry.groups - channel);
    kn_open_source(work, channel, count);
    kn_open_target(work, channel);
    kn_cell cell;
    kn_first_cell(kn_cells_of(work), &cell);
    do
        convolve_cell(work, &cell, channel, count);
    while (kn_next_cell(kn_cells_of(work), &cell));
    kn_close_target(work, channel, count);
}

double kn_depthwise_cell_cycles(const kn_geometry *g) {
    double taps = 1, cells = 1;
    for (int a = KN_DEPTH; a < KN_PLACE_AXES; a++) {
        const kn_axis *axis = &g->axes[a];
        const int64_t clipped =
            2 * kn_ceil_div(kn_max(axis->before, 0), kn_max(axis->stride, axis->dilation));
        taps *= kn_taps_used(g, a);
        cells *= (double)kn_min(clipped + (g->transposed ? axis->stride : 1), axis->output);
    }
    const double vectors = (double)kn_ceil_div(g->groups, kn_gemm()->lanes);
    // Fewer than a few vectors leave the sums waiting for each other.
    const double per_pixel = taps * (0.85 * vectors + 0.5) + 2.5 * vectors + 4;
    return kn_output_pixels(g) * per_pixel + cells * (CELL_CYCLES + taps * vectors) +
           kn_staging_cycles(g);
}

void kn_depthwise_cell_plan(kn_sliding_plan *plan) {
    static const kn_sliding_method method = {kn_cells_start_tile, do_unit, false};
    int64_t sizes[KN_PLACE_AXES];
    plan->lists_all_rows = true;
    kn_cut_groups(plan, kn_gemm()->lanes, plan->geometry.groups, false);
    kn_tiling_largest(&plan->tiling, sizes);
    kn_cells_reserve(plan, sizes);
    plan->method = &method;
    plan->base.kernel = "depthwise";
}
