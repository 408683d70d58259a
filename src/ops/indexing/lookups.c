#include "ops/indexing/lookups.h"

#include "ops/array/values.h"
#include "ops/shared/functions.h"
#include "ops/shared/recode.h"

#include <inttypes.h>

enum {
    LISTED = 256 // tuples that are turned into offsets at a time
};

typedef struct lookup_plan {
    kilnn_plan base;
    kn_lookups what;
    int64_t count;
    kn_nest tuples; // in row-major order, by slot
    kn_nest slice;  // operand 0 is written, and 1 is read
    kn_copy slice_copy, whole_copy;
} lookup_plan;

static int64_t coordinate(const kn_run *run, int64_t tuple_offset, int i) {
    const kilnn_tensor *indices = kn_plan_tensor(run->plan, KN_INDICES);
    return kn_load_integer(run->data[KN_INDICES], indices->type,
                           tuple_offset + (i ? i * indices->strides[indices->rank - 1] : 0));
}

static kilnn_status check_tuples(const kn_run *run) {
    const lookup_plan *plan = (const lookup_plan *)run->plan;
    const int64_t *sizes = kn_plan_tensor(run->plan, KN_INDEXED)->shape + plan->what.first_axis;
    int64_t offsets[LISTED];
    for (int64_t first = 0; first < plan->count; first += LISTED) {
        const int64_t count = kn_min(LISTED, plan->count - first);
        kn_nest_offsets(&plan->tuples, KN_INDICES, first, count, offsets);
        for (int i = 0; i < plan->what.axis_count; i++) {
            for (int64_t t = 0; t < count; t++) {
                const int64_t index = coordinate(run, offsets[t], i);
                if (index < -sizes[i] || index >= sizes[i])
                    return KN_INVALID(run->plan->operation,
                                      "indices holds %" PRId64
                                      ", but axis %d of src has size %" PRId64,
                                      index, plan->what.first_axis + i, sizes[i]);
            }
        }
    }
    return KILNN_OK;
}

static void list_slices(const kn_run *run, int64_t first, int64_t count, int64_t *listed,
                        int64_t *indexed) {
    const lookup_plan *plan = (const lookup_plan *)run->plan;
    const kilnn_tensor *tensor = kn_plan_tensor(run->plan, KN_INDEXED);
    kn_nest_offsets(&plan->tuples, KN_INDICES, first, count, listed);
    kn_nest_offsets(&plan->tuples, KN_INDEXED, first, count, indexed);
    for (int i = 0, axis = plan->what.first_axis; i < plan->what.axis_count; i++, axis++) {
        for (int64_t t = 0; t < count; t++) {
            const int64_t index = coordinate(run, listed[t], i);
            indexed[t] += (index < 0 ? index + tensor->shape[axis] : index) * tensor->strides[axis];
        }
    }
    kn_nest_offsets(&plan->tuples, KN_LISTED, first, count, listed);
}

static int64_t combine_integers(kilnn_binary_function function, int64_t a, int64_t b) {
    return function == KILNN_ADD        ? (int64_t)((uint64_t)a + (uint64_t)b)
           : function == KILNN_MULTIPLY ? (int64_t)((uint64_t)a * (uint64_t)b)
           : function == KILNN_MINIMUM  ? kn_min(a, b)
                                        : kn_max(a, b);
}

static void combine_floats(kilnn_binary_function function, kn_coded dst, kn_coded src,
                           kn_loop line) {
    kn_map map = {1,
                  line.size,
                  {dst.data, 0, line.stride[0]},
                  {dst.data, 0, line.stride[0]},
                  {src.data, 0, line.stride[1]},
                  0,
                  0};
    if (dst.coding.type == KILNN_F32) {
        kn_map_kernels()->binary(function, &map);
        return;
    }
    for (int64_t first = 0; first < line.size; first += LISTED) {
        float a[LISTED], b[LISTED];
        const kn_coded to = kn_coded_at(dst, first * line.stride[0]);
        map = (kn_map){1, kn_min(LISTED, line.size - first), {a, 0, 1}, {a, 0, 1}, {b, 0, 1}, 0, 0};
        kn_recode_line(map.count, kn_plain(a, KILNN_F32), 1, to, line.stride[0]);
        kn_recode_line(map.count, kn_plain(b, KILNN_F32), 1,
                       kn_coded_at(src, first * line.stride[1]), line.stride[1]);
        kn_map_kernels()->binary(function, &map);
        kn_recode_line(map.count, to, line.stride[0], kn_plain(a, KILNN_F32), 1);
    }
}

