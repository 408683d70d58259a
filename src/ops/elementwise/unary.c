#include "kernels/map_integer.h"
#include "kilnn/elementwise.h"
#include "ops/elementwise/rules.h"
#include "ops/elementwise/tiles.h"
#include "ops/shared/functions.h"

#include <math.h>

enum {
    SRC,
    DST,
    OPERANDS
};

typedef struct unary_plan {
    kn_elementwise walk;
    float alpha, beta;
} unary_plan;

static void compute_floats(kn_tile *tile) {
    const unary_plan *plan = (const unary_plan *)tile->plan;
    kn_map map = {tile->rows,  tile->count, kn_tile_target(tile, DST), kn_tile_read(tile, SRC), {0},
                  plan->alpha, plan->beta};
    kn_map_kernels()->unary(plan->walk.function, &map);
}

static int64_t saturated(float bound) {
    if (fabsf(bound) < 0x1p63F)
        return (int64_t)bound;
    return bound < 0 ? INT64_MIN : INT64_MAX;
}

static void compute_integers(kn_tile *tile) {
    const unary_plan *plan = (const unary_plan *)tile->plan;
    kn_integer_kernels()->unary(plan->walk.function, kn_integers(kn_tile_target(tile, DST)),
                                kn_integers(kn_tile_read(tile, SRC)), tile->count,
                                saturated(plan->alpha), saturated(plan->beta));
}

static void negate_bools(kn_tile *tile) {
    const uint8_t *src = kn_bytes(kn_tile_read(tile, SRC));
    kn_integer_kernels()->logic((const int64_t[]){1, 0, 0, 0}, kn_bytes(kn_tile_target(tile, DST)),
                                src, src, tile->count);
}

static kn_narrow_formula narrow_formula(kilnn_unary_function function) {
    static const kn_narrow_formula formulas[KILNN_IS_INFINITE + 1] = {
        [KILNN_CLAMP] = KN_NARROW_CLAMP,
        [KILNN_HARD_SWISH] = KN_NARROW_HARD_SWISH,
        [KILNN_SQRT] = KN_NARROW_SQRT};
    return formulas[function];
}

static kilnn_status check_stays_whole(const kilnn_unary_args *args) {
    const bool has_whole_bounds =
        floorf(args->alpha) == args->alpha && floorf(args->beta) == args->beta;
    if (args->function >= KILNN_SQUARE || (args->function == KILNN_RELU && args->alpha == 0) ||
        (args->function == KILNN_CLAMP && has_whole_bounds))
        return KILNN_OK;
    return KN_UNSUPPORTED("unary",
                          "dst has type %s, but must be a float such as f32, or have a scale: "
                          "function %d with alpha %g and beta %g "
                          "is not one of those for integers",
                          kilnn_type_name(args->dst.type), (int)args->function, args->alpha,
                          args->beta);
}

kilnn_status kilnn_unary_shape(const kilnn_unary_args *args, kilnn_list *shape) {
    KN_REQUIRE_POINTER("unary", args);
    KN_REQUIRE_POINTER("unary", shape);
    KN_TRY(kn_check_unary("unary", "args", (int32_t)args->function, args->alpha, args->beta));
    KN_TRY(kn_check_tensor("unary", "src", &args->src, KN_NUMBER_TYPES));
    *shape = kn_shape_of(&args->src);
    return KILNN_OK;
}

kilnn_status kilnn_unary_plan(const kilnn_unary_args *args, kilnn_plan **plan) {
    kilnn_list shape;
    KN_TRY(kilnn_unary_shape(args, &shape));
    KN_REQUIRE_POINTER("unary", plan);
    KN_TRY(kn_check_shaped("unary", "dst", &args->dst, KN_NUMBER_TYPES, &shape));
    kilnn_type work;
    KN_TRY(kn_choose_work_type("unary", &args->src, &args->src, &args->dst,
                               args->function >= KILNN_NOT, &work));
    if (work != KILNN_F32)
        KN_TRY(check_stays_whole(args));
    kn_elementwise *walk;
    KN_TRY(kn_elementwise_new("unary", sizeof(unary_plan), OPERANDS, &walk));
    unary_plan *made = (unary_plan *)walk;
    walk->function = args->function;
    made->alpha = args->alpha;
    made->beta = args->beta;
    if (args->function == KILNN_RELU && args->alpha == 0) { // a clamp takes fewer instructions
        walk->function = KILNN_CLAMP;
        made->beta = INFINITY;
    }
    kn_plan_add(&walk->base, "src", &args->src, KN_INPUT_IN_PLACE);
    walk->lead = kn_plan_add(&walk->base, "dst", &args->dst, KN_OUTPUT);
    walk->work_type = work;
    walk->kernel = kn_map_kernels()->unary;
    walk->compute = work == KILNN_F32 ? compute_floats : compute_integers;
    if (work != KILNN_F32 && !kn_is_scaled(&args->dst) && args->function == KILNN_NOT &&
        args->src.type == KILNN_BOOL && args->dst.type == KILNN_BOOL) {
        walk->work_type = KILNN_BOOL;
        walk->compute = negate_bools;
    }
    kn_elementwise_offer(walk, narrow_formula(walk->function), (float[]){made->alpha, made->beta},
                         2);
    return kn_elementwise_finish(walk, kn_unary_cycles(args->function), plan);
}

KN_DEFINE_CALL(unary)
