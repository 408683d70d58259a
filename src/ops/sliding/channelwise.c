// Depthwise convolution and pooling, with vectors along the channels.
#include "kernels/depthwise.h"
#include "kernels/gemm.h"
#include "kernels/window.h"
#include "ops/sliding/cells.h"

enum {
    STAGED_CHANNELS = 32,
    MOST_CHANNELS = 2048
};

static void convolve_cell(const kn_sliding_work *work, const kn_cell *cell, kn_product *product,
                          int64_t channel) {
    kn_panel panel = kn_panel_at(work->plan, work->weights, channel, 0);
    const kn_cells *cells = kn_cells_of(work);
    for (int64_t i = 0; i < product->segment_count; i++)
        cells->segments[i].b *= panel.tap_step;
    product->b = panel.data;
    product->b_step = panel.tap_step * cells->axes[KN_WIDTH].tap_step;
    const kn_span *row = cell->spans[KN_WIDTH];
    const int64_t pixel_step = cells->axes[KN_WIDTH].input_step,
                  tap_step = cells->axes[KN_WIDTH].tap_input_step;
    if (product->segment_count && row->count > 1 && row->taps >= KN_DEPTHWISE_TAPS &&
        (pixel_step == tap_step || pixel_step == 2 * tap_step))
        kn_depthwise()->multiply(product, row->count, pixel_step == tap_step ? 1 : 2);
    else
        kn_window()->multiply(product);
}

static void average_cell(const kn_cell *cell, kn_product *product) {
    double count = 1;
    for (int a = 0; a < KN_PLACE_AXES; a++)
        count *= (double)cell->spans[a]->covered;
    float divisor = count > 0 ? (float)count : 1;
    kn_product with_divisor = *product;
    with_divisor.b = &divisor;
    kn_window()->average(&with_divisor);
}

static void do_unit(kn_sliding_work *work, int64_t unit) {
    const kn_sliding_plan *plan = work->plan;
    const int64_t channel = unit * plan->unit_channels;
    const int64_t count = kn_min(plan->unit_channels, plan->geometry.groups - channel);
    kn_open_source(work, channel, count);
    kn_open_target(work, channel);
    kn_cell cell;
    kn_first_cell(kn_cells_of(work), &cell);
    do {
        kn_product product;
        kn_cell_product(work, &cell, &product);
        product.columns = count;
        if (plan->reduction == KN_CONVOLVE)
            convolve_cell(work, &cell, &product, channel);
        else if (plan->reduction == KN_MAXIMUM)
            kn_window()->maximum(&product);
        else
            average_cell(&cell, &product);
    } while (kn_next_cell(kn_cells_of(work), &cell));
    kn_close_target(work, channel, count);
}

double kn_channelwise_cycles(const kn_geometry *g) {
    double pixels = g->transposed ? kn_input_pixels(g) : kn_output_pixels(g), taps = 1;
    for (int a = 0; a < KN_PLACE_AXES; a++)
        taps *= (double)(g->transposed ? g->axes[a].kernel
                                       : kn_min(g->axes[a].kernel, g->axes[a].input));
    double vectors = (double)kn_ceil_div(g->groups, kn_gemm()->lanes);
    return (pixels * taps * 0.55 + kn_input_pixels(g) * 1.5) * vectors +
           kn_output_pixels(g) * (2 * vectors + 2) + kn_staging_cycles(g);
}

void kn_channelwise_plan(kn_sliding_plan *plan) {
    static const kn_sliding_method method = {NULL, kn_cells_start_tile, do_unit};
    const kn_geometry *g = &plan->geometry;
    bool in_place = kn_is_channels_last(g->src_strides) && kn_is_channels_last(g->dst_strides);
    int64_t most = in_place ? MOST_CHANNELS : STAGED_CHANNELS;
    // With few pixels, the threads share out the channels. Otherwise that is slower, since
    // each core's prefetcher takes lines from the other's part of a pixel.
    if (in_place && kn_output_pixels(g) < 16)
        most = 256;
    kn_cut_channels(plan, 1, g->groups, most);

    int64_t pixels = kn_process.cpu.l2_bytes / 4 / (int64_t)sizeof(float) / plan->unit_channels;
    if (in_place)
        kn_tile_pixels(&plan->tiling, g, kn_clamp(pixels, 64, 2048));
    else
        kn_tile_pixels_with_halo(&plan->tiling, g, kn_min(pixels, 256));
    int64_t sizes[KN_PLACE_AXES];
    kn_tiling_largest(&plan->tiling, sizes);
    kn_cells_reserve(plan, sizes);
    kn_reserve_source(plan, plan->unit_channels);
    kn_reserve_target(plan);
    plan->method = &method;
    plan->base.kernel = plan->reduction == KN_CONVOLVE ? "depthwise" : "window";
}
