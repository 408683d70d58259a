#include "ops/lrn/engine.h"
#include "ops/shared/recode.h"

#include <string.h>

enum {
    LONG_ROW = 256 // frames with shorter rows are quicker to clear whole
};

// Element (i, j, ...) of src's index space is at data[offset + i * strides[0] + ...].
typedef struct view {
    float *data;
    int64_t offset;
    const int64_t *strides;
} view;

// One thread's state. An array that the problem lacks has src's view.
typedef struct walk {
    const kn_lrn_plan *plan;
    const kn_task_range *range;
    view views[KN_LRN_ARRAYS];
    // By pass, a start on the padded axis: tiles that share it share their frame's zeros.
    int64_t cleared_for[2];
} walk;

static int64_t distance(const walk *w, const int64_t *index, const int64_t *strides) {
    int64_t sum = 0;
    for (int axis = 0; axis < w->plan->rank; axis++)
        sum += index[axis] * strides[axis];
    return sum;
}

static float *element(const walk *w, view values, const int64_t *index) {
    return values.data + (values.offset + distance(w, index, values.strides));
}

static view buffer_from(const walk *w, const kn_lrn_buffer *buffer, const int64_t *start) {
    return (view){(float *)(w->range->scratch + buffer->offset),
                  -distance(w, start, buffer->strides), buffer->strides};
}

static view operand(const walk *w, int slot) {
    return (view){w->range->run->data[slot], 0, w->plan->strides[slot]};
}

// With what its windows cover inside src, on all axes but `except`.
static kn_box widened(const kn_lrn_plan *plan, const kn_lrn_pass *pass, kn_box box, int except) {
    for (int axis = 0; axis < plan->rank; axis++) {
        if (axis == except)
            continue;
        const int64_t end = box.start[axis] + box.size[axis] + pass->after[axis];
        box.start[axis] = kn_max(box.start[axis] - pass->before[axis], 0);
        box.size[axis] = kn_min(end, plan->shape[axis]) - box.start[axis];
    }
    return box;
}

// Takes axes from `*axis` outwards, while each array has them at multiples of its step.
static int64_t take_axes(const walk *w, const kn_box *box, const int64_t *steps, int *axis) {
    int64_t count = 1;
    for (; *axis >= 0; count *= box->size[(*axis)--])
        for (int i = 0; i < KN_LRN_ARRAYS && box->size[*axis] > 1; i++)
            if (w->views[i].strides[*axis] != steps[i] * count)
                return count;
    return count;
}

// Steps through the box's axes up to `axis`.
static bool advance(const kn_box *box, int axis, int64_t *index) {
    for (; axis >= 0; axis--) {
        if (++index[axis] < box->start[axis] + box->size[axis])
            return true;
        index[axis] = box->start[axis];
    }
    return false;
}

static void apply(const walk *w, kn_lrn_rows *rows, const kn_box *box, int window_axis) {
    static const int64_t adjacent[KN_LRN_ARRAYS] = {1, 1, 1, 1, 1, 1};
    int axis = w->plan->rank - 1;
    rows->count =
        rows->step == KN_LRN_ALONG ? box->size[axis--] : take_axes(w, box, adjacent, &axis);
    for (int i = 0; i < KN_LRN_ARRAYS; i++) {
        rows->row_steps[i] = axis < 0 ? 0 : w->views[i].strides[axis];
        rows->tap_steps[i] = window_axis < 0 ? 0 : w->views[i].strides[window_axis];
    }
    rows->rows = take_axes(w, box, rows->row_steps, &axis);
    int64_t index[KILNN_MAX_RANK];
    memcpy(index, box->start, sizeof index);
    do {
        for (int i = 0; i < KN_LRN_ARRAYS; i++)
            rows->data[i] = element(w, w->views[i], index);
        kn_lrn_kernels()->apply(rows);
    } while (advance(box, axis, index));
}

static void sum_direct_axis(const walk *w, const kn_lrn_pass *pass, kn_lrn_rows *rows, kn_box box) {
    const int axis = w->plan->direct_axis;
    if (axis < 0) {
        apply(w, rows, &box, axis);
        return;
    }
    if (axis == w->plan->rank - 1) {
        rows->step = KN_LRN_ALONG;
        rows->before = pass->before[axis];
        rows->taps = kn_lrn_reach(w->plan, axis) + 1;
        rows->start = (int32_t)box.start[axis];
        rows->length = (int32_t)w->plan->shape[axis];
        apply(w, rows, &box, axis);
        return;
    }
    const int64_t end = box.start[axis] + box.size[axis], size = w->plan->shape[axis];
    for (; box.start[axis] < end; box.start[axis] += box.size[axis]) {
        const int64_t at = box.start[axis], after = kn_min(pass->after[axis], size - 1 - at);
        rows->before = kn_min(pass->before[axis], at);
        rows->taps = rows->before + after + 1;
        const bool is_whole = rows->taps > kn_lrn_reach(w->plan, axis);
        box.size[axis] = is_whole ? kn_min(end, size - after) - at : 1;
        apply(w, rows, &box, axis);
    }
}

// Zeros what lies outside src along one axis, on which the frame starts at index `start`.
static void clear_edges(const walk *w, const kn_lrn_buffer *frame, int axis, int64_t start) {
    float *data = w->views[KN_LRN_FRAME].data;
    const int64_t stride = frame->strides[axis];
    const int64_t row = axis ? frame->strides[axis - 1] : frame->volume;
    if (row < LONG_ROW) {
        memset(data, 0, (size_t)frame->volume * sizeof(float));
        return;
    }
    const int64_t first = kn_max(-start, 0) * stride;
    const int64_t end = kn_min((w->plan->shape[axis] - start) * stride, row);
    for (int64_t at = 0; at < frame->volume; at += row) {
        memset(data + at, 0, (size_t)first * sizeof(float));
        memset(data + at + end, 0, (size_t)(row - end) * sizeof(float));
    }
}

