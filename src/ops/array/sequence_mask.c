#include "kernels/move.h"
#include "ops/array/tiles.h"
#include "ops/array/values.h"

enum {
    SRC,
    LENGTHS,
    DST,
    OPERANDS
};

typedef struct mask_plan {
    kn_tiled_plan tiled;
    int axis, batch_axis;
    kn_element value;
} mask_plan;

// Fills `steps` steps of one sequence, from `first` on. `step` is the nest over one of them. This
// goes straight to the kernel, since a sequence may be only a few elements.
static void fill_steps(const mask_plan *plan, char *first, const kn_nest *step, int64_t steps,
                       int64_t stride) {
    const int bytes = plan->tiled.element_bytes;
    const int64_t size = step->loops[0].size, spacing = step->loops[0].stride[0];
    kn_row_copy rows = {steps, size, stride, spacing, 0, 0};
    if (size == 1 || kn_abs(stride) < spacing)
        rows = (kn_row_copy){size, steps, spacing, stride, 0, 0};
    else if (stride == size * spacing)
        rows = (kn_row_copy){1, steps * size, 0, spacing, 0, 0};
    kn_cursor at;
    kn_cursor_seek(&at, step, 1, 0);
    do
        kn_move()->copy_rows(first + at.offset[0] * bytes, &plan->value, &rows, bytes);
    while (kn_cursor_next(&at, step, 1));
}

static void fill_ends(const kn_run *run, const kn_box *tile) {
    const mask_plan *plan = (const mask_plan *)run->plan;
    const kilnn_tensor *dst = kn_plan_tensor(run->plan, DST),
                       *lengths = kn_plan_tensor(run->plan, LENGTHS);
    const int axis = plan->axis, batch = plan->batch_axis;
    kn_nest step;
    kn_nest_clear(&step);
    for (int i = dst->rank - 1; i >= 0; i--)
        if (i != axis && i != batch)
            kn_nest_add_range(&step, tile->size[i], tile->start[i], dst->strides[i], 0, 0);
    kn_nest_simplify(&step);
    const int64_t end = tile->start[axis] + tile->size[axis];
    for (int64_t b = tile->start[batch]; b < tile->start[batch] + tile->size[batch]; b++) {
        int64_t length =
            kn_load_integer(run->data[LENGTHS], lengths->type, b * lengths->strides[0]);
        int64_t start = kn_max(length, tile->start[axis]);
        int64_t offset = b * dst->strides[batch] + start * dst->strides[axis];
        if (start < end)
            fill_steps(plan, (char *)run->data[DST] + offset * plan->tiled.element_bytes, &step,
                       end - start, dst->strides[axis]);
    }
}

static void mask_tile(const kn_run *run, const kn_box *tile) {
    const kilnn_tensor *src = kn_plan_tensor(run->plan, SRC), *dst = kn_plan_tensor(run->plan, DST);
    if (run->data[DST] != run->data[SRC]) {
        kn_nest nest;
        kn_nest_clear(&nest);
        for (int i = dst->rank - 1; i >= 0; i--)
            kn_nest_add_range(&nest, tile->size[i], tile->start[i], dst->strides[i], tile->start[i],
                              src->strides[i]);
        kn_copy_elements(run->data[DST], run->data[SRC], &nest, (int)kn_type_bytes(dst->type));
    }
    fill_ends(run, tile);
}

static kilnn_status check_lengths(const kn_run *run) {
    const int axis = ((const mask_plan *)run->plan)->axis;
    const int64_t steps = kn_plan_tensor(run->plan, SRC)->shape[axis];
    return kn_check_indices(run, LENGTHS, 0, steps, axis, steps);
}

static kilnn_status check_inputs(const kilnn_sequence_mask_args *args, int *axis, int *batch_axis) {
    KN_REQUIRE_POINTER("sequence_mask", args);
    KN_TRY(kn_check_tensor("sequence_mask", "src", &args->src, KN_ANY_TYPE));
    KN_TRY(kn_check_axis("sequence_mask", "axis", args->axis, args->src.rank, axis));
    KN_TRY(
        kn_check_axis("sequence_mask", "batch_axis", args->batch_axis, args->src.rank, batch_axis));
    if (*axis == *batch_axis)
        return KN_INVALID("sequence_mask", "axis and batch_axis are both %d, but must differ",
                          *axis);
    kilnn_list sequences = KILNN_LIST(args->src.shape[*batch_axis]);
    return kn_check_shaped("sequence_mask", "lengths", &args->lengths, KN_INDEX_TYPES, &sequences);
}

kilnn_status kilnn_sequence_mask_shape(const kilnn_sequence_mask_args *args, kilnn_list *shape) {
    int axis, batch_axis;
    KN_TRY(check_inputs(args, &axis, &batch_axis));
    KN_REQUIRE_POINTER("sequence_mask", shape);
    *shape = kn_shape_of(&args->src);
    return KILNN_OK;
}

kilnn_status kilnn_sequence_mask_plan(const kilnn_sequence_mask_args *args, kilnn_plan **plan) {
    int axis, batch_axis;
    KN_TRY(check_inputs(args, &axis, &batch_axis));
    KN_REQUIRE_POINTER("sequence_mask", plan);
    kilnn_list shape = kn_shape_of(&args->src);
    KN_TRY(kn_check_shaped("sequence_mask", "dst", &args->dst, KN_TYPE(args->src.type), &shape));
    kn_element value;
    KN_TRY(kn_encode_scalar("sequence_mask", args->value, args->dst.type, &value));
    kilnn_plan *base;
    KN_TRY(kn_plan_new("sequence_mask", sizeof(mask_plan), OPERANDS, &base));
    kn_plan_add(base, "src", &args->src, KN_INPUT_IN_PLACE);
    kn_plan_add(base, "lengths", &args->lengths, KN_INPUT);
    kn_plan_add(base, "dst", &args->dst, KN_OUTPUT);
    mask_plan *mask = (mask_plan *)base;
    mask->axis = axis;
    mask->batch_axis = batch_axis;
    mask->value = value;
    kn_plan_tiles(&mask->tiled, mask_tile, kn_plan_tensor(base, DST), kn_plan_tensor(base, SRC), 1);
    base->check_data = check_lengths;
    return kn_plan_finish(base, plan);
}

KN_DEFINE_CALL(sequence_mask)
