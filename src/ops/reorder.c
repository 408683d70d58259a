#include "kilnn/reorder.h"

#include "ops/shared/packed.h"

enum {
    SRC,
    DST,
    OPERANDS
};

typedef struct reorder_plan {
    kilnn_plan base;
    kn_repack repack;
} reorder_plan;

static void run_reorder(const kn_run *run) {
    const reorder_plan *plan = (const reorder_plan *)run->plan;
    const kn_coded dst = kn_coded_operand(run, DST), src = kn_coded_operand(run, SRC);
    const uint64_t packing = kn_plan_tensor(run->plan, SRC)->packing;
    if (packing != kn_plan_tensor(run->plan, DST)->packing)
        kn_repack_run(&plan->repack, run, dst.data, src.data);
    else if (packing && dst.data != src.data)
        kn_copy_in_parallel(plan->repack.copies, run, dst.data, src.data);
    else if (!packing && (dst.data != src.data || !kn_same_coding(&dst.coding, &src.coding)))
        kn_recode_in_parallel(plan->repack.copies, run, dst, src);
}

kilnn_status kilnn_reorder_shape(const kilnn_reorder_args *args, kilnn_list *shape) {
    KN_REQUIRE_POINTER("reorder", args);
    KN_REQUIRE_POINTER("reorder", shape);
    KN_TRY(
        kn_check_tensor_or_packed("reorder", "src", &args->src, KN_ANY_TYPE | KN_SCALED_BY_AXIS));
    KN_TRY(kn_check_packing("reorder", "src", &args->src));
    *shape = kn_shape_of(&args->src);
    return KILNN_OK;
}

static kilnn_status check_dst(const kilnn_reorder_args *args, const kilnn_list *shape) {
    kilnn_tensor as_plain = args->dst;
    as_plain.packing = 0;
    KN_TRY(kn_check_shaped("reorder", "dst", &as_plain, KN_ANY_TYPE | KN_SCALED_BY_AXIS, shape));
    const bool packs = args->src.packing || args->dst.packing;
    if (packs ? args->src.scale != args->dst.scale || args->src.zero_point != args->dst.zero_point
              : kn_varies(args->src.scale) || kn_varies(args->src.zero_point) ||
                    kn_varies(args->dst.scale) || kn_varies(args->dst.zero_point))
        return KN_UNSUPPORTED("reorder", "these scales and zero points are not supported");
    if (packs && args->dst.type != args->src.type)
        return KN_UNSUPPORTED("reorder", "dst has type %s, but must have src's type, %s",
                              kilnn_type_name(args->dst.type), kilnn_type_name(args->src.type));
    if (args->src.packing && args->dst.packing && args->src.packing != args->dst.packing)
        return KN_UNSUPPORTED("reorder", "src and dst are packed in different ways: unpack src "
                                         "into a plain tensor first");
    return kn_check_packing("reorder", "dst", &args->dst);
}

static void prepare(kn_repack *repack, kilnn_plan *plan, const kilnn_tensor *src,
                    const kilnn_tensor *dst) {
    if (src->packing != dst->packing) {
        bool unpacks = src->packing != 0;
        kn_repack_prepare(repack, plan, unpacks ? dst : src, kn_packing_of(unpacks ? src : dst),
                          unpacks ? KN_UNPACKS : KN_PACKS);
        return;
    }
    kn_nest nest;
    kn_nest_clear(&nest);
    if (src->packing)
        kn_nest_add(&nest, (kn_loop){kn_packed_bytes(src), {1, 1}});
    for (int axis = src->rank - 1; axis >= 0 && !src->packing; axis--)
        kn_nest_add(&nest, (kn_loop){src->shape[axis], {dst->strides[axis], src->strides[axis]}});
    repack->count = 1;
    kn_recode_prepare(repack->copies, &nest, src->packing ? KILNN_U8 : dst->type,
                      src->packing ? KILNN_U8 : src->type);
}

kilnn_status kilnn_reorder_plan(const kilnn_reorder_args *args, kilnn_plan **plan) {
    kilnn_list shape;
    KN_TRY(kilnn_reorder_shape(args, &shape));
    KN_REQUIRE_POINTER("reorder", plan);
    KN_TRY(check_dst(args, &shape));
    kilnn_plan *base;
    KN_TRY(kn_plan_new("reorder", sizeof(reorder_plan), OPERANDS, &base));
    kn_plan_add(base, "src", &args->src, KN_INPUT_IN_PLACE);
    kn_plan_add(base, "dst", &args->dst, KN_OUTPUT);
    if (!kn_plan_is_empty(base)) {
        kn_repack *repack = &((reorder_plan *)base)->repack;
        prepare(repack, base, kn_plan_tensor(base, SRC), kn_plan_tensor(base, DST));
        base->kernel = kn_copy_name(repack->copies);
        base->cycles = 0.25 * (double)kn_element_count(&args->src);
        base->run = run_reorder;
    }
    return kn_plan_finish(base, plan);
}

KN_DEFINE_CALL(reorder)
