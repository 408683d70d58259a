// Global pooling as a reduction over the spatial axes.
#include "ops/pool/windows.h"
#include "ops/reduce/reduction.h"

enum {
    SRC,
    DST
};

typedef struct reducing_plan {
    kilnn_plan base;
    kn_reduction reduction;
} reducing_plan;

static void run_reduction(const kn_run *run) {
    kn_coded src = kn_coded_operand(run, SRC), dst = kn_coded_operand(run, DST);
    kn_cancel_shared_scale(&src.coding, &dst.coding);
    kn_reduction_run_coded(&((const reducing_plan *)run->plan)->reduction, run, dst, src);
}

kilnn_status kn_pool_reduction_plan(const kilnn_pool_args *args, kilnn_plan **result) {
    kilnn_plan *plan;
    KN_TRY(kn_plan_new("pool", sizeof(reducing_plan), 2, &plan));
    kn_plan_add(plan, "src", &args->src, KN_INPUT);
    kn_plan_add(plan, "dst", &args->dst, KN_OUTPUT);
    kn_reduction *reduction = &((reducing_plan *)plan)->reduction;
    kn_reduction_prepare(
        reduction, plan, args->kind == KILNN_POOL_MAX ? KILNN_REDUCE_MAX : KILNN_REDUCE_MEAN,
        kn_plan_tensor(plan, SRC), ~(KN_AXIS(0) | KN_AXIS(1)), kn_plan_tensor(plan, DST)->strides);
    reduction->dst_type = args->dst.type;
    plan->kernel = kn_reduction_name(reduction);
    plan->run = run_reduction;
    return kn_plan_finish(plan, result);
}
