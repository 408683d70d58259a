// The gradient of a depthwise convolution's weights. Offsets and steps count elements.
#ifndef KN_KERNELS_CORRELATE_TAPS_H
#define KN_KERNELS_CORRELATE_TAPS_H

#include "base/tensor.h"
#include "kernels/table.h"

#define KN_MOST_FINE_ROWS 7
#define KN_TAP_SHAPES 8
#define KN_NO_ROW INT64_MIN

// A stack of `count` rows of coarse pixels: where it begins, and where column 0 is in each fine row
// under it. KN_NO_ROW reads as zeros.
typedef struct kn_line {
    int64_t coarse, fine[KN_MOST_FINE_ROWS];
    int count;
} kn_line;

// Some taps of a depthwise kernel. For each channel, tap (r, t) sums pixel i of each line's row l
// times column first_column + i * stride + t * dilation of that line's fine row l + r. Columns
// outside [0, end_column) read as zeros.
typedef struct kn_tap_block {
    kilnn_type type; // of both images; s16 gives s32 sums that wrap
    const void *fine, *coarse;
    const kn_line *lines;
    int64_t line_count, pixels, channels;
    int64_t fine_step, coarse_step; // from column to column
    int64_t coarse_row_step;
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
// and needs stride = shift * dilation. A line has up to `stack` rows.
typedef struct kn_tap_shape {
    int rows, columns, shift, stack;
    unsigned types;
    void (*add)(const kn_tap_block *block), (*add_narrow)(const kn_tap_block *block);
} kn_tap_shape;

typedef struct kn_correlate_taps_table {
    kn_tap_shape
        shapes[KN_TAP_SHAPES]; // the first takes any stride, and s16; the last may be empty
    int narrow_channels;       // narrow floats need a multiple of this
} kn_correlate_taps_table;

KN_DECLARE_KERNELS(kn_correlate_taps)

#endif
