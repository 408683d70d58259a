// Each tile's squares go into a frame that has room for the windows, and zeros outside src. Windows
// are summed one axis at a time, and each sum is left at its window's first element. With
// p = base^-beta, the gradient is
//   dst_grad * p - 2 * alpha * beta / n * src * (the sum of dst_grad * src * p / base),
// where the sum is over the mirrored window; so its frames need twice the room.
#include "kilnn/lrn.h"

#include "kernels/lrn.h"
#include "ops/shared/copy.h"
#include "ops/shared/tiling.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum {
    SRC,
    OUT, // dst or src_grad
    DST_GRAD,
    OPERANDS,
    // The frames: one for each operand whose innermost axis is not src's, and these.
    SQUARES = OPERANDS,
    TERMS,
    SCALED_GRAD,
    FRAMES
};
enum {
    TILE = 32768,
    LEAST_ROW = 64
};

// Axes are in the order of src's memory, the innermost last.
typedef struct lrn_plan {
    kilnn_plan base;
    bool is_backward, is_direct;
    int rank;
    int64_t shape[KILNN_MAX_RANK], strides[OPERANDS][KILNN_MAX_RANK];
    int64_t before[KILNN_MAX_RANK], after[KILNN_MAX_RANK]; // a window's reach
    int last_window_axis;
    bool is_copied[OPERANDS];
    int64_t frame_offsets[FRAMES];
    kn_tiling tiling;
    kn_lrn_rows constants;
} lrn_plan;

// Element (i, j, ...) of src's index space is at data[offset + i * strides[0] + ...].
typedef struct view {
    float *data;
    int64_t offset;
    const int64_t *strides;
} view;

typedef struct tile {
    const lrn_plan *plan;
    const kn_task_range *range;
    kn_box box;
    int64_t strides[KILNN_MAX_RANK], volume, offset; // of its frames
    int64_t taps;
    bool is_clipped;
} tile;

static int64_t reach(const lrn_plan *plan, int axis) {
    return plan->before[axis] + plan->after[axis];
}

static void lay_out_frames(tile *t) {
    const lrn_plan *plan = t->plan;
    t->volume = 1;
    t->offset = 0;
    t->is_clipped = false;
    t->taps = reach(plan, plan->last_window_axis) + 1;
    for (int axis = plan->rank - 1; axis >= 0; axis--) {
        int64_t start = t->box.start[axis] - plan->before[axis];
        int64_t size = t->box.size[axis] + reach(plan, axis);
        if (plan->is_backward) {
            start -= plan->after[axis];
            size += reach(plan, axis);
        }
        t->is_clipped |= start < 0 || start + size > plan->shape[axis];
        t->strides[axis] = t->volume;
        t->offset -= start * t->volume;
        t->volume *= size;
    }
}

static view frame(const tile *t, int index) {
    return (view){(float *)(t->range->scratch + t->plan->frame_offsets[index]), t->offset,
                  t->strides};
}

// The frame as seen from windows that start this far before each element.
static view windows_of(const tile *t, view values, const int64_t *before) {
    for (int axis = 0; axis < t->plan->rank; axis++)
        values.offset -= before[axis] * t->strides[axis];
    return values;
}

static float *corner(const tile *t, view values, const kn_box *box) {
    for (int axis = 0; axis < t->plan->rank; axis++)
        values.offset += box->start[axis] * values.strides[axis];
    return values.data + values.offset;
}

static kn_box widened(const lrn_plan *plan, kn_box box, const int64_t *before,
                      const int64_t *after) {
    for (int axis = 0; axis < plan->rank; axis++) {
        int64_t end = kn_min(box.start[axis] + box.size[axis] + after[axis], plan->shape[axis]);
        box.start[axis] = kn_max(box.start[axis] - before[axis], 0);
        box.size[axis] = end - box.start[axis];
    }
    return box;
}

static view operand(const tile *t, int slot) {
    return (view){t->range->run->data[slot], 0, t->plan->strides[slot]};
}

static void copy(const tile *t, const kn_box *box, view to, view from) {
    kn_copy_box(t->plan->rank, box->size, corner(t, to, box), to.strides, corner(t, from, box),
                from.strides);
}

static view fetch(const tile *t, int slot, const kn_box *box) {
    if (!t->plan->is_copied[slot])
        return operand(t, slot);
    copy(t, box, frame(t, slot), operand(t, slot));
    return frame(t, slot);
}

