// One thread's place in a matrix product, and the steps that depend on the method.
#ifndef KN_OPS_MATMUL_WORK_H
#define KN_OPS_MATMUL_WORK_H

#include "kernels/expand.h"
#include "ops/matmul/plan.h"

typedef struct kn_matmul_work {
    const kn_matmul_plan *plan;
    const kn_run *run;
    char *scratch;
    kn_coded a;
    kn_coding staged_a;
    const int32_t *zero_points; // of b, in a product of bytes
    kn_finish finish;           // at dst's first element

    // The tile, and the columns of its unit.
    kn_box box;
    int64_t c_strides[KILNN_MAX_RANK]; // in dst or in the tile, by tiled axis
    kn_nest products, rows;
    kn_rows a_rows, c_rows; // in src, and in dst or the tile
    int64_t unit_column, unit_end;
    int64_t staged_terms; // of its rows, for paired terms

    // The piece that is multiplied next: some terms and columns of one product.
    const int64_t *offsets; // of its matrices
    int64_t term, terms, column;
    kn_segment segment;
    kn_product product;

    kn_narrow_block narrow;
    int64_t unit_columns; // the plan's, or fewer for the sake of the threads
    // The copy of a panel of b, which is prepared again only when its size changes.
    kn_copy b_copy;
    int64_t b_copy_terms, b_copy_columns;
} kn_matmul_work;

static inline void *kn_work_scratch(const kn_matmul_work *w, int64_t offset) {
    return w->scratch + offset;
}

static inline bool kn_expands_in_registers(const kn_matmul_work *w) {
    return w->product.rows <= kn_expand()->most_rows && !w->plan->expands_to_words;
}

// In a product of bytes.
static inline bool kn_has_zero_points(const kn_matmul_work *w) {
    return w->zero_points || w->staged_a.zero_point != 0;
}

// The offset of the piece in a plain b.
static inline int64_t kn_plain_b_offset(const kn_matmul_work *w) {
    return w->offsets[KN_MATMUL_B] + w->column * w->plan->columns.strides[KN_MATMUL_B] +
           w->term * w->plan->terms.strides[KN_MATMUL_B];
}

// Its address, unless it has 4-bit elements.
const void *kn_plain_b(const kn_matmul_work *w);
// Copies it to `dst` in the staged type, with these steps.
void kn_copy_b(kn_matmul_work *w, void *dst, int64_t term_step, int64_t column_step);
// The start of the packed panel that holds the piece's first column.
const char *kn_packed_panel(const kn_matmul_work *w);
// Has the product prefetch the packed weights that lie `step` bytes on, if that is worth it.
void kn_prefetch_piece(kn_matmul_work *w, const char *piece, int64_t step, int64_t bytes);

// Points the product at the piece of b: of f32, or for dot products.
void kn_find_b(kn_matmul_work *w);

// Runs the product, which has its b in f32.
void kn_multiply_by_gemm(const kn_matmul_work *w);

// Each finds b, and runs the product.
void kn_multiply_floats(kn_matmul_work *w);
void kn_multiply_narrow_dots(kn_matmul_work *w);
void kn_multiply_pairs(kn_matmul_work *w);
void kn_multiply_words(kn_matmul_work *w);
void kn_multiply_expanded(kn_matmul_work *w);

#endif
