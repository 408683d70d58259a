// The rest of a matrix product's plan, once it has its method and its blocks.
#include "kernels/gemm.h"
#include "ops/matmul/plan.h"

enum {
    REPEATED_PRODUCTS = 16 // few enough to stay in cache from one size of tile to the next
};

// Small products of f32 spend as long between the kernel's calls as in them.
static bool repeats_products(const kn_matmul_plan *plan, int64_t rows) {
    enum {
        MOST_STEPS = 2048 // multiply-adds of vectors
    };
    const int64_t columns = plan->columns.size, terms = plan->terms.size;
    return plan->method == KN_BY_GEMM && plan->first_row_axis > 0 &&
           plan->b_source == KN_B_IN_PLACE && !plan->splits_row && plan->chunk == terms &&
           (rows > KN_GEMM_FLAT_ROWS || columns <= plan->width) && !plan->prefetches_a &&
           kn_saturating_mul(rows * terms, kn_ceil_div(columns, kn_gemm()->lanes)) <= MOST_STEPS;
}

static double estimate_cycles(const kn_matmul_plan *plan, int64_t rows) {
    const kilnn_tensor *dst = kn_plan_tensor(&plan->base, plan->slots[KN_MATMUL_C]);
    const int64_t lanes = kn_gemm()->lanes, columns = plan->columns.size;
    double all_rows = (double)kn_element_count(dst) / (double)columns,
           terms = (double)plan->terms.size * (plan->words ? plan->words->cycles / plan->depth : 1);
    double vectors = kn_matmul_uses_dots(plan) ? (double)columns / (double)lanes
                                               : (double)kn_ceil_div(columns, lanes);
    // With few rows or columns the time goes into reading the other operand.
    const double ending = (double)kn_ceil_div(columns, lanes) * (plan->tail.activates ? 10 : 2) + 6;
    return all_rows * (terms * (vectors * (0.5 + 2.0 / (double)rows) + 0.1) + ending);
}

static void fuse_tail(kn_matmul_plan *plan) {
    const bool has_integer_sums = !kn_is_in(plan->a.given, KN_FLOATS);
    if (plan->method == KN_BY_NARROW_DOTS) {
        plan->tail.stores = has_integer_sums ? KN_STORES_SUMS : KN_STORES_F32;
        return;
    }
    if (plan->method == KN_BY_WORDS)
        plan->tail.stores = !has_integer_sums            ? KN_STORES_FLOATS
                            : plan->b.given == KILNN_S16 ? KN_STORES_SUMS
                                                         : KN_STORES_BYTES;
    plan->tail.kernels_activate = true;
    kn_tail_fuse(&plan->tail, &plan->base, plan->columns.dst_axis,
                 plan->columns.strides[KN_MATMUL_C] == 1 || plan->columns.size == 1);
}

static const char *kernel_name(const kn_matmul_plan *plan) {
    if (plan->method == KN_BY_WORDS)
        return plan->b.given == KILNN_BF16  ? "gemm_bf16"
               : plan->b.given == KILNN_S16 ? "gemm_int16"
                                            : "gemm_int8";
    return plan->method == KN_BY_GEMM          ? "gemm"
           : plan->method == KN_BY_PAIRS       ? "gemm_paired"
           : plan->method == KN_BY_DOTS        ? "dot"
           : plan->method == KN_BY_NARROW_DOTS ? "narrow_dot"
           : plan->expands_to_words            ? "expand_bf16"
                                               : "expand";
}

void kn_matmul_finish(kn_matmul_plan *plan, int64_t rows) {
    fuse_tail(plan);
    kn_matmul_plan_prefetches(plan, rows);
    if (repeats_products(plan, rows))
        plan->products_at_once = REPEATED_PRODUCTS;
    plan->base.cycles = estimate_cycles(plan, rows);
    kn_matmul_reserve_scratch(plan);
    plan->base.kernel = kernel_name(plan);
    plan->base.flushes_denormals = true;
    plan->base.run = kn_matmul_run;
}
