// The steps of local response normalisation, on rows of adjacent values.
#ifndef KN_KERNELS_LRN_H
#define KN_KERNELS_LRN_H

#include "kernels/table.h"

// Kernels may use this many floats past the end of a frame.
#define KN_LRN_MARGIN 64

// Below, window(f) is the sum of `taps` values of the frame f, `tap_step` apart, and
// base = k + alpha * window(squares).
typedef enum kn_lrn_step {
    KN_LRN_SQUARE,  // squares = x^2
    KN_LRN_FORWARD, // out = x * base^-beta
    KN_LRN_DIRECT,  // the same, where `squares` holds values that are yet to be squared
    KN_LRN_TERMS,   // out = grad * base^-beta, and terms = out * x / base
    KN_LRN_BACKWARD // out = grad - 2 * alpha * beta * x * window(terms)
} kn_lrn_step;

typedef struct kn_lrn_rows {
    int64_t rows, count;
    const float *x, *grad;
    float *out, *squares, *terms;
    int64_t x_step, grad_step, out_step, frame_step; // from row to row
    int64_t taps, tap_step;
    float alpha, beta, k;
} kn_lrn_rows;

typedef struct kn_lrn_kernels_table {
    void (*apply)(kn_lrn_step step, const kn_lrn_rows *rows);
    // frame[i] = window(frame + i), for i < count
    void (*sum_windows)(float *frame, int64_t count, int64_t taps, int64_t tap_step);
} kn_lrn_kernels_table;

KN_DECLARE_KERNELS(kn_lrn_kernels)

#endif
