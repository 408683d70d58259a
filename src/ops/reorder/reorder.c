// A reorder converts, or packs or unpacks. If it must do both, the weights pass through scratch
// space as a plain tensor of the packed one's type.
#include "kilnn/reorder.h"

#include "ops/reorder/quantize.h"
#include "ops/shared/repack.h"

#define TYPES (KN_ANY_TYPE | KN_NIBBLES | KN_SCALED_BY_AXIS)

enum {
    SRC,
    DST,
    OPERANDS
};

typedef struct reorder_plan {
    kilnn_plan base;
    bool packs, unpacks, converts, quantizes;
    int64_t between_at;
    kn_repack repack;
    union {
        kn_copy copy;
        kn_quantization quantization;
    };
} reorder_plan;

static void convert(const reorder_plan *plan, const kn_run *run, void *to, void *from) {
    kn_coded dst = {to, kn_coding_of(run, DST)}, src = {from, kn_coding_of(run, SRC)};
    dst.coding.divides = dst.coding.scale != 1;
    if (plan->quantizes)
        kn_quantization_run(&plan->quantization, run, dst, src);
    else if (to != from || !kn_same_coding(&dst.coding, &src.coding))
        kn_recode_in_parallel(&plan->copy, run, dst, src);
}

static void run_reorder(const kn_run *run) {
    const reorder_plan *plan = (const reorder_plan *)run->plan;
    void *dst = run->data[DST], *src = run->data[SRC], *between = run->shared + plan->between_at;
    if (plan->unpacks)
        kn_repack_run(&plan->repack, run, plan->converts ? between : dst, src);
    if (plan->converts)
        convert(plan, run, plan->packs ? between : dst, plan->unpacks ? between : src);
    if (plan->packs)
        kn_repack_run(&plan->repack, run, dst, plan->converts ? between : src);
}

static void copy_packed(const kn_run *run) {
    if (run->data[DST] != run->data[SRC])
        kn_copy_in_parallel(&((const reorder_plan *)run->plan)->copy, run, run->data[DST],
                            run->data[SRC]);
}

kilnn_status kilnn_reorder_shape(const kilnn_reorder_args *args, kilnn_list *shape) {
    KN_REQUIRE_POINTER("reorder", args);
    KN_REQUIRE_POINTER("reorder", shape);
    KN_TRY(kn_check_tensor_or_packed("reorder", "src", &args->src, TYPES));
    KN_TRY(kn_check_packing("reorder", "src", &args->src));
    *shape = kn_shape_of(&args->src);
    return KILNN_OK;
}

static bool keeps_elements(const kilnn_reorder_args *args) {
    return args->src.type == args->dst.type && args->src.scale == args->dst.scale &&
           args->src.zero_point == args->dst.zero_point;
}

static kilnn_status check_dst(const kilnn_reorder_args *args, const kilnn_list *shape) {
    kilnn_tensor as_plain = args->dst;
    as_plain.packing = 0;
    KN_TRY(kn_check_shaped("reorder", "dst", &as_plain, TYPES, shape));
    if (args->src.packing && args->dst.packing &&
        (args->src.packing != args->dst.packing || !keeps_elements(args)))
        return KN_UNSUPPORTED("reorder", "src and dst are packed in different ways: unpack src "
                                         "into a plain tensor first");
    return kn_check_packing("reorder", "dst", &args->dst);
}

static void prepare_conversion(reorder_plan *plan, const kilnn_tensor *dst,
                               const kilnn_tensor *src) {
    plan->converts = true;
    plan->quantizes = kn_needs_quantization(dst, src);
    if (plan->quantizes) {
        kn_quantization_prepare(&plan->quantization, &plan->base, dst, DST, src, SRC);
        plan->base.kernel = "tiles";
        return;
    }
    kn_nest nest;
    kn_nest_clear(&nest);
    for (int axis = src->rank - 1; axis >= 0; axis--)
        kn_nest_add(&nest, (kn_loop){src->shape[axis], {dst->strides[axis], src->strides[axis]}});
    kn_recode_prepare(&plan->copy, &nest, dst->type, src->type);
    plan->base.kernel = kn_copy_name(&plan->copy);
}

static void prepare_repacking(reorder_plan *plan, const kilnn_tensor *dst, const kilnn_tensor *src,
                              bool converts) {
    plan->packs = dst->packing != 0;
    plan->unpacks = !plan->packs;
    const kilnn_tensor *packed = plan->packs ? dst : src, *plain = plan->packs ? src : dst;
    kilnn_tensor between = kilnn_dense(NULL, packed->type, kn_shape_of(packed));
    between.scale = packed->scale;
    between.zero_point = packed->zero_point;
    if (converts) {
        plan->between_at = kn_reserve(&plan->base.shared_bytes, kn_extent_of(&between).high, 1);
        prepare_conversion(plan, plan->packs ? &between : dst, plan->packs ? src : &between);
    }
    kn_repack_prepare(&plan->repack, &plan->base, converts ? &between : plain,
                      kn_packing_of(packed), plan->packs ? KN_PACKS : KN_UNPACKS);
    plan->base.kernel = kn_copy_name(plan->repack.copies);
}

static void prepare(reorder_plan *plan, const kilnn_reorder_args *args) {
    const kilnn_tensor *src = kn_plan_tensor(&plan->base, SRC),
                       *dst = kn_plan_tensor(&plan->base, DST);
    plan->base.cycles = 0.25 * (double)kn_element_count(src);
    plan->base.run = run_reorder;
    if (src->packing != dst->packing) {
        prepare_repacking(plan, dst, src, !keeps_elements(args));
    } else if (!src->packing) {
        prepare_conversion(plan, dst, src);
    } else {
        const kilnn_tensor bytes = kilnn_dense(NULL, KILNN_U8, KILNN_LIST(kn_packed_bytes(src)));
        prepare_conversion(plan, &bytes, &bytes);
        plan->base.run = copy_packed;
    }
}

kilnn_status kilnn_reorder_plan(const kilnn_reorder_args *args, kilnn_plan **plan) {
    kilnn_list shape;
    KN_TRY(kilnn_reorder_shape(args, &shape));
    KN_REQUIRE_POINTER("reorder", plan);
    KN_TRY(check_dst(args, &shape));
    kilnn_plan *base;
    KN_TRY(kn_plan_new("reorder", sizeof(reorder_plan), OPERANDS, &base));
    kn_plan_add(base, "src", &args->src, KN_INPUT_IN_PLACE);
    kilnn_tensor dst = args->dst;
    // No output takes a float zero point, but one that is only handed on is never applied.
    if (dst.zero_point && kn_is_in(dst.zero_point->type, KN_FLOATS) &&
        (dst.packing || args->src.packing) && keeps_elements(args))
        dst.zero_point = NULL;
    kn_plan_add(base, "dst", &dst, KN_OUTPUT);
    if (!kn_plan_is_empty(base))
        prepare((reorder_plan *)base, args);
    return kn_plan_finish(base, plan);
}

KN_DEFINE_CALL(reorder)
