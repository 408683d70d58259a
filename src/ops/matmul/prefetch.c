// Which operands of a matrix product the kernels fetch ahead. The hardware does so only for long
// runs, and tiles read short pieces of many rows.
#include "kernels/gemm.h"
#include "ops/matmul/plan.h"

enum {
    A = KN_MATMUL_A,
    B = KN_MATMUL_B
};
enum {
    LEAD_BYTES = 4096,   // in a linear read, enough to hide the way from memory
    SIDEWAYS_BYTES = 256 // in each row, from one panel to a later one
};

static bool outgrows_cache(const kn_matmul_plan *plan, int operand) {
    const kilnn_tensor *tensor = kn_plan_tensor(&plan->base, plan->slots[operand]);
    return kn_element_count(tensor) > 6 * kn_process.cpu.l2_bytes / kilnn_type_bits(tensor->type);
}

// Few rows fetch the terms that they are about to read.
static int64_t ahead_of_few_rows(const kn_matmul_plan *plan) {
    const int64_t step = plan->terms.strides[B], bytes = kn_abs(step) * (int64_t)sizeof(float);
    const int64_t least = KN_MATMUL_STREAMED_TERMS / (kn_has_thin_panels() ? 1 : 2);
    return step * kn_max(least, LEAD_BYTES / 2 / kn_max(bytes, 1));
}

// More rows fetch a later piece: the same columns' next terms or next matrix, or if those are too
// far off, the next columns.
static int64_t ahead_of_many_rows(const kn_matmul_plan *plan) {
    const int64_t size = sizeof(float), piece = plan->chunk * plan->unit_columns * size;
    const bool is_cut = plan->chunk < plan->terms.size;
    if (piece > kn_process.cpu.l2_bytes / 3 || (!is_cut && plan->first_row_axis == 0))
        return (plan->columns.size > plan->width ? SIDEWAYS_BYTES : LEAD_BYTES) / size;
    const int64_t step = is_cut ? plan->chunk * plan->terms.strides[B]
                                : plan->axes[plan->first_row_axis - 1].strides[B];
    return step * kn_ceil_div(LEAD_BYTES, piece);
}

static int64_t b_ahead(const kn_matmul_plan *plan, int64_t rows) {
    if (plan->method == KN_BY_DOTS)
        return plan->b_source == KN_B_IN_PLACE && rows > 2
                   ? kn_gemm()->lanes * plan->columns.strides[B]
                   : 0;
    if (plan->b_source == KN_B_IN_PLACE)
        return rows <= KN_MATMUL_FEW_ROWS ? ahead_of_few_rows(plan) : ahead_of_many_rows(plan);
    // More rows have the time to fetch the whole of the next panel, and one row reads several.
    const int64_t most_rows = kn_has_thin_panels() ? kn_gemm()->tile_rows : KN_MATMUL_FEW_ROWS;
    const bool is_needed = plan->b_source == KN_B_PACKED && rows > 1 && rows <= most_rows;
    return is_needed ? LEAD_BYTES / plan->packed.word_bytes : 0;
}

void kn_matmul_plan_prefetches(kn_matmul_plan *plan, int64_t rows) {
    if (plan->method == KN_BY_PAIRS || plan->terms.size == 0)
        return;
    if (plan->method != KN_BY_EXPANDING && outgrows_cache(plan, B))
        plan->b_ahead = b_ahead(plan, rows);
    plan->prefetches_a = !plan->copies_a && plan->terms.strides[A] == 1 && outgrows_cache(plan, A);
}
