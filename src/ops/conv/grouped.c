// Convolution in groups with so few output channels that a vector holds several of them. Each lane
// picks the inputs of its own group out of one load: in f32, or in words of bytes or bf16.
#include "kernels/gemm.h"
#include "kernels/move.h"
#include "ops/conv/depthwise.h"

#include <math.h>

enum {
    MOST_TERMS = 4096
};

// The groups in a vector: its lanes hold their outputs, and an input of each.
static int64_t groups_together(const kn_geometry *g, const kn_word_depthwise *words) {
    const int64_t lanes = kn_gemm()->lanes;
    return kn_min(kn_min(lanes / g->out_channels, (lanes - 1) / kn_input_words(g, words) + 1),
                  g->groups);
}

static kn_lines choose_lines(const kn_geometry *g, const kn_word_depthwise *words) {
    const kn_slide_costs costs = {0.55, 1.1, (double)kn_input_words(g, words)};
    return kn_choose_lines(g, kn_slide_kernel_for(words), KN_SLIDE_GROUPS, costs,
                           kn_ceil_div(g->groups, groups_together(g, words)));
}

double kn_grouped_cycles(const kn_geometry *g, const kn_word_depthwise *words) {
    const int64_t terms = kn_saturating_mul(kn_tap_count(g), g->in_channels);
    if (g->in_channels == 0 || g->out_channels == 0 || g->out_channels > kn_gemm()->lanes ||
        terms > MOST_TERMS || (words && g->in_channels % words->depth != 0) ||
        groups_together(g, words) < 2)
        return INFINITY;
    const double dealing =
        (double)g->groups * (20 + 2 * (double)(kn_tap_count(g) * kn_input_words(g, words)));
    return choose_lines(g, words).cycles + dealing + kn_staging_cycles(g);
}

// Puts the panels of a vector's groups side by side: vector, tap, word, lane.
static void deal(kn_slide *slide, const kn_sliding_work *work, int64_t first, int64_t groups) {
    const kn_sliding_plan *plan = work->plan;
    const int64_t lanes = kn_gemm()->lanes, taps = plan->shape.runs, words = slide->in_channels;
    float *filter = (float *)(work->scratch + plan->at.state);
    slide->channel_step = lanes;
    slide->group_step = taps * words * lanes;
    slide->tap_step = plan->flips_kernel ? -words * lanes : words * lanes;
    slide->weights = filter + (plan->flips_kernel ? (taps - 1) * words * lanes : 0);
    for (int64_t i = 0; i < groups && kn_changes_unit(work); i++) {
        const kn_panel panel = kn_panel_at(work, first + i, 0);
        kn_move()->copy_rows(
            filter + i / slide->groups * slide->group_step + i % slide->groups * panel.columns,
            panel.data + (plan->flips_kernel ? (taps - 1) * panel.tap_step : 0),
            &(kn_row_copy){taps * words, panel.columns, lanes, 1, panel.channel_step, 1},
            sizeof(float));
    }
}

static void do_unit(kn_sliding_work *work, int64_t unit) {
    const kn_sliding_plan *plan = work->plan;
    const kn_geometry *g = &plan->geometry;
    const kn_word_depthwise *words = kn_depthwise_kernel_of(plan);
    const int64_t first = unit * plan->unit_channels / g->out_channels,
                  groups = kn_min(plan->unit_channels / g->out_channels, g->groups - first);
    kn_slide slide = {.lanes = KN_SLIDE_GROUPS,
                      .columns = groups * g->out_channels,
                      .groups = groups_together(g, words),
                      .in_channels = kn_input_words(g, words),
                      .out_channels = g->out_channels};
    deal(&slide, work, first, groups);
    kn_open_source(work, first * g->in_channels, groups * g->in_channels);
    kn_open_target(work, first * g->out_channels);
    kn_slide_tile(work, kn_slide_kernel_for(words), &slide);
    kn_close_target(work, first * g->out_channels, slide.columns);
}

void kn_grouped_plan(kn_sliding_plan *plan) {
    static const kn_sliding_method method = {NULL, do_unit, false};
    const kn_geometry *g = &plan->geometry, judged = kn_judged_geometry(g);
    const kn_word_depthwise *words = kn_depthwise_kernel_of(plan);
    const int64_t together = groups_together(g, words),
                  vector_bytes = kn_tap_count(g) * kn_input_words(g, words) * kn_gemm()->lanes *
                                 (int64_t)sizeof(float);
    kn_cut_groups(plan, together, kn_max(kn_process.cpu.l2_bytes / 4 / vector_bytes, 1) * together,
                  false);
    kn_plan_lines(plan, choose_lines(&judged, words));
    const int64_t groups = plan->unit_channels / g->out_channels;
    plan->at.state =
        kn_reserve(&plan->base.thread_bytes, kn_ceil_div(groups, together), vector_bytes);
    plan->method = &method;
    plan->base.kernel = KN_NAME_BY_TYPE(plan, "grouped");
}
