// Where a convolution finds each panel of its weights, and when it packs plain ones.
#include "ops/conv/sliding.h"

// Above this, packing everything would fault in fresh pages on each call that brings no scratch.
#define MOST_PACKED_FLOATS (INT64_C(4) << 20)

void kn_plan_packing(kn_sliding_plan *plan) {
    const kn_geometry *g = &plan->geometry;
    const kilnn_tensor *weights = kn_plan_tensor(&plan->base, KN_SLOT_WEIGHTS);
    const int64_t count = kn_element_count(weights);
    plan->base.cycles += KN_TRANSPOSE_CYCLES * (double)count;
    // With one tile each panel is used once, and is best used while it is still in cache.
    plan->packs_by_panel = plan->method->opens_panels && plan->units > 1 &&
                           plan->packing.form == KN_PACKED_PANELS &&
                           (kn_tiling_count(&plan->tiling) == 1 || count > MOST_PACKED_FLOATS);
    kn_repack_prepare(plan->repack, &plan->base, weights, plan->packing,
                      plan->packs_by_panel ? KN_PACKS_PANELS : KN_PACKS);
    if (!plan->packs_by_panel) {
        plan->packed_at = kn_reserve(&plan->base.shared_bytes, count, sizeof(float));
        return;
    }
    plan->packed_at =
        kn_reserve(&plan->base.thread_bytes, plan->unit_channels * g->in_channels * kn_tap_count(g),
                   sizeof(float));
}

// `weights` holds the panels from output channel `origin` on.
static kn_panel find_panel(const kn_sliding_plan *plan, const float *weights, int64_t origin,
                           int64_t group, int64_t index) {
    const kn_geometry *g = &plan->geometry;
    const int64_t taps = kn_tap_count(g), terms = taps * g->in_channels;
    const int64_t first = index * plan->packing.width;
    kn_panel panel = {.channel = group * g->out_channels + first,
                      .columns = kn_min(plan->packing.width, g->out_channels - first)};
    if (plan->packing.form == KN_PACKED_PANELS) {
        panel.data = weights + (panel.channel - origin) * terms;
        panel.channel_step = panel.columns;
        panel.tap_step = panel.columns * g->in_channels;
    } else if (plan->packing.form == KN_PACKED_SCATTER) {
        panel.data = weights + group * g->out_channels * terms + first;
        panel.channel_step = g->out_channels * taps;
        panel.tap_step = g->out_channels;
    } else {
        panel.data = weights + group;
        panel.channel_step = panel.tap_step = g->groups;
    }
    if (plan->flips_kernel) {
        panel.data += (taps - 1) * panel.tap_step;
        panel.tap_step = -panel.tap_step;
    }
    return panel;
}

kn_panel kn_panel_at(const kn_sliding_plan *plan, const float *weights, int64_t group,
                     int64_t index) {
    return find_panel(plan, weights, 0, group, index);
}

kn_panel kn_open_panel(const kn_sliding_work *work, int64_t group, int64_t index) {
    const kn_sliding_plan *plan = work->plan;
    if (!plan->packs_by_panel)
        return kn_panel_at(plan, work->weights, group, index);
    const kn_geometry *g = &plan->geometry;
    float *packed = (float *)(work->scratch + plan->packed_at);
    kn_pack_panel(plan->repack, packed, work->weights, group, index, work->scratch);
    return find_panel(plan, packed, group * g->out_channels + index * plan->packing.width, group,
                      index);
}
