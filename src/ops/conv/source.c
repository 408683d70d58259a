// What a tile of a convolution reads: src itself, or a copy in the order and type of the kernels.
#include "ops/conv/sliding.h"

#include <string.h>

static bool pads_channels(const kn_sliding_plan *plan) {
    return plan->words && plan->geometry.in_channels % plan->packing.depth != 0;
}

bool kn_must_stage(const kn_sliding_plan *plan) {
    return kn_src_type(plan) != plan->kernel_type || pads_channels(plan) ||
           (plan->words && !kn_is_channels_last(plan->geometry.src_strides));
}

// Joined taps that end in half a word of floats give each output a copy of its row of taps.
static bool spreads(const kn_sliding_plan *plan) {
    return plan->words && plan->words->spread && plan->packing.joins_taps &&
           plan->shape.run_terms % 2 != 0;
}

static int64_t reserve_pixels(kn_sliding_plan *plan, int64_t pitch) {
    const kn_geometry *g = &plan->geometry;
    int64_t sizes[KN_PLACE_AXES], elements = pitch;
    kn_tiling_largest(&plan->tiling, sizes);
    for (int a = 0; a < KN_PLACE_AXES; a++)
        elements = kn_saturating_mul(elements, kn_is_padded(plan, a)
                                                   ? kn_window_span(&g->axes[a], sizes[a])
                                                   : kn_inputs_for(g, a, sizes[a]));
    // Joined taps may read a word's worth past the last pixel.
    return kn_reserve(&plan->base.thread_bytes, kn_saturating_add(elements, plan->packing.depth),
                      kn_type_bytes(plan->kernel_type));
}

void kn_reserve_staged_source(kn_sliding_plan *plan, int64_t channels, int64_t pitch) {
    plan->staged_channels = channels;
    plan->staged_pitch = pitch;
    plan->at.staged = reserve_pixels(plan, pitch);
}

void kn_reserve_source(kn_sliding_plan *plan, int64_t channels) {
    const kn_geometry *g = &plan->geometry;
    const int64_t depth = plan->words ? plan->packing.depth : 1;
    if (channels == 0 || (!plan->padded_axes && !kn_must_stage(plan) &&
                          (kn_is_channels_last(g->src_strides) || channels == 1)))
        return;
    if (spreads(plan))
        plan->at.dense = reserve_pixels(plan, channels);
    kn_reserve_staged_source(
        plan, channels,
        spreads(plan) ? kn_ceil_div(plan->shape.run_terms + 1, g->axes[KN_WIDTH].stride)
        : plan->packing.joins_taps ? channels
                                   : kn_pixel_pitch(kn_ceil_div(channels, depth)) * depth);
}

void kn_find_source(kn_sliding_work *work) {
    const kn_geometry *g = &work->plan->geometry;
    kn_box *inputs = &work->input_box;
    for (int a = 0; a < KN_PLACE_AXES; a++) {
        const kn_axis *axis = &g->axes[a];
        int64_t first = work->box.start[a], last = first + work->box.size[a] - 1;
        if (g->transposed) {
            first = kn_ceil_div(first + axis->before - (kn_reach(axis) - 1), axis->stride);
            last = (last + axis->before) / axis->stride;
        } else {
            first = first * axis->stride - axis->before;
            last = last * axis->stride - axis->before + kn_reach(axis) - 1;
        }
        inputs->start[a] = first;
        inputs->size[a] = last + 1 - first;
        if (!kn_is_padded(work->plan, a))
            kn_clip_to_input(inputs, g, a);
    }
    kn_lay_out(&work->source, g->src_strides, inputs, work->plan->staged_pitch);
    work->source_channel = -1;
}

static kn_coded src_from(const kn_sliding_work *work, int64_t channel) {
    return kn_coded_at(work->operands->src, channel * work->plan->geometry.src_strides[KN_CHANNEL]);
}

static void stage(const kn_sliding_work *work, const kn_image *image, int64_t channel,
                  int64_t count) {
    const kn_sliding_plan *plan = work->plan;
    const int64_t *strides = plan->geometry.src_strides;
    const kn_coded staged = {image->elements, work->operands->staged};
    kn_box box = work->input_box;
    for (int a = 0; a < KN_PLACE_AXES && plan->padded_axes; a++)
        kn_clip_to_input(&box, &plan->geometry, a);
    const int64_t pixels = kn_volume(KN_PLACE_AXES, box.size);
    // Every unit of a tile overwrites the same places, so the padding is written once.
    if (work->source_channel < 0 &&
        (pads_channels(plan) || pixels < kn_volume(KN_PLACE_AXES, work->input_box.size)))
        memset(staged.data, (int)staged.coding.zero_point,
               (size_t)(work->input_box.size[KN_BATCH] * image->strides[KN_BATCH] *
                        kn_type_bytes(plan->kernel_type)));
    box.size[KN_CHANNEL] = count;
    if (pixels > 0)
        kn_recode_box(
            KN_IMAGE_AXES, box.size,
            kn_coded_at(staged, image->origin + kn_place_offset(box.start, image->strides)),
            image->strides,
            kn_coded_at(src_from(work, channel), kn_place_offset(box.start, strides)), strides);
}

static kn_image stage_densely(kn_sliding_work *work, int64_t channel, int64_t count) {
    kn_image dense = {.elements = work->scratch + work->plan->at.dense};
    kn_lay_out(&dense, work->plan->geometry.src_strides, &work->input_box,
               work->plan->staged_channels);
    stage(work, &dense, channel, count);
    return dense;
}

static void stage_spread(kn_sliding_work *work, int64_t channel, int64_t count) {
    const kn_sliding_plan *plan = work->plan;
    const int64_t stride = plan->geometry.axes[KN_WIDTH].stride;
    const kn_image dense = stage_densely(work, channel, count);
    const kn_spreading spreading = {kn_volume(KN_WIDTH, work->input_box.size),
                                    work->source.strides[KN_HEIGHT],
                                    dense.strides[KN_HEIGHT],
                                    work->box.size[KN_WIDTH],
                                    plan->shape.run_terms,
                                    stride * plan->staged_pitch,
                                    stride * count};
    plan->words->spread(work->source.elements, dense.elements, &spreading);
}

void kn_open_source(kn_sliding_work *work, int64_t channel, int64_t count) {
    if (work->source_channel == channel)
        return;
    const kn_sliding_plan *plan = work->plan;
    work->source.elements =
        plan->staged_pitch ? work->scratch + plan->at.staged : src_from(work, channel).data;
    if (spreads(plan))
        stage_spread(work, channel, count);
    else if (plan->staged_pitch)
        stage(work, &work->source, channel, count);
    work->source_channel = channel;
}
