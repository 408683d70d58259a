// Depthwise convolution, with vectors along the channels.
#include "ops/conv/depthwise.h"

#include "kernels/depthwise.h"
#include "kernels/gemm.h"
#include "kernels/window.h"

enum {
    STAGED_CHANNELS = 32,
    MOST_CHANNELS = 2048
};

static void convolve_cell(const kn_sliding_work *work, const kn_cell *cell, kn_product *product,
                          int64_t channel) {
    kn_panel panel = kn_panel_at(work, channel, 0);
    const kn_cells *cells = kn_cells_of(work);
    for (int64_t i = 0; i < product->segment_count; i++)
        cells->segments[i].b *= panel.tap_step;
    product->b = panel.data;
    product->b_step = panel.tap_step * cells->axes[KN_WIDTH].tap_step;
    const kn_span *row = cell->spans[KN_WIDTH];
    const int64_t pixel_step = cells->axes[KN_WIDTH].input_step,
                  tap_step = cells->axes[KN_WIDTH].tap_input_step;
    if (work->plan->kernel_type == KILNN_S32)
        kn_window()->multiply_integers(product);
    else if (product->segment_count && row->count > 1 && row->taps >= KN_DEPTHWISE_TAPS &&
             (pixel_step == tap_step || pixel_step == 2 * tap_step))
        kn_depthwise()->multiply(product, row->count, pixel_step == tap_step ? 1 : 2);
    else
        kn_window()->multiply(product);
}

// Takes channels [first, count) of the unit that begins at `channel`.
static void reduce_cells(kn_sliding_work *work, int64_t channel, int64_t first, int64_t count) {
    kn_cell cell;
    kn_first_cell(kn_cells_of(work), &cell);
    do {
        kn_product product;
        kn_cell_product(work, &cell, &product);
        product.columns = count - first;
        product.a += first;
        product.c += first;
        product.finish.scales = product.finish.scales ? product.finish.scales + first : NULL;
        product.finish.bias = product.finish.bias ? product.finish.bias + first : NULL;
        product.finish.addend = product.finish.addend ? product.finish.addend + first : NULL;
        convolve_cell(work, &cell, &product, channel + first);
    } while (kn_next_cell(kn_cells_of(work), &cell));
}

static bool suits_3x3(const kn_axis *axis, bool transposed) {
    const int64_t dilation = axis->dilation;
    if (axis->kernel != 3 || (dilation > 1 && axis->stride > 1))
        return false;
    if (transposed)
        return axis->stride == 2 && axis->before == 1 && axis->output <= 2 * axis->input;
    int64_t last_middle = (axis->output - 1) * axis->stride - axis->before + dilation;
    return axis->stride <= 2 && axis->before <= dilation && last_middle < axis->input &&
           axis->output >= 2 * dilation - 1;
}

bool kn_depthwise_is_3x3(const kn_geometry *g) {
    const kn_axis *height = &g->axes[KN_HEIGHT], *width = &g->axes[KN_WIDTH];
    return kn_is_one_to_one(&g->axes[KN_DEPTH]) && height->stride == width->stride &&
           suits_3x3(height, g->transposed) && suits_3x3(width, g->transposed);
}

// A dilated kernel is a dense one on each phase: the pixels `dilation` apart from an offset.
static void convolve_3x3(const kn_sliding_work *work, int64_t channel, int64_t count,
                         const int64_t *phase) {
    const kn_box *box = &work->box;
    const kn_panel panel = kn_panel_at(work, channel, 0);
    kn_depthwise_image image = {.channels = count,
                                .src_data = work->source.elements,
                                .weights = panel.data,
                                .tap_step = panel.tap_step,
                                .finish = work->finish,
                                .src_coding = work->operands->staged,
                                .words = (uint32_t *)(work->scratch + work->plan->at.state)};
    const kn_word_depthwise *words = kn_depthwise_kernel_of(work->plan);
    if (kn_is_in(work->plan->kernel_type, KN_BYTES) && phase[0] == 0 && phase[1] == 0)
        kn_prepare_depthwise_words(work, channel, count, KN_HEIGHT);
    int64_t input[KN_PLACE_AXES], output[KN_PLACE_AXES];
    for (int i = 0, a = KN_HEIGHT; i < 2; i++, a++) {
        const kn_axis *axis = &work->plan->geometry.axes[a];
        const bool upsamples = work->plan->geometry.transposed;
        output[a] = box->start[a] + phase[i];
        image.outputs[i] = kn_ceil_div(box->size[a] - phase[i], axis->dilation);
        const int64_t last = output[a] + (image.outputs[i] - 1) * axis->dilation;
        input[a] = upsamples ? output[a] / 2 : output[a] * axis->stride - axis->before;
        image.stride = upsamples ? KN_UPSAMPLES : (int)axis->stride;
        image.lacks_first[i] = input[a] < 0;
        image.lacks_last[i] =
            axis->input <=
            (upsamples ? (last + 1) / 2 : last * axis->stride - axis->before + 2 * axis->dilation);
        image.src_step[i] = axis->dilation * work->source.strides[a];
        image.dst_step[i] = axis->dilation * work->target.strides[a];
    }
    for (int64_t slice = 0; slice < box->size[KN_BATCH] * box->size[KN_DEPTH]; slice++) {
        input[KN_BATCH] = output[KN_BATCH] = box->start[KN_BATCH] + slice / box->size[KN_DEPTH];
        input[KN_DEPTH] = output[KN_DEPTH] = box->start[KN_DEPTH] + slice % box->size[KN_DEPTH];
        int64_t at = work->target.origin + kn_place_offset(output, work->target.strides);
        image.src_origin = work->source.origin + kn_place_offset(input, work->source.strides);
        image.dst_data = kn_element_at(work->target.elements, kn_target_type(work->plan), at);
        image.finish.addend = work->finish.addend ? work->finish.addend + at : NULL;
        (words ? words->multiply_3x3 : kn_depthwise3x3()->multiply)(&image);
    }
}

