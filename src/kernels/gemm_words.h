// The batch-reduce GEMM for narrow types, whose terms come in words of `depth` elements.
//
// a's offsets count its elements, so a_step is the depth where terms are adjacent. b is packed as
// base/packing.h describes, and its offsets count words. The rows of `partial` are padded as b's
// are.
#ifndef KN_KERNELS_GEMM_WORDS_H
#define KN_KERNELS_GEMM_WORDS_H

#include "kernels/product.h"

// What the zero points take from a product of bytes. Both are those of the kernel's own types.
typedef struct kn_zero_points {
    int32_t a;
    const int32_t *b; // optional; one per column, and readable up to whole vectors
    int64_t terms;    // in each sum, with those that pad a's words, which must hold its zero point
    // b's column sums, in rows of the product's b_step. Each of the `runs` adds `count` of the
    // rows, from row `b` on and `run_step` apart.
    const int32_t *column_sums;
    const kn_segment *runs;
    int64_t run_count, run_step;
    bool counts_backwards; // from `column_sums`, which is then the last row
} kn_zero_points;

// dst[r * dst_step + i] = src[r * src_step + i] for i < count, and 0 from there to dst_step.
typedef struct kn_spreading {
    int64_t lines, dst_line, src_line; // it is done for each line
    int64_t rows, count, dst_step, src_step;
} kn_spreading;

typedef struct kn_word_gemm {
    kilnn_type a_type;
    int depth;
    double cycles; // for a vector of words, where one multiply-add of f32 takes 1
    void (*multiply)(const kn_product *product);
    // For bytes: writes the sums that the product must start from, b_step to a row. Without zero
    // points of b, all rows are the same, and it writes one.
    void (*start_sums)(int32_t *sums, const kn_product *product, const kn_zero_points *points);
    // For bf16, in which a weight of zero does not cancel whatever pads a word.
    void (*spread)(void *dst, const void *src, const kn_spreading *spreading);
} kn_word_gemm;

typedef kn_word_gemm kn_gemm_int8_table, kn_gemm_int16_table, kn_gemm_bf16_table;

KN_DECLARE_DOT_KERNELS(kn_gemm_int8)
KN_DECLARE_KERNELS(kn_gemm_int16)
KN_DECLARE_BF16_KERNELS(kn_gemm_bf16)

// The kernel for weights of this type, or null.
static inline const kn_word_gemm *kn_word_gemm_for(kilnn_type weights) {
    return kn_is_in(weights, KN_BYTES) ? kn_gemm_int8()
           : weights == KILNN_S16      ? kn_gemm_int16()
           : weights == KILNN_BF16     ? kn_gemm_bf16()
                                       : NULL;
}

#endif
