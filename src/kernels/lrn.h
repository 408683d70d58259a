// The steps of local response normalisation, on rows of adjacent values.
#ifndef KN_KERNELS_LRN_H
#define KN_KERNELS_LRN_H

#include "kernels/table.h"

// Kernels may use this many floats past the end of a frame.
#define KN_LRN_MARGIN 64

typedef enum kn_lrn_array {
    KN_LRN_SRC,
    KN_LRN_OUT, // dst or src_grad
    KN_LRN_FACTOR,
    KN_LRN_RATIO,
    KN_LRN_GRAD,
    KN_LRN_FRAME,
    KN_LRN_ARRAYS,
    KN_LRN_OPERANDS = KN_LRN_FRAME
} kn_lrn_array;

// A sum is over `taps` terms, of which `before` precede the element. Terms are src^2 forwards, and
// grad * ratio backwards. With base = k + alpha * sum, the result is
//   forwards:  out = src * base^-beta; if it `saves`, factor = base^-beta, then ratio = out / base
//   backwards: out = grad * factor - 2 * alpha * beta * src * sum
typedef enum kn_lrn_step {
    KN_LRN_DIRECT,    // the result
    KN_LRN_ALONG,     // the same, forwards, for taps along the rows, which may overhang their ends
    KN_LRN_TO_FRAME,  // frame = sum
    KN_LRN_FROM_FRAME // the result, with the frame's values as terms
} kn_lrn_step;

typedef struct kn_lrn_rows {
    kn_lrn_step step;
    bool is_backward, saves;
    int64_t rows, count, taps, before;
    int32_t start,
        length; // for KN_LRN_ALONG: where these values are in a whole row, and its length
    float *data[KN_LRN_ARRAYS];
    int64_t row_steps[KN_LRN_ARRAYS], tap_steps[KN_LRN_ARRAYS];
    int64_t ahead; // bytes to the part of src that is worth prefetching
    float alpha, beta, k;
} kn_lrn_rows;

typedef struct kn_lrn_kernels_table {
    void (*apply)(const kn_lrn_rows *rows);
    // frame[i] = the sum of `taps` values from there on, for i < count
    void (*sum_windows)(float *frame, int64_t count, int64_t taps, int64_t tap_step);
    // Whether a pass with these constants has KN_LRN_ALONG, for windows that reach so far.
    bool (*goes_along)(const kn_lrn_rows *constants, int64_t reach);
} kn_lrn_kernels_table;

KN_DECLARE_KERNELS(kn_lrn_kernels)

#endif
