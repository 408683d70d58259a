// Along each axis, dst is a few runs that walk src forwards, backwards or not at all. Every
// combination of runs is one strided copy.
#include "ops/array/tiles.h"
#include "ops/array/values.h"

#include <inttypes.h>

enum {
    SRC,
    DST,
    OPERANDS
};

// What is left of an axis of src after cropping, and where it starts in src and in dst.
typedef struct kept_range {
    int64_t size, src_start, dst_start;
} kept_range;

typedef struct pad_plan {
    kn_tiled_plan tiled;
    kilnn_pad_mode mode;
    kn_element value;
    kept_range kept[KILNN_MAX_RANK];
} pad_plan;

// `size` elements from kept element `from` on, or the constant.
typedef struct pad_run {
    int64_t size, from, step;
    bool is_constant;
} pad_run;

// The distance at which the padding repeats, or 0.
static int64_t period_of(kilnn_pad_mode mode, int64_t size) {
    if (size < 2)
        return 0;
    return mode == KILNN_PAD_WRAP ? size : mode == KILNN_PAD_REFLECT ? 2 * size - 2 : 0;
}

// The longest run from position `at`, which counts from the first of the `size` kept elements.
static pad_run run_at(kilnn_pad_mode mode, int64_t size, int64_t at) {
    const int64_t period = period_of(mode, size);
    if (period)
        at -= kn_floor_div(at, period) * period;
    if (at >= 0 && at < size)
        return (pad_run){size - at, at, 1, false};
    if (period)
        return (pad_run){period - at, period - at, -1, false};
    return (pad_run){at < 0 ? -at : INT64_MAX, at < 0 ? 0 : size - 1, 0,
                     mode == KILNN_PAD_CONSTANT};
}

// `nest` holds a run of each axis before `axis`.
static void fill_runs(const kn_run *run, const kn_box *tile, int axis, kn_nest *nest) {
    const pad_plan *plan = (const pad_plan *)run->plan;
    const kilnn_tensor *dst = kn_plan_tensor(run->plan, DST);
    for (int i = axis; i < dst->rank; i++)
        kn_nest_add_range(nest, tile->size[i], tile->start[i], dst->strides[i], 0, 0);
    nest->offset[1] = 0;
    for (int i = 0; i < nest->count; i++)
        nest->loops[i].stride[1] = 0;
    kn_copy_elements(run->data[DST], &plan->value, nest, plan->tiled.element_bytes);
}

static void copy_runs(const kn_run *run, const kn_box *tile, int axis, kn_nest *nest);

// Goes on to the next axis with each run in [start, end) of this one.
static void copy_range(const kn_run *run, const kn_box *tile, int axis, const kn_nest *nest,
                       int64_t start, int64_t end) {
    const pad_plan *plan = (const pad_plan *)run->plan;
    const kept_range *kept = &plan->kept[axis];
    const int64_t src_stride = kn_plan_tensor(run->plan, SRC)->strides[axis];
    const int64_t dst_stride = kn_plan_tensor(run->plan, DST)->strides[axis];
    while (start < end) {
        pad_run piece = run_at(plan->mode, kept->size, start - kept->dst_start);
        int64_t size = kn_min(piece.size, end - start);
        kn_nest inner = *nest;
        kn_nest_add_range(&inner, size, start, dst_stride, 0, piece.step * src_stride);
        if (piece.is_constant) {
            fill_runs(run, tile, axis + 1, &inner);
        } else {
            inner.offset[1] += (kept->src_start + piece.from) * src_stride;
            copy_runs(run, tile, axis + 1, &inner);
        }
        start += size;
    }
}

static void copy_runs(const kn_run *run, const kn_box *tile, int axis, kn_nest *nest) {
    const pad_plan *plan = (const pad_plan *)run->plan;
    const kilnn_tensor *dst = kn_plan_tensor(run->plan, DST);
    if (axis == dst->rank) {
        kn_copy_elements(run->data[DST], run->data[SRC], nest, plan->tiled.element_bytes);
        return;
    }
    int64_t start = tile->start[axis];
    const int64_t end = start + tile->size[axis],
                  period = period_of(plan->mode, plan->kept[axis].size);
    // Padding many times as long as the axis is one more loop, rather than many short runs.
    if (period && tile->size[axis] >= 2 * period &&
        nest->count + dst->rank - axis < KN_NEST_LOOPS) {
        int64_t repeats = tile->size[axis] / period;
        kn_nest repeated = *nest;
        kn_nest_add(&repeated, (kn_loop){repeats, {period * dst->strides[axis], 0}});
        copy_range(run, tile, axis, &repeated, start, start + period);
        start += repeats * period;
    }
    copy_range(run, tile, axis, nest, start, end);
}

