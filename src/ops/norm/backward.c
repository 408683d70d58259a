// Checking and planning the gradients of a normalisation.
#include "ops/norm/engine.h"

enum {
    MAX_RUNS = 64,
    LEAST_RUN = 128 // terms in each of a run's totals, so that joining the runs costs little
};

static void plan_totals(kn_norm_plan *plan) {
    const int64_t count = kn_norm_scale_count(plan);
    const int64_t terms = kn_element_count(kn_plan_tensor(&plan->base, KN_NORM_SRC)) / count;
    // Slabs of the same samples have channels of their own, and so can share their totals.
    const bool shares_totals = !plan->scales_positions && plan->slab_samples == plan->samples.size;
    if (!shares_totals && plan->parts == 1) {
        int64_t runs = 2;
        while (2 * runs <= kn_min(terms / LEAST_RUN, MAX_RUNS))
            runs *= 2;
        plan->runs = kn_min(runs, plan->slabs);
    }
    plan->totals_count = shares_totals ? 1 : plan->runs;
    plan->totals_offset =
        kn_reserve(&plan->base.shared_bytes, plan->totals_count * count, 2 * sizeof(double));
    if (plan->scales_positions)
        plan->recent_offset =
            kn_reserve(&plan->base.thread_bytes, kn_round_up(count, 16), 2 * sizeof(float));
}

static void plan_work(kn_norm_plan *plan, const kn_norm_problem *problem) {
    const bool gates = kn_norm_has(plan, KN_NORM_DST) || kn_norm_has(plan, KN_NORM_ADDEND_GRAD);
    kn_norm_choose_blocks(plan, problem, gates, true);
    if (gates)
        plan->gated_offset = kn_norm_reserve_tile(plan);
    plan->takes_whole_rows = !gates && plan->parts == 1 && kn_norm_has(plan, KN_NORM_SRC_GRAD) &&
                             kn_norm_choose_whole_rows(plan);
    plan->runs = plan->takes_whole_rows ? kn_min(plan->slabs, MAX_RUNS) : plan->slabs;
    if (kn_norm_has(plan, KN_NORM_SCALE_GRAD) || kn_norm_has(plan, KN_NORM_SHIFT_GRAD))
        plan_totals(plan);
}

kilnn_status kilnn_norm_backward_plan(const kilnn_norm_backward_args *args, kilnn_plan **plan) {
    KN_REQUIRE_POINTER("norm_backward", args);
    KN_REQUIRE_POINTER("norm_backward", plan);
    kn_norm_problem problem = {.operation = "norm_backward",
                               .kind = args->kind,
                               .inner_axes = args->inner_axes,
                               .groups = args->groups,
                               .epsilon = args->epsilon,
                               .is_backward = true,
                               .uses_given_statistics = args->uses_given_statistics,
                               .tensors = {
                                   [KN_NORM_SRC] = &args->src,
                                   [KN_NORM_DST] = &args->relu_dst,
                                   [KN_NORM_DST_GRAD] = &args->dst_grad,
                                   [KN_NORM_SRC_GRAD] = &args->src_grad,
                                   [KN_NORM_ADDEND_GRAD] = &args->addend_grad,
                                   [KN_NORM_MEAN] = &args->mean,
                                   [KN_NORM_VARIANCE] = &args->variance,
                                   [KN_NORM_INVERSE_DEVIATION] = &args->inverse_deviation,
                                   [KN_NORM_SCALE] = &args->scale,
                                   [KN_NORM_SCALE_GRAD] = &args->scale_grad,
                                   [KN_NORM_SHIFT_GRAD] = &args->shift_grad,
                               }};
    KN_TRY(kn_norm_check_src(&problem));
    KN_TRY(kn_norm_check_operands(&problem));
    kn_norm_plan *norm;
    KN_TRY(kn_norm_new(&problem, 0, &norm));
    norm->base.run = kn_norm_run_backward;
    if (kn_element_count(&args->src))
        plan_work(norm, &problem);
    return kn_plan_finish(&norm->base, plan);
}

KN_DEFINE_CALL(norm_backward)