static void combine_slice(const lookup_plan *plan, kn_coded dst, kn_coded src) {
    const kilnn_type type = dst.coding.type;
    const kn_loop line = plan->slice.loops[0];
    kn_cursor at;
    kn_cursor_seek(&at, &plan->slice, 1, 0);
    do {
        if (kn_is_in(type, KN_FLOATS))
            combine_floats(plan->what.combine, kn_coded_at(dst, at.offset[0]),
                           kn_coded_at(src, at.offset[1]), line);
        for (int64_t i = 0; i < line.size && !kn_is_in(type, KN_FLOATS); i++) {
            const int64_t to = at.offset[0] + i * line.stride[0];
            const int64_t result = combine_integers(
                plan->what.combine, kn_load_integer(dst.data, type, to),
                kn_load_integer(src.data, type, at.offset[1] + i * line.stride[1]));
            if (type == KILNN_S64)
                ((int64_t *)dst.data)[to] = result;
            else
                ((uint32_t *)dst.data)[to] = (uint32_t)result;
        }
    } while (kn_cursor_next(&at, &plan->slice, 1));
}

static bool is_one_row(const kn_nest *slice) {
    const kn_loop *row = slice->loops;
    return kn_nest_volume(slice, 1) == 1 &&
           (row->size == 1 || (row->stride[0] == 1 && row->stride[1] == 1));
}

static void move_slices(const kn_task_range *range, const void *context) {
    const lookup_plan *plan = context;
    const bool scatters = plan->what.scatters;
    const kn_coded dst = kn_coded_operand(range->run, scatters ? KN_INDEXED : KN_LISTED),
                   src = kn_coded_operand(range->run, scatters ? KN_LISTED : KN_INDEXED);
    int64_t to[LISTED], from[LISTED];
    for (int64_t first = range->begin; first < range->end; first += LISTED) {
        const int64_t count = kn_min(LISTED, range->end - first);
        list_slices(range->run, first, count, scatters ? from : to, scatters ? to : from);
        if (!plan->what.combine && is_one_row(&plan->slice)) {
            kn_listed_rows rows = {1, count, plan->slice.loops[0].size, 0, 0, to, from};
            kn_move()->copy_listed(kn_coded_at(dst, plan->slice.offset[0]).data,
                                   kn_coded_at(src, plan->slice.offset[1]).data, &rows,
                                   plan->slice_copy.element_bytes);
            continue;
        }
        for (int64_t t = 0; t < count; t++) {
            if (plan->what.combine)
                combine_slice(plan, kn_coded_at(dst, to[t]), kn_coded_at(src, from[t]));
            else
                kn_copy_blocks(&plan->slice_copy, kn_coded_at(dst, to[t]).data,
                               kn_coded_at(src, from[t]).data, 0, plan->slice_copy.blocks);
        }
    }
}

static void run_lookups(const kn_run *run) {
    const lookup_plan *plan = (const lookup_plan *)run->plan;
    if (!plan->what.scatters) {
        kn_parallel(run, plan->count, move_slices, plan);
        return;
    }
    if (run->data[KN_INDEXED] != run->data[KN_SCATTER_SRC])
        kn_copy_in_parallel(&plan->whole_copy, run, run->data[KN_INDEXED],
                            run->data[KN_SCATTER_SRC]);
    // On one thread, since updates may meet.
    move_slices(&(kn_task_range){run, 0, plan->count, NULL}, plan);
}