static void pad_tile(const kn_run *run, const kn_box *tile) {
    kn_nest nest;
    kn_nest_clear(&nest);
    (run->data[SRC] ? copy_runs : fill_runs)(run, tile, 0, &nest);
}

static kilnn_status check_amounts(const char *name, const kilnn_list *amounts, int rank) {
    if (amounts->count != 0 && amounts->count != rank)
        return KN_INVALID("pad", "%s has %d %s, but src has %d %s", name, amounts->count,
                          kn_plural(amounts->count, "value", "values"), rank,
                          kn_plural(rank, "axis", "axes"));
    for (int i = 0; i < amounts->count; i++)
        if (amounts->values[i] < -KILNN_MAX_ELEMENTS || amounts->values[i] > KILNN_MAX_ELEMENTS)
            return KN_INVALID("pad", "%s is %s, but the limit is 2^56 either way", name,
                              kn_values_text(rank, amounts->values).text);
    return KILNN_OK;
}

static int64_t amount(const kilnn_list *amounts, int axis) {
    return amounts->count ? amounts->values[axis] : 0;
}

static kept_range kept_of(const kilnn_pad_args *args, int axis) {
    int64_t before = amount(&args->before, axis), after = amount(&args->after, axis);
    int64_t size = args->src.shape[axis] + kn_min(before, 0) + kn_min(after, 0);
    return (kept_range){kn_max(size, 0), kn_max(-before, 0), kn_max(before, 0)};
}

kilnn_status kilnn_pad_shape(const kilnn_pad_args *args, kilnn_list *shape) {
    KN_REQUIRE_POINTER("pad", args);
    KN_REQUIRE_POINTER("pad", shape);
    KN_TRY(kn_check_tensor("pad", "src", &args->src, KN_ANY_TYPE));
    KN_TRY(check_amounts("before", &args->before, args->src.rank));
    KN_TRY(check_amounts("after", &args->after, args->src.rank));
    if ((unsigned)args->mode > KILNN_PAD_WRAP)
        return KN_INVALID("pad", "mode is %d, which is not a kilnn_pad_mode", (int)args->mode);
    kilnn_list padded = kn_shape_of(&args->src);
    for (int i = 0; i < padded.count; i++) {
        int64_t size = padded.values[i] + amount(&args->before, i) + amount(&args->after, i);
        if (size < 0)
            return KN_INVALID("pad",
                              "before and after crop %" PRId64
                              " from axis %d of src, which has size %" PRId64,
                              padded.values[i] - size, i, padded.values[i]);
        if (size > 0 && args->mode != KILNN_PAD_CONSTANT && kept_of(args, i).size == 0)
            return KN_INVALID(
                "pad",
                "axis %d of src has no elements left to repeat, so mode must be KILNN_PAD_CONSTANT",
                i);
        padded.values[i] = size;
    }
    KN_TRY(kn_check_sizes("pad", "dst", padded.count, padded.values));
    *shape = padded;
    return KILNN_OK;
}

kilnn_status kilnn_pad_plan(const kilnn_pad_args *args, kilnn_plan **plan) {
    kilnn_list shape;
    KN_TRY(kilnn_pad_shape(args, &shape));
    KN_REQUIRE_POINTER("pad", plan);
    KN_TRY(kn_check_shaped("pad", "dst", &args->dst, KN_TYPE(args->src.type), &shape));
    kn_element value;
    KN_TRY(kn_encode_scalar("pad", args->value, args->dst.type, &value));
    kilnn_plan *base;
    KN_TRY(kn_plan_new("pad", sizeof(pad_plan), OPERANDS, &base));
    kn_plan_add(base, "src", &args->src, KN_INPUT);
    kn_plan_add(base, "dst", &args->dst, KN_OUTPUT);
    pad_plan *pad = (pad_plan *)base;
    pad->mode = args->mode;
    pad->value = value;
    for (int i = 0; i < shape.count; i++)
        pad->kept[i] = kept_of(args, i);
    kn_plan_tiles(&pad->tiled, pad_tile, kn_plan_tensor(base, DST), kn_plan_tensor(base, SRC), 1);
    return kn_plan_finish(base, plan);
}

KN_DEFINE_CALL(pad)
