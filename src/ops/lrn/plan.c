#include "kilnn/lrn.h"
#include "ops/lrn/engine.h"

#include <inttypes.h>
#include <math.h>

enum {
    TILE = 16384,
    LEAST_ROW = 64
};

// Broadcast axes and those of size 1 go outermost.
static int64_t order_key(const kilnn_tensor *src, int axis) {
    return src->strides[axis] ? kn_abs(src->strides[axis]) : INT64_MAX;
}

static void order_axes(kn_lrn_plan *plan, const kilnn_lrn_window *window) {
    const kilnn_tensor *src = kn_plan_tensor(&plan->base, KN_LRN_SRC);
    const int64_t half = (window->size - 1) / 2, extra = window->size % 2 == 0;
    plan->rank = src->rank;
    for (int axis = 0; axis < src->rank; axis++) {
        int place = 0;
        for (int other = 0; other < src->rank; other++)
            place += order_key(src, other) > order_key(src, axis) ||
                     (order_key(src, other) == order_key(src, axis) && other < axis);
        plan->shape[place] = src->shape[axis];
        for (int slot = 0; slot < KN_LRN_OPERANDS; slot++)
            plan->strides[slot][place] = kn_plan_tensor(&plan->base, slot)->strides[axis];
        if (window->within_channel ? axis < 2 : axis != 1)
            continue;
        const int64_t furthest = src->shape[axis] - 1;
        plan->forward.before[place] = plan->backward.after[place] =
            kn_min(half + (extra && window->extra == KILNN_LRN_EXTRA_BEFORE), furthest);
        plan->forward.after[place] = plan->backward.before[place] =
            kn_min(half + (extra && window->extra == KILNN_LRN_EXTRA_AFTER), furthest);
    }
}

static bool has(const kn_lrn_plan *plan, int slot) {
    return kn_is_given(kn_plan_tensor(&plan->base, slot));
}

static void choose_access(kn_lrn_plan *plan) {
    const int inner = plan->rank - 1;
    plan->direct_axis = plan->last_padded_axis = -1;
    for (int axis = 0; axis <= inner; axis++)
        if (kn_lrn_reach(plan, axis) && plan->direct_axis < 0 && axis < inner)
            plan->direct_axis = axis;
        else if (kn_lrn_reach(plan, axis))
            plan->last_padded_axis = axis;
    if (plan->direct_axis < 0 && plan->last_padded_axis == inner && !plan->is_backward &&
        plan->shape[inner] < INT32_MAX / 2 &&
        kn_lrn_kernels()->goes_along(&plan->forward.constants, kn_lrn_reach(plan, inner))) {
        plan->direct_axis = inner;
        plan->last_padded_axis = -1;
    }
    for (int slot = 0; slot < KN_LRN_OPERANDS; slot++)
        plan->is_buffered[slot] = has(plan, slot)
                                      ? plan->strides[slot][inner] != 1 ||
                                            !kn_is_plain_f32(kn_plan_tensor(&plan->base, slot))
                                      : plan->recomputes;
}

static void choose_tiles(kn_lrn_plan *plan) {
    int64_t least[KILNN_MAX_RANK] = {0}, window_axes = 0;
    bool is_buffered = false;
    for (int slot = 0; slot < KN_LRN_OPERANDS; slot++)
        is_buffered |= plan->is_buffered[slot];
    for (int axis = 0; axis < plan->rank; axis++)
        window_axes += kn_lrn_reach(plan, axis) > 0;
    for (int axis = 0; axis < plan->rank; axis++) {
        kn_tiling_add(&plan->tiling, plan->shape[axis], 1);
        // Neighbours repeat the work on this much at a tile's edges.
        const int64_t shared = is_buffered ? kn_lrn_reach(plan, axis) * (1 + plan->recomputes)
                                           : kn_lrn_padding(plan, axis);
        least[axis] =
            kn_max(shared * 8 / kn_max(window_axes, 1), axis == plan->rank - 1 ? LEAST_ROW : 1);
    }
    const int64_t half = kn_ceil_div(kn_volume(plan->rank, plan->shape), 2);
    kn_tiling_limit(&plan->tiling, kn_clamp(half, TILE / 2, TILE), least);
}

// For a tile that is widened this many times, and padded if the buffer is a frame.
static void reserve(kn_lrn_plan *plan, kn_lrn_buffer *buffer, int widenings, bool is_frame) {
    int64_t sizes[KILNN_MAX_RANK];
    kn_tiling_largest(&plan->tiling, sizes);
    buffer->volume = 1;
    for (int axis = plan->rank - 1; axis >= 0; axis--) {
        int64_t size =
            kn_min(sizes[axis] + widenings * kn_lrn_reach(plan, axis), plan->shape[axis]);
        buffer->strides[axis] = buffer->volume;
        buffer->volume =
            kn_saturating_mul(buffer->volume, size + (is_frame ? kn_lrn_padding(plan, axis) : 0));
    }
    buffer->offset = kn_reserve(&plan->base.thread_bytes,
                                kn_saturating_add(buffer->volume, KN_LRN_MARGIN), sizeof(float));
}

