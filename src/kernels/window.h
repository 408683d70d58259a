// Weighted sums over a window, lane by lane, for depthwise convolution. The block is a kn_product
// whose column j reads a at column j too.
#ifndef KN_KERNELS_WINDOW_H
#define KN_KERNELS_WINDOW_H

#include "kernels/product.h"

typedef struct kn_window_table {
    void (*multiply)(const kn_product *product);
    void (*multiply_integers)(const kn_product *product); // of s32, modulo 2^32, with no finish
    // The other way round, for transposed convolution: for each row in turn and each segment, adds
    // the `count` values at a[row + s.a] to those at c[row + s.b].
    void (*scatter_add)(const kn_product *product);
    void (*finish_rows)(const kn_product *product); // takes a, as it is, through the finish to c
} kn_window_table;

KN_DECLARE_KERNELS(kn_window)

#endif
