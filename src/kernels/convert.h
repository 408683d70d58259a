// Conversions between any two types of 8 bits or more. Offsets and steps count elements.
#ifndef KN_KERNELS_CONVERT_H
#define KN_KERNELS_CONVERT_H

#include "kernels/coding.h"
#include "kernels/product.h"

// Rows of `count` adjacent elements. dst may be src exactly, if their elements are of one width.
typedef struct kn_conversion {
    int64_t rows, count;
    void *dst;
    kn_rows dst_rows;
    const void *src;
    kn_rows src_rows;
    kn_coding to, from;
} kn_conversion;

typedef struct kn_convert_table {
    // Values pass through f32, except between integers whose scales are both 1.
    void (*convert)(const kn_conversion *conversion);
} kn_convert_table;

KN_DECLARE_KERNELS(kn_convert)

// From f32 to bf16 alone, without scales. kn_convert calls it.
typedef kn_convert_table kn_convert_bf16_table;
KN_DECLARE_BF16_KERNELS(kn_convert_bf16)

#endif
