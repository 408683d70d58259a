// The GEMM of a weight gradient on words of two pixels, for bf16 and s16. Each product pairs its
// own terms, so neither padding nor an odd width costs anything.
#include "kernels/correlate.h"
#include "kernels/gemm.h"
#include "ops/conv_backward/gradient.h"

void kn_reserve_words(kn_gradient_plan *plan, const int64_t *sizes, int64_t rows) {
    const int64_t pairs = kn_ceil_div(kn_volume(KN_PLACE_AXES, sizes), 2);
    const int64_t panel_bytes = kn_gemm()->panel_columns * (int64_t)sizeof(uint32_t);
    int64_t *bytes = &plan->base.thread_bytes;
    rows = kn_min(rows, KN_STAGED_ROWS);
    // A run of rows is written in whole vectors, so the last may overshoot.
    plan->at.row_words =
        kn_reserve(bytes, pairs * kn_odd_pitch(rows + kn_gemm()->lanes), sizeof(uint32_t));
    plan->at.panel_words = kn_reserve(bytes, pairs, panel_bytes);
    if (plan->sums_type == KILNN_S32)
        plan->at.planes = kn_reserve(bytes, rows, panel_bytes);
}

// Pairs rows [first, first + count) of a, in runs of those that are adjacent.
static void pair_rows(const kn_product *p, int64_t first, int64_t count, uint32_t *words,
                      int64_t pitch) {
    for (int64_t row = 0, run; row < count; row += run) {
        const int64_t offset = kn_row(p->a_rows, first + row);
        run = p->a_rows.offsets ? 1 : count;
        while (row + run < count && p->a_rows.offsets[first + row + run] == offset + run)
            run++;
        kn_correlate()->pair_terms(p, false, offset, run, words + row, pitch);
    }
}

// The kernel for s16 takes no addend.
static void add_integers(const kn_gradient_work *work, kn_product words) {
    float *sums = words.c, *tile = (float *)(work->scratch + work->plan->at.planes);
    const int64_t step = words.c_rows.step;
    words.c = tile;
    words.c_rows.step = words.b_step;
    work->plan->words->multiply(&words);
    for (int64_t row = 0; row < words.rows; row++)
        kn_add_rows(KILNN_S32, sums + row * step, tile + row * words.b_step, 0, 1, words.columns);
}

void kn_multiply_in_words(const kn_gradient_work *work, const kn_product *p) {
    const kn_gradient_plan *plan = work->plan;
    uint32_t *a = (uint32_t *)(work->scratch + plan->at.row_words);
    uint32_t *b = (uint32_t *)(work->scratch + plan->at.panel_words);
    int64_t terms = 0;
    for (int64_t s = 0; s < p->segment_count; s++)
        terms += p->segments[s].count;
    kn_product words = {.a_data = a,
                        .a_rows.step = 2,
                        .b_data = b,
                        .segments = &(kn_segment){0, 0, kn_ceil_div(terms, 2)},
                        .segment_count = 1,
                        .c_rows = p->c_rows,
                        .finish = kn_no_finish()};
    words.finish.coding = kn_plain_coding(KILNN_F32);
    for (int64_t row = 0; row < p->rows; row += words.rows) {
        words.rows = kn_min(KN_STAGED_ROWS, p->rows - row);
        words.a_step = 2 * kn_odd_pitch(words.rows + (p->a_rows.offsets ? kn_gemm()->lanes : 0));
        pair_rows(p, row, words.rows, a, words.a_step / 2);
        for (int64_t column = 0; column < p->columns; column += words.columns) {
            words.columns = kn_min(kn_gemm()->panel_columns, p->columns - column);
            words.b_step = kn_round_up(words.columns, kn_gemm()->lanes);
            kn_correlate()->pair_terms(p, true, column, words.columns, b, words.b_step);
            words.c = p->c + row * p->c_rows.step + column;
            words.finish.addend = work->adds ? words.c : NULL;
            if (work->adds && plan->sums_type == KILNN_S32)
                add_integers(work, words);
            else
                plan->words->multiply(&words);
        }
    }
}
