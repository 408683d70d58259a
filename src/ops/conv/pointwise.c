// Convolution with a kernel of one point, on channels-first tensors. That is the weights times src,
// with vectors along the pixels, and neither tensor is transposed. In bf16, pairs of planes are
// joined into words, a panel of pixels at a time.
#include "kernels/gemm.h"
#include "kernels/words.h"
#include "ops/conv/methods.h"

#include <math.h>

enum {
    MOST_PIXELS = 4096
};

bool kn_is_one_point(const kn_geometry *g) {
    for (int a = 0; a < KN_PLACE_AXES; a++)
        if (!kn_is_one_to_one(&g->axes[a]))
            return false;
    return g->in_channels > 0;
}

double kn_pointwise_cycles(const kn_geometry *geometry, int depth) {
    if (!kn_is_one_point(geometry))
        return INFINITY;
    kn_geometry g = *geometry;
    kn_geometry_join_axes(&g);
    // Many planes that are whole pages apart would share a few cache sets.
    const bool conflicts = depth == 1 && g.src_strides[KN_CHANNEL] % 1024 == 0 &&
                           g.in_channels > 128 && g.out_channels > 16;
    if (g.src_strides[KN_WIDTH] != 1 || g.dst_strides[KN_WIDTH] != 1 || conflicts)
        return INFINITY;
    const int64_t width = g.axes[KN_WIDTH].output;
    double lines = kn_output_pixels(&g) / (double)width * (double)g.groups;
    double rows = (double)g.out_channels, terms = (double)kn_ceil_div(g.in_channels, depth);
    double per_vector = terms * (fmax(0.53 * rows, 1.1) + (depth > 1 ? 3 : 1)) + 2.5 * rows;
    return lines * ((double)kn_ceil_div(width, kn_gemm()->lanes) * per_vector + 300);
}

bool kn_pointwise_suits(const kn_sliding_plan *plan) {
    if (kn_src_type(plan) != plan->kernel_type || kn_is_in(plan->kernel_type, KN_INTEGERS))
        return false;
    kn_tail tail = plan->tail;
    tail.kernels_activate = true;
    kn_tail_fuse(&tail, &plan->base, 1, true);
    return tail.writes_dst;
}

static void multiply_words(kn_sliding_work *work, kn_product *product, const void *src,
                           int64_t channel) {
    const kn_sliding_plan *plan = work->plan;
    const int64_t pixels = product->columns, width = kn_gemm()->panel_columns;
    for (int64_t first = 0; first < pixels; first += width) {
        product->columns = kn_min(width, pixels - first);
        product->b_data =
            (uint32_t *)(work->scratch + plan->at.staged) + first * plan->shape.run_words;
        product->b_step = kn_round_up(product->columns, plan->packing.lanes);
        if (work->source_channel != channel)
            kn_words()->join(&(kn_wording){
                plan->kernel_type, plan->packing.depth, plan->geometry.in_channels,
                product->columns, plan->geometry.src_strides[KN_CHANNEL],
                kn_element_at(src, plan->kernel_type, first), (void *)product->b_data, NULL});
        plan->words->multiply(product);
        if (first + width >= pixels)
            break;
        product->c_data = kn_element_at(product->c_data, kn_target_type(plan), width);
        if (product->finish.addend)
            product->finish.addend_data =
                kn_element_at(product->finish.addend_data, kn_target_type(plan), width);
    }
    work->source_channel = channel;
}

// The weights are broadcast one by one, so plain ones serve as well as packed ones.
static void use_plain_weights(kn_product *product, const kn_sliding_work *work, int64_t channel) {
    const int64_t *strides = kn_plan_tensor(&work->plan->base, KN_SLOT_WEIGHTS)->strides;
    product->a = (const float *)work->operands->weights + channel * strides[0];
    product->a_rows = (kn_rows){NULL, strides[0]};
    product->a_step = strides[1];
}

static void do_unit(kn_sliding_work *work, int64_t unit) {
    const kn_sliding_plan *plan = work->plan;
    const kn_geometry *g = &plan->geometry;
    const int64_t panels = kn_panels_per_group(g), group = unit / panels,
                  depth = plan->words ? plan->packing.depth : 1;
    const kn_panel panel =
        (plan->reads_plain_weights ? kn_empty_panel : kn_panel_at)(work, group, unit % panels);
    const int64_t src_plane = g->src_strides[KN_CHANNEL], dst_plane = g->dst_strides[KN_CHANNEL];
    const int64_t at = kn_place_offset(work->box.start, g->dst_strides) + panel.channel * dst_plane;
    const kn_coded src =
        kn_coded_at(work->operands->src, kn_place_offset(work->box.start, g->src_strides) +
                                             group * g->in_channels * src_plane);
    const kn_segment channels = {0, 0, plan->shape.run_words};
    kn_product product = {.rows = panel.columns,
                          .columns = work->box.size[KN_WIDTH],
                          .a_data = panel.words,
                          .a_rows = {NULL, depth},
                          .a_step = panel.channel_step * depth,
                          .b_data = src.data,
                          .b_step = src_plane,
                          .segments = &channels,
                          .segment_count = 1,
                          .c_data =
                              kn_element_at(work->run->data[KN_SLOT_DST], kn_target_type(plan), at),
                          .c_rows = {NULL, dst_plane},
                          .finish = kn_tail_finish(&plan->tail, work->run, at, panel.channel),
                          .b_ahead = plan->words ? 0 : kn_gemm()->panel_columns};
    if (plan->reads_plain_weights)
        use_plain_weights(&product, work, panel.channel);
    product.finish.is_per_row = true;
    if (plan->words)
        multiply_words(work, &product, src.data, group * g->in_channels);
    else
        kn_gemm()->multiply(&product);
}

void kn_pointwise_plan(kn_sliding_plan *plan) {
    static const kn_sliding_method method = {NULL, do_unit, false};
    kn_geometry *g = &plan->geometry;
    const int64_t width = kn_gemm()->panel_columns;
    kn_geometry_join_axes(g);
    plan->tail.kernels_activate = true;
    kn_tail_fuse(&plan->tail, &plan->base, 1, true);
    plan->units = g->groups * kn_panels_per_group(g);
    // A tile is part of one line, and its input stays in cache while the panels pass over it.
    for (int a = 0; a < KN_PLACE_AXES; a++) {
        kn_tiling_add(&plan->tiling, g->axes[a].output, a == KN_WIDTH ? width : 1);
        plan->tiling.axes[a].parts = a == KN_WIDTH ? 1 : g->axes[a].output;
    }
    int64_t fitting = kn_process.cpu.l2_bytes / 4 / (int64_t)sizeof(float) / plan->shape.run_words;
    kn_tiling_limit(&plan->tiling, kn_clamp(fitting, width, MOST_PIXELS) / width, NULL);
    int64_t sizes[KN_PLACE_AXES];
    if (plan->words)
        plan->at.staged = kn_reserve(&plan->base.thread_bytes,
                                     kn_round_up(kn_tiling_largest(&plan->tiling, sizes), width),
                                     plan->shape.run_words * (int64_t)sizeof(uint32_t));
    const kilnn_tensor *weights = kn_plan_tensor(&plan->base, KN_SLOT_WEIGHTS);
    plan->reads_plain_weights = !weights->packing && weights->type == KILNN_F32 && !g->transposed &&
                                !plan->flips_kernel && weights->strides[1] == 1 &&
                                plan->packing.form == KN_PACKED_PANELS;
    plan->method = &method;
    plan->base.kernel = plan->words ? "pointwise_bf16" : "pointwise";
}
