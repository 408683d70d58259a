// Sums over pixels, which the gradients of a convolution's weights are. Offsets and steps count
// elements.
#ifndef KN_KERNELS_CORRELATE_H
#define KN_KERNELS_CORRELATE_H

#include "kernels/product.h"

// Repeats a value of each group, for a row of pixels:
// to[i * to_step + g * copies + c] = from[i * from_step + g * apart].
// `copies` is at most a vector, and up to a vector more is written after the last value.
typedef struct kn_group_copies {
    float *to;
    const float *from;
    int64_t pixels, to_step, from_step, groups;
    int apart, copies;
} kn_group_copies;

// The groups that one vector takes.
static inline int64_t kn_spread_groups(int64_t lanes, int64_t apart, int64_t copies) {
    return kn_min(lanes / copies, (lanes - 1) / apart + 1);
}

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
    void (*spread)(const kn_group_copies *copies);
} kn_correlate_table;

KN_DECLARE_KERNELS(kn_correlate)

#endif