// The views that a step uses. One that it does not use is any of the others.
typedef struct step_views {
    view x, grad, out, squares, terms;
} step_views;

static void apply(const tile *t, kn_lrn_step step, const kn_box *box, step_views v) {
    kn_nest nest;
    kn_nest_clear(&nest);
    for (int axis = t->plan->rank - 1; axis >= 0; axis--)
        kn_nest_add(&nest, (kn_loop){box->size[axis],
                                     {v.squares.strides[axis], v.x.strides[axis],
                                      v.grad.strides[axis], v.out.strides[axis]}});
    kn_nest_simplify(&nest);
    const int64_t *along = nest.loops[0].stride;
    const int first = along[0] == 1 && along[1] == 1 && along[2] == 1 && along[3] == 1;
    const kn_loop *across = &nest.loops[first];
    kn_lrn_rows rows = t->plan->constants;
    rows.count = first ? nest.loops[0].size : 1;
    rows.rows = across->size;
    rows.frame_step = across->stride[0];
    rows.x_step = across->stride[1];
    rows.grad_step = across->stride[2];
    rows.out_step = across->stride[3];
    rows.taps = t->taps;
    rows.tap_step = v.squares.strides[t->plan->last_window_axis];
    float *squares = corner(t, v.squares, box), *terms = corner(t, v.terms, box);
    float *x = corner(t, v.x, box), *grad = corner(t, v.grad, box), *out = corner(t, v.out, box);
    kn_cursor at;
    kn_cursor_seek(&at, &nest, first + 1, 0);
    do {
        rows.squares = squares + at.offset[0];
        rows.terms = terms + at.offset[0];
        rows.x = x + at.offset[1];
        rows.grad = grad + at.offset[2];
        rows.out = out + at.offset[3];
        kn_lrn_kernels()->apply(step, &rows);
    } while (kn_cursor_next(&at, &nest, first + 1));
}

static view cleared_frame(const tile *t, int index) {
    view values = frame(t, index);
    if (t->is_clipped)
        memset(values.data, 0, (size_t)(t->volume + KN_LRN_MARGIN) * sizeof(float));
    return values;
}

// The step that uses the sums does the last axis itself.
static void sum_earlier_axes(const tile *t, view values) {
    int64_t count = t->volume;
    for (int axis = 0; axis < t->plan->last_window_axis; axis++) {
        count -= reach(t->plan, axis) * t->strides[axis];
        if (reach(t->plan, axis))
            kn_lrn_kernels()->sum_windows(values.data, count, reach(t->plan, axis) + 1,
                                          t->strides[axis]);
    }
}

static void compute_tile(const tile *t) {
    const lrn_plan *plan = t->plan;
    const kn_box bases =
        plan->is_backward ? widened(plan, t->box, plan->after, plan->before) : t->box;
    const kn_box sources = widened(plan, bases, plan->before, plan->after);
    const view x = fetch(t, SRC, &sources), squares = cleared_frame(t, SQUARES);
    const view out = plan->is_copied[OUT] ? frame(t, OUT) : operand(t, OUT);
    apply(t, KN_LRN_SQUARE, &sources, (step_views){x, x, x, squares, squares});
    sum_earlier_axes(t, squares);
    const view sums = windows_of(t, squares, plan->before);
    if (plan->is_backward) {
        const view grad = fetch(t, DST_GRAD, &bases), scaled = frame(t, SCALED_GRAD);
        const view terms = cleared_frame(t, TERMS);
        apply(t, KN_LRN_TERMS, &bases, (step_views){x, grad, scaled, sums, terms});
        sum_earlier_axes(t, terms);
        apply(t, KN_LRN_BACKWARD, &t->box,
              (step_views){x, scaled, out, sums, windows_of(t, terms, plan->after)});
    } else {
        apply(t, KN_LRN_FORWARD, &t->box, (step_views){x, x, out, sums, sums});
    }
    if (plan->is_copied[OUT])
        copy(t, &t->box, operand(t, OUT), out);
}

