#include "kilnn/elementwise.h"
#include "ops/elementwise/rules.h"
#include "ops/elementwise/tiles.h"

#include <stdio.h>

enum {
    DST,
    FIRST_TERM
};

typedef struct sum_plan {
    kn_elementwise walk;
    int count;
    float scales[];
} sum_plan;

static void scale_one(kn_tile *tile) {
    const sum_plan *plan = (const sum_plan *)tile->plan;
    // Adding -0 changes nothing, not even the sign of a zero.
    kn_map map = {tile->rows,
                  tile->count,
                  kn_tile_target(tile, DST),
                  kn_tile_read(tile, FIRST_TERM),
                  {0},
                  plan->scales[0],
                  -0.0F};
    kn_map_kernels()->unary(KILNN_AFFINE, &map);
}

// Only the last addition writes dst, since any term may be dst.
static void add_terms(kn_tile *tile) {
    const sum_plan *plan = (const sum_plan *)tile->plan;
    kn_map map = {.rows = tile->rows,
                  .count = tile->count,
                  .a = kn_tile_read(tile, FIRST_TERM),
                  .alpha = plan->scales[0]};
    for (int i = 1; i < plan->count; i++) {
        map.dst = i == plan->count - 1 ? kn_tile_target(tile, DST) : kn_tile_spare(tile);
        map.b = kn_tile_read(tile, FIRST_TERM + i);
        map.beta = plan->scales[i];
        kn_map_kernels()->add_both_scaled(&map);
        map.a = map.dst;
        map.alpha = 1;
    }
}

kilnn_status kilnn_weighted_sum_shape(const kilnn_weighted_sum_args *args, kilnn_list *shape) {
    KN_REQUIRE_POINTER("weighted_sum", args);
    KN_REQUIRE_POINTER("weighted_sum", shape);
    if (args->src_count < 1 || args->src_count > KILNN_MAX_SUM_TERMS)
        return KN_INVALID("weighted_sum", "src_count is %d, but must be 1 to %d", args->src_count,
                          KILNN_MAX_SUM_TERMS);
    if (!args->src)
        return KN_INVALID("weighted_sum", "src is null");
    kilnn_list joined = {0};
    for (int i = 0; i < args->src_count; i++) {
        char name[24];
        (void)snprintf(name, sizeof name, "src[%d]", i);
        KN_TRY(kn_join_shape("weighted_sum", name, &args->src[i], KN_REAL_TYPES, &joined));
    }
    *shape = joined;
    return KILNN_OK;
}

kilnn_status kilnn_weighted_sum_plan(const kilnn_weighted_sum_args *args, kilnn_plan **plan) {
    kilnn_list shape;
    KN_TRY(kilnn_weighted_sum_shape(args, &shape));
    KN_REQUIRE_POINTER("weighted_sum", plan);
    KN_TRY(kn_check_shaped("weighted_sum", "dst", &args->dst, KN_REAL_TYPES, &shape));
    kn_elementwise *walk;
    KN_TRY(kn_elementwise_new("weighted_sum",
                              sizeof(sum_plan) + (size_t)args->src_count * sizeof(float),
                              FIRST_TERM + args->src_count, &walk));
    sum_plan *made = (sum_plan *)walk;
    made->count = args->src_count;
    walk->lead = kn_plan_add(&walk->base, "dst", &args->dst, KN_OUTPUT);
    for (int i = 0; i < args->src_count; i++) {
        kn_plan_add_element(&walk->base, "src", i, &args->src[i], KN_INPUT_IN_PLACE);
        made->scales[i] = args->scales ? args->scales[i] : 1;
    }
    walk->needs_spare = args->src_count > 2;
    walk->compute = args->src_count == 1 ? scale_one : add_terms;
    if (args->src_count > 1)
        kn_elementwise_offer(walk, KN_NARROW_SUM, made->scales, args->src_count);
    return kn_elementwise_finish(walk, 0.15 * args->src_count, plan);
}

KN_DEFINE_CALL(weighted_sum)