// The 3x3 kernel for f32 takes whole vectors of channels, and leaves the rest to the cells.
static int64_t channels_for_3x3(const kn_sliding_plan *plan, int64_t count) {
    if (kn_depthwise_kernel_of(plan))
        return count;
    return plan->kernel_type == KILNN_F32 && kn_depthwise_is_3x3(&plan->geometry)
               ? count - count % kn_gemm()->lanes
               : 0;
}

static void start_tile(kn_sliding_work *work) {
    const kn_sliding_plan *plan = work->plan;
    if (channels_for_3x3(plan, plan->geometry.groups) < plan->geometry.groups ||
        plan->unit_channels == 1)
        kn_cells_start_tile(work);
}

static void do_unit(kn_sliding_work *work, int64_t unit) {
    const kn_sliding_plan *plan = work->plan;
    const int64_t channel = unit * plan->unit_channels;
    const int64_t count = kn_min(plan->unit_channels, plan->geometry.groups - channel);
    const int64_t done = channels_for_3x3(plan, count);
    kn_open_source(work, channel, count);
    kn_open_target(work, channel);
    const kn_axis *axes = plan->geometry.axes;
    const int64_t *size = work->box.size;
    for (int64_t y = 0; done && y < kn_min(axes[KN_HEIGHT].dilation, size[KN_HEIGHT]); y++)
        for (int64_t x = 0; x < kn_min(axes[KN_WIDTH].dilation, size[KN_WIDTH]); x++)
            convolve_3x3(work, channel, done, (int64_t[]){y, x});
    if (done < count)
        reduce_cells(work, channel, done, count);
    kn_close_target(work, channel, count);
}

double kn_depthwise_cycles(const kn_geometry *g) {
    double pixels = g->transposed ? kn_input_pixels(g) : kn_output_pixels(g), taps = 1;
    for (int a = 0; a < KN_PLACE_AXES; a++)
        taps *= (double)(g->transposed ? g->axes[a].kernel
                                       : kn_min(g->axes[a].kernel, g->axes[a].input));
    double vectors = (double)kn_ceil_div(g->groups, kn_gemm()->lanes);
    return (pixels * taps * 0.55 + kn_input_pixels(g) * 1.5) * vectors +
           kn_output_pixels(g) * (2 * vectors + 2) + kn_staging_cycles(g);
}

void kn_depthwise_plan(kn_sliding_plan *plan) {
    static const kn_sliding_method method = {start_tile, do_unit, false};
    const kn_geometry *g = &plan->geometry;
    bool in_place = !kn_must_stage(plan) && !plan->needs_tile &&
                    kn_is_channels_last(g->src_strides) && kn_is_channels_last(g->dst_strides);
    int64_t most = in_place ? MOST_CHANNELS : STAGED_CHANNELS;
    // With few pixels, the threads share out the channels. Otherwise that is slower, since
    // each core's prefetcher takes lines from the other's part of a pixel.
    if (in_place && kn_output_pixels(g) < 16)
        most = 256;
    kn_cut_channels(plan, 1, g->groups, most);
    plan->lists_all_rows = true;

    int64_t pixels = kn_process.cpu.l2_bytes / 4 / (int64_t)sizeof(float) / plan->unit_channels;
    if (in_place)
        kn_tile_pixels(&plan->tiling, g, kn_clamp(pixels, 64, 2048));
    else
        kn_tile_pixels_with_halo(&plan->tiling, g, kn_min(pixels, 256));
    // A single channel needs no staging.
    if (!kn_must_stage(plan) && !kn_is_channels_last(g->src_strides) &&
        kn_reads_sparsely(g, &plan->tiling))
        kn_cut_channels(plan, 1, g->groups, 1);
    int64_t sizes[KN_PLACE_AXES];
    kn_tiling_largest(&plan->tiling, sizes);
    kn_cells_reserve(plan, sizes);
    kn_reserve_source(plan, plan->unit_channels);
    kn_reserve_target(plan);
    plan->method = &method;
    plan->base.kernel = "depthwise";
}
