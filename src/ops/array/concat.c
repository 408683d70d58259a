#include "base/overlap.h"
#include "kilnn/array.h"
#include "ops/array/tiles.h"
#include "ops/shared/recode.h"

#include <inttypes.h>
#include <stdio.h>

#define TYPES (KN_ANY_TYPE | KN_SCALED)

// The operands are the inputs, and then dst.
typedef struct concat_plan {
    kn_tiled_plan tiled;
    int axis, count;
    int64_t starts[]; // of each input along the axis, and then dst's size
} concat_plan;

// The last input that starts at or before `position`.
static int input_at(const concat_plan *plan, int64_t position) {
    int low = 0, high = plan->count;
    while (high - low > 1) {
        int middle = low + (high - low) / 2;
        if (plan->starts[middle] <= position)
            low = middle;
        else
            high = middle;
    }
    return low;
}

static void copy_input(const kn_run *run, const kn_box *tile, int input) {
    const concat_plan *plan = (const concat_plan *)run->plan;
    const kn_operand *operand = &run->plan->operands[input];
    const kilnn_tensor *src = &operand->tensor, *dst = kn_plan_tensor(run->plan, plan->count);
    const kn_coded to = kn_coded_operand(run, plan->count), from = kn_coded_operand(run, input);
    if (from.data == (char *)to.data + operand->slice_offset && kn_steps_alike(src, dst) &&
        kn_same_coding(&to.coding, &from.coding))
        return;
    kn_nest nest;
    kn_nest_clear(&nest);
    for (int i = dst->rank - 1; i >= 0; i--) {
        int64_t origin = i == plan->axis ? plan->starts[input] : 0;
        int64_t start = kn_max(tile->start[i], origin);
        int64_t end = kn_min(tile->start[i] + tile->size[i], origin + src->shape[i]);
        kn_nest_add_range(&nest, end - start, start, dst->strides[i], start - origin,
                          src->strides[i]);
    }
    kn_recode_nest(to, from, &nest);
}

static void concat_tile(const kn_run *run, const kn_box *tile) {
    const concat_plan *plan = (const concat_plan *)run->plan;
    const int64_t start = tile->start[plan->axis], end = start + tile->size[plan->axis];
    for (int input = input_at(plan, start); plan->starts[input] < end; input++)
        if (run->data[input])
            copy_input(run, tile, input);
}

static kilnn_status check_input(const kilnn_concat_args *args, int input, int axis) {
    const kilnn_tensor *first = args->src, *src = &args->src[input];
    char name[24];
    (void)snprintf(name, sizeof name, "src[%d]", input);
    KN_TRY(kn_check_tensor("concat", name, src, TYPES));
    bool fits = src->rank == first->rank;
    for (int i = 0; fits && i < src->rank; i++)
        fits = i == axis || src->shape[i] == first->shape[i];
    if (!fits)
        return KN_INVALID(
            "concat",
            "%s has shape %s, but may differ from src[0], which has shape %s, only along axis %d",
            name, kn_shape_text(src).text, kn_shape_text(first).text, axis);
    return KILNN_OK;
}

static kilnn_status check_inputs(const kilnn_concat_args *args, kilnn_list *shape, int *axis) {
    KN_REQUIRE_POINTER("concat", args);
    KN_REQUIRE_POINTER("concat", shape);
    if (args->src_count < 1 || args->src_count == INT32_MAX)
        return KN_INVALID("concat", "src_count is %d, but must be from 1 to 2^31 - 2",
                          args->src_count);
    if (!args->src)
        return KN_INVALID("concat", "src is null");
    KN_TRY(kn_check_tensor("concat", "src[0]", args->src, TYPES));
    KN_TRY(kn_check_axis("concat", "axis", args->axis, args->src->rank, axis));
    kilnn_list joined = kn_shape_of(args->src);
    for (int input = 1; input < args->src_count; input++) {
        KN_TRY(check_input(args, input, *axis));
        joined.values[*axis] =
            kn_saturating_add(joined.values[*axis], args->src[input].shape[*axis]);
    }
    KN_TRY(kn_check_sizes("concat", "dst", joined.count, joined.values));
    *shape = joined;
    return KILNN_OK;
}

kilnn_status kilnn_concat_shape(const kilnn_concat_args *args, kilnn_list *shape) {
    int axis;
    return check_inputs(args, shape, &axis);
}

kilnn_status kilnn_concat_plan(const kilnn_concat_args *args, kilnn_plan **plan) {
    kilnn_list shape;
    int axis;
    KN_TRY(check_inputs(args, &shape, &axis));
    KN_REQUIRE_POINTER("concat", plan);
    KN_TRY(kn_check_shaped("concat", "dst", &args->dst, TYPES, &shape));
    const int count = args->src_count;
    kilnn_plan *base;
    KN_TRY(kn_plan_new("concat", sizeof(concat_plan) + ((size_t)count + 1) * sizeof(int64_t),
                       count + 1, &base));
    concat_plan *concat = (concat_plan *)base;
    concat->axis = axis;
    concat->count = count;
    const kilnn_tensor *largest = args->src;
    for (int input = 0; input < count; input++) {
        const kilnn_tensor *src = &args->src[input];
        const int64_t bytes = kn_type_bytes(args->dst.type);
        kn_plan_add_element(base, "src", input, src,
                            kn_type_bytes(src->type) == bytes ? KN_INPUT_AS_SLICE : KN_INPUT);
        if (kn_element_count(src) > 0)
            base->operands[input].slice_offset =
                concat->starts[input] * kn_stride(&args->dst, axis) * bytes;
        concat->starts[input + 1] = concat->starts[input] + src->shape[axis];
        largest = src->shape[axis] > largest->shape[axis] ? src : largest;
    }
    kn_plan_add(base, "dst", &args->dst, KN_OUTPUT);
    kn_plan_tiles(&concat->tiled, concat_tile, kn_plan_tensor(base, count), largest, count);
    return kn_plan_finish(base, plan);
}

KN_DEFINE_CALL(concat)
