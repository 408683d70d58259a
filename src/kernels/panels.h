// Panels of words from the plain weights that kn_words does not read: those whose terms are
// adjacent, and 4-bit ones. See base/packing.h.
#ifndef KN_KERNELS_PANELS_H
#define KN_KERNELS_PANELS_H

#include "kernels/product.h"
#include "kernels/words.h"

// Element (r, c) is at data[offset + row r + c * column_step], counted in 4-bit elements.
typedef struct kn_nibbles {
    void *data;
    int64_t offset, rows, columns;
    kn_rows row_offsets;
    int64_t column_step;
} kn_nibbles;

typedef struct kn_panels_table {
    // As kn_words' join, but term t of column c is rows[c * row_step + t].
    void (*join_columns)(const kn_wording *wording);
    // The rows are the terms.
    void (*join_nibbles)(void *words, const kn_nibbles *plain);
    // The other way. It keeps the other halves of the bytes that it writes.
    void (*part_nibbles)(const kn_nibbles *plain, const void *words);
    // To rows of f32, which are padded to whole vectors.
    void (*widen_nibbles)(float *dst, int64_t dst_step, const kn_nibbles *plain, bool are_signed);
} kn_panels_table;

KN_DECLARE_KERNELS(kn_panels)

#endif
