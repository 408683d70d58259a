// Depthwise convolution on dot-product instructions. A word holds inputs of one channel, from
// neighbouring taps along one axis. Any number of channels will do.
#ifndef KN_KERNELS_DEPTHWISE_WORDS_H
#define KN_KERNELS_DEPTHWISE_WORDS_H

#include "kernels/depthwise3x3.h"

// Turns weights in f32 or s32, which are values of the kernel's type, into words. Each vector of
// channels gets the words of outer by ceil(joined / depth) by inner taps, and then the sums to
// start from, which take src's zero point out.
typedef struct kn_word_filter {
    const void *weights;
    kilnn_type stored;
    int64_t channels, tap_step;
    int64_t outer, joined, inner;
    kn_coding src_coding;
    uint32_t *words;
} kn_word_filter;

// Makes `multiply`'s operands for a convolution whose groups have `group_lanes` output channels,
// and `words` words of input channels. Each lane of two vectors gets the words of its own group.
typedef struct kn_dealing {
    int64_t group_lanes, words, groups;
    int64_t pixels;
    const void *src; // two vectors' worth of groups for each pixel
    kn_coding src_coding;
    uint32_t *dealt; // pixel, word, lane
    int64_t taps;
    const uint32_t *weights; // the first group's panel
    int64_t tap_step, group_step;
    uint32_t *filter; // as kn_word_filter's words
} kn_dealing;

typedef struct kn_word_depthwise {
    int depth; // 0 without the instructions
    void (*prepare)(const kn_word_filter *filter);
    // Not for upsampling, nor with an addend. For bytes it needs the prepared words, with the
    // height joined.
    void (*multiply_3x3)(const kn_depthwise_image *image);
    // Word i holds the elements i, i + step and so on. `count` is of whole vectors.
    void (*stack)(uint32_t *words, const void *src, int64_t count, int64_t step,
                  const kn_coding *coding);
    void (*deal)(const kn_dealing *dealing);
    // As the window kernel, on stacked words padded to whole vectors. b is the prepared words, and
    // b_step their number for each channel; a segment's b counts those. The first `whole` segments
    // have whole words, and in the others only the first element counts.
    void (*multiply)(const kn_product *product, int64_t whole);
} kn_word_depthwise;

typedef kn_word_depthwise kn_depthwise_int8_table, kn_depthwise_bf16_table;

KN_DECLARE_DOT_KERNELS(kn_depthwise_int8)
KN_DECLARE_BF16_KERNELS(kn_depthwise_bf16)

#endif
