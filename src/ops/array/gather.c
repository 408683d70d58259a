#include "kernels/move.h"
#include "ops/array/tiles.h"
#include "ops/array/values.h"

enum {
    SRC,
    INDICES,
    DST,
    OPERANDS
};
enum {
    LISTED = 512,    // indices that are turned into offsets at a time
    LARGE_SLICE = 32 // elements, which are worth a copy of their own
};

typedef struct gather_plan {
    kn_tiled_plan tiled;
    int axis;
} gather_plan;

// Splits a tile into the loops over (dst, indices), and those over (dst, src) that every index has.
static void split_tile(const kn_run *run, const kn_box *tile, kn_nest *indexed, kn_nest *slice) {
    const int axis = ((const gather_plan *)run->plan)->axis;
    const kilnn_tensor *src = kn_plan_tensor(run->plan, SRC), *dst = kn_plan_tensor(run->plan, DST);
    const kilnn_tensor *indices = kn_plan_tensor(run->plan, INDICES);
    kn_nest_clear(indexed);
    kn_nest_clear(slice);
    for (int i = dst->rank - 1; i >= 0; i--) {
        bool is_indexed = i >= axis && i < axis + indices->rank;
        int64_t stride = is_indexed ? indices->strides[i - axis]
                                    : src->strides[i < axis ? i : i + 1 - indices->rank];
        kn_nest_add_range(is_indexed ? indexed : slice, tile->size[i], tile->start[i],
                          dst->strides[i], tile->start[i], stride);
    }
    kn_nest_simplify(indexed);
    kn_nest_simplify(slice);
}

// Replaces the offsets of indices by those of the slices of src that they pick.
static void look_up(const kn_run *run, int64_t *offsets, int64_t count) {
    const int axis = ((const gather_plan *)run->plan)->axis;
    const kilnn_tensor *src = kn_plan_tensor(run->plan, SRC);
    const kilnn_type type = kn_plan_tensor(run->plan, INDICES)->type;
    const int64_t size = src->shape[axis], stride = src->strides[axis];
    const void *indices = run->data[INDICES];
    for (int64_t i = 0; i < count; i++) {
        int64_t index = kn_load_integer(indices, type, offsets[i]);
        offsets[i] = (index < 0 ? index + size : index) * stride;
    }
}

static bool has_rows(const kn_nest *slice) {
    return slice->loops[0].stride[0] == 1 && slice->loops[0].stride[1] == 1;
}

static void copy_one_by_one(const kn_run *run, kn_nest slice, const kn_listed_rows *list) {
    const int bytes = ((const kn_tiled_plan *)run->plan)->element_bytes;
    kn_copy copy;
    kn_copy_prepare(&copy, &slice, bytes);
    for (int64_t i = 0; i < list->rows; i++)
        kn_copy_blocks(&copy, (char *)run->data[DST] + list->dst_rows[i] * bytes,
                       (const char *)run->data[SRC] + list->src_rows[i] * bytes, 0, copy.blocks);
}

static void copy_together(const kn_run *run, const kn_nest *slice, kn_listed_rows *list) {
    const int bytes = ((const kn_tiled_plan *)run->plan)->element_bytes;
    const int first_outer = has_rows(slice) ? 2 : 1;
    const kn_loop *planes = &slice->loops[first_outer - 1];
    list->count = has_rows(slice) ? slice->loops[0].size : 1;
    list->planes = planes->size;
    list->dst_plane = planes->stride[0];
    list->src_plane = planes->stride[1];
    kn_cursor at;
    kn_cursor_seek(&at, slice, first_outer, 0);
    do
        kn_move()->copy_listed((char *)run->data[DST] + at.offset[0] * bytes,
                               (const char *)run->data[SRC] + at.offset[1] * bytes, list, bytes);
    while (kn_cursor_next(&at, slice, first_outer));
}