static void open_frame(walk *w, const kn_lrn_pass *pass, const kn_box *box) {
    const kn_lrn_plan *plan = w->plan;
    const int last = plan->last_padded_axis;
    int64_t start[KILNN_MAX_RANK] = {0}, padded_axes = 0;
    for (int axis = 0; axis < plan->rank; axis++) {
        const bool is_padded = kn_lrn_padding(plan, axis) > 0;
        start[axis] = box->start[axis] - (is_padded ? pass->before[axis] : 0);
        padded_axes += is_padded;
    }
    w->views[KN_LRN_FRAME] = buffer_from(w, &pass->frame, start);
    int64_t *cleared = &w->cleared_for[pass->constants.is_backward];
    if (padded_axes > 1)
        memset(w->views[KN_LRN_FRAME].data, 0, (size_t)pass->frame.volume * sizeof(float));
    else if (*cleared != box->start[last])
        clear_edges(w, &pass->frame, last, start[last]);
    *cleared = box->start[last];
}

// In place, which leaves each sum at its window's first element.
static void sum_middle_axes(walk *w, const kn_lrn_pass *pass) {
    view *frame = &w->views[KN_LRN_FRAME];
    int64_t count = pass->frame.volume;
    for (int axis = 0; axis < w->plan->last_padded_axis; axis++) {
        const int64_t padding = kn_lrn_padding(w->plan, axis), stride = frame->strides[axis];
        if (!padding)
            continue;
        count -= padding * stride;
        kn_lrn_kernels()->sum_windows(frame->data, count, padding + 1, stride);
        frame->offset -= pass->before[axis] * stride;
    }
}

static void run_pass(walk *w, const kn_lrn_pass *pass, const kn_box *box) {
    const int axis = w->plan->last_padded_axis;
    kn_lrn_rows rows = pass->constants;
    if (axis < 0) {
        w->views[KN_LRN_FRAME] = w->views[KN_LRN_SRC];
        sum_direct_axis(w, pass, &rows, *box);
        return;
    }
    open_frame(w, pass, box);
    rows.step = KN_LRN_TO_FRAME;
    sum_direct_axis(w, pass, &rows, widened(w->plan, pass, *box, w->plan->direct_axis));
    sum_middle_axes(w, pass);
    rows.step = KN_LRN_FROM_FRAME;
    rows.before = pass->before[axis];
    rows.taps = kn_lrn_reach(w->plan, axis) + 1;
    apply(w, &rows, box, axis);
}

// Between the buffers and the operands that are inputs, or those that are outputs.
static void copy_buffers(const walk *w, bool outputs, const kn_box *box) {
    for (int slot = 0; slot < KN_LRN_OPERANDS; slot++) {
        if (!w->plan->is_buffered[slot] || !w->range->run->data[slot] ||
            (w->plan->base.operands[slot].use == KN_OUTPUT) != outputs)
            continue;
        const int64_t *strides = w->plan->strides[slot];
        const view buffer = w->views[slot];
        const kn_coded own =
            kn_coded_at(kn_coded_operand(w->range->run, slot), distance(w, box->start, strides));
        const kn_coded copy = kn_plain(element(w, buffer, box->start), KILNN_F32);
        if (outputs)
            kn_recode_box(w->plan->rank, box->size, own, strides, copy, buffer.strides);
        else
            kn_recode_box(w->plan->rank, box->size, copy, buffer.strides, own, strides);
    }
}

static void compute_tile(walk *w, const kn_box *box) {
    const kn_lrn_plan *plan = w->plan;
    const kn_lrn_pass *last = plan->is_backward ? &plan->backward : &plan->forward;
    const kn_box terms = widened(plan, last, *box, -1);
    const kn_box sources = plan->recomputes ? widened(plan, &plan->forward, terms, -1) : terms;
    for (int slot = 0; slot < KN_LRN_OPERANDS; slot++)
        if (plan->is_buffered[slot])
            w->views[slot] = buffer_from(w, &plan->buffers[slot], sources.start);
        else
            w->views[slot] = w->range->run->data[slot] ? operand(w, slot) : w->views[KN_LRN_SRC];
    copy_buffers(w, false, &sources);
    if (plan->recomputes) {
        const view out = w->views[KN_LRN_OUT];
        w->views[KN_LRN_OUT] = w->views[KN_LRN_RATIO]; // dst is not wanted, and gets overwritten
        run_pass(w, &plan->forward, &terms);
        w->views[KN_LRN_OUT] = out;
    }
    run_pass(w, last, box);
    copy_buffers(w, true, box);
}

static void compute_tiles(const kn_task_range *range, const void *context) {
    walk w = {.plan = context, .range = range, .cleared_for = {-1, -1}};
    kn_box box = {0};
    for (int64_t i = range->begin; i < range->end; i++) {
        kn_tiling_box(&w.plan->tiling, i, &box);
        compute_tile(&w, &box);
    }
}

void kn_lrn_run(const kn_run *run) {
    const kn_lrn_plan *plan = (const kn_lrn_plan *)run->plan;
    kn_parallel(run, kn_tiling_count(&plan->tiling), compute_tiles, plan);
}
