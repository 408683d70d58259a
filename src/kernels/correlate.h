// Sums over pixels, which the gradients of a convolution's weights are. Offsets and steps count
// elements.
#ifndef KN_KERNELS_CORRELATE_H
#define KN_KERNELS_CORRELATE_H

#include "kernels/product.h"

// Of the finish, both products take only an addend.
typedef struct kn_correlate_table {
    // One row, as if a held ones. b is floats; or s16 or s32, for s32 sums that wrap.
    void (*sum_rows)(const kn_product *product, kilnn_type type);
    // Joins each two terms of a or of b, whose elements have 2 bytes, into a row of words. It takes
    // `count` elements of each from `offset` on, and pads with zeros to a whole pair and vector.
    void (*pair_terms)(const kn_product *product, bool of_b, int64_t offset, int64_t count,
                       uint32_t *words, int64_t pitch);
    // A segment's terms are adjacent in a and in b; b_step is from one column of b to the next.
    void (*dot_rows)(const kn_product *product);
} kn_correlate_table;

KN_DECLARE_KERNELS(kn_correlate)

#endif
