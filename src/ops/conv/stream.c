// Plain weights that a run uses only once. They mostly come from main memory, so they are packed a
// piece at a time, in cache, while the product of each piece fetches the next.
#include "kernels/gemm.h"
#include "ops/conv/sliding.h"

// The step from tap to tap, or 0 if it is uneven.
static int64_t tap_stride(const kilnn_tensor *weights) {
    int64_t stride = 0, taps = 1;
    for (int axis = weights->rank - 1; axis >= 2; taps *= weights->shape[axis--]) {
        if (taps == 1)
            stride = weights->strides[axis];
        else if (weights->shape[axis] > 1 && weights->strides[axis] != taps * stride)
            return 0;
    }
    return taps == 1 ? weights->shape[1] : stride;
}

kn_weight_order kn_streamed_order(const kn_sliding_plan *plan) {
    const kilnn_tensor *weights = kn_sliding_weights(plan);
    const kn_geometry *g = &plan->geometry;
    if (weights->packing || weights->type != KILNN_F32 || kn_is_scaled(weights) || g->transposed ||
        plan->flips_kernel || plan->packing.form != KN_PACKED_PANELS ||
        g->out_channels < plan->packing.width ||
        kn_element_count(weights) * (int64_t)sizeof(float) < kn_process.cpu.l2_bytes / 16)
        return KN_NOT_STREAMED;
    if (weights->strides[1] == 1 && tap_stride(weights) == g->in_channels)
        return KN_CHANNELS_INSIDE;
    const bool has_taps_inside = tap_stride(weights) == 1 && weights->strides[1] == kn_tap_count(g);
    return has_taps_inside ? KN_TAPS_INSIDE : KN_NOT_STREAMED;
}

// Of one output channel.
static const float *plain_row(const kn_sliding_work *work, int64_t channel) {
    return (const float *)work->operands->weights +
           channel * kn_sliding_weights(work->plan)->strides[0];
}

kn_panel kn_stream_piece(const kn_sliding_work *work, const kn_panel *panel, kn_piece piece) {
    const kilnn_tensor *weights = kn_sliding_weights(work->plan);
    kn_panel packed = *panel;
    packed.tap_step = piece.count * panel->columns;
    kn_nest nest;
    kn_nest_clear(&nest);
    kn_nest_add(&nest, (kn_loop){panel->columns, {1, weights->strides[0]}});
    kn_nest_add(&nest, (kn_loop){piece.count, {panel->columns, weights->strides[1]}});
    kn_nest_add(&nest, (kn_loop){piece.taps, {packed.tap_step, tap_stride(weights)}});
    kn_copy_elements(work->scratch + work->plan->packed_at,
                     plain_row(work, panel->channel) + piece.first * weights->strides[1], &nest,
                     sizeof(float));
    return packed;
}

kn_upcoming kn_piece_after(const kn_sliding_work *work, const kn_panel *panel, kn_piece piece) {
    const kn_geometry *g = &work->plan->geometry;
    const kilnn_tensor *weights = kn_sliding_weights(work->plan);
    const int64_t end = piece.first + piece.count;
    const bool is_last = end * piece.taps == g->in_channels * kn_tap_count(g);
    const int64_t channel = panel->channel + (is_last ? panel->columns : 0);
    if (channel == weights->shape[0])
        return (kn_upcoming){0};
    return (kn_upcoming){plain_row(work, channel) + (is_last ? 0 : end * weights->strides[1]),
                         weights->strides[1] == 1 ? g->in_channels : piece.count,
                         weights->strides[0]};
}
