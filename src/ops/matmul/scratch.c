// What a matrix product keeps in each thread's scratch space.
#include "kernels/expand.h"
#include "kernels/gemm.h"
#include "ops/matmul/plan.h"

enum {
    B = KN_MATMUL_B
};

static void reserve_for_b(kn_matmul_plan *plan) {
    int64_t *bytes = &plan->base.thread_bytes;
    const int64_t columns = plan->takes_whole_units ? kn_odd_pitch(plan->sums_pitch)
                                                    : kn_min(plan->sums_pitch, plan->width);
    // The room beyond the terms is for their padding, and the column sums of bytes.
    const int64_t column_bytes =
        (kn_odd_pitch(plan->chunk) * kilnn_type_bits(plan->b.staged)) / 8 + 4;
    if (plan->method == KN_BY_WORDS && plan->products_at_once > 1)
        plan->at.b = kn_reserve(bytes, KN_MATMUL_JOINED_BYTES + columns * 4, 1);
    else if (plan->b_source == KN_B_COPIED)
        plan->at.b = kn_reserve(bytes, kn_matmul_uses_dots(plan) ? plan->unit_columns : columns,
                                column_bytes);
    if (plan->method == KN_BY_WORDS && plan->b_source == KN_B_COPIED &&
        plan->columns.strides[B] != 1 && plan->terms.strides[B] != 1)
        plan->at.b_rows = kn_reserve(bytes, columns, column_bytes);
    if (plan->method != KN_BY_EXPANDING)
        return;
    plan->at.expanded = kn_reserve(bytes, plan->chunk * plan->width, sizeof(float));
    if (kn_is_in(plan->b.given, KN_FLOATS))
        return;
    const int64_t groups = kn_ceil_div(plan->chunk, plan->group_terms) + 1,
                  listed = kn_max(groups * plan->sums_pitch, KN_MOST_EXPANDED_COLUMNS);
    plan->at.scales = kn_reserve(bytes, listed, sizeof(float));
    plan->at.zero_points = kn_reserve(bytes, listed, sizeof(float));
    if (plan->expands_zero_points)
        plan->at.spare_parameters = kn_reserve(
            bytes, kn_round_up(groups, kn_gemm()->lanes) * plan->sums_pitch, sizeof(float));
}

void kn_matmul_reserve_scratch(kn_matmul_plan *plan) {
    int64_t sizes[KILNN_MAX_RANK], *bytes = &plan->base.thread_bytes;
    const int64_t rows = kn_tiling_largest(&plan->tiling, sizes), tile = rows * plan->unit_columns;
    if (plan->tiling.rank - plan->first_row_axis > 1)
        plan->at.rows = kn_reserve(bytes, 2 * rows, sizeof(int64_t));
    if (plan->copies_a || plan->copies_end_of_a)
        plan->at.a = kn_reserve(bytes, rows, plan->a_pitch * kn_staged_a_bytes(plan));
    if (plan->method == KN_BY_PAIRS)
        plan->at.a = kn_reserve(bytes, rows * kn_ceil_div(plan->terms.size, plan->chunk),
                                plan->a_pitch * kn_staged_a_bytes(plan));
    reserve_for_b(plan);
    if (plan->chunk < plan->terms.size || plan->method == KN_BY_EXPANDING)
        plan->at.sums = kn_reserve(bytes, rows * plan->sums_pitch, sizeof(float));
    if (plan->method == KN_BY_WORDS && kn_is_in(plan->b.given, KN_BYTES))
        plan->at.starts = kn_reserve(
            bytes, kn_max(plan->lists_zero_points ? rows * plan->width : 0, plan->sums_pitch),
            sizeof(int32_t));
    if (!plan->tail.writes_dst) {
        plan->at.tile = kn_reserve(bytes, tile, sizeof(float));
        kn_tail_reserve(&plan->tail, &plan->base, tile);
    }
}