static void gather_tile(const kn_run *run, const kn_box *tile) {
    kn_nest indexed, slice;
    split_tile(run, tile, &indexed, &slice);
    // Without rows, copying together goes from index to index, which must not leap through dst.
    const bool leaps = !has_rows(&slice) && kn_nest_volume(&slice, 0) >= LARGE_SLICE &&
                       slice.loops[0].stride[0] < indexed.loops[0].stride[0];
    int64_t dst_rows[LISTED], src_rows[LISTED];
    for (int64_t first = 0, total = kn_nest_volume(&indexed, 0); first < total; first += LISTED) {
        kn_listed_rows list = {
            .rows = kn_min(LISTED, total - first), .dst_rows = dst_rows, .src_rows = src_rows};
        kn_nest_offsets(&indexed, 0, first, list.rows, dst_rows);
        kn_nest_offsets(&indexed, 1, first, list.rows, src_rows);
        look_up(run, src_rows, list.rows);
        if (leaps)
            copy_one_by_one(run, slice, &list);
        else
            copy_together(run, &slice, &list);
    }
}

static kilnn_status check_indices(const kn_run *run) {
    const int axis = ((const gather_plan *)run->plan)->axis;
    const int64_t size = kn_plan_tensor(run->plan, SRC)->shape[axis];
    return kn_check_indices(run, INDICES, -size, size - 1, axis, size);
}

static kilnn_status check_inputs(const kilnn_gather_args *args, kilnn_list *shape, int *axis) {
    KN_REQUIRE_POINTER("gather", args);
    KN_REQUIRE_POINTER("gather", shape);
    const kilnn_tensor *src = &args->src, *indices = &args->indices;
    KN_TRY(kn_check_tensor("gather", "src", src, KN_ANY_TYPE));
    KN_TRY(kn_check_tensor("gather", "indices", indices, KN_INDEX_TYPES));
    KN_TRY(kn_check_axis("gather", "axis", args->axis, src->rank, axis));
    kilnn_list taken = {.count = src->rank - 1 + indices->rank};
    if (taken.count > KILNN_MAX_RANK)
        return KN_INVALID(
            "gather", "src has rank %d and indices has rank %d, but dst may have at most %d axes",
            src->rank, indices->rank, KILNN_MAX_RANK);
    for (int i = 0; i < src->rank; i++)
        if (i != *axis)
            taken.values[i < *axis ? i : i - 1 + indices->rank] = src->shape[i];
    for (int i = 0; i < indices->rank; i++)
        taken.values[*axis + i] = indices->shape[i];
    KN_TRY(kn_check_sizes("gather", "dst", taken.count, taken.values));
    *shape = taken;
    return KILNN_OK;
}

kilnn_status kilnn_gather_shape(const kilnn_gather_args *args, kilnn_list *shape) {
    int axis;
    return check_inputs(args, shape, &axis);
}

kilnn_status kilnn_gather_plan(const kilnn_gather_args *args, kilnn_plan **plan) {
    kilnn_list shape;
    int axis;
    KN_TRY(check_inputs(args, &shape, &axis));
    KN_REQUIRE_POINTER("gather", plan);
    KN_TRY(kn_check_shaped("gather", "dst", &args->dst, KN_TYPE(args->src.type), &shape));
    kilnn_plan *base;
    KN_TRY(kn_plan_new("gather", sizeof(gather_plan), OPERANDS, &base));
    kn_plan_add(base, "src", &args->src, KN_INPUT);
    kn_plan_add(base, "indices", &args->indices, KN_INPUT);
    kn_plan_add(base, "dst", &args->dst, KN_OUTPUT);
    gather_plan *gather = (gather_plan *)base;
    gather->axis = axis;
    kn_plan_tiles(&gather->tiled, gather_tile, kn_plan_tensor(base, DST), NULL, 1);
    base->check_data = check_indices;
    return kn_plan_finish(base, plan);
}

KN_DEFINE_CALL(gather)
