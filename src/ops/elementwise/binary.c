#include "kernels/map_integer.h"
#include "kilnn/elementwise.h"
#include "ops/elementwise/rules.h"
#include "ops/elementwise/tiles.h"
#include "ops/shared/functions.h"
#include "ops/shared/tail.h"

enum {
    A,
    B,
    DST,
    OPERANDS
};

typedef struct binary_plan {
    kn_elementwise walk;
    kilnn_binary_function function;
    bool has_one_exponent;
    int64_t truths[4]; // the function of bools, as a table
    kn_tail tail;
} binary_plan;

// Only the last step writes dst, since any step may read it.
static void compute_floats(kn_tile *tile) {
    const binary_plan *plan = (const binary_plan *)tile->plan;
    const kn_lines dst = kn_tile_target(tile, DST);
    const kn_tail *tail = &plan->tail;
    kn_map map = {tile->rows,
                  tile->count,
                  plan->walk.needs_spare ? kn_tile_spare(tile) : dst,
                  kn_tile_read(tile, A),
                  kn_tile_read(tile, B),
                  tail->low,
                  tail->high};
    if (tail->clamps) {
        kn_map_kernels()->add_clamped(&map);
    } else if (plan->has_one_exponent) { // squares, roots and the like need no logarithm
        map.alpha = 1;
        map.beta = *map.b.data;
        kn_map_kernels()->unary(KILNN_SCALED_POWER, &map);
    } else {
        kn_map_kernels()->binary(plan->function, &map);
    }
    for (int i = tail->fused_count; i < tail->count; i++) {
        const kn_tail_step *step = &tail->steps[i];
        map.a = map.dst;
        if (step->slot != KN_NO_SLOT)
            map.b = kn_tile_read(tile, step->slot);
        if (i == tail->count - 1)
            map.dst = dst;
        map.alpha = step->alpha;
        map.beta = step->beta;
        kn_apply_step(step->kind, step->function, &map);
    }
}

static void compute_integers(kn_tile *tile) {
    const binary_plan *plan = (const binary_plan *)tile->plan;
    kn_integer_kernels()->binary(plan->function, kn_integers(kn_tile_target(tile, DST)),
                                 kn_integers(kn_tile_read(tile, A)),
                                 kn_integers(kn_tile_read(tile, B)), tile->count);
}

static void compute_bools(kn_tile *tile) {
    const binary_plan *plan = (const binary_plan *)tile->plan;
    kn_integer_kernels()->logic(plan->truths, kn_bytes(kn_tile_target(tile, DST)),
                                kn_bytes(kn_tile_read(tile, A)), kn_bytes(kn_tile_read(tile, B)),
                                tile->count);
}

static void work_in_bools(binary_plan *plan) {
    static const int64_t a[] = {0, 0, 1, 1}, b[] = {0, 1, 0, 1};
    kn_integer_kernels()->binary(plan->function, plan->truths, a, b, KN_COUNT_OF(a));
    plan->walk.work_type = KILNN_BOOL;
    plan->walk.compute = compute_bools;
}

static void offer_narrow(binary_plan *plan) {
    static const struct {
        kn_narrow_formula formula;
        float factors[2];
    } offers[KILNN_XOR + 1] = {[KILNN_ADD] = {KN_NARROW_ADD, {0}},
                               [KILNN_MULTIPLY] = {KN_NARROW_MULTIPLY, {0}},
                               [KILNN_SUBTRACT] = {KN_NARROW_SUM, {1, -1}},
                               [KILNN_DIVIDE] = {KN_NARROW_DIVIDE, {0}},
                               [KILNN_MINIMUM] = {KN_NARROW_MINIMUM, {0}},
                               [KILNN_MAXIMUM] = {KN_NARROW_MAXIMUM, {0}},
                               [KILNN_PRELU] = {KN_NARROW_PRELU, {0}},
                               [KILNN_LESS] = {KN_NARROW_LESS, {1}},
                               [KILNN_LESS_EQUAL] = {KN_NARROW_LESS_EQUAL, {1}},
                               [KILNN_GREATER] = {KN_NARROW_LESS, {-1}},
                               [KILNN_GREATER_EQUAL] = {KN_NARROW_LESS_EQUAL, {-1}}};
    if (plan->tail.clamps)
        kn_elementwise_offer(&plan->walk, KN_NARROW_ADD_CLAMPED,
                             (float[]){plan->tail.low, plan->tail.high}, 2);
    else
        kn_elementwise_offer(&plan->walk, offers[plan->function].formula,
                             offers[plan->function].factors, 2);
}