// A window on one outer axis needs no frame: rows near its ends just take fewer taps.
static void compute_directly(tile *t) {
    const lrn_plan *plan = t->plan;
    const int axis = plan->last_window_axis;
    const int64_t end = t->box.start[axis] + t->box.size[axis];
    const view x = operand(t, SRC);
    kn_box rows = t->box;
    for (int64_t at = rows.start[axis]; at < end; at += rows.size[axis]) {
        const int64_t before = kn_min(plan->before[axis], at);
        const int64_t after = kn_min(plan->after[axis], plan->shape[axis] - 1 - at);
        const view windows = {x.data, -before * x.strides[axis], x.strides};
        const bool is_whole = before + after == reach(plan, axis);
        t->taps = before + after + 1;
        rows.start[axis] = at;
        rows.size[axis] = is_whole ? kn_min(end, plan->shape[axis] - after) - at : 1;
        apply(t, KN_LRN_DIRECT, &rows, (step_views){x, x, operand(t, OUT), windows, windows});
    }
}

static void compute_tiles(const kn_task_range *range, const void *context) {
    tile t = {.plan = context, .range = range};
    for (int64_t i = range->begin; i < range->end; i++) {
        kn_tiling_box(&t.plan->tiling, i, &t.box);
        if (t.plan->is_direct) {
            compute_directly(&t);
        } else {
            lay_out_frames(&t);
            compute_tile(&t);
        }
    }
}

static void run_lrn(const kn_run *run) {
    const lrn_plan *plan = (const lrn_plan *)run->plan;
    kn_parallel(run, kn_tiling_count(&plan->tiling), compute_tiles, plan);
}

// Broadcast axes and those of size 1 go outermost.
static int64_t order_key(const kilnn_tensor *src, int axis) {
    return src->strides[axis] ? kn_abs(src->strides[axis]) : INT64_MAX;
}

static void order_axes(lrn_plan *plan, const kilnn_lrn_window *window) {
    const kilnn_tensor *src = kn_plan_tensor(&plan->base, SRC);
    const int64_t half = (window->size - 1) / 2, extra = window->size % 2 == 0;
    double alpha = window->alpha;
    plan->rank = src->rank;
    for (int axis = 0; axis < src->rank; axis++) {
        int place = 0;
        for (int other = 0; other < src->rank; other++)
            place += order_key(src, other) > order_key(src, axis) ||
                     (order_key(src, other) == order_key(src, axis) && other < axis);
        plan->shape[place] = src->shape[axis];
        for (int slot = 0; slot < plan->base.operand_count; slot++)
            plan->strides[slot][place] = kn_plan_tensor(&plan->base, slot)->strides[axis];
        if (window->within_channel ? axis < 2 : axis != 1)
            continue;
        const int64_t furthest = src->shape[axis] - 1;
        plan->before[place] =
            kn_min(half + (extra && window->extra == KILNN_LRN_EXTRA_BEFORE), furthest);
        plan->after[place] =
            kn_min(half + (extra && window->extra == KILNN_LRN_EXTRA_AFTER), furthest);
        if (reach(plan, place) && place > plan->last_window_axis)
            plan->last_window_axis = place;
        alpha /= (double)window->size;
    }
    plan->constants = (kn_lrn_rows){.alpha = (float)alpha, .beta = window->beta, .k = window->k};
}

static void reserve_frames(lrn_plan *plan, int reaches) {
    int64_t sizes[KILNN_MAX_RANK], volume = 1;
    kn_tiling_largest(&plan->tiling, sizes);
    for (int axis = 0; axis < plan->rank; axis++)
        volume = kn_saturating_mul(volume, sizes[axis] + reaches * reach(plan, axis));
    for (int i = 0; i < FRAMES; i++)
        if (i < OPERANDS ? plan->is_copied[i] : i == SQUARES || plan->is_backward)
            plan->frame_offsets[i] = kn_reserve(
                &plan->base.thread_bytes, kn_saturating_add(volume, KN_LRN_MARGIN), sizeof(float));
}

