// A piece of a product whose terms come in words: bf16, bytes or s16.
#include "kernels/gemm.h"
#include "kernels/panels.h"
#include "ops/matmul/work.h"

enum {
    B = KN_MATMUL_B
};

// These two return the column sums that go with the piece, or null if it needs none.
static const int32_t *join_b(kn_matmul_work *w, int64_t word_bytes) {
    const kn_matmul_plan *plan = w->plan;
    char *words = kn_work_scratch(w, plan->at.b);
    int32_t *sums = kn_has_zero_points(w)
                        ? (int32_t *)(words + w->segment.count * w->product.b_step * word_bytes)
                        : NULL;
    kn_wording wording = {
        plan->b.given,          plan->depth,           w->terms, w->product.columns,
        plan->terms.strides[B], (void *)kn_plain_b(w), words,    sums};
    w->product.b_data = words;
    if (plan->columns.strides[B] != 1 && plan->terms.strides[B] == 1) {
        wording.row_step = plan->columns.strides[B];
        kn_panels()->join_columns(&wording);
        return sums;
    }
    if (plan->columns.strides[B] != 1) {
        wording.rows = kn_work_scratch(w, plan->at.b_rows);
        wording.row_step = wording.columns;
        kn_copy_b(w, wording.rows, wording.row_step, 1);
    }
    wording.terms *= w->product.repeats.count + 1;
    w->product.repeats.b = w->segment.count * w->product.b_step * word_bytes;
    kn_words()->join(&wording);
    return sums;
}

static const int32_t *find_packed_b(kn_matmul_work *w) {
    const kn_packed_shape *shape = &w->plan->packed;
    const int64_t row_bytes = w->product.b_step * shape->word_bytes;
    const char *panel = kn_packed_panel(w);
    w->product.b_data = w->term ? panel + w->term / w->plan->depth * row_bytes : panel;
    if (w->product.columns > w->plan->width)
        w->product.b_panel_step = w->plan->width * shape->column_bytes / shape->word_bytes;
    const int64_t bytes =
        w->segment.count * kn_max(w->product.columns, w->product.b_step) * shape->word_bytes;
    kn_prefetch_piece(w, w->product.b_data, bytes, bytes);
    return w->term ? NULL : (const int32_t *)(panel + shape->run_words * row_bytes);
}

// Packed panels have their column sums apart. With zero points of b, several have just one row.
static void find_starts(const kn_matmul_work *w, int32_t *starts, const int32_t *column_sums) {
    const kn_matmul_plan *plan = w->plan;
    const kn_segment run = {0, 0, 1};
    kn_zero_points points = {.a = (int32_t)w->staged_a.zero_point,
                             .terms = w->segment.count * plan->depth,
                             .runs = &run,
                             .run_count = column_sums != NULL};
    kn_product panel = w->product;
    panel.columns = kn_min(panel.columns, panel.b_step);
    for (int64_t column = 0; column < w->product.columns; column += panel.b_step) {
        if (w->zero_points)
            points.b = w->zero_points + w->column + column;
        if (column_sums)
            points.column_sums =
                (const int32_t *)((const char *)column_sums + column * plan->packed.column_bytes);
        plan->words->start_sums(starts + column, &panel, &points);
    }
}

static void take_out_zero_points(kn_matmul_work *w, const int32_t *column_sums) {
    kn_product *p = &w->product;
    int32_t *starts = kn_work_scratch(w, w->plan->at.starts);
    const int64_t step = w->zero_points ? p->b_step : 0;
    find_starts(w, starts, column_sums);
    if (!p->partial) {
        p->partial = starts;
        p->partial_step = step;
        return;
    }
    for (int64_t row = 0; row < p->rows; row++) {
        uint32_t *sums = (uint32_t *)p->partial + row * p->partial_step;
        for (int64_t column = 0; column < p->columns; column++)
            sums[column] += (uint32_t)starts[row * step + column];
    }
}

void kn_multiply_words(kn_matmul_work *w) {
    const kn_matmul_plan *plan = w->plan;
    const int64_t lanes = kn_gemm()->lanes;
    const int64_t padded = (w->product.columns + lanes - 1) & -lanes;
    w->product.b_step = plan->b_source == KN_B_PACKED ? kn_min(padded, plan->width) : padded;
    const int32_t *column_sums = plan->b_source == KN_B_PACKED
                                     ? find_packed_b(w)
                                     : join_b(w, plan->depth * kn_type_bytes(plan->b.given));
    if (column_sums ? kn_has_zero_points(w) : w->zero_points != NULL)
        take_out_zero_points(w, column_sums);
    plan->words->multiply(&w->product);
}
