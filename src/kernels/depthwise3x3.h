// Depthwise convolution with a 3x3 kernel, which is too short to hide the general kernels'
// loops. Unless it is transposed, it takes the taps in order, as the window kernel does.
#ifndef KN_KERNELS_DEPTHWISE3X3_H
#define KN_KERNELS_DEPTHWISE3X3_H

#include "kernels/product.h"

// Transposed, with a stride of 2: tap t takes input i to output 2 * i + t - 1.
#define KN_UPSAMPLES 3

// Each pair is for the height and the width.
typedef struct kn_depthwise_image {
    int stride; // 1, 2 or KN_UPSAMPLES
    int64_t outputs[2];
    int64_t channels; // whole vectors
    // Whether the first or the last input that the outputs read is padding. No other is.
    bool lacks_first[2], lacks_last[2];
    union {
        const float *src;
        const void *src_data;
    };
    int64_t src_origin, src_step[2]; // the origin is the offset of that first input
    bool prefetches;                 // the lines of src that come next, which must be dense
    const float *weights;
    int64_t tap_step;
    union {
        float *dst;
        void *dst_data;
    };
    int64_t dst_step[2];
    kn_finish finish;
    // For the kernels of depthwise_words.h.
    kn_coding src_coding;
    uint32_t *words;
} kn_depthwise_image;

typedef struct kn_depthwise3x3_table {
    void (*multiply)(const kn_depthwise_image *image); // null in the portable set
} kn_depthwise3x3_table;

KN_DECLARE_KERNELS(kn_depthwise3x3)

#endif
