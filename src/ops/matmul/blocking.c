// How a matrix product is cut up, and which operands are copied on the way.
#include "kernels/gemm.h"
#include "ops/matmul/plan.h"
#include "ops/shared/packed.h"

enum {
    C = KN_MATMUL_C,
    A = KN_MATMUL_A,
    B = KN_MATMUL_B
};
enum {
    LEAST_ROWS = 64,
    MOST_ROWS = 512,
    FEW_ROWS = 12,       // so few that the time goes into reading b
    COPYING_ROWS = 128,  // up to these, b is read where it is: a copy would not be repaid
    NEARBY_FLOATS = 8192 // an operand within this span stays in cache, whatever its strides
};

bool kn_matmul_is_narrow(int64_t columns, int64_t terms) {
    return columns <= kn_gemm()->lanes / 4 && terms >= 2 * kn_gemm()->lanes * columns;
}

static void swap_operands(kn_matmul_axis *axis) {
    int64_t a = axis->strides[A];
    axis->strides[A] = axis->strides[B];
    axis->strides[B] = a;
}

// Vectors run along m if src is contiguous that way, and n is short or dst is transposed too.
static void choose_columns(kn_matmul_plan *plan, kn_matmul_axis *axes, int count, bool is_packed) {
    kn_matmul_axis *m = &axes[count - 2], *n = &axes[count - 1];
    bool n_is_short = n->size < kn_gemm()->lanes && m->size > n->size;
    if (!is_packed && m->strides[A] == 1 && (n_is_short || m->strides[C] == 1)) {
        for (int i = 0; i < count; i++)
            swap_operands(&axes[i]);
        swap_operands(&plan->terms);
        int slot = plan->slots[A];
        plan->slots[A] = plan->slots[B];
        plan->slots[B] = slot;
        kn_matmul_axis rows = *n;
        *n = *m;
        *m = rows;
    }
    plan->columns = *n;
}

// Returns the number of rows in one product.
static int64_t sort_axes(kn_matmul_plan *plan, const kn_matmul_axis *axes, int count) {
    int64_t rows = 1;
    for (int is_row = 0; is_row < 2; is_row++) {
        plan->first_row_axis = plan->tiling.rank;
        for (int i = 0; i < count; i++) {
            if (axes[i].size == 1 || (axes[i].strides[B] == 0) != is_row)
                continue;
            plan->axes[plan->tiling.rank] = axes[i];
            kn_tiling_add(&plan->tiling, axes[i].size, 1);
            rows *= is_row ? axes[i].size : 1;
        }
    }
    return rows;
}

static bool is_spread_out(const kn_matmul_plan *plan, int operand) {
    return kn_abs(plan->terms.strides[operand]) * (plan->terms.size - 1) > NEARBY_FLOATS;
}

static void block_dots(kn_matmul_plan *plan, bool is_packed) {
    if (is_packed) {
        plan->terms.strides[B] = 1;
        plan->columns.strides[B] = plan->terms.size;
    }
    plan->b_source = plan->terms.strides[B] == 1 ? KN_B_IN_PLACE : KN_B_COPIED;
    plan->copies_a = plan->terms.strides[A] != 1;
    plan->unit_columns = kn_gemm()->panel_columns;
    plan->chunk = plan->terms.size;
}

// A transposed a gives each tile a few neighbours from many lines, which the next tiles use too,
// unless those lines fall into the same cache sets.
static bool suits_tiles(const kn_matmul_plan *plan, int64_t rows) {
    return rows > 1 && plan->axes[plan->tiling.rank - 1].strides[A] == 1 &&
           plan->terms.strides[A] % 512 != 0;
}

// Whether the rows of one panel of b lie far apart.
static bool b_is_wide(const kn_matmul_plan *plan) {
    return is_spread_out(plan, B) && kn_abs(plan->terms.strides[B]) > kn_gemm()->panel_columns;
}

static kn_b_source source_of_plain_b(const kn_matmul_plan *plan, int64_t rows) {
    const int64_t terms = plan->terms.size;
    const bool is_row_major =
        plan->columns.strides[B] == 1 || plan->columns.size == 1 || terms == 0;
    // Narrow panels take one line from each row, which is slow unless the lines are near at hand.
    const bool is_far =
        kn_gemm()->panel_columns < 64 && terms * plan->columns.size > kn_process.cpu.l2_bytes / 2;
    const bool repays_copy =
        b_is_wide(plan) && rows > (plan->copies_a || is_far ? FEW_ROWS : COPYING_ROWS);
    return is_row_major && !repays_copy ? KN_B_IN_PLACE : KN_B_COPIED;
}

static void set_blocks(kn_matmul_plan *plan, int64_t columns, int64_t most_terms) {
    const int64_t terms = plan->terms.size;
    plan->unit_columns = columns;
    plan->chunk = terms ? kn_ceil_div(terms, kn_ceil_div(terms, most_terms)) : 0;
}

