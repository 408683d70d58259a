// Depthwise convolution along a row of pixels, in which neighbours share their loads. The result is
// that of the window kernel's multiply, bit for bit.
#ifndef KN_KERNELS_DEPTHWISE_H
#define KN_KERNELS_DEPTHWISE_H

#include "kernels/product.h"

#define KN_DEPTHWISE_TAPS 3

typedef struct kn_depthwise_table {
    // The rows are listed in runs of `run` >= 2 evenly spaced pixels, each `stride` (1 or 2) taps
    // after the last. There is a segment, and all have the same count.
    void (*multiply)(const kn_product *product, int64_t run, int stride);
} kn_depthwise_table;

KN_DECLARE_KERNELS(kn_depthwise)

#endif
