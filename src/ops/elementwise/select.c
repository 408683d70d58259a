#include "kernels/map_integer.h"
#include "kilnn/elementwise.h"
#include "ops/elementwise/rules.h"
#include "ops/elementwise/tiles.h"

enum {
    CONDITION,
    A,
    B,
    DST,
    OPERANDS
};

static void compute(kn_tile *tile) {
    const kn_lines condition = kn_tile_read(tile, CONDITION);
    const uint8_t *bytes = kn_bytes(condition);
    const kn_map map = {tile->rows,
                        tile->count,
                        kn_tile_target(tile, DST),
                        kn_tile_read(tile, A),
                        kn_tile_read(tile, B),
                        0,
                        0};
    if (tile->plan->work_type == KILNN_F32)
        kn_map_kernels()->select(&map, bytes, condition.row_step, condition.step);
    else
        kn_integer_kernels()->select(kn_integers(map.dst), bytes, kn_integers(map.a),
                                     kn_integers(map.b), map.count);
}

static void choose_bits(kn_tile *tile) {
    kn_narrow_map map = {.rows = tile->rows,
                         .count = tile->count,
                         .dst = kn_tile_target(tile, DST),
                         .to.type = tile->plan->operands[DST].type};
    for (int slot = CONDITION; slot < DST; slot++)
        map.src[slot] = kn_tile_read(tile, slot);
    kn_narrow_maps()->select(&map);
}

static bool keeps_narrow_bits(const kilnn_select_args *args) {
    const kilnn_type type = args->dst.type;
    return args->a.type == type && args->b.type == type && kn_type_bytes(type) <= 2 &&
           type != KILNN_BOOL && !kn_is_scaled(&args->a) && !kn_is_scaled(&args->b) &&
           !kn_is_scaled(&args->dst);
}

kilnn_status kilnn_select_shape(const kilnn_select_args *args, kilnn_list *shape) {
    KN_REQUIRE_POINTER("select", args);
    KN_REQUIRE_POINTER("select", shape);
    const unsigned bytes = KN_TYPE(KILNN_BOOL) | KN_TYPE(KILNN_S8) | KN_TYPE(KILNN_U8);
    kilnn_list joined = {0};
    KN_TRY(kn_join_shape("select", "condition", &args->condition, bytes, &joined));
    KN_TRY(kn_join_shape("select", "a", &args->a, KN_NUMBER_TYPES, &joined));
    KN_TRY(kn_join_shape("select", "b", &args->b, KN_NUMBER_TYPES, &joined));
    *shape = joined;
    return KILNN_OK;
}

kilnn_status kilnn_select_plan(const kilnn_select_args *args, kilnn_plan **plan) {
    kilnn_list shape;
    KN_TRY(kilnn_select_shape(args, &shape));
    KN_REQUIRE_POINTER("select", plan);
    KN_TRY(kn_check_shaped("select", "dst", &args->dst, KN_NUMBER_TYPES, &shape));
    kilnn_type work;
    KN_TRY(kn_choose_work_type("select", &args->a, &args->b, &args->dst, false, &work));
    kn_elementwise *walk;
    KN_TRY(kn_elementwise_new("select", sizeof *walk, OPERANDS, &walk));
    kn_plan_add(&walk->base, "condition", &args->condition, KN_INPUT_IN_PLACE);
    kn_plan_add(&walk->base, "a", &args->a, KN_INPUT_IN_PLACE);
    kn_plan_add(&walk->base, "b", &args->b, KN_INPUT_IN_PLACE);
    walk->lead = kn_plan_add(&walk->base, "dst", &args->dst, KN_OUTPUT);
    walk->work_type = work;
    walk->operands[CONDITION].tile_type = args->condition.type;
    walk->compute = compute;
    if (keeps_narrow_bits(args)) {
        walk->work_type = KILNN_F32;
        walk->compute = choose_bits;
        for (int slot = A; slot <= DST; slot++)
            walk->operands[slot].tile_type = args->dst.type;
    }
    return kn_elementwise_finish(walk, 0.4, plan);
}

KN_DEFINE_CALL(select)
