// A channel shuffle is a transposition of the channels, seen as (groups, channels per group).
#include "kilnn/array.h"
#include "ops/shared/copy.h"

#include <inttypes.h>

enum {
    FROM,
    TO,
    OPERANDS
};

typedef struct shuffle_plan {
    kilnn_plan base;
    kn_copy copy;
} shuffle_plan;

typedef struct direction {
    const char *operation, *from, *to;
    bool undoes;
} direction;

static const direction forward = {"shuffle", "src", "dst", false};
static const direction backward = {"shuffle_backward", "dst_grad", "src_grad", true};

static void run_shuffle(const kn_run *run) {
    kn_copy_in_parallel(&((const shuffle_plan *)run->plan)->copy, run, run->data[TO],
                        run->data[FROM]);
}

static kilnn_status check_input(const direction *way, const kilnn_shuffle_args *args, int *axis) {
    KN_TRY(kn_check_tensor(way->operation, way->from, &args->src, KN_ANY_TYPE));
    KN_TRY(kn_check_one_axis(way->operation, &args->axis, 1, args->src.rank, axis));
    if (args->groups < 1 || args->src.shape[*axis] % args->groups != 0)
        return KN_INVALID(way->operation,
                          "groups is %" PRId64 ", but must be positive and divide the %" PRId64
                          " channels of %s",
                          args->groups, args->src.shape[*axis], way->from);
    return KILNN_OK;
}

static void prepare(shuffle_plan *plan, int axis, int64_t groups) {
    const kilnn_tensor *from = kn_plan_tensor(&plan->base, FROM),
                       *to = kn_plan_tensor(&plan->base, TO);
    const int64_t members = from->shape[axis] / groups;
    kn_nest nest;
    kn_nest_clear(&nest);
    for (int i = from->rank - 1; i >= 0; i--)
        if (i != axis)
            kn_nest_add(&nest, (kn_loop){from->shape[i], {to->strides[i], from->strides[i]}});
    kn_nest_add(&nest, (kn_loop){groups, {to->strides[axis], members * from->strides[axis]}});
    kn_nest_add(&nest, (kn_loop){members, {groups * to->strides[axis], from->strides[axis]}});
    kn_copy_prepare(&plan->copy, &nest, (int)kn_type_bytes(from->type));
    plan->base.kernel = kn_copy_name(&plan->copy);
    plan->base.cycles = 0.25 * (double)kn_element_count(from);
    plan->base.run = run_shuffle;
}

static kilnn_status plan_shuffle(const direction *way, const kilnn_shuffle_args *args,
                                 kilnn_plan **plan) {
    int axis;
    KN_TRY(check_input(way, args, &axis));
    KN_REQUIRE_POINTER(way->operation, plan);
    kilnn_list shape = kn_shape_of(&args->src);
    KN_TRY(kn_check_shaped(way->operation, way->to, &args->dst, KN_TYPE(args->src.type), &shape));
    kilnn_plan *base;
    KN_TRY(kn_plan_new(way->operation, sizeof(shuffle_plan), OPERANDS, &base));
    kn_plan_add(base, way->from, &args->src, KN_INPUT);
    kn_plan_add(base, way->to, &args->dst, KN_OUTPUT);
    if (!kn_plan_is_empty(base))
        prepare((shuffle_plan *)base, axis,
                way->undoes ? shape.values[axis] / args->groups : args->groups);
    return kn_plan_finish(base, plan);
}

kilnn_status kilnn_shuffle_shape(const kilnn_shuffle_args *args, kilnn_list *shape) {
    KN_REQUIRE_POINTER("shuffle", args);
    KN_REQUIRE_POINTER("shuffle", shape);
    int axis;
    KN_TRY(check_input(&forward, args, &axis));
    *shape = kn_shape_of(&args->src);
    return KILNN_OK;
}

kilnn_status kilnn_shuffle_plan(const kilnn_shuffle_args *args, kilnn_plan **plan) {
    KN_REQUIRE_POINTER("shuffle", args);
    return plan_shuffle(&forward, args, plan);
}

kilnn_status kilnn_shuffle_backward_plan(const kilnn_shuffle_backward_args *args,
                                         kilnn_plan **plan) {
    KN_REQUIRE_POINTER("shuffle_backward", args);
    kilnn_shuffle_args reversed = {args->dst_grad, args->src_grad, args->axis, args->groups};
    return plan_shuffle(&backward, &reversed, plan);
}

KN_DEFINE_CALL(shuffle)
KN_DEFINE_CALL(shuffle_backward)
