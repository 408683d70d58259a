// Layer and RMS norms of whole rows, which are read and written where they lie.
#ifndef KN_KERNELS_NORM_ROWS_H
#define KN_KERNELS_NORM_ROWS_H

#include "kernels/coding.h"
#include "kernels/table.h"

#define KN_LONGEST_NORM_ROW 32768

// Both codings have the same type, a float or a byte. Only bytes may be scaled, and
// the zero point of `to` is whole.
typedef struct kn_norm_rows {
    int64_t rows, count;
    const void *x;
    void *out;                // may be x
    int64_t x_step, out_step; // between rows, in elements
    kn_coding from, to;
    bool centred;
    float epsilon;
    const float *scale, *shift;                 // by position; optional
    float *mean, *variance, *inverse_deviation; // by row; optional
} kn_norm_rows;

// All three sheets have the same float type. Steps are between rows, in elements.
typedef struct kn_norm_row_gradients {
    int64_t rows, count;
    kilnn_type type;
    const void *x, *grad;
    void *out; // may be either
    int64_t x_step, grad_step, out_step;
    float epsilon;
    const float *scale;                               // optional
    const float *mean, *variance, *inverse_deviation; // no mean for RMS; one of the other two
    // Both or neither, which the rows add to. They are padded to multiples of 16, since a load
    // would wait for a partial store.
    float *shift_sums, *scale_sums;
} kn_norm_row_gradients;

typedef struct kn_norm_row_kernels_table {
    // Both are null in the portable set.
    void (*normalize)(const kn_norm_rows *rows);
    void (*backpropagate)(const kn_norm_row_gradients *rows);
} kn_norm_row_kernels_table;

KN_DECLARE_KERNELS(kn_norm_row_kernels)

// For bf16 alone, which it rounds in one instruction.
typedef kn_norm_row_kernels_table kn_norm_rows_bf16_table;
KN_DECLARE_BF16_KERNELS(kn_norm_rows_bf16)

#endif
