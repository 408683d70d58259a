// Depthwise convolution, with vectors along the channels: in f32, or on words of bytes or bf16.
#include "ops/conv/depthwise.h"

#include "kernels/gemm.h"

// The 3x3 kernel for f32 takes whole vectors of channels.
static int64_t channels_for_3x3(const kn_sliding_plan *plan, int64_t count) {
    if (!kn_depthwise_is_3x3(&plan->geometry))
        return 0;
    if (!kn_depthwise_kernel_of(plan))
        return count - count % kn_gemm()->lanes;
    return plan->tail.is_exact || plan->geometry.transposed ? 0 : count;
}

static const float *prepare_words(const kn_sliding_work *work, const kn_panel *panel, int64_t count,
                                  bool is_3x3) {
    const kn_sliding_plan *plan = work->plan;
    const kn_axis *axes = plan->geometry.axes;
    const int axis = is_3x3 ? KN_HEIGHT : plan->lines.axis;
    kn_word_filter filter = {.weights = panel->words,
                             .stored = plan->packing.stored,
                             .channels = count,
                             .tap_step = panel->tap_step,
                             .taps = is_3x3 ? 3 : kn_tap_count(&plan->geometry),
                             .size = axes[axis].kernel,
                             .inner = 1,
                             .jump = is_3x3 ? 1 : plan->lines.jump,
                             .overlaps = !is_3x3,
                             .words = (uint32_t *)(work->scratch + plan->at.state)};
    for (int a = KN_WIDTH; a > axis; a--)
        filter.inner *= axes[a].kernel;
    if (kn_changes_unit(work))
        kn_depthwise_kernel_of(plan)->prepare(&filter);
    return (const float *)filter.words;
}

static void slide(kn_sliding_work *work, int64_t channel, int64_t count) {
    const kn_word_depthwise *words = kn_depthwise_kernel_of(work->plan);
    const kn_panel panel = kn_panel_at(work, channel, 0);
    const int64_t lanes = kn_gemm()->lanes;
    kn_slide_tile(
        work, kn_slide_kernel_for(words),
        &(kn_slide){.lanes = KN_SLIDE_CHANNELS,
                    .columns = count,
                    .weights = words ? prepare_words(work, &panel, count, false) : panel.data,
                    .tap_step = words ? lanes : panel.tap_step,
                    .group_step = words ? lanes * kn_tap_count(&work->plan->geometry) : lanes});
}

// The last vector's worth goes through the 3x3 kernel again.
static void convolve_rest(kn_sliding_work work, int64_t channel, int64_t count) {
    const int64_t first = count - kn_gemm()->lanes;
    work.source.origin += first;
    work.target.origin += first;
    work.finish.scales = work.finish.scales ? work.finish.scales + first : NULL;
    work.finish.bias = work.finish.bias ? work.finish.bias + first : NULL;
    kn_depthwise_3x3(&work, channel + first, count - first);
}

static void do_unit(kn_sliding_work *work, int64_t unit) {
    const kn_sliding_plan *plan = work->plan;
    const int64_t channel = unit * plan->unit_channels;
    const int64_t count = kn_min(plan->unit_channels, plan->geometry.groups - channel);
    const int64_t done = channels_for_3x3(plan, count);
    kn_open_source(work, channel, count);
    kn_open_target(work, channel);
    if (done && kn_is_in(plan->kernel_type, KN_BYTES)) {
        const kn_panel panel = kn_panel_at(work, channel, 0);
        prepare_words(work, &panel, count, true);
    }
    if (done)
        kn_depthwise_3x3(work, channel, done);
    else
        slide(work, channel, count);
    if (done && done < count)
        convolve_rest(*work, channel, count);
    kn_close_target(work, channel, count);
}

static kn_lines choose_lines(const kn_geometry *g, const kn_word_depthwise *words) {
    const kn_slide_costs costs = {words ? 0.65 / words->depth : 0.55, words ? 1.3 : 1.05, 1};
    return kn_choose_lines(g, kn_slide_kernel_for(words), KN_SLIDE_CHANNELS, costs,
                           kn_ceil_div(g->groups, kn_gemm()->lanes));
}

double kn_depthwise_cycles(const kn_geometry *g, const kn_word_depthwise *words) {
    const double vectors = (double)kn_ceil_div(g->groups, kn_gemm()->lanes);
    const double cycles =
        kn_depthwise_is_3x3(g) && (words ? !g->transposed : g->groups >= kn_gemm()->lanes)
            ? vectors * (4 * kn_output_pixels(g) + kn_input_pixels(g))
            : choose_lines(g, words).cycles;
    // Such a source is padded to a vector.
    const bool is_padded = words && g->groups < kn_gemm()->lanes && !kn_depthwise_is_3x3(g);
    return cycles + kn_staging_cycles(g) + (is_padded ? 3 * kn_input_pixels(g) : 0);
}

void kn_depthwise_plan(kn_sliding_plan *plan) {
    static const kn_sliding_method method = {NULL, do_unit, false};
    const kn_geometry *g = &plan->geometry, judged = kn_judged_geometry(g);
    const kn_word_depthwise *words = kn_depthwise_kernel_of(plan);
    const int64_t lanes = kn_gemm()->lanes;
    const bool slides = channels_for_3x3(plan, g->groups) < g->groups;
    if (slides && channels_for_3x3(plan, g->groups))
        kn_refuse_addend(plan);
    kn_cut_groups(plan, lanes, g->groups, slides && words);
    const int64_t padded = kn_round_up(plan->unit_channels, lanes);
    if (slides || plan->unit_channels == 1)
        kn_plan_lines(plan, choose_lines(&judged, words));
    if (words)
        plan->at.state =
            kn_reserve(&plan->base.thread_bytes, padded * kn_tap_count(g), sizeof(uint32_t));
    plan->method = &method;
    plan->base.kernel = KN_NAME_BY_TYPE(plan, "depthwise");
}
