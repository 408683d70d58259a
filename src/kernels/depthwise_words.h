// Depthwise convolution with a 3x3 kernel on dot-product instructions: the inputs above one another
// are joined into words. The image is not upsampled, may have any channels, and takes no addend.
#ifndef KN_KERNELS_DEPTHWISE_WORDS_H
#define KN_KERNELS_DEPTHWISE_WORDS_H

#include "kernels/depthwise3x3.h"

// The 32-bit words that `prepare` makes for each channel, in whole vectors of channels.
#define KN_DEPTHWISE_WORDS 4

typedef struct kn_word_depthwise {
    // Optional: fills the image's `words` from its weights, which must be values of s8.
    void (*prepare)(const kn_depthwise_image *image);
    void (*multiply)(const kn_depthwise_image *image); // null without the instructions
} kn_word_depthwise;

typedef kn_word_depthwise kn_depthwise_int8_table, kn_depthwise_bf16_table;

KN_DECLARE_DOT_KERNELS(kn_depthwise_int8)
KN_DECLARE_BF16_KERNELS(kn_depthwise_bf16)

#endif