static void list_loops(lookup_plan *plan) {
    const kn_lookups *what = &plan->what;
    const kilnn_tensor *listed = kn_plan_tensor(&plan->base, KN_LISTED),
                       *indices = kn_plan_tensor(&plan->base, KN_INDICES),
                       *indexed = kn_plan_tensor(&plan->base, KN_INDEXED);
    kn_nest_clear(&plan->tuples);
    for (int axis = what->tuple_axes - 1; axis >= 0; axis--) {
        const bool is_shared =
            axis < what->shared_axes && (what->has_coordinates || axis != what->first_axis);
        kn_nest_add(&plan->tuples, (kn_loop){listed->shape[axis],
                                             {listed->strides[axis], indices->strides[axis],
                                              is_shared ? indexed->strides[axis] : 0}});
    }
    plan->tuples.loops[plan->tuples.count++] = (kn_loop){1, {0}};
    plan->count = kn_nest_volume(&plan->tuples, 0);
    kn_nest_clear(&plan->slice);
    for (int axis = listed->rank - 1; axis >= what->tuple_axes; axis--) {
        const int64_t strides[] = {listed->strides[axis],
                                   indexed->strides[axis + indexed->rank - listed->rank]};
        kn_nest_add(&plan->slice, (kn_loop){listed->shape[axis],
                                            {strides[what->scatters], strides[!what->scatters]}});
    }
    kn_nest_simplify(&plan->slice);
    kn_nest slice = plan->slice;
    kn_copy_prepare(&plan->slice_copy, &slice, (int)kn_type_bytes(listed->type));
}

static void plan_work(lookup_plan *plan) {
    const kilnn_tensor *listed = kn_plan_tensor(&plan->base, KN_LISTED);
    if (kn_element_count(listed) > 0)
        list_loops(plan);
    plan->base.cycles = 4 * (double)plan->count + 0.25 * (double)kn_element_count(listed);
    if (plan->what.scatters) {
        const kilnn_tensor *dst = kn_plan_tensor(&plan->base, KN_INDEXED),
                           *src = kn_plan_tensor(&plan->base, KN_SCATTER_SRC);
        kn_nest nest;
        kn_nest_clear(&nest);
        for (int axis = dst->rank - 1; axis >= 0; axis--)
            kn_nest_add(&nest,
                        (kn_loop){dst->shape[axis], {dst->strides[axis], src->strides[axis]}});
        kn_copy_prepare(&plan->whole_copy, &nest, (int)kn_type_bytes(dst->type));
        plan->base.cycles = 0.25 * (double)kn_element_count(dst);
    }
    plan->base.kernel = "lookup";
    plan->base.check_data = check_tuples;
    plan->base.run = run_lookups;
}

kilnn_status kn_plan_lookups(const char *operation, const kn_lookups *lookups,
                             const kilnn_tensor *const *tensors, kilnn_plan **plan) {
    KN_REQUIRE_POINTER(operation, plan);
    const bool scatters = lookups->scatters;
    kilnn_plan *base;
    KN_TRY(kn_plan_new(operation, sizeof(lookup_plan), 3 + scatters, &base));
    kn_plan_add(base, scatters ? "updates" : "dst", tensors[KN_LISTED],
                scatters ? KN_INPUT : KN_OUTPUT);
    kn_plan_add(base, "indices", tensors[KN_INDICES], KN_INPUT);
    kn_plan_add(base, scatters ? "dst" : "src", tensors[KN_INDEXED],
                scatters ? KN_OUTPUT : KN_INPUT);
    if (scatters)
        kn_plan_add(base, "src", tensors[KN_SCATTER_SRC], KN_INPUT_IN_PLACE);
    ((lookup_plan *)base)->what = *lookups;
    if (!kn_plan_is_empty(base))
        plan_work((lookup_plan *)base);
    return kn_plan_finish(base, plan);
}
