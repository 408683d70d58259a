// Batch-reduce GEMM: each term is a value of a, broadcast, times a row of b.
#ifndef KN_KERNELS_GEMM_H
#define KN_KERNELS_GEMM_H

#include "kernels/product.h"

typedef struct kn_gemm_table {
    int lanes;         // floats in a vector
    int panel_columns; // the widest tile, which is the width of a panel of packed weights
    int tile_rows;     // the height of that tile
    void (*multiply)(const kn_product *product);
    // Does multiply-adds in registers alone, and returns how many operations that was.
    double (*spin)(int64_t rounds, float *sink);
} kn_gemm_table;

KN_DECLARE_KERNELS(kn_gemm)

#endif