kilnn_status kilnn_binary_shape(const kilnn_binary_args *args, kilnn_list *shape) {
    KN_REQUIRE_POINTER("binary", args);
    KN_REQUIRE_POINTER("binary", shape);
    KN_TRY(kn_check_binary("binary", "args", (int32_t)args->function));
    kilnn_list joined = {0};
    KN_TRY(kn_join_shape("binary", "a", &args->a, KN_NUMBER_TYPES, &joined));
    KN_TRY(kn_join_shape("binary", "b", &args->b, KN_NUMBER_TYPES, &joined));
    *shape = joined;
    return KILNN_OK;
}

static kilnn_status check(const kilnn_binary_args *args, kilnn_type *work) {
    kilnn_list shape;
    KN_TRY(kilnn_binary_shape(args, &shape));
    KN_TRY(kn_check_shaped("binary", "dst", &args->dst, KN_NUMBER_TYPES, &shape));
    KN_TRY(kn_check_post("binary", &args->post, &shape));
    KN_TRY(kn_choose_work_type("binary", &args->a, &args->b, &args->dst,
                               args->function >= KILNN_EQUAL, work));
    if (args->post.count && *work != KILNN_F32)
        return KN_UNSUPPORTED(
            "binary",
            "post needs work in f32, but a, b and dst have types %s, %s and %s, and no scale",
            kilnn_type_name(args->a.type), kilnn_type_name(args->b.type),
            kilnn_type_name(args->dst.type));
    return KILNN_OK;
}

kilnn_status kilnn_binary_plan(const kilnn_binary_args *args, kilnn_plan **plan) {
    kilnn_type work;
    KN_TRY(check(args, &work));
    KN_REQUIRE_POINTER("binary", plan);
    kn_elementwise *walk;
    KN_TRY(kn_elementwise_new("binary", sizeof(binary_plan), OPERANDS + args->post.count, &walk));
    binary_plan *made = (binary_plan *)walk;
    made->function = args->function;
    made->has_one_exponent = args->function == KILNN_POWER && kn_element_count(&args->b) == 1;
    kn_plan_add(&walk->base, "a", &args->a, KN_INPUT_IN_PLACE);
    kn_plan_add(&walk->base, "b", &args->b, KN_INPUT_IN_PLACE);
    walk->lead = kn_plan_add(&walk->base, "dst", &args->dst, KN_OUTPUT);
    kn_tail_init(&made->tail, &walk->base, &args->post, DST, KN_NO_SLOT, 0);
    // A skip connection and its ReLU take one pass.
    if (args->function == KILNN_ADD)
        kn_tail_fuse(&made->tail, &walk->base, -1, false);
    walk->work_type = work;
    walk->needs_spare = made->tail.count > made->tail.fused_count;
    walk->compute = work == KILNN_F32 ? compute_floats : compute_integers;
    if (work != KILNN_F32 && !kn_is_scaled(&args->dst) && args->a.type == KILNN_BOOL &&
        args->b.type == KILNN_BOOL && args->dst.type == KILNN_BOOL)
        work_in_bools(made);
    if (!walk->needs_spare)
        offer_narrow(made);
    return kn_elementwise_finish(walk, kn_binary_cycles(args->function) + 0.25 * made->tail.count,
                                 plan);
}

KN_DEFINE_CALL(binary)