static void reserve_buffers(kn_lrn_plan *plan) {
    for (int slot = 0; slot < KN_LRN_OPERANDS; slot++)
        if (plan->is_buffered[slot])
            reserve(plan, &plan->buffers[slot], 1 + plan->recomputes, false);
    if (plan->last_padded_axis < 0)
        return;
    if (!plan->is_backward || plan->recomputes)
        reserve(plan, &plan->forward.frame, plan->recomputes, true);
    if (plan->is_backward)
        reserve(plan, &plan->backward.frame, 0, true);
}

static void set_constants(kn_lrn_plan *plan, const kilnn_lrn_window *window) {
    const double n = pow((double)window->size, window->within_channel ? plan->rank - 2 : 1);
    plan->forward.constants = plan->backward.constants =
        (kn_lrn_rows){.saves = plan->recomputes || has(plan, KN_LRN_FACTOR),
                      .taps = 1,
                      .alpha = (float)(window->alpha / n),
                      .beta = window->beta,
                      .k = window->k};
    plan->backward.constants.is_backward = true;
}

static void plan_work(kn_lrn_plan *plan, const kilnn_lrn_window *window) {
    plan->is_backward = has(plan, KN_LRN_GRAD);
    plan->recomputes = plan->is_backward && !has(plan, KN_LRN_FACTOR);
    order_axes(plan, window);
    set_constants(plan, window);
    choose_access(plan);
    choose_tiles(plan);
    reserve_buffers(plan);
    int64_t sizes[KILNN_MAX_RANK];
    plan->forward.constants.ahead =
        kn_tiling_largest(&plan->tiling, sizes) * (int64_t)sizeof(float);
    plan->base.kernel = window->within_channel ? "within" : "across";
    plan->base.cycles = (1 + plan->recomputes) * (double)kn_volume(plan->rank, plan->shape);
    plan->base.run = kn_lrn_run;
}

static kilnn_status check_problem(const char *operation, const kilnn_tensor *src,
                                  const kilnn_lrn_window *window) {
    KN_TRY(kn_check_tensor(operation, "src", src, KN_FLOATS));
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

// `tensors` go by slot. Forwards, dst_grad is left out.
static kilnn_status make_plan(bool is_backward, const kilnn_lrn_window *window,
                              const kilnn_tensor *const *tensors, kilnn_plan **result) {
    const char *operation = is_backward ? "lrn_backward" : "lrn";
    const char *const names[] = {"src", is_backward ? "src_grad" : "dst", "factor", "ratio",
                                 "dst_grad"};
    const kn_use saved = is_backward ? KN_INPUT : KN_OUTPUT;
    const kn_use uses[] = {KN_INPUT, KN_OUTPUT, saved, saved, KN_INPUT};
    const bool is_saved = kn_is_given(tensors[KN_LRN_FACTOR]);
    const bool is_needed[] = {true, true, is_saved, is_saved, is_backward};
    KN_TRY(check_problem(operation, tensors[KN_LRN_SRC], window));
    if (is_saved != kn_is_given(tensors[KN_LRN_RATIO]))
        return KN_INVALID(operation, "only %s is given, but factor and ratio go together",
                          is_saved ? "factor" : "ratio");
    const kilnn_list shape = kn_shape_of(tensors[KN_LRN_SRC]);
    for (int slot = KN_LRN_OUT; slot < KN_LRN_OPERANDS; slot++)
        if (is_needed[slot])
            KN_TRY(kn_check_shaped(operation, names[slot], tensors[slot], KN_FLOATS, &shape));
    kilnn_plan *base;
    KN_TRY(kn_plan_new(operation, sizeof(kn_lrn_plan), KN_LRN_OPERANDS, &base));
    for (int slot = 0; slot < KN_LRN_OPERANDS; slot++)
        kn_plan_add(base, names[slot], tensors[slot], uses[slot]);
    if (!kn_plan_is_empty(base))
        plan_work((kn_lrn_plan *)base, window);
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
    static const kilnn_tensor none;
    const kilnn_tensor *tensors[] = {&args->src, &args->dst, &args->factor, &args->ratio, &none};
    return make_plan(false, &args->window, tensors, plan);
}

kilnn_status kilnn_lrn_backward_plan(const kilnn_lrn_backward_args *args, kilnn_plan **plan) {
    KN_REQUIRE_POINTER("lrn_backward", args);
    KN_REQUIRE_POINTER("lrn_backward", plan);
    const kilnn_tensor *tensors[] = {&args->src, &args->src_grad, &args->factor, &args->ratio,
                                     &args->dst_grad};
    return make_plan(true, &args->window, tensors, plan);
}

KN_DEFINE_CALL(lrn)
KN_DEFINE_CALL(lrn_backward)
