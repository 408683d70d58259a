#include "kilnn/elementwise.h"
#include "ops/elementwise/rules.h"
#include "ops/elementwise/tiles.h"
#include "ops/shared/functions.h"

enum {
    SRC,
    WEIGHTS,
    DST,
    OPERANDS
};

static void compute(kn_tile *tile) {
    kn_map map = {tile->rows,
                  tile->count,
                  kn_tile_target(tile, DST),
                  kn_tile_read(tile, SRC),
                  kn_tile_read(tile, WEIGHTS),
                  0,
                  0};
    kn_map_kernels()->binary(KILNN_PRELU, &map);
}

kilnn_status kilnn_prelu_shape(const kilnn_prelu_args *args, kilnn_list *shape) {
    KN_REQUIRE_POINTER("prelu", args);
    KN_REQUIRE_POINTER("prelu", shape);
    KN_TRY(kn_check_tensor("prelu", "src", &args->src, KN_REAL_TYPES));
    KN_TRY(kn_check_tensor("prelu", "weights", &args->weights, KN_REAL_TYPES));
    const kilnn_list src_shape = kn_shape_of(&args->src);
    kilnn_tensor view;
    KN_TRY(kn_broadcast("prelu", "weights", &args->weights, &src_shape, &view));
    *shape = src_shape;
    return KILNN_OK;
}

kilnn_status kilnn_prelu_plan(const kilnn_prelu_args *args, kilnn_plan **plan) {
    kilnn_list shape;
    KN_TRY(kilnn_prelu_shape(args, &shape));
    KN_REQUIRE_POINTER("prelu", plan);
    KN_TRY(kn_check_shaped("prelu", "dst", &args->dst, KN_REAL_TYPES, &shape));
    kn_elementwise *walk;
    KN_TRY(kn_elementwise_new("prelu", sizeof *walk, OPERANDS, &walk));
    kn_plan_add(&walk->base, "src", &args->src, KN_INPUT_IN_PLACE);
    kn_plan_add(&walk->base, "weights", &args->weights, KN_INPUT_IN_PLACE);
    walk->lead = kn_plan_add(&walk->base, "dst", &args->dst, KN_OUTPUT);
    walk->compute = compute;
    kn_elementwise_offer(walk, KN_NARROW_PRELU, NULL, 0);
    return kn_elementwise_finish(walk, kn_binary_cycles(KILNN_PRELU), plan);
}

KN_DEFINE_CALL(prelu)
