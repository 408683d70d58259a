// Softmax and its gradient along whole rows, which are read and written where they lie.
#ifndef KN_KERNELS_SOFTMAX_ROWS_H
#define KN_KERNELS_SOFTMAX_ROWS_H

#include "kernels/coding.h"
#include "kernels/sweep.h"

// Each sheet's data has the type of `from`. Only bytes may be scaled, and have neither a logarithm
// nor a gradient here.
typedef struct kn_softmax_rows {
    int64_t lines, count;
    kn_sheet x, grad, out; // out may be either of the others
    kn_coding from, to;
    bool logarithm;
    float if_masked; // the factor or the logarithm, for a row of -inf alone
    float *stage;    // room for a row, in whole vectors
} kn_softmax_rows;

typedef struct kn_softmax_kernels_table {
    void (*forward)(const kn_softmax_rows *rows); // null in the portable set
    void (*backward)(const kn_softmax_rows *rows);
} kn_softmax_kernels_table;

KN_DECLARE_KERNELS(kn_softmax_kernels)

#endif