static void choose_tiles(lrn_plan *plan) {
    const int reaches = plan->is_backward ? 2 : 1, inner = plan->rank - 1;
    int64_t least[KILNN_MAX_RANK] = {0}, window_axes = 0;
    for (int axis = 0; axis <= inner; axis++)
        window_axes += reach(plan, axis) > 0;
    for (int slot = 0; slot < plan->base.operand_count; slot++)
        plan->is_copied[slot] = plan->strides[slot][inner] != 1;
    plan->is_direct = !plan->is_backward && window_axes <= 1 && !reach(plan, inner) &&
                      !plan->is_copied[SRC] && !plan->is_copied[OUT];
    for (int axis = 0; axis <= inner; axis++) {
        kn_tiling_add(&plan->tiling, plan->shape[axis], 1);
        // Neighbours repeat the work within reach of a tile's edge.
        least[axis] = kn_max(reach(plan, axis) * reaches * 8 / kn_max(window_axes, 1),
                             axis == inner ? LEAST_ROW : 1);
    }
    kn_tiling_limit(&plan->tiling,
                    kn_clamp(kn_ceil_div(kn_volume(plan->rank, plan->shape), 2), TILE / 4, TILE),
                    least);
    if (!plan->is_direct)
        reserve_frames(plan, reaches);
}

static kilnn_status check_problem(const char *operation, const kilnn_tensor *src,
                                  const kilnn_lrn_window *window) {
    KN_TRY(kn_check_tensor(operation, "src", src, KN_F32));
    if (src->rank < 2)
        return KN_INVALID(operation, "src has shape %s, but must be (batch, channels, ...)",
                          kn_shape_text(src).text);
    if (window->size < 1)
        return KN_INVALID(operation, "window.size is %" PRId64 ", but must be 1 or more",
                          window->size);
    if (!isfinite(window->alpha) || !isfinite(window->beta) || !isfinite(window->k))
        return KN_INVALID(operation,
                          "window has alpha %g, beta %g and k %g, but all must be finite",
                          window->alpha, window->beta, window->k);
    if ((unsigned)window->extra > KILNN_LRN_EXTRA_NOWHERE)
        return KN_INVALID(operation, "window.extra is %d, which is not a kilnn_lrn_extra",
                          (int)window->extra);
    return KILNN_OK;
}

// `dst_grad` is null in the forward direction.
static kilnn_status make_plan(const char *operation, const kilnn_lrn_window *window,
                              const kilnn_tensor *src, const kilnn_tensor *out,
                              const kilnn_tensor *dst_grad, kilnn_plan **result) {
    KN_TRY(check_problem(operation, src, window));
    const char *out_name = dst_grad ? "src_grad" : "dst";
    const kilnn_list shape = kn_shape_of(src);
    if (dst_grad)
        KN_TRY(kn_check_shaped(operation, "dst_grad", dst_grad, KN_F32, &shape));
    KN_TRY(kn_check_shaped(operation, out_name, out, KN_F32, &shape));
    kilnn_plan *base;
    KN_TRY(kn_plan_new(operation, sizeof(lrn_plan), OPERANDS, &base));
    kn_plan_add(base, "src", src, KN_INPUT);
    kn_plan_add(base, out_name, out, KN_OUTPUT);
    if (dst_grad)
        kn_plan_add(base, "dst_grad", dst_grad, KN_INPUT);
    if (!kn_plan_is_empty(base)) {
        lrn_plan *plan = (lrn_plan *)base;
        plan->is_backward = dst_grad != NULL;
        order_axes(plan, window);
        choose_tiles(plan);
        base->kernel = window->within_channel ? "within" : "across";
        base->cycles = (dst_grad ? 2 : 1) * (double)kn_element_count(src);
        base->run = run_lrn;
    }
    return kn_plan_finish(base, result);
}

kilnn_status kilnn_lrn_shape(const kilnn_lrn_args *args, kilnn_list *shape) {
    KN_REQUIRE_POINTER("lrn", args);
    KN_REQUIRE_POINTER("lrn", shape);
    KN_TRY(check_problem("lrn", &args->src, &args->window));
    *shape = kn_shape_of(&args->src);
    return KILNN_OK;
}

kilnn_status kilnn_lrn_plan(const kilnn_lrn_args *args, kilnn_plan **plan) {
    KN_REQUIRE_POINTER("lrn", args);
    KN_REQUIRE_POINTER("lrn", plan);
    return make_plan("lrn", &args->window, &args->src, &args->dst, NULL, plan);
}

kilnn_status kilnn_lrn_backward_plan(const kilnn_lrn_backward_args *args, kilnn_plan **plan) {
    KN_REQUIRE_POINTER("lrn_backward", args);
    KN_REQUIRE_POINTER("lrn_backward", plan);
    return make_plan("lrn_backward", &args->window, &args->src, &args->src_grad, &args->dst_grad,
                     plan);
}

KN_DEFINE_CALL(lrn)
KN_DEFINE_CALL(lrn_backward)
