// Sums over pixels, which the gradients of a convolution's weights are. Offsets and steps count
// elements.
#ifndef KN_KERNELS_CORRELATE_H
#define KN_KERNELS_CORRELATE_H

#include "kernels/product.h"

#define KN_MOST_TAP_ROWS 3
#define KN_TAP_SHAPES 6
#define KN_NO_ROW INT64_MIN

// A row of coarse pixels: where it begins, and where column 0 is in the fine row under each row of
// taps. KN_NO_ROW reads as zeros.
typedef struct kn_line {
    int64_t coarse, fine[KN_MOST_TAP_ROWS];
} kn_line;

// Some taps of a depthwise kernel. For each channel, tap (r, t) sums pixel i of every line times
// column first_column + i * stride + t * dilation of that line's fine row r. Columns outside
// [0, end_column) read as zeros.
typedef struct kn_tap_block {
    const float *fine, *coarse;
    const kn_line *lines;
    int64_t line_count, pixels, channels;
    int64_t fine_step, coarse_step; // from column to column
    int64_t first_column, end_column, stride, dilation;
    int rows, columns;
    float *sums;
    int64_t sum_steps[2]; // for r and t
    float *coarse_sums;   // optional: of each channel over the lines
    bool adds;
    // Memory that is needed next, which is prefetched at the pace of the coarse pixels, and at
    // `fine_pace` times that. A pace of 0 prefetches nothing.
    uintptr_t next_coarse, next_fine;
    int fine_pace;
} kn_tap_block;

// The most taps that a kernel takes. With a shift below `columns` it keeps the window in registers,
// and needs stride = shift * dilation.
typedef struct kn_tap_shape {
    int rows, columns, shift;
    void (*add)(const kn_tap_block *block);
} kn_tap_shape;

// Of the finish, both products take only an addend.
typedef struct kn_correlate_table {
    // One row, as if a held ones. b is f32 or bf16; or s16 or s32, for s32 sums that wrap.
    void (*sum_rows)(const kn_product *product, kilnn_type type);
    // Joins each two terms of a or of b, whose elements have 2 bytes, into a row of words. It takes
    // `count` elements of each from `offset` on, and pads with zeros to a whole pair and vector.
    void (*pair_terms)(const kn_product *product, bool of_b, int64_t offset, int64_t count,
                       uint32_t *words, int64_t pitch);
    // A segment's terms are adjacent in a and in b; b_step is from one column of b to the next.
    void (*dot_rows)(const kn_product *product);
    kn_tap_shape shapes[KN_TAP_SHAPES]; // the first takes any stride
} kn_correlate_table;

KN_DECLARE_KERNELS(kn_correlate)

#endif
