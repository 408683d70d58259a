// Narrow weights that are expanded to f32 for a product: in registers, or into a panel.
#ifndef KN_KERNELS_EXPAND_H
#define KN_KERNELS_EXPAND_H

#include "kernels/product.h"

#define KN_NIBBLES_IN_WORD 8
#define KN_MOST_EXPANDED_COLUMNS 64 // in a panel

// A row for each group of terms, readable up to whole vectors. Or, with steps of 0, a panel's width
// of one value.
typedef struct kn_group_list {
    const float *values;
    int64_t group_step, column_step;
    // Optional: what the next block's list is made from, in rows alike.
    struct kn_next_list {
        uintptr_t address, row_bytes, column_bytes;
    } next;
} kn_group_list;

// Rows of bf16, f16 or bytes; or rows of words of 4-bit elements, padded to whole vectors.
typedef struct kn_narrow_block {
    kilnn_type type;
    int64_t terms, columns;
    const void *data;
    int64_t row_bytes, panel_bytes;
    int64_t ahead_bytes; // from each row to memory that is needed later
    // An integer q stands for (q - zero point) * scale. Scales that do not vary must be 1.
    kn_group_list scales, zero_points;
    int64_t group_terms, first_group_terms;
    bool has_exact_products; // of each scale and its zero point, in f32
} kn_narrow_block;

typedef struct kn_expand_table {
    int panel_columns;
    int most_rows; // up to which `multiply` beats expanding first
    // One panel or less, to rows of panel_columns floats.
    void (*expand)(float *dst, const kn_narrow_block *block);
    // Whole panels, with the bits that kn_gemm would give. Of the product it reads the rows, a,
    // whose rows are evenly spaced and terms adjacent, and c, whose rows are partial_step apart. It
    // stores the sums as they are, and `partial` is null or c.
    void (*multiply)(const kn_product *product, const kn_narrow_block *block);
} kn_expand_table;

KN_DECLARE_KERNELS(kn_expand)

// For multiplying expanded weights by the GEMM of bf16. That takes the high term of a word first,
// so with the first term put there, it gives the same bits as the GEMM of f32.
typedef struct kn_expand_bf16_table {
    void (*swap_halves)(void *words, int64_t count);
    // Turns an expanded panel, whose values are exact in bf16, into such words in place.
    void (*join_panel)(float *panel, int64_t terms);
} kn_expand_bf16_table;

KN_DECLARE_BF16_KERNELS(kn_expand_bf16)

#endif
