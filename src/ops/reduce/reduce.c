// kilnn_reduce: its checks and its plan.
#include "ops/reduce/layout.h"

#include <inttypes.h>
#include <math.h>

#define INTEGERS (KN_TYPE(KILNN_S32) | KN_TYPE(KILNN_S64))
#define REALS (KN_FLOATS | KN_BYTES | KN_SCALED)

enum {
    SRC,
    DST,
    OPERANDS
};

typedef struct reduce_plan {
    kilnn_plan base;
    kn_reduction reduction;
} reduce_plan;

static void run_reduce(const kn_run *run) {
    const reduce_plan *plan = (const reduce_plan *)run->plan;
    kn_reduction_run_coded(&plan->reduction, run, kn_coded_operand(run, DST),
                           kn_coded_operand(run, SRC));
}

static kilnn_status check_kind(const kilnn_reduce_args *args) {
    if (args->kind < KILNN_REDUCE_SUM || args->kind > KILNN_REDUCE_POWER_SUM_FLOORED)
        return KN_INVALID("reduce", "kind is %d, which is not a kilnn_reduce_kind",
                          (int)args->kind);
    if (!kn_takes_power(args->kind))
        return KILNN_OK;
    if (!(args->p > 0))
        return KN_INVALID("reduce", "p is %g, but must be above 0", args->p);
    if (!(args->epsilon >= 0) || isinf(args->epsilon))
        return KN_INVALID("reduce", "epsilon is %g, but must be finite and 0 or more",
                          args->epsilon);
    return KILNN_OK;
}

static kilnn_status check_axes(const kilnn_reduce_args *args, unsigned *axes) {
    const kilnn_list *list = &args->axes;
    if (list->count < 0 || list->count > args->src.rank)
        return KN_INVALID("reduce", "axes has %d %s, but src has shape %s", list->count,
                          kn_plural(list->count, "value", "values"),
                          kn_shape_text(&args->src).text);
    *axes = list->count == 0 && !args->exact_axes ? ~0U : 0;
    for (int i = 0; i < list->count; i++) {
        int axis;
        KN_TRY(kn_check_axis("reduce", "axes", list->values[i], args->src.rank, &axis));
        if (*axes & KN_AXIS(axis))
            return KN_INVALID("reduce", "axes is %s, which names axis %d twice",
                              kn_values_text(list->count, list->values).text, axis);
        *axes |= KN_AXIS(axis);
    }
    return KILNN_OK;
}

static int64_t count_terms(const kilnn_tensor *src, unsigned axes) {
    int64_t terms = 1;
    for (int axis = 0; axis < src->rank; axis++)
        terms *= axes & KN_AXIS(axis) ? src->shape[axis] : 1;
    return terms;
}

static bool is_extreme(kilnn_reduce_kind kind) {
    return kind == KILNN_REDUCE_MIN || kind == KILNN_REDUCE_MAX;
}

static kilnn_status check_src(const kilnn_reduce_args *args, unsigned *axes, kilnn_list *shape) {
    KN_REQUIRE_POINTER("reduce", args);
    KN_REQUIRE_POINTER("reduce", shape);
    const kilnn_tensor *src = &args->src;
    KN_TRY(check_kind(args));
    KN_TRY(kn_check_tensor("reduce", "src", src, REALS | KN_WHOLE_TERMS));
    if (kn_is_in(src->type, KN_WHOLE_TERMS))
        KN_TRY(kn_check_tensor("reduce", "src", src, KN_WHOLE_TERMS));
    KN_TRY(check_axes(args, axes));
    const bool needs_terms =
        kn_finds_place(args->kind) || (is_extreme(args->kind) && !args->empty_gives_identity);
    if (needs_terms && count_terms(src, *axes) == 0)
        return KN_INVALID(
            "reduce", "src has shape %s, but a reduced axis of size 0 has no minimum or maximum%s",
            kn_shape_text(src).text, is_extreme(args->kind) ? " without empty_gives_identity" : "");
    *shape = KILNN_EMPTY_LIST;
    for (int axis = 0; axis < src->rank; axis++)
        if (!(*axes & KN_AXIS(axis)) || args->keep_axes)
            shape->values[shape->count++] = *axes & KN_AXIS(axis) ? 1 : src->shape[axis];
    return KILNN_OK;
}

static kilnn_status check_dst(const kilnn_reduce_args *args, unsigned axes,
                              const kilnn_list *shape) {
    unsigned types = REALS | (kn_is_in(args->src.type, KN_BYTES) ? KN_TYPE(KILNN_S32) : 0);
    if (is_extreme(args->kind) && kn_is_in(args->src.type, KN_WHOLE_TERMS))
        types = KN_TYPE(args->src.type);
    else if (kn_finds_place(args->kind) || kn_folds_integers(args->kind, args->src.type))
        types = INTEGERS;
    KN_TRY(kn_check_shaped("reduce", "dst", &args->dst, types, shape));
    const int64_t last = count_terms(&args->src, axes) - 1;
    if (kn_finds_place(args->kind) && args->dst.type == KILNN_S32 && last > INT32_MAX)
        return KN_INVALID("reduce", "dst has type s32, but must be s64 for places up to %" PRId64,
                          last);
    return KILNN_OK;
}

kilnn_status kilnn_reduce_shape(const kilnn_reduce_args *args, kilnn_list *shape) {
    unsigned axes;
    return check_src(args, &axes, shape);
}

static void prepare(reduce_plan *plan, const kilnn_reduce_args *args, unsigned axes) {
    kilnn_plan *base = &plan->base;
    const int64_t *stride = kn_plan_tensor(base, DST)->strides;
    int64_t dst_strides[KILNN_MAX_RANK] = {0};
    for (int axis = 0; axis < args->src.rank; axis++)
        if (!(axes & KN_AXIS(axis)) || args->keep_axes)
            dst_strides[axis] = *stride++;
    kn_reduction *reduction = &plan->reduction;
    kn_reduction_prepare(reduction, base, args->kind, &args->src, axes, dst_strides);
    reduction->dst_type = args->dst.type;
    reduction->p = args->p;
    reduction->epsilon = args->epsilon;
    reduction->last_place = args->last_place;
    base->kernel = kn_reduction_name(reduction);
    base->run = run_reduce;
}

kilnn_status kilnn_reduce_plan(const kilnn_reduce_args *args, kilnn_plan **plan) {
    unsigned axes;
    kilnn_list shape;
    KN_TRY(check_src(args, &axes, &shape));
    KN_REQUIRE_POINTER("reduce", plan);
    KN_TRY(check_dst(args, axes, &shape));
    kilnn_plan *base;
    KN_TRY(kn_plan_new("reduce", sizeof(reduce_plan), OPERANDS, &base));
    kn_plan_add(base, "src", &args->src, KN_INPUT);
    kn_plan_add(base, "dst", &args->dst, KN_OUTPUT);
    if (!kn_plan_is_empty(base))
        prepare((reduce_plan *)base, args, axes);
    return kn_plan_finish(base, plan);
}

KN_DEFINE_CALL(reduce)
