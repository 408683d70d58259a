// Where a convolution finds each panel of its weights, and what it does to them in each run.
#include "kernels/gemm.h"
#include "ops/conv/sliding.h"

// Above this, packing everything would fault in fresh pages on each call that brings no scratch.
#define MOST_PACKED_BYTES (INT64_C(16) << 20)

// Weights that were widened when packed have their zero points taken out in each run.
static bool subtracts_zero_points(const kn_sliding_plan *plan) {
    return !plan->words && kn_sliding_weights(plan)->zero_point;
}

void kn_plan_weights(kn_sliding_plan *plan) {
    const kilnn_tensor *weights = kn_sliding_weights(plan);
    const int64_t bytes = kn_saturating_mul(plan->shape.matrices, plan->shape.matrix_bytes);
    if (subtracts_zero_points(plan) || (plan->words && kn_words_have_zero_points(weights)))
        plan->zero_points_at = kn_reserve_zero_points(&plan->base, &plan->tail.channels);
    if (plan->reads_plain_weights)
        return;
    // With one tile each panel is used once, and is best used while it is still in cache.
    plan->packs_by_panel = !weights->packing && plan->method->opens_panels && plan->units > 1 &&
                           plan->packing.form == KN_PACKED_PANELS && !subtracts_zero_points(plan) &&
                           (kn_tiling_count(&plan->tiling) == 1 || bytes > MOST_PACKED_BYTES);
    plan->packs_by_panel |= plan->streams_weights;
    if (plan->packs_by_panel)
        plan->packed_at =
            kn_reserve(&plan->base.thread_bytes, kn_round_up(plan->unit_channels, kn_gemm()->lanes),
                       plan->shape.column_bytes);
    else if (!weights->packing || subtracts_zero_points(plan))
        plan->packed_at = kn_reserve(&plan->base.shared_bytes, bytes, 1);
    if (weights->packing)
        return;
    plan->base.cycles += KN_TRANSPOSE_CYCLES * (double)kn_element_count(weights);
    kn_repack_prepare(plan->repack, &plan->base, weights, plan->packing,
                      plan->packs_by_panel ? KN_PACKS_PANELS : KN_PACKS);
}

// In every form the weights are blocks of terms by channels.
static void subtract_zero_points(const kn_sliding_plan *plan, const kn_run *run, void *dst,
                                 const void *src) {
    const kn_geometry *g = &plan->geometry;
    const kn_operand *weights = &plan->base.operands[KN_SLOT_WEIGHTS];
    const kilnn_tensor *points = weights->tensor.zero_point;
    const int32_t *list = (const int32_t *)(run->shared + plan->zero_points_at);
    kn_list_by_channel(kn_plain(list, KILNN_S32),
                       kn_plain(run->data[weights->zero_point_slot], points->type),
                       &weights->tensor, points, &plan->tail.channels);
    const bool is_channelwise = plan->packing.form == KN_PACKED_CHANNELWISE;
    const int64_t terms = kn_tap_count(g) * g->in_channels, all = g->groups * g->out_channels;
    const int64_t group = is_channelwise ? all : g->out_channels;
    const int64_t width = plan->packing.form == KN_PACKED_PANELS ? plan->packing.width : group;
    for (int64_t first = 0, count; first < all; first += count) {
        count = kn_min(width, group - first % group);
        for (int64_t at = first * terms; at < (first + count) * terms; at += count) {
            for (int64_t i = 0; i < count && plan->packing.stored == KILNN_F32; i++)
                ((float *)dst)[at + i] = ((const float *)src)[at + i] - (float)list[first + i];
            for (int64_t i = 0; i < count && plan->packing.stored == KILNN_S32; i++)
                ((int32_t *)dst)[at + i] = ((const int32_t *)src)[at + i] - list[first + i];
        }
    }
}

void kn_start_weights(const kn_run *run, kn_conv_operands *operands) {
    const kn_sliding_plan *plan = (const kn_sliding_plan *)run->plan;
    void *in_scratch = run->shared + plan->packed_at;
    operands->weights = run->data[KN_SLOT_WEIGHTS];
    operands->zero_points = NULL;
    if (!operands->weights) {
        operands->weights = in_scratch; // there are no terms, but addresses are still formed
        return;
    }
    if (!kn_sliding_weights(plan)->packing && !plan->packs_by_panel && !plan->reads_plain_weights) {
        kn_repack_run(plan->repack, run, in_scratch, operands->weights);
        operands->weights = in_scratch;
    }
    if (subtracts_zero_points(plan)) {
        subtract_zero_points(plan, run, in_scratch, operands->weights);
        operands->weights = in_scratch;
    }
    if (plan->words && kn_words_have_zero_points(kn_sliding_weights(plan)))
        operands->zero_points =
            kn_list_zero_points(run, KN_SLOT_WEIGHTS, &plan->tail.channels, plan->zero_points_at);
}

// `start` is where a panel begins, or in the forms without panels, the weights.
static kn_panel find_panel(const kn_sliding_plan *plan, const char *start, int64_t group,
                           int64_t index) {
    const kn_geometry *g = &plan->geometry;
    const kn_packed_shape *shape = &plan->shape;
    const int64_t first = index * plan->packing.width;
    kn_panel panel = {.channel = group * g->out_channels + first,
                      .columns = kn_min(plan->packing.width, g->out_channels - first)};
    int64_t offset = 0;
    if (plan->packing.form == KN_PACKED_PANELS) {
        panel.channel_step =
            plan->words ? kn_round_up(panel.columns, plan->packing.lanes) : panel.columns;
        panel.tap_step = panel.channel_step * shape->run_words;
        panel.sums = (const int32_t *)(start + shape->runs * panel.tap_step * shape->word_bytes);
    } else if (plan->packing.form == KN_PACKED_SCATTER) {
        offset = group * g->out_channels * shape->runs * g->in_channels + first;
        panel.channel_step = g->out_channels * shape->runs;
        panel.tap_step = g->out_channels;
    } else {
        offset = group;
        panel.channel_step = panel.tap_step = g->groups;
    }
    if (plan->flips_kernel) {
        offset += (shape->runs - 1) * panel.tap_step;
        panel.tap_step = -panel.tap_step;
    }
    panel.words = start + offset * shape->word_bytes;
    return panel;
}

kn_panel kn_panel_at(const kn_sliding_work *work, int64_t group, int64_t index) {
    const kn_sliding_plan *plan = work->plan;
    const char *start = work->operands->weights;
    if (plan->packing.form == KN_PACKED_PANELS)
        start += kn_panel_offset(&plan->shape, group, index * plan->packing.width);
    return find_panel(plan, start, group, index);
}

kn_panel kn_empty_panel(const kn_sliding_work *work, int64_t group, int64_t index) {
    return find_panel(work->plan, work->scratch + work->plan->packed_at, group, index);
}

kn_panel kn_open_panel(const kn_sliding_work *work, int64_t group, int64_t index) {
    const kn_sliding_plan *plan = work->plan;
    if (!plan->packs_by_panel)
        return kn_panel_at(work, group, index);
    char *packed = work->scratch + plan->packed_at;
    kn_pack_panel(plan->repack, packed, work->operands->weights, group, index, work->scratch);
    return kn_empty_panel(work, group, index);
}
