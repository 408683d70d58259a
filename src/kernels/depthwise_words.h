// Convolution in narrow groups on dot-product instructions. In a depthwise layer a word holds
// inputs of one channel, from neighbouring taps along one axis. Any number of channels will do.
#ifndef KN_KERNELS_DEPTHWISE_WORDS_H
#define KN_KERNELS_DEPTHWISE_WORDS_H

#include "kernels/depthwise3x3.h"
#include "kernels/slide.h"

// Turns a depthwise layer's weights in f32 or s32, which are values of the kernel's type, into
// words. Each vector of channels gets one for each of the first `taps`. It holds that tap, and
// those that follow it `jump` apart along an axis, whose `size` taps are `inner` apart.
typedef struct kn_word_filter {
    const void *weights;
    kilnn_type stored;
    int64_t channels, tap_step;
    int64_t taps, size, inner, jump;
    bool overlaps; // the last vector ends with the last channel, rather than being partial
    uint32_t *words;
} kn_word_filter;

typedef struct kn_word_depthwise {
    int depth; // 0 without the instructions
    void (*prepare)(const kn_word_filter *filter);
    // Not for upsampling, nor with an addend. For bytes it needs the prepared words of the first
    // three taps, along the height.
    void (*multiply_3x3)(const kn_depthwise_image *image);
    // A depthwise layer's weights are the prepared words: along the line, and overlapping.
    // Of fewer channels than a vector, it reads a whole vector.
    kn_slide_kernel slide;
} kn_word_depthwise;

typedef kn_word_depthwise kn_depthwise_int8_table, kn_depthwise_bf16_table;

KN_DECLARE_DOT_KERNELS(kn_depthwise_int8)
KN_DECLARE_BF16_KERNELS(kn_depthwise_bf16)

#endif
