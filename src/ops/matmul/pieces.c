// Finding a piece of b, and multiplying by it in f32 or as dot products.
#include "kernels/dot.h"
#include "kernels/gemm.h"
#include "kernels/narrow_dot.h"
#include "ops/matmul/work.h"

enum {
    B = KN_MATMUL_B
};

static const char *b_data(const kn_matmul_work *w) {
    return w->run->data[w->plan->slots[B]];
}

const void *kn_plain_b(const kn_matmul_work *w) {
    return b_data(w) ? kn_element_at(b_data(w), w->plan->b.given, kn_plain_b_offset(w))
                     : w->scratch;
}

void kn_copy_b(kn_matmul_work *w, void *dst, int64_t term_step, int64_t column_step) {
    const kn_matmul_plan *plan = w->plan;
    if (w->terms != w->b_copy_terms || w->product.columns != w->b_copy_columns) {
        kn_nest nest;
        kn_nest_clear(&nest);
        kn_nest_add(&nest, (kn_loop){w->terms, {term_step, plan->terms.strides[B]}});
        kn_nest_add(&nest, (kn_loop){w->product.columns, {column_step, plan->columns.strides[B]}});
        kn_recode_prepare(&w->b_copy, &nest, plan->b.staged, plan->b.given);
        w->b_copy_terms = w->terms;
        w->b_copy_columns = w->product.columns;
    }
    kn_recode_blocks(&w->b_copy, kn_plain(dst, plan->b.staged),
                     kn_plain(kn_plain_b(w), plan->b.given), 0, w->b_copy.blocks);
}

static const char *packed_matrix(const kn_matmul_work *w) {
    return b_data(w) + w->offsets[KN_MATMUL_MATRIX] * w->plan->packed.matrix_bytes;
}

const char *kn_packed_panel(const kn_matmul_work *w) {
    return packed_matrix(w) + w->column * w->plan->packed.column_bytes;
}

void kn_prefetch_piece(kn_matmul_work *w, const char *piece, int64_t step, int64_t bytes) {
    const int64_t total = w->plan->packed.matrix_bytes;
    if (w->product.rows <= kn_gemm()->tile_rows || w->product.b_ahead ||
        total <= kn_process.cpu.l2_bytes / 4)
        return;
    const char *matrix = packed_matrix(w);
    w->product.prefetch = matrix + (piece - matrix + step) % total;
    w->product.prefetch_bytes = bytes;
}

// The further terms of these columns, or after the last the first terms of the next columns.
static void prefetch_next_piece(kn_matmul_work *w) {
    const kn_matmul_plan *plan = w->plan;
    const int64_t size = kn_type_bytes(plan->b.given), pitch = plan->columns.strides[B];
    const bool is_last = w->term + w->terms == plan->terms.size;
    const int64_t column = w->column + (is_last ? w->product.columns : 0),
                  term = is_last ? 0 : w->term + w->terms;
    w->product.prefetch_pitch = w->product.prefetch_bytes = 0;
    if (column == plan->columns.size)
        return;
    w->product.prefetch_pitch = pitch * size;
    w->product.prefetch = b_data(w) + (w->offsets[B] + column * pitch + term) * size;
    w->product.prefetch_bytes = kn_min(plan->chunk, plan->terms.size - term) * size;
}

void kn_find_b(kn_matmul_work *w) {
    const kn_matmul_plan *plan = w->plan;
    kn_product *product = &w->product;
    const bool uses_dots = kn_matmul_uses_dots(plan);
    if (plan->b_source == KN_B_PACKED) {
        product->b_step = kn_min(product->columns, plan->width);
        product->b = (const float *)kn_packed_panel(w) + w->term * product->b_step;
        product->b_panel_step = plan->width * plan->terms.size;
        const int64_t bytes = w->terms * product->columns * (int64_t)sizeof(float);
        kn_prefetch_piece(w, product->b_data, bytes, bytes);
    } else if (plan->b_source == KN_B_IN_PLACE) {
        product->b_data = kn_plain_b(w);
        product->b_step = (uses_dots ? plan->columns : plan->terms).strides[B];
    } else {
        void *copy = kn_work_scratch(w, plan->at.b);
        product->b_data = copy;
        product->b_step = uses_dots                        ? kn_odd_pitch(w->terms)
                          : product->columns > plan->width ? kn_odd_pitch(product->columns)
                                                           : product->columns;
        kn_copy_b(w, copy, uses_dots ? 1 : product->b_step, uses_dots ? product->b_step : 1);
        if (plan->prefetches_plain_b)
            prefetch_next_piece(w);
    }
}

void kn_multiply_by_gemm(const kn_matmul_work *w) {
    (w->plan->splits_row ? kn_gemm()->multiply_split_row : kn_gemm()->multiply)(&w->product);
}

void kn_multiply_floats(kn_matmul_work *w) {
    kn_find_b(w);
    if (w->plan->method == KN_BY_DOTS)
        kn_dot()->multiply(&w->product);
    else
        kn_multiply_by_gemm(w);
}

void kn_multiply_narrow_dots(kn_matmul_work *w) {
    const kn_matmul_plan *plan = w->plan;
    const kn_product *p = &w->product;
    kn_find_b(w);
    const int32_t zero_point =
        (int32_t)w->staged_a.zero_point - (plan->a.staged == KILNN_U8 ? 128 : 0);
    const kn_dot_operand a = {p->a_data, plan->a.staged, p->rows,   p->a_rows,
                              p->c_rows, NULL,           zero_point};
    const kn_dot_operand b = {.data = p->b_data,
                              .type = plan->b.staged,
                              .count = p->columns,
                              .rows = {NULL, p->b_step},
                              .sums = {NULL, 1},
                              .zero_points = w->zero_points ? w->zero_points + w->column : NULL};
    kn_narrow_dot()->multiply(
        &(kn_narrow_dots){w->terms, plan->streams_a ? a : b, plan->streams_a ? b : a, p->c_data});
}