static void block_gemm(kn_matmul_plan *plan, bool is_packed, int64_t rows) {
    enum {
        COPIED_TERMS = 256, // of a, so that its copy stays in cache
        WIDE_TERMS = 512,   // of a wide b in place, each of which is on a page of its own
        // With few rows, a wide b is read in a few long runs, which the hardware's prefetchers
        // follow.
        STREAMED_TERMS = 16,
        STREAMED_COLUMNS = 512
    };
    const int64_t width = kn_gemm()->panel_columns;
    plan->copies_a =
        kn_abs(plan->terms.strides[A]) > 1 && is_spread_out(plan, A) && !suits_tiles(plan, rows);
    plan->b_source = is_packed ? KN_B_PACKED : source_of_plain_b(plan, rows);
    const int64_t columns =
        plan->copies_a || rows == 1 || !is_spread_out(plan, B) ? 4 * width : width;
    const int64_t terms = plan->copies_a
                              ? COPIED_TERMS
                              : kn_process.cpu.l2_bytes / 4 / (width * (int64_t)sizeof(float));
    if (plan->b_source != KN_B_IN_PLACE || !b_is_wide(plan))
        set_blocks(plan, columns, terms);
    else if (rows > FEW_ROWS)
        set_blocks(plan, columns, kn_min(terms, WIDE_TERMS));
    else
        set_blocks(plan, STREAMED_COLUMNS, STREAMED_TERMS);
}

static int64_t rows_per_tile(const kn_matmul_plan *plan) {
    int64_t fitting =
        kn_process.cpu.l2_bytes / 3 / (int64_t)sizeof(float) / kn_max(plan->terms.size, 1);
    if (plan->uses_dots)
        return kn_clamp(fitting, plan->copies_a ? 4 : LEAST_ROWS, MOST_ROWS);
    if (plan->copies_a)
        return MOST_ROWS / 2;
    return plan->b_source == KN_B_COPIED ? MOST_ROWS : kn_clamp(fitting, LEAST_ROWS, MOST_ROWS);
}

static void reserve_scratch(kn_matmul_plan *plan) {
    int64_t sizes[KILNN_MAX_RANK], *bytes = &plan->base.thread_bytes;
    const int64_t rows = kn_tiling_largest(&plan->tiling, sizes), tile = rows * plan->unit_columns;
    const int64_t pitch = kn_odd_pitch(plan->chunk);
    if (plan->tiling.rank - plan->first_row_axis > 1)
        plan->at.rows = kn_reserve(bytes, 2 * rows, sizeof(int64_t));
    if (plan->copies_a)
        plan->at.a = kn_reserve(bytes, rows, pitch * (int64_t)sizeof(float));
    if (plan->b_source == KN_B_COPIED)
        plan->at.b = kn_reserve(bytes, kn_min(plan->unit_columns, kn_gemm()->panel_columns),
                                pitch * (int64_t)sizeof(float));
    if (plan->chunk < plan->terms.size)
        plan->at.sums = kn_reserve(bytes, tile, sizeof(float));
    if (!plan->tail.writes_dst) {
        plan->at.tile = kn_reserve(bytes, tile, sizeof(float));
        kn_tail_reserve(&plan->tail, &plan->base, tile);
    }
}

static double estimate_cycles(const kn_matmul_plan *plan, int64_t rows) {
    const kilnn_tensor *dst = kn_plan_tensor(&plan->base, plan->slots[C]);
    const int64_t lanes = kn_gemm()->lanes, columns = plan->columns.size;
    double all_rows = (double)kn_element_count(dst) / (double)columns,
           terms = (double)plan->terms.size;
    double vectors =
        plan->uses_dots ? (double)columns / (double)lanes : (double)kn_ceil_div(columns, lanes);
    // With few rows or columns the time goes into reading the other operand.
    return all_rows * (terms * (vectors * (0.5 + 2.0 / (double)rows) + 0.1) + 8);
}

void kn_matmul_block(kn_matmul_plan *plan, kn_matmul_axis *axes, int count) {
    const kilnn_tensor *weights = kn_plan_tensor(&plan->base, plan->slots[B]);
    const bool is_packed = weights->packing != 0;
    // Without terms the operands are empty, and their strides lead nowhere.
    for (int i = 0; i < count && plan->terms.size == 0; i++)
        axes[i].strides[A] = axes[i].strides[B] = 0;
    choose_columns(plan, axes, count, is_packed);
    const int64_t rows = sort_axes(plan, axes, count - 1), terms = plan->terms.size;
    const bool is_transposed = plan->terms.strides[B] == 1 && plan->columns.strides[B] != 1;
    plan->uses_dots = is_packed ? kn_packing_of(weights).width == 1
                                : kn_matmul_is_narrow(plan->columns.size, terms) ||
                                      (is_transposed && rows <= FEW_ROWS && terms >= 8 * rows + 16);
    if (plan->uses_dots)
        block_dots(plan, is_packed);
    else
        block_gemm(plan, is_packed && terms > 0, rows);
    plan->unit_columns = kn_min(plan->unit_columns, plan->columns.size);
    kn_tiling_limit(&plan->tiling, rows_per_tile(plan), NULL);

    kn_tail_fuse(&plan->tail, &plan->base, plan->columns.dst_axis,
                 plan->columns.strides[C] == 1 || plan->columns.size == 1);
    plan->base.cycles = estimate_cycles(plan, rows);
    reserve_scratch(plan);
    plan->base.kernel = plan->uses_dots ? "dot" : "gemm";
    plan->base.flushes_denormals = true;
    plan->base.run = kn_matmul_run;
}
