// The parts of attention that the GEMM kernel cannot do, taken a block of keys at a time.
#ifndef KN_KERNELS_ATTENTION_H
#define KN_KERNELS_ATTENTION_H

#include "kernels/product.h"

// Adds the dot products of a few queries with the keys to their rows of scores. Those rows and the
// queries' are padded to whole vectors, the latter with zeros.
typedef struct kn_row_scoring {
    int64_t queries, keys, depth;
    const float *query;
    const void *key;
    float *scores;
    int64_t query_pitch, key_pitch, score_pitch;
    // Rows that are needed next. They are fetched along with the keys.
    const void *value;
    int64_t value_pitch;
} kn_row_scoring;

// Turns scores into the weights exp(score - max), where max is the largest of the query's scores so
// far. Updates `max` and `sum`, and gives the factor by which the earlier weights have shrunk.
typedef struct kn_score_block {
    float *scores;
    int64_t queries, keys;
    int64_t pitch; // from one row to the next; a whole number of vectors
    // All queries see the first `seen_by_all` keys. Past those, query i sees the first seen[i].
    int64_t seen_by_all;
    const float *seen;
    float *max, *sum, *factor; // per query; max starts as -FLT_MAX, and so stays finite
} kn_score_block;

typedef struct kn_attention_table {
    // With a query in each column, or in each row.
    void (*weigh_columns)(const kn_score_block *block);
    void (*weigh_rows)(const kn_score_block *block);
    // Multiplies each column or each row by its factor. `pitch` is a whole number of vectors.
    void (*scale_columns)(float *values, int64_t rows, int64_t pitch, const float *factors);
    void (*scale_rows)(float *values, int64_t rows, int64_t pitch, const float *factors);
    // 0 for true and -inf for false.
    void (*mask_from_bools)(float *mask, const uint8_t *bools, int64_t count);
} kn_attention_table;

KN_DECLARE_KERNELS(kn_attention)

typedef struct kn_attention_bf16_table {
    // Queries and keys are words of two terms. The depth and the queries' pitch count words, and
    // the pitches of key and value count bytes.
    void (*score_rows)(const kn_row_scoring *scoring, float scale);
    // scores = scores * scale + the addend, or the bias of their row
    void (*finish_scores)(float *scores, int64_t rows, int64_t pitch, float scale,
                          const kn_finish *mask);
    // c += a @ b, for a few rows of f32 and a b of bf16 as it lies. c's rows are whole vectors.
    void (*add_products)(const kn_product *product);
} kn_attention_bf16_table;

KN_DECLARE_BF16_KERNELS(kn_attention_bf16)

#endif
