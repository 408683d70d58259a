// Winograd's products for a block of very few 4x4 tiles, whose transformed filters would be used
// too little to repay their trip through memory. Here they never leave the registers. The results
// are those of the filter transform and the GEMM, bit for bit.
#ifndef KN_KERNELS_WINOGRAD_FEW_H
#define KN_KERNELS_WINOGRAD_FEW_H

#include "kernels/winograd.h"

#define KN_WINOGRAD_FEW_SIDE 4
#define KN_WINOGRAD_FEW_PITCH 64

// Tile t of plane p is at inputs[p * input_step + t * KN_WINOGRAD_FEW_PITCH], and at
// products[p * filters.plane_step + t * filters.pitch].
typedef struct kn_few_tiles {
    int tiles; // 1, 2 or 4
    // The tiles are 2 by 2, and the image's edges cut them short. Then only the first two need the
    // last row of planes, and only the middle two the last column.
    bool are_cut;
    const float *inputs;
    int64_t input_step;
    const float *weights;
    kn_filter_block filters;
    float *products;
    bool adds; // to the products that are there
    // As many weights again, to prefetch: a run as long as the columns, for each tap and channel.
    const float *next;
    int64_t next_tap_step, next_step;
} kn_few_tiles;

typedef struct kn_winograd_few_table {
    int most_tiles; // 0 if there are too few registers
    void (*multiply)(const kn_few_tiles *block);
} kn_winograd_few_table;

KN_DECLARE_KERNELS(kn_winograd_few)

#endif
