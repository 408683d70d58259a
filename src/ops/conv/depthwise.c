// Depthwise convolution, with vectors along the channels: in f32, or on words of bytes or bf16.
#include "ops/conv/depthwise.h"

#include "kernels/gemm.h"

enum {
    STAGED_CHANNELS = 32,
    SHARED_CHANNELS = 256,
    LEAST_STAGED_READS = 16,
    CONFLICTING_BYTES_PER_LANE = 128,
    MOST_CHANNELS = 2048
};

const kn_word_depthwise *kn_depthwise_kernel_for(kilnn_type src_type, const kilnn_tensor *weights) {
    if (src_type == KILNN_BF16 && weights->type == KILNN_BF16)
        return kn_depthwise_bf16();
    const bool takes_bytes = kn_is_in(src_type, KN_BYTES) && !kn_words_have_zero_points(weights);
    return takes_bytes && kn_depthwise_int8()->depth ? kn_depthwise_int8() : NULL;
}

const kn_word_depthwise *kn_depthwise_kernel_of(const kn_sliding_plan *plan) {
    return kn_depthwise_kernel_for(plan->kernel_type, kn_plan_tensor(&plan->base, KN_SLOT_WEIGHTS));
}

void kn_refuse_addend(kn_sliding_plan *plan) {
    kn_tail trial = plan->tail;
    kn_tail_fuse(&trial, &plan->base, 1, true);
    plan->needs_tile = trial.addend_slot != KN_NO_SLOT;
}

// Whether the inputs of a line fall in so few sets of the first cache that they are gone before the
// next line reads them, while each is read often enough to repay a copy.
static bool shares_cache_sets(const kn_sliding_plan *plan) {
    const kn_geometry *g = &plan->geometry;
    const kn_axis *width = &g->axes[KN_WIDTH];
    int64_t reads = kn_tap_count(g);
    for (int a = KN_DEPTH; a < KN_PLACE_AXES; a++)
        reads /= g->axes[a].dilation > 1 ? INT64_MAX : g->axes[a].stride;
    if (g->transposed || g->in_channels > 1 || reads < LEAST_STAGED_READS ||
        width->kernel == kn_tap_count(g) || width->output < width->kernel)
        return false;
    const int64_t step =
        g->src_strides[KN_WIDTH] * width->stride * kn_type_bytes(plan->kernel_type);
    return step % (CONFLICTING_BYTES_PER_LANE * kn_gemm()->lanes) == 0;
}

void kn_cut_groups(kn_sliding_plan *plan, int64_t granule, int64_t most, bool reads_granules) {
    const kn_geometry *g = &plan->geometry;
    const int64_t channels = kn_max(g->in_channels, g->out_channels);
    const bool in_place = !kn_must_stage(plan) && kn_is_channels_last(g->src_strides) &&
                          kn_is_channels_last(g->dst_strides);
    const bool conflicts = in_place && shares_cache_sets(plan);
    // With few pixels, the threads share out the channels. Otherwise that is slower, since
    // each core's prefetcher takes lines from the other's part of a pixel.
    const kn_geometry judged = kn_judged_geometry(g);
    const int64_t wanted = !in_place                                     ? STAGED_CHANNELS
                           : conflicts || kn_output_pixels(&judged) < 16 ? SHARED_CHANNELS
                                                                         : MOST_CHANNELS;
    const int64_t groups =
        kn_min(kn_round_up(kn_clamp(wanted / channels, 1, most), granule), g->groups);
    if (kn_depthwise_kernel_of(plan))
        kn_refuse_addend(plan);
    kn_cut_channels(plan, 1, g->groups * g->out_channels, groups * g->out_channels);
    const int64_t pixels =
        kn_process.cpu.l2_bytes / 4 / (int64_t)sizeof(float) / (groups * channels);
    const bool pads_vectors = reads_granules && (g->groups - 1) % groups + 1 < granule;
    if (in_place && !conflicts && !pads_vectors)
        kn_tile_pixels(&plan->tiling, g, kn_clamp(pixels, 64, 2048));
    else
        kn_tile_pixels_with_halo(&plan->tiling, g, kn_clamp(pixels, 16, 256));
    // A single channel needs no staging.
    if (channels == 1 && !kn_depthwise_kernel_of(plan) && !kn_must_stage(plan) &&
        !kn_is_channels_last(g->src_strides) && kn_reads_sparsely(g, &plan->tiling))
        kn_cut_channels(plan, 1, g->groups, 1);
    const int64_t inputs = plan->unit_channels / g->out_channels * g->in_channels;
    if (conflicts)
        kn_reserve_staged_source(plan, inputs,
                                 inputs + KN_CACHE_LINE / kn_type_bytes(plan->kernel_type));
    else if (pads_vectors)
        kn_reserve_staged_source(plan, inputs, kn_round_up(inputs, granule));
    else
        kn_reserve_source(plan, inputs);
    kn_reserve_target(plan);
}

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
    const kn_slide_costs costs = {words ? 0.65 / words->depth : 0.55, words ? 1.2 : 0.8, 1};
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
