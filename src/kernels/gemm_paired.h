// A GEMM that trades multiplications for additions, by Winograd's inner product of 1968:
//
//   a0 b0 + a1 b1 = (a0 + b1) (a1 + b0) - a0 a1 - b0 b1
//
// The last two terms belong to a row and to a column alone. Some CPUs add in units apart from those
// that multiply. Pairing two terms of every three keeps both kinds busy, with a third fewer
// multiply-adds. The sums a + b lose the smaller one's digits, so both must be of like size.
#ifndef KN_KERNELS_GEMM_PAIRED_H
#define KN_KERNELS_GEMM_PAIRED_H

#include "kernels/product.h"

// A staged row is divided by a power of 2 that brings it near the weights' size, unless it is to
// have plain terms. It starts with these.
enum {
    KN_PAIRS_SCALE,
    KN_PAIRS_ROW_TERM,
    KN_PAIRS_IS_PLAIN,
    KN_PAIRS_HEAD = 16, // floats before its terms
    KN_PAIRS_MOST_TERMS = 1024,
    KN_PAIRS_PITCH =
        KN_PAIRS_HEAD + KN_PAIRS_MOST_TERMS // fixed, so that one pointer finds all rows
};

typedef struct kn_gemm_paired_table {
    // Stages `terms` adjacent terms of each row of the product's a. Both are null in the
    // instruction sets that have too few registers.
    void (*stage)(const kn_product *product, int64_t terms, float *staged);
    // Takes a as staged, one panel of b, and no scales or bias by row.
    void (*multiply)(const kn_product *product, int64_t terms);
} kn_gemm_paired_table;

KN_DECLARE_KERNELS(kn_gemm_paired)

#endif
