// Convolution in narrow groups, along a line of outputs. Neighbours on the line share their inputs,
// so each input is loaded once for a whole run of taps. Offsets and steps count elements,
// or in the rows of src, words.
#ifndef KN_KERNELS_SLIDE_H
#define KN_KERNELS_SLIDE_H

#include "kernels/product.h"

// What the columns are, and which input each of them reads.
typedef enum kn_slide_lanes {
    KN_SLIDE_CHANNELS, // of a depthwise layer: its own
    KN_SLIDE_GROUPS,   // output channels, of which a vector has whole groups: one of its group's
    KN_SLIDE_ROW,      // pixels of a row that crosses the line, with the same weights: its own
    KN_SLIDE_ROW_BY_2  // the same, but column j reads input 2 * j
} kn_slide_lanes;

static inline bool kn_slides_rows(kn_slide_lanes lanes) {
    return lanes == KN_SLIDE_ROW || lanes == KN_SLIDE_ROW_BY_2;
}

// Taps along the line, of which tap t takes input i + t to output i. Only the inputs from `first`
// up to `end` exist.
typedef struct kn_tap_run {
    int64_t src, weights;
    int64_t first, end;
    int taps; // up to the kernel's most_taps, and not 6
} kn_tap_run;

// A tap along the other axes.
typedef struct kn_tap_pass {
    int64_t src, weights;
    int64_t place; // in a row, that the first column reads
} kn_tap_pass;

// Memory to prefetch during the call: it begins `offset` bytes into src.
typedef struct kn_ahead {
    int64_t offset, bytes;
} kn_ahead;

// An output takes its terms run by run, in an order that does not depend on where the line begins.
typedef struct kn_slide {
    kn_slide_lanes lanes;
    int64_t lines, outputs, columns;
    const kn_tap_run *runs;
    const kn_tap_pass *passes;
    int64_t run_count, pass_count;
    // A group's channels; the inputs count words. There are `groups` in a vector, or with rows, in
    // the whole call.
    int64_t groups, in_channels, out_channels;
    int64_t row_size;

    const void *src;
    int64_t src_origin, src_line_step, src_step, src_channel_step;
    kn_coding src_coding;
    // Steps between a run's taps, input channels, and vectors of columns or with rows, groups.
    const float *weights;
    int64_t tap_step, channel_step, group_step;
    void *dst;
    int64_t dst_origin, dst_line_step, dst_step, dst_channel_step;
    kn_finish finish; // without an addend, except in f32
    kn_ahead ahead;
} kn_slide;

typedef struct kn_slide_kernel {
    int most_outputs, most_taps; // of a tile and of a run
    int most_row_stride;         // 0 without rows
    void (*multiply)(const kn_slide *slide);
} kn_slide_kernel;

typedef kn_slide_kernel kn_slide_f32_table;

KN_DECLARE_KERNELS(kn_slide_f32)

#endif
