#include "ops/array/tiles.h"
#include "ops/array/values.h"

typedef struct fill_plan {
    kn_tiled_plan tiled;
    kn_element value;
} fill_plan;

static void fill_tile(const kn_run *run, const kn_box *tile) {
    const fill_plan *plan = (const fill_plan *)run->plan;
    const kilnn_tensor *dst = kn_plan_tensor(run->plan, 0);
    kn_nest nest;
    kn_nest_clear(&nest);
    for (int i = dst->rank - 1; i >= 0; i--)
        kn_nest_add_range(&nest, tile->size[i], tile->start[i], dst->strides[i], 0, 0);
    kn_copy_elements(run->data[0], &plan->value, &nest, plan->tiled.element_bytes);
}

kilnn_status kilnn_fill_plan(const kilnn_fill_args *args, kilnn_plan **plan) {
    KN_REQUIRE_POINTER("fill", args);
    KN_REQUIRE_POINTER("fill", plan);
    KN_TRY(kn_check_tensor("fill", "dst", &args->dst, KN_ANY_TYPE));
    kn_element value;
    KN_TRY(kn_encode_scalar("fill", args->value, args->dst.type, &value));
    kilnn_plan *base;
    KN_TRY(kn_plan_new("fill", sizeof(fill_plan), 1, &base));
    kn_plan_add(base, "dst", &args->dst, KN_OUTPUT);
    fill_plan *fill = (fill_plan *)base;
    fill->value = value;
    kn_plan_tiles(&fill->tiled, fill_tile, kn_plan_tensor(base, 0), NULL, 1);
    return kn_plan_finish(base, plan);
}

KN_DEFINE_CALL(fill)
