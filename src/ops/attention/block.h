// A block of queries, and the ways between its operands and its matrices. For run.c alone.
#ifndef KN_OPS_ATTENTION_BLOCK_H
#define KN_OPS_ATTENTION_BLOCK_H

#include "kernels/attention.h"
#include "kernels/gemm.h"
#include "ops/attention/plan.h"
#include "ops/shared/recode.h"

#include <string.h>

// An operand, from the block's first head and query or from key 0 on. Null if it is empty.
typedef struct view {
    char *data;
    int64_t head_step, row_step, step;
    kilnn_type type;
} view;

typedef struct block {
    const kn_attention_plan *plan;
    char *scratch;
    int64_t heads, first_query, queries;
    int64_t count, width; // of all the heads' queries; and that in whole vectors
    view views[KN_ATTENTION_OPERANDS];
    _Alignas(KN_CACHE_LINE) float max[KN_MAX_QUERY_BLOCK];
    float sum[KN_MAX_QUERY_BLOCK], factor[KN_MAX_QUERY_BLOCK], seen[KN_MAX_QUERY_BLOCK];
    float earlier_max[KN_MAX_QUERY_BLOCK], earlier_sum[KN_MAX_QUERY_BLOCK]; // before this run
} block;

// A matrix in scratch space, with `size` values for each query.
typedef struct matrix {
    float *data;
    int64_t size, rows, pitch;
} matrix;

static matrix matrix_at(const block *b, int64_t offset, int64_t size) {
    float *data = (float *)(b->scratch + offset);
    return b->plan->has_rows ? (matrix){data, size, b->count, kn_round_up(size, kn_gemm()->lanes)}
                             : (matrix){data, size, size, b->width};
}

// Copies a matrix out to a view, or in from element `first` of the view's rows on.
static void transfer(const block *b, matrix m, const view *v, int64_t first, bool out) {
    const int64_t query_step = b->plan->has_rows ? m.pitch : 1;
    const int64_t sizes[] = {m.size, b->queries, b->heads};
    const int64_t ours[] = {b->plan->has_rows ? 1 : m.pitch, query_step, b->queries * query_step};
    const int64_t theirs[] = {v->step, v->row_step, v->head_step};
    if (!v->data)
        return;
    kn_nest nest;
    kn_nest_clear(&nest);
    for (int i = 0; i < 3; i++)
        kn_nest_add(&nest,
                    (kn_loop){sizes[i], {(out ? theirs : ours)[i], (out ? ours : theirs)[i]}});
    const kn_coded outside = kn_coded_at(kn_plain(v->data, v->type), first * v->step);
    const kn_coded inside = kn_plain(m.data, v->type == KILNN_BOOL ? KILNN_BOOL : KILNN_F32);
    kn_recode_nest(out ? outside : inside, out ? inside : outside, &nest);
}

static void clear(matrix m, size_t bytes) {
    // NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): scratch space is never null
    memset(m.data, 0, (size_t)(m.rows * m.pitch) * bytes);
}

// Lanes past the matrix's end are zeroed, since the kernels compute them too.
static void load(const block *b, matrix m, int operand, int64_t first, int bytes) {
    if (m.pitch > (b->plan->has_rows ? m.size : b->count))
        clear(m, (size_t)bytes);
    transfer(b, m, &b->views[operand], first, false);
}

// Whole words move faster than their halves, but may not be aligned.
static void load_query_words(const block *b, matrix m) {
    const view *v = &b->views[KN_QUERY];
    const int parts = (uintptr_t)v->data % 4 || v->row_step % 2 || v->head_step % 2 ? 2 : 1;
    const int64_t query_step = parts * (b->plan->has_rows ? m.pitch : 1);
    if (m.pitch > (b->plan->has_rows ? m.size : b->count))
        clear(m, sizeof(float));
    kn_nest nest;
    kn_nest_clear(&nest);
    kn_nest_add(&nest, (kn_loop){parts, {1, 1}});
    kn_nest_add(&nest, (kn_loop){m.size, {parts * (b->plan->has_rows ? 1 : m.pitch), parts}});
    kn_nest_add(&nest, (kn_loop){b->queries, {query_step, v->row_step * parts / 2}});
    kn_nest_add(&nest, (kn_loop){b->heads, {b->queries * query_step, v->head_step * parts / 2}});
    kn_copy_elements(m.data, v->data, &nest, 4 / parts);
}

static void load_mask(const block *b, matrix mask, int64_t first_key) {
    if (b->plan->mask.type != KILNN_BOOL) {
        load(b, mask, KN_MASK, first_key, sizeof(float));
        return;
    }
    matrix bools = mask;
    bools.data = (float *)(b->scratch + b->plan->at.bools);
    load(b, bools, KN_MASK, first_key, 1);
    kn_attention()->mask_from_bools(mask.data, (const uint8_t *)bools.data, mask.rows * mask.pitch);
}

// The rows of key or value from `first` on.
static view rows_of(const block *b, int operand, int64_t first) {
    view v = b->views[operand];
    v.data = v.data ? kn_element_at(v.data, v.type, first * v.row_step) : b->scratch;
    return v;
}

static view transposed(view v) {
    return (view){v.data, v.head_step, v.step, v.row_step, v.type};
}

// An f32 copy of some rows, if the kernels need one. Against queries in rows they load vectors.
static view readable(const block *b, view v, int64_t rows, int64_t columns) {
    if (columns == 0 ||
        (v.type == KILNN_F32 && (!b->plan->has_rows || v.step == 1 || columns == 1)))
        return v;
    view staged = {b->scratch + b->plan->at.staged, 0, kn_round_up(columns, kn_gemm()->lanes), 1,
                   KILNN_F32};
    kn_recode_box(2, (int64_t[]){rows, columns}, kn_plain(staged.data, KILNN_F32),
                  (int64_t[]){staged.row_step, 1}, kn_plain(v.data, v.type),
                  (int64_t[]){v.row_step, v.step});
    return staged;
}

static view as_view(matrix m) {
    return (view){(char *)m.data, 0, m.pitch, 1, KILNN_F32};
}

#endif
