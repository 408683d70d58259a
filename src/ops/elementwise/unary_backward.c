#include "kernels/map_gradient.h"
#include "kilnn/elementwise.h"
#include "ops/elementwise/tiles.h"
#include "ops/shared/functions.h"

#include <math.h>

static const char operation[] = "unary_backward";

enum {
    VALUES, // src or dst
    DST_GRAD,
    SRC_GRAD,
    OPERANDS
};

typedef struct backward_plan {
    kn_elementwise walk;
    float alpha, beta;
} backward_plan;

static void compute(kn_tile *tile) {
    const backward_plan *plan = (const backward_plan *)tile->plan;
    kn_map map = {tile->rows,
                  tile->count,
                  kn_tile_target(tile, SRC_GRAD),
                  kn_tile_read(tile, VALUES),
                  kn_tile_read(tile, DST_GRAD),
                  plan->alpha,
                  plan->beta};
    plan->walk.kernel(plan->walk.function, &map);
}

static bool follows_from_dst(const kilnn_unary_backward_args *args) {
    switch (args->function) {
    case KILNN_RELU:
    case KILNN_ELU:
        return args->alpha >= 0;
    case KILNN_CLAMP:
        return !args->passes_at_alpha && !args->passes_at_beta;
    case KILNN_SIGMOID:
    case KILNN_TANH:
    case KILNN_EXP:
    case KILNN_SQRT:
    case KILNN_RSQRT:
    case KILNN_RECIPROCAL:
        return true;
    default:
        return false;
    }
}

static kilnn_status check(const kilnn_unary_backward_args *args) {
    KN_TRY(kn_check_unary(operation, "args", (int32_t)args->function, args->alpha, args->beta));
    const bool has_dst = kn_is_given(&args->dst);
    if (has_dst == kn_is_given(&args->src))
        return KN_INVALID(operation, "src and dst are both %s, but exactly one must be given",
                          has_dst ? "given" : "missing");
    if (has_dst && !follows_from_dst(args))
        return KN_INVALID(operation,
                          "the derivative of function %d, with these parameters, does not follow "
                          "from dst: give src instead",
                          (int)args->function);
    const kilnn_tensor *values = has_dst ? &args->dst : &args->src;
    KN_TRY(kn_check_tensor(operation, has_dst ? "dst" : "src", values, KN_FLOATS));
    const kilnn_list shape = kn_shape_of(values);
    KN_TRY(kn_check_shaped(operation, "dst_grad", &args->dst_grad, KN_FLOATS, &shape));
    return kn_check_shaped(operation, "src_grad", &args->src_grad, KN_FLOATS, &shape);
}

kilnn_status kilnn_unary_backward_plan(const kilnn_unary_backward_args *args, kilnn_plan **plan) {
    KN_REQUIRE_POINTER(operation, args);
    KN_REQUIRE_POINTER(operation, plan);
    KN_TRY(check(args));
    kn_elementwise *walk;
    KN_TRY(kn_elementwise_new(operation, sizeof(backward_plan), OPERANDS, &walk));
    backward_plan *made = (backward_plan *)walk;
    const bool has_dst = kn_is_given(&args->dst), clamps = args->function == KILNN_CLAMP;
    walk->kernel = has_dst ? kn_gradient_kernels()->from_dst : kn_gradient_kernels()->from_src;
    walk->function = args->function;
    // The kernel's bounds are inclusive.
    made->alpha =
        clamps && !args->passes_at_alpha ? nextafterf(args->alpha, INFINITY) : args->alpha;
    made->beta = clamps && !args->passes_at_beta ? nextafterf(args->beta, -INFINITY) : args->beta;
    kn_plan_add(&walk->base, has_dst ? "dst" : "src", has_dst ? &args->dst : &args->src,
                KN_INPUT_IN_PLACE);
    kn_plan_add(&walk->base, "dst_grad", &args->dst_grad, KN_INPUT_IN_PLACE);
    walk->lead = kn_plan_add(&walk->base, "src_grad", &args->src_grad, KN_OUTPUT);
    walk->compute = compute;
    const bool is_relu = args->function == KILNN_RELU && args->alpha == 0;
    kn_elementwise_offer(walk,
                         is_relu  ? KN_NARROW_RELU_GRADIENT
                         : clamps ? KN_NARROW_CLAMP_GRADIENT
                                  : KN_NARROW_NONE,
                         (float[]){made->alpha, made->beta}, 2);
    return kn_elementwise_finish(walk, 0.1 + kn_unary_cycles(args->function), plan);
}

KN_DEFINE_CALL(unary_backward)
