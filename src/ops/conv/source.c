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
    return plan->packing.joins_taps && plan->words->spread && plan->shape.run_terms % 2 != 0;
}

// The elements from one staged pixel to the next.
static int64_t staged_pitch(const kn_sliding_plan *plan) {
    const int64_t channels = plan->staged_channels;
    if (!plan->words)
        return kn_pixel_pitch(channels);
    if (spreads(plan))
        return kn_ceil_div(plan->shape.run_terms + 1, plan->geometry.axes[KN_WIDTH].stride);
    return plan->packing.joins_taps ? channels
                                    : kn_pixel_pitch(plan->shape.run_words) * plan->packing.depth;
}

void kn_reserve_source(kn_sliding_plan *plan, int64_t channels) {
    const kn_geometry *g = &plan->geometry;
    if (channels == 0 || (!plan->padded_axes && !kn_must_stage(plan) &&
                          (kn_is_channels_last(g->src_strides) || channels == 1)))
        return;
    plan->staged_channels = channels;
    int64_t sizes[KN_PLACE_AXES], elements = staged_pitch(plan);
    kn_tiling_largest(&plan->tiling, sizes);
    for (int a = 0; a < KN_PLACE_AXES; a++)
        elements = kn_saturating_mul(elements, kn_is_padded(plan, a)
                                                   ? kn_window_span(&g->axes[a], sizes[a])
                                                   : kn_inputs_for(g, a, sizes[a]));
    if (spreads(plan))
        plan->at.unspread =
            kn_reserve(&plan->base.thread_bytes, elements, kn_type_bytes(plan->kernel_type));
    // Joined taps may read a word's worth past the last pixel.
    plan->at.staged =
        kn_reserve(&plan->base.thread_bytes, kn_saturating_add(elements, plan->packing.depth),
                   kn_type_bytes(plan->kernel_type));
}

static void find_inputs(const kn_sliding_plan *plan, const kn_box *box, kn_box *inputs) {
    const kn_geometry *geometry = &plan->geometry;
    for (int a = 0; a < KN_PLACE_AXES; a++) {
        const kn_axis *axis = &geometry->axes[a];
        int64_t first = box->start[a], last = first + box->size[a] - 1;
        if (geometry->transposed) {
            first = kn_ceil_div(first + axis->before - (kn_reach(axis) - 1), axis->stride);
            last = (last + axis->before) / axis->stride;
        } else {
            first = first * axis->stride - axis->before;
            last = last * axis->stride - axis->before + kn_reach(axis) - 1;
        }
        inputs->start[a] = first;
        inputs->size[a] = last + 1 - first;
        if (!kn_is_padded(plan, a))
            kn_clip_to_input(inputs, geometry, a);
    }
}

void kn_find_source(kn_sliding_work *work) {
    const kn_sliding_plan *plan = work->plan;
    find_inputs(plan, &work->box, &work->input_box);
    kn_lay_out(&work->source, plan->geometry.src_strides, &work->input_box,
               plan->staged_channels ? staged_pitch(plan) : 0);
    work->source_channel = -1;
}

static void stage_source(const kn_sliding_work *work, const kn_image *image, kn_coded src,
                         int64_t count) {
    const kn_sliding_plan *plan = work->plan;
    const int64_t *strides = plan->geometry.src_strides;
    const kn_coded staged = {image->elements, work->operands->staged};
    kn_box box = work->input_box;
    if (plan->padded_axes || (pads_channels(plan) && work->source_channel < 0))
        memset(staged.data, (int)staged.coding.zero_point,
               (size_t)(box.size[KN_BATCH] * image->strides[KN_BATCH] *
                        kn_type_bytes(plan->kernel_type)));
    for (int a = 0; a < KN_PLACE_AXES && plan->padded_axes; a++)
        kn_clip_to_input(&box, &plan->geometry, a);
    box.size[KN_CHANNEL] = count;
    if (kn_volume(KN_PLACE_AXES, box.size) > 0)
        kn_recode_box(
            KN_IMAGE_AXES, box.size,
            kn_coded_at(staged, image->origin + kn_place_offset(box.start, image->strides)),
            image->strides, kn_coded_at(src, kn_place_offset(box.start, strides)), strides);
}

static void stage_spread(const kn_sliding_work *work, kn_coded src, int64_t count) {
    const kn_sliding_plan *plan = work->plan;
    const int64_t stride = plan->geometry.axes[KN_WIDTH].stride;
    kn_image dense = {.elements = work->scratch + plan->at.unspread};
    kn_lay_out(&dense, plan->geometry.src_strides, &work->input_box, count);
    stage_source(work, &dense, src, count);
    const kn_spreading spreading = {kn_volume(KN_WIDTH, work->input_box.size),
                                    work->source.strides[KN_HEIGHT],
                                    dense.strides[KN_HEIGHT],
                                    work->box.size[KN_WIDTH],
                                    plan->shape.run_terms,
                                    stride * work->source.strides[KN_WIDTH],
                                    stride * count};
    plan->words->spread(work->source.elements, dense.elements, &spreading);
}

void kn_open_source(kn_sliding_work *work, int64_t channel, int64_t count) {
    if (work->source_channel == channel)
        return;
    const kn_sliding_plan *plan = work->plan;
    const kn_coded src =
        kn_coded_at(work->operands->src, channel * plan->geometry.src_strides[KN_CHANNEL]);
    work->source.elements = plan->staged_channels ? work->scratch + plan->at.staged : src.data;
    if (spreads(plan))
        stage_spread(work, src, count);
    else if (plan->staged_channels)
        stage_source(work, &work->source, src, count);
    work->source_channel = channel;
}
