// Matrix products as dot products, for operands that are both contiguous along the sum.
#ifndef KN_KERNELS_DOT_H
#define KN_KERNELS_DOT_H

#include "kernels/product.h"

typedef struct kn_dot_table {
    // There is one segment, whose terms are adjacent in a and in b; b_step is from one column of b
    // to the next, and b_ahead is to the same term of a later column. The order of a sum depends
    // only on its length, the columns and the instruction set.
    void (*multiply)(const kn_product *product);
} kn_dot_table;

KN_DECLARE_KERNELS(kn_dot)

#endif
