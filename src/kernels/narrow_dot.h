// Dot products of narrow types, for operands that are both contiguous along the sum.
#ifndef KN_KERNELS_NARROW_DOT_H
#define KN_KERNELS_NARROW_DOT_H

#include "kernels/product.h"

typedef struct kn_dot_operand {
    const void *data;
    kilnn_type type;
    int64_t count;
    kn_rows rows, sums; // a result's offset is the sum of its two operands' `sums`
    // For a product of bytes, with u8 taken less 128. The list is optional, and has one per row.
    const int32_t *zero_points;
    int32_t zero_point;
} kn_dot_operand;

// `streamed` is read once, and `held` should fit in cache. Both are bytes or both s16, with s32
// sums. Or the sums are f32: both are bf16, or `held` is f32 and `streamed` is bf16, f16 or s8.
typedef struct kn_narrow_dots {
    int64_t terms; // at least a vector of held's elements
    kn_dot_operand streamed, held;
    void *sums;
} kn_narrow_dots;

typedef struct kn_narrow_dot_table {
    // The order of a sum depends only on its length and the instruction set.
    void (*multiply)(const kn_narrow_dots *dots);
} kn_narrow_dot_table;

KN_DECLARE_KERNELS(kn_narrow_dot)

#endif
