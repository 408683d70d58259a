// A tile of a depthwise layer, as the 3x3 kernels see it.
#include "ops/conv/depthwise.h"

static bool suits_3x3(const kn_axis *axis, bool transposed) {
    const int64_t dilation = axis->dilation;
    if (axis->kernel != 3 || (dilation > 1 && axis->stride > 1))
        return false;
    if (transposed)
        return axis->stride == 2 && axis->before == 1 && axis->output <= 2 * axis->input;
    int64_t last_middle = (axis->output - 1) * axis->stride - axis->before + dilation;
    return axis->stride <= 2 && axis->before <= dilation && last_middle < axis->input &&
           axis->output >= 2 * dilation - 1;
}

bool kn_depthwise_is_3x3(const kn_geometry *g) {
    const kn_axis *height = &g->axes[KN_HEIGHT], *width = &g->axes[KN_WIDTH];
    return kn_depthwise3x3()->multiply && kn_is_one_to_one(&g->axes[KN_DEPTH]) &&
           height->stride == width->stride && suits_3x3(height, g->transposed) &&
           suits_3x3(width, g->transposed);
}

// A dilated kernel is a dense one on each phase: the pixels `dilation` apart from an offset.
static void convolve_phase(const kn_sliding_work *work, int64_t channel, int64_t count,
                           const int64_t *phase) {
    const kn_box *box = &work->box;
    const kn_panel panel = kn_panel_at(work, channel, 0);
    kn_depthwise_image image = {.channels = count,
                                .src_data = work->source.elements,
                                .weights = panel.data,
                                .tap_step = panel.tap_step,
                                .finish = work->finish,
                                .src_coding = work->operands->staged,
                                .words = (uint32_t *)(work->scratch + work->plan->at.state)};
    const kn_word_depthwise *words = kn_depthwise_kernel_of(work->plan);
    int64_t input[KN_PLACE_AXES], output[KN_PLACE_AXES];
    for (int i = 0, a = KN_HEIGHT; i < 2; i++, a++) {
        const kn_axis *axis = &work->plan->geometry.axes[a];
        const bool upsamples = work->plan->geometry.transposed;
        output[a] = box->start[a] + phase[i];
        image.outputs[i] = kn_ceil_div(box->size[a] - phase[i], axis->dilation);
        const int64_t last = output[a] + (image.outputs[i] - 1) * axis->dilation;
        input[a] = upsamples ? output[a] / 2 : output[a] * axis->stride - axis->before;
        image.stride = upsamples ? KN_UPSAMPLES : (int)axis->stride;
        image.lacks_first[i] = input[a] < 0;
        image.lacks_last[i] =
            axis->input <=
            (upsamples ? (last + 1) / 2 : last * axis->stride - axis->before + 2 * axis->dilation);
        image.src_step[i] = axis->dilation * work->source.strides[a];
        image.dst_step[i] = axis->dilation * work->target.strides[a];
    }
    image.prefetches = kn_prefetches_source(work->plan, 6) && image.stride != KN_UPSAMPLES &&
                       image.src_step[0] > 0 &&
                       2 * image.src_step[0] <= 3 * count * image.outputs[1] * image.stride;
    for (int64_t slice = 0; slice < box->size[KN_BATCH] * box->size[KN_DEPTH]; slice++) {
        input[KN_BATCH] = output[KN_BATCH] = box->start[KN_BATCH] + slice / box->size[KN_DEPTH];
        input[KN_DEPTH] = output[KN_DEPTH] = box->start[KN_DEPTH] + slice % box->size[KN_DEPTH];
        int64_t at = work->target.origin + kn_place_offset(output, work->target.strides);
        image.src_origin = work->source.origin + kn_place_offset(input, work->source.strides);
        image.dst_data = kn_element_at(work->target.elements, kn_target_type(work->plan), at);
        image.finish.addend = work->finish.addend ? work->finish.addend + at : NULL;
        (words ? words->multiply_3x3 : kn_depthwise3x3()->multiply)(&image);
    }
}

void kn_depthwise_3x3(const kn_sliding_work *work, int64_t channel, int64_t count) {
    const kn_axis *axes = work->plan->geometry.axes;
    const int64_t *size = work->box.size;
    for (int64_t y = 0; y < kn_min(axes[KN_HEIGHT].dilation, size[KN_HEIGHT]); y++)
        for (int64_t x = 0; x < kn_min(axes[KN_WIDTH].dilation, size[KN_WIDTH]); x++)
            convolve_phase(work, channel, count, (int64_t[]){y, x});
}
