// Joining rows of narrow elements into words, and parting them again. See base/packing.h.
#ifndef KN_KERNELS_WORDS_H
#define KN_KERNELS_WORDS_H

#include "base/tensor.h"
#include "kernels/table.h"

// Element j of word w in column c is rows[(w * depth + j) * row_step + c].
typedef struct kn_wording {
    kilnn_type type; // of 1 or 2 bytes
    int depth;       // 2, or 4 for bytes
    int64_t terms, columns, row_step;
    void *rows;
    void *words;   // padded with zeros to whole words, and to whole vectors of columns
    int32_t *sums; // optional, for bytes: of each column, padded alike
} kn_wording;

typedef struct kn_words_table {
    void (*join)(const kn_wording *wording);
    void (*part)(const kn_wording *wording);
} kn_words_table;

KN_DECLARE_KERNELS(kn_words)

#endif
