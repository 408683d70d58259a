#include "kilnn/indexing.h"
#include "ops/array/values.h"
#include "ops/shared/recode.h"

enum {
    PIECE = 1024
};

typedef struct arange_plan {
    kilnn_plan base;
    double start, step;
    kn_element whole_start, whole_step;
} arange_plan;

static void arange_task(const kn_task_range *range, const void *context) {
    const arange_plan *plan = context;
    const kilnn_tensor *dst = kn_plan_tensor(&plan->base, 0);
    const bool are_floats = kn_is_in(dst->type, KN_FLOATS);
    for (int64_t first = range->begin; first < range->end; first += PIECE) {
        union {
            float floats[PIECE];
            uint64_t integers[PIECE];
        } piece;
        const int count = (int)kn_min(PIECE, range->end - first);
        for (int i = 0; are_floats && i < count; i++)
            piece.floats[i] = (float)(plan->start + ((double)first + i) * plan->step);
        for (int i = 0; !are_floats && i < count; i++)
            piece.integers[i] =
                plan->whole_start.bits64 + (uint64_t)(first + i) * plan->whole_step.bits64;
        kn_recode_line(count, kn_coded_at(kn_coded_operand(range->run, 0), first * dst->strides[0]),
                       dst->strides[0], kn_plain(&piece, are_floats ? KILNN_F32 : KILNN_S64), 1);
    }
}

static void run_arange(const kn_run *run) {
    kn_parallel(run, kn_plan_tensor(run->plan, 0)->shape[0], arange_task, run->plan);
}

kilnn_status kilnn_arange_plan(const kilnn_arange_args *args, kilnn_plan **plan) {
    KN_REQUIRE_POINTER("arange", args);
    KN_REQUIRE_POINTER("arange", plan);
    const kilnn_tensor *dst = &args->dst;
    KN_TRY(kn_check_tensor("arange", "dst", dst, KN_ANY_TYPE & ~KN_TYPE(KILNN_BOOL)));
    if (dst->rank != 1)
        return KN_INVALID("arange", "dst has shape %s, but must have one axis",
                          kn_shape_text(dst).text);
    const kilnn_type work = kn_is_in(dst->type, KN_FLOATS) ? KILNN_F32 : KILNN_S64;
    kn_element start, step;
    KN_TRY(kn_encode_scalar("arange", args->start, work, &start));
    KN_TRY(kn_encode_scalar("arange", args->step, work, &step));
    kilnn_plan *base;
    KN_TRY(kn_plan_new("arange", sizeof(arange_plan), 1, &base));
    kn_plan_add(base, "dst", dst, KN_OUTPUT);
    arange_plan *made = (arange_plan *)base;
    made->start = args->start.real + (double)args->start.integer;
    made->step = args->step.real + (double)args->step.integer;
    made->whole_start = start;
    made->whole_step = step;
    base->cycles = (double)dst->shape[0];
    base->kernel = "count";
    base->run = run_arange;
    return kn_plan_finish(base, plan);
}

KN_DEFINE_CALL(arange)
