// Convolution of bytes or bf16 in groups with so few output channels that several fill a vector.
//
// The source is staged once more, so that each lane finds the words of its own group. The depthwise
// kernel then adds the same terms as the direct method would, in the same order.
#include "ops/conv/depthwise.h"

#include "kernels/gemm.h"

#include <math.h>

enum {
    VECTORS = 2, // of output channels in a unit
    DEALT_WORDS = 16384,
    MOST_REACH = 64
};

static int64_t unit_lanes(void) {
    return VECTORS * kn_gemm()->lanes;
}

double kn_grouped_cycles(const kn_geometry *g, kilnn_type src_type, const kilnn_tensor *weights) {
    const kn_word_depthwise *kernel = kn_depthwise_kernel_for(src_type, weights);
    const int64_t lanes = kn_gemm()->lanes;
    if (!kernel || g->transposed || g->out_channels == 0 || 2 * g->out_channels > lanes ||
        lanes % g->out_channels != 0 || g->in_channels % kernel->depth != 0 ||
        g->in_channels > g->out_channels * kernel->depth)
        return INFINITY;
    const double words = (double)g->in_channels / kernel->depth;
    const double per_vector = kn_output_pixels(g) * (0.65 * words * (double)kn_tap_count(g) + 3) +
                              (1 + 3 * words) * kn_staged_pixels(g, MOST_REACH);
    return per_vector * (double)kn_ceil_div(g->groups * g->out_channels, lanes) +
           kn_staging_cycles(g);
}

static void do_unit(kn_sliding_work *work, int64_t unit) {
    const kn_sliding_plan *plan = work->plan;
    const kn_geometry *g = &plan->geometry;
    const kn_word_depthwise *kernel = kn_depthwise_kernel_of(plan);
    const int64_t channel = unit * plan->unit_channels,
                  count = kn_min(plan->unit_channels, g->groups * g->out_channels - channel);
    const int64_t first = channel / g->out_channels, groups = count / g->out_channels,
                  words = plan->shape.run_words;
    const kn_panel panel = kn_panel_at(work, first, 0);
    const kn_image dense = kn_stage_densely(work, first * g->in_channels, groups * g->in_channels);
    const kn_dealing dealing = {.group_lanes = g->out_channels,
                                .words = words,
                                .groups = groups,
                                .pixels = kn_volume(KN_PLACE_AXES, work->input_box.size),
                                .src = dense.elements,
                                .src_coding = work->operands->staged,
                                .dealt = (uint32_t *)(work->scratch + plan->at.staged),
                                .taps = plan->shape.runs,
                                .weights = panel.words,
                                .tap_step = panel.tap_step,
                                .group_step = plan->shape.matrix_bytes / (int64_t)sizeof(uint32_t),
                                .filter = (uint32_t *)(work->scratch + plan->at.state)};
    kernel->deal(&dealing);
    work->source.elements = dealing.dealt;
    kn_open_target(work, channel);
    kn_cell cell;
    kn_product product;
    kn_first_cell(kn_cells_of(work), &cell);
    kn_cell_product(work, &cell, &product);
    kn_segment *rows = kn_cells_of(work)->segments, *next = rows + product.segment_count;
    const int64_t together = g->axes[KN_WIDTH].dilation == 1 ? g->axes[KN_WIDTH].kernel : 1;
    product.segments = next;
    for (const kn_segment *row = rows; row < product.segments; row++)
        for (int64_t tap = 0; tap < row->count; tap += together)
            *next++ = (kn_segment){row->a + tap * product.a_step, (row->b + tap) * words,
                                   together * words};
    product.segment_count = next - product.segments;
    product.columns = count;
    product.a_step = unit_lanes();
    product.b_data = dealing.filter;
    product.b_step = plan->shape.runs * words + 1;
    kernel->multiply(&product, product.segment_count);
    kn_close_target(work, channel, count);
}

void kn_grouped_plan(kn_sliding_plan *plan) {
    static const kn_sliding_method method = {kn_cells_start_tile, do_unit, false};
    const kn_geometry *g = &plan->geometry;
    const int64_t words = plan->shape.run_words;
    int64_t sizes[KN_PLACE_AXES], *bytes = &plan->base.thread_bytes;
    plan->kernel_type = kn_src_type(plan);
    plan->lists_all_rows = true;
    plan->padded_axes = KN_PLACE_AXES - KN_DEPTH;
    kn_cut_channels(plan, 1, g->groups * g->out_channels, unit_lanes());
    kn_tile_pixels_with_halo(&plan->tiling, g, DEALT_WORDS / (words * unit_lanes()));
    kn_tiling_largest(&plan->tiling, sizes);
    kn_cells_reserve(plan, sizes);
    kn_reserve_restaged_source(plan, unit_lanes() / g->out_channels * g->in_channels,
                               words * unit_lanes(), sizeof(uint32_t));
    plan->at.state =
        kn_reserve(bytes, (plan->shape.runs * words + 1) * unit_lanes(), sizeof(uint32_t));
    kn_reserve_target(plan);
    plan->method = &method;
    plan->base.kernel = plan->kernel_type == KILNN_BF16 ? "grouped_bf16" : "grouped_int8";
}
