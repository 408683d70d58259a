// A matrix product as c = a b, where vectors run along one axis of dst, the columns. Usually a is
// src and b is the weights; they change places when that suits the layouts better.
//
// dst's other axes are cut into tiles. Those along which b stays the same make up the rows of one
// product, so that a batch with shared weights is as fast as one tall matrix.
#ifndef KN_OPS_MATMUL_PLAN_H
#define KN_OPS_MATMUL_PLAN_H

#include "base/packing.h"
#include "ops/shared/tail.h"
#include "ops/shared/word_product.h"

enum {
    KN_MATMUL_C,
    KN_MATMUL_A,
    KN_MATMUL_B,
    // Counts the weights' matrices, if they are packed or have scales or zero points of their own.
    KN_MATMUL_MATRIX
};

typedef struct kn_matmul_axis {
    int dst_axis; // -1 if dst lacks it
    int64_t size, strides[4];
} kn_matmul_axis;

typedef enum kn_matmul_method {
    KN_BY_GEMM,
    KN_BY_PAIRS,
    KN_BY_DOTS,
    KN_BY_NARROW_DOTS,
    KN_BY_WORDS,
    KN_BY_EXPANDING // narrow b to f32
} kn_matmul_method;

typedef enum kn_b_source {
    KN_B_IN_PLACE,
    KN_B_PACKED,
    KN_B_COPIED // into scratch space, a panel at a time
} kn_b_source;

// An operand's own type, and the one that the kernels read.
typedef struct kn_matmul_types {
    kilnn_type given, staged;
} kn_matmul_types;

typedef struct kn_matmul_plan {
    kilnn_plan base;
    kn_tail tail;
    int slots[3];
    kn_matmul_axis columns, terms;
    // The tiled axes: first those with a b of their own, then the rows.
    kn_matmul_axis axes[KILNN_MAX_RANK];
    int first_row_axis;
    kn_tiling tiling;

    kn_matmul_method method;
    bool may_pair_terms;
    kn_matmul_types a, b;
    const kn_word_gemm *words;
    int depth; // the terms in a word of a
    bool copies_a;
    bool copies_end_of_a; // instead: only the last chunk, to pad its last word
    bool splits_row;      // there is one, and it has too few sums to keep the CPU busy
    bool streams_a;       // of narrow dots
    kn_b_source b_source;
    bool prefetches_plain_b; // each piece fetches the next, before that is copied
    int64_t b_ahead;         // these are as in kn_product
    bool goes_across, prefetches_a;
    bool takes_whole_units; // of a b that is copied, and not one panel at a time
    kn_packed_shape packed;
    int64_t products_at_once;    // small ones that the kernel takes in one call, if more than 1
    int64_t width;               // of a panel of b
    int64_t unit_columns, chunk; // the columns and terms that are done at a time
    int64_t a_pitch, sums_pitch; // of the rows in scratch space

    // Of weights that are expanded, with floats as src: what is applied to each term.
    bool expands_scales, expands_zero_points;
    bool expands_to_words; // of bf16
    int64_t group_terms;
    // Of a product of bytes.
    bool lists_zero_points;
    int64_t zero_points_at; // in shared scratch space

    struct {
        int64_t rows, a, b, b_rows, expanded, sums, starts, tile;
        int64_t scales, zero_points, spare_parameters;
    } at; // offsets in a thread's scratch space
} kn_matmul_plan;

static inline bool kn_matmul_uses_dots(const kn_matmul_plan *plan) {
    return plan->method == KN_BY_DOTS || plan->method == KN_BY_NARROW_DOTS;
}

static inline int64_t kn_staged_a_bytes(const kn_matmul_plan *plan) {
    return kilnn_type_bits(plan->a.staged) / 8;
}

// Given the batch axes, m and n with src as a: lays out the axes, and chooses the method and the
// types. Returns the number of rows in one product.
int64_t kn_matmul_choose(kn_matmul_plan *plan, kn_matmul_axis *axes, int count);
// Then these, in order.
void kn_matmul_block(kn_matmul_plan *plan, int64_t rows);
void kn_matmul_finish(kn_matmul_plan *plan, int64_t rows);
// Parts of the last.
void kn_matmul_reserve_scratch(kn_matmul_plan *plan);
void kn_matmul_plan_prefetches(kn_matmul_plan *plan, int64_t rows);
void kn_matmul_run(const kn_run *run);

bool kn_pairing_pays(const kn_matmul_plan *plan);

// The packing of a matrix of this size, for a supported pair of types.
kn_packing kn_matmul_packing(kilnn_type src, kilnn_type weights, int64_t terms, int64_t columns);

enum {
    KN_MATMUL_JOINED_BYTES = 4096, // of the words of several small matrices
    KN_MATMUL_FEW_ROWS = 12,       // so few that the time goes into reading b
    // Those read a wide b in so many long runs at a time, which the hardware's prefetchers follow.
    KN_MATMUL_STREAMED_TERMS = 16
};

#endif
