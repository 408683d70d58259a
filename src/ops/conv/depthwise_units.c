// How the methods with vectors across groups choose their kernels, cut their work and stage src.
#include "kernels/gemm.h"
#include "ops/conv/depthwise.h"

enum {
    STAGED_CHANNELS = 32,
    WHOLE_PIXEL_CHANNELS = 96,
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
    if (g->transposed || g->in_channels > 1 || width->kernel == kn_tap_count(g) ||
        width->output < width->kernel)
        return false;
    const int64_t step =
        g->src_strides[KN_WIDTH] * width->stride * kn_type_bytes(plan->kernel_type);
    const int64_t conflicting = CONFLICTING_BYTES_PER_LANE * kn_gemm()->lanes;
    // If they all share one set and outnumber its ways, far fewer reads repay it.
    const bool overflows = step % (2 * conflicting) == 0 && width->input > 8;
    return step % conflicting == 0 && reads >= LEAST_STAGED_READS / (overflows ? 3 : 1);
}

// Threads share out the channels only if there are few pixels, since each core's prefetcher takes
// lines from the other's part of a pixel.
static int64_t unit_channels(const kn_geometry *g, bool in_place, bool conflicts) {
    // The 3x3 kernels leave a small last unit to slide, so for them the batch must have no say.
    const kn_geometry judged = kn_depthwise_is_3x3(g) ? kn_judged_geometry(g) : *g,
                      one = kn_one_image(&judged);
    if (in_place)
        return conflicts || kn_output_pixels(&judged) < 16 ? SHARED_CHANNELS : MOST_CHANNELS;
    // Whole pixels are converted as one run.
    const int64_t all = g->groups * kn_max(g->in_channels, g->out_channels);
    if (kn_is_channels_last(g->src_strides) && all <= WHOLE_PIXEL_CHANNELS)
        return all;
    // A small image is staged whole, with the channels that fit the first cache.
    const double floats = (double)kn_process.cpu.l1_bytes / sizeof(float);
    return STAGED_CHANNELS * kn_clamp((int64_t)(floats / STAGED_CHANNELS /
                                                (kn_input_pixels(&one) + kn_output_pixels(&one))),
                                      1, SHARED_CHANNELS / STAGED_CHANNELS);
}

void kn_cut_groups(kn_sliding_plan *plan, int64_t granule, int64_t most, bool reads_granules) {
    const kn_geometry *g = &plan->geometry;
    const int64_t channels = kn_max(g->in_channels, g->out_channels);
    const bool in_place = !kn_must_stage(plan) && kn_is_channels_last(g->src_strides) &&
                          kn_is_channels_last(g->dst_strides),
               conflicts = in_place && shares_cache_sets(plan);
    const int64_t wanted = kn_clamp(unit_channels(g, in_place, conflicts) / channels, 1, most),
                  groups = kn_min(kn_round_up(wanted, granule), g->groups);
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
    int64_t inputs = groups * g->in_channels;
    // A single channel needs no staging.
    if (channels == 1 && !kn_depthwise_kernel_of(plan) && !kn_must_stage(plan) &&
        !kn_is_channels_last(g->src_strides) && kn_reads_sparsely(g, &plan->tiling))
        kn_cut_channels(plan, 1, g->groups, inputs = 1);
    if (conflicts || pads_vectors)
        kn_reserve_staged_source(plan, inputs,
                                 kn_round_up(inputs, granule) +
                                     conflicts * KN_CACHE_LINE /
                                         kn_max(kn_type_bytes(plan->kernel_type), 1));
    else
        kn_reserve_source(plan, inputs);
    kn_reserve_target(plan);
}
