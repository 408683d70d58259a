// Products with paired terms: when they pay, and staging their rows.
#include "kernels/gemm_paired.h"
#include "ops/matmul/work.h"

enum {
    LEAST_ROWS = 32,
    LEAST_SIDE = 64,
    LEAST_AREA = 32768, // of b: each row's staging must be repaid
    MOST_TERMS = 65536  // a tile's rows are staged whole
};

// The first axis counts for nothing, so that an entry has the same bits alone and in a batch.
static int64_t rows_in_batch_entry(const kn_matmul_plan *plan) {
    const kilnn_tensor *dst = kn_plan_tensor(&plan->base, plan->slots[KN_MATMUL_C]);
    return dst->rank > 2 ? kn_volume(dst->rank - 2, dst->shape + 1) : 1;
}

bool kn_pairing_pays(const kn_matmul_plan *plan) {
    const int64_t rows = rows_in_batch_entry(plan);
    const int64_t terms = plan->terms.size, columns = plan->columns.size;
    return kn_gemm_paired()->multiply && kn_process.cpu.adds_in_separate_units &&
           plan->method == KN_BY_GEMM && plan->b_source == KN_B_PACKED &&
           plan->a.given == KILNN_F32 && plan->first_row_axis == 0 &&
           plan->terms.strides[KN_MATMUL_A] == 1 && rows >= LEAST_ROWS &&
           kn_min(terms, columns) >= LEAST_SIDE && terms <= MOST_TERMS &&
           terms * columns >= (rows < 2 * LEAST_ROWS ? 2 : 1) * LEAST_AREA;
}

// The unit's next panel, or else the next chunk of its first, or else the next unit.
static void prefetch_next_piece(kn_matmul_work *w) {
    const kn_matmul_plan *plan = w->plan;
    const int64_t next_term = w->term + w->terms;
    int64_t column = w->column + w->product.columns, term = w->term;
    if (column == w->unit_end) {
        column = next_term < plan->terms.size ? w->unit_column : column;
        term = next_term < plan->terms.size ? next_term : 0;
    }
    const int64_t width = kn_min(plan->width, plan->columns.size - column), size = sizeof(float);
    kn_prefetch_piece(w, kn_packed_panel(w),
                      (column - w->column) * plan->packed.column_bytes + term * width * size,
                      kn_min(plan->chunk, plan->terms.size - term) * (width ? width : plan->width) *
                          size);
}

// Each chunk of a tile's rows is staged when it is first met.
void kn_multiply_pairs(kn_matmul_work *w) {
    const kn_matmul_plan *plan = w->plan;
    float *staged = (float *)kn_work_scratch(w, plan->at.a) +
                    w->term / plan->chunk * w->product.rows * plan->a_pitch;
    if (w->term == w->staged_terms) {
        kn_gemm_paired()->stage(&w->product, w->terms, staged);
        w->staged_terms += w->terms;
    }
    kn_find_b(w);
    prefetch_next_piece(w);
    kn_product product = w->product;
    product.a = staged;
    kn_gemm_paired()->multiply(&product, w->terms);
}
