// Batch-reduce GEMM: each term is a value of a, broadcast, times a row of b.
#ifndef KN_KERNELS_GEMM_H
#define KN_KERNELS_GEMM_H

#include "kernels/product.h"

// Plain weights that lie along their terms are packed this many terms at a time, so that the
// piece stays in the first cache; and only for so many rows, as more would repay a whole panel.
#define KN_STREAMED_TERMS 64
#define KN_STREAMING_ROWS 256

// Up to so many rows are fastest when they are given several panels at once.
#define KN_GEMM_FLAT_ROWS 3

typedef struct kn_gemm_table {
    int lanes;         // floats in a vector
    int panel_columns; // the widest tile, which is the width of a panel of packed weights
    int tile_rows;     // the height of that tile
    void (*multiply)(const kn_product *product);
    // The same for one row, one segment and panels side by side. It takes the terms in several
    // sums at once, which changes the bits, but keeps a few columns from waiting for each other.
    void (*multiply_split_row)(const kn_product *product);
    // Does multiply-adds in registers alone, and returns how many operations that was.
    double (*spin)(int64_t rounds, float *sink);
} kn_gemm_table;

KN_DECLARE_KERNELS(kn_gemm)

// Whether a panel takes so little of each row of b that going down it reads memory slowly.
static inline bool kn_has_thin_panels(void) {
    return kn_gemm()->panel_columns * sizeof(float) <= KN_CACHE_LINE;
}

#endif
