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

// A transfer that is prepared again only when its sizes change.
typedef struct route {
    int64_t sizes[3];
    kn_copy copy;
} route;

typedef struct block {
    const kn_attention_plan *plan;
    char *scratch;
    int64_t heads, first_query, queries;
    int64_t count, width; // of all the heads' queries; and that in whole vectors
    view views[KN_ATTENTION_OPERANDS];
    const void *upcoming; // what the next product fetches
    int64_t upcoming_bytes;
    route *routes;   // one for each operand
    bool meets_keys; // first among this thread's blocks, and they come from afar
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

// Whether the route is yet to be prepared for these sizes, which it is then taken to be.
static bool changes(route *r, const block *b, int64_t size) {
    const int64_t sizes[] = {size, b->queries, b->heads};
    const bool differ = memcmp(r->sizes, sizes, sizeof sizes) != 0;
    memcpy(r->sizes, sizes, sizeof sizes);
    return differ;
}

// Copies a matrix out to an output, or in from element `first` of an input's rows on.
static void transfer(const block *b, matrix m, int operand, int64_t first) {
    const view *v = &b->views[operand];
    const bool out = operand >= KN_ATTENDED;
    if (!v->data)
        return;
    const kn_coded outside = kn_coded_at(kn_plain(v->data, v->type), first * v->step);
    const kn_coded inside = kn_plain(m.data, v->type == KILNN_BOOL ? KILNN_BOOL : KILNN_F32);
    const kn_coded to = out ? outside : inside, from = out ? inside : outside;
    route *r = &b->routes[operand];
    if (changes(r, b, m.size)) {
        const int64_t query_step = b->plan->has_rows ? m.pitch : 1;
        const int64_t ours[] = {b->plan->has_rows ? 1 : m.pitch, query_step,
                                b->queries * query_step};
        const int64_t theirs[] = {v->step, v->row_step, v->head_step};
        kn_nest nest;
        kn_nest_clear(&nest);
        for (int i = 0; i < 3; i++)
            kn_nest_add(&nest, (kn_loop){r->sizes[i],
                                         {(out ? theirs : ours)[i], (out ? ours : theirs)[i]}});
        kn_recode_prepare(&r->copy, &nest, to.coding.type, from.coding.type);
    }
    kn_recode_blocks(&r->copy, to, from, 0, r->copy.blocks);
}

// Starts fetching some rows, if their elements are adjacent.
static void prefetch(view v, int64_t rows, int64_t columns) {
    const int64_t size = v.data && v.step == 1 ? kn_type_bytes(v.type) : 0;
    for (int64_t row = 0; row < rows && size; row++)
        for (int64_t at = 0; at < columns * size; at += KN_CACHE_LINE)
            __builtin_prefetch(v.data + row * v.row_step * size + at, 0, 2);
}

static void clear(matrix m, size_t bytes) {
    // NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): scratch space is never null
    memset(m.data, 0, (size_t)(m.rows * m.pitch) * bytes);
}

// Lanes past the matrix's end are zeroed, since the kernels compute them too.
static void load(const block *b, matrix m, int operand, int64_t first, int bytes) {
    if (m.pitch > (b->plan->has_rows ? m.size : b->count))
        clear(m, (size_t)bytes);
    transfer(b, m, operand, first);
}

// Whole words move faster than their halves, but may not be aligned.
static void load_query_words(const block *b, matrix m) {
    const view *v = &b->views[KN_QUERY];
    const int parts = (uintptr_t)v->data % 4 || v->row_step % 2 || v->head_step % 2 ? 2 : 1;
    const int64_t query_step = parts * (b->plan->has_rows ? m.pitch : 1);
    if (m.pitch > (b->plan->has_rows ? m.size : b->count))
        clear(m, sizeof(float));
    route *r = &b->routes[KN_QUERY];
    if (changes(r, b, m.size * parts)) {
        kn_nest nest;
        kn_nest_clear(&nest);
        kn_nest_add(&nest, (kn_loop){parts, {1, 1}});
        kn_nest_add(&nest, (kn_loop){m.size, {parts * (b->plan->has_rows ? 1 : m.pitch), parts}});
        kn_nest_add(&nest, (kn_loop){b->queries, {query_step, v->row_step * parts / 2}});
        kn_nest_add(&nest,
                    (kn_loop){b->heads, {b->queries * query_step, v->head_step * parts / 2}});
        kn_copy_prepare(&r->copy, &nest, 4 / parts);
    }
    kn_copy_blocks(&r->copy, m.data, v->data, 0, r->copy.blocks);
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

// An f32 copy of some rows.
static view staged(const block *b, view v, int64_t rows, int64_t columns) {
    const view copy = {b->scratch + b->plan->at.staged, 0, kn_round_up(columns, kn_gemm()->lanes),
                       1, KILNN_F32};
    kn_recode_rows(kn_plain(copy.data, KILNN_F32), kn_plain(v.data, v.type),
                   (kn_row_copy){.rows = rows,
                                 .count = columns,
                                 .dst_row = copy.row_step,
                                 .dst_step = 1,
                                 .src_row = v.row_step,
                                 .src_step = v.step});
    return copy;
}

// The same if the kernels need one. Against queries in rows they load vectors.
static view readable(const block *b, view v, int64_t rows, int64_t columns) {
    const bool suits = v.type == KILNN_F32 && (!b->plan->has_rows || v.step == 1 || columns == 1);
    return suits || columns == 0 ? v : staged(b, v, rows, columns);
}

static view as_view(matrix m) {
    return (view){(char *)m.data, 0, m.pitch, 1, KILNN_F32};
}

#endif
