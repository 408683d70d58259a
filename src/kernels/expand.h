// Narrow weights that are expanded to f32 for a product: in registers, or into a panel.
#ifndef KN_KERNELS_EXPAND_H
#define KN_KERNELS_EXPAND_H

#include "kernels/product.h"

#define KN_NIBBLES_IN_WORD 8

// Rows of bf16, f16 or bytes; or rows of words of 4-bit elements, padded to whole vectors.
typedef struct kn_narrow_block {
    kilnn_type type;
    int64_t terms, columns;
    const void *data;
    int64_t row_bytes, panel_bytes;
    int64_t ahead_bytes; // from each row to memory that is needed later
    // An integer q stands for (q - zero point) * scale. Both lists are optional, and have a row
    // for each group of terms, readable up to whole vectors.
    const float *scales, *zero_points;
    int64_t scales_step, zero_points_step;
    int64_t group_terms, first_group_terms;
    float zero_point; // without a list
    // Optional: what the next block's lists are made from, with a row for each group.
    struct kn_next_list {
        uintptr_t address, row_bytes, column_bytes;
    } next[2];
} kn_narrow_block;

typedef struct kn_expand_table {
    int panel_columns;
    int most_rows; // up to which `multiply` beats expanding first
    // One panel or less, to rows of panel_columns floats.
    void (*expand)(float *dst, const kn_narrow_block *block);
    // Whole panels, with the bits that kn_gemm would give. It reads the product's rows, a (whose
    // rows are evenly spaced, and terms adjacent), partial and c, whose rows are partial_step
    // apart, and stores the sums as they are.
    void (*multiply)(const kn_product *product, const kn_narrow_block *block);
} kn_expand_table;

KN_DECLARE_KERNELS(kn_expand)

#endif
