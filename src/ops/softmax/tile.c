#include "ops/softmax/tile.h"

#include "ops/shared/copy.h"

void kn_softmax_start(kn_softmax_tile *t, const kn_task_range *range) {
    const kn_softmax_plan *plan = (const kn_softmax_plan *)range->run->plan;
    const int64_t padded_lines = kn_round_up(plan->most_lines, KN_SWEEP_GRANULE);
    *t = (kn_softmax_tile){.plan = plan, .run = range->run, .scratch = range->scratch};
    t->rank = kn_plan_tensor(&plan->base, KN_SOFTMAX_IN)->rank;
    for (int axis = 0; axis < t->rank; axis++)
        t->box.size[axis] = 1;
    t->stage.data = (float *)(range->scratch + plan->stages_offset);
    t->spare.data = t->stage.data + plan->stage_elements;
    t->stage.pitch = t->spare.pitch =
        plan->along_rows ? kn_round_up(plan->chunk, KN_SWEEP_GRANULE) : padded_lines;
    t->stage_strides[plan->axis] = plan->along_rows ? 1 : t->stage.pitch;
    t->peaks = (float *)(range->scratch + plan->lines_offset);
    t->sums = t->peaks + padded_lines;
}

void kn_softmax_open_tile(kn_softmax_tile *t, int64_t index) {
    const kn_softmax_plan *plan = t->plan;
    kn_box cut;
    kn_tiling_box(&plan->tiling, index, &cut);
    t->index = index;
    t->lines = 1;
    for (int i = plan->tiling.rank - 1; i >= 0; i--) {
        const int axis = plan->order[i];
        t->box.start[axis] = cut.start[i];
        t->box.size[axis] = cut.size[i];
        t->stage_strides[axis] = t->lines * (plan->along_rows ? t->stage.pitch : 1);
        t->lines *= cut.size[i];
    }
}

static float *corner(const kn_softmax_tile *t, int slot) {
    const int64_t *strides = kn_plan_tensor(&t->plan->base, slot)->strides;
    int64_t offset = 0;
    for (int axis = 0; axis < t->rank; axis++)
        offset += t->box.start[axis] * strides[axis];
    return (float *)t->run->data[slot] + offset;
}

// The chunk where it lies in an operand; null if the kernels cannot walk it there.
static kn_sheet view(const kn_softmax_tile *t, int slot) {
    const kn_softmax_plan *plan = t->plan;
    const int64_t *strides = kn_plan_tensor(&plan->base, slot)->strides;
    int64_t lines = 1, line_step = 1;
    for (int i = plan->tiling.rank - 1; i >= 0; i--) {
        const int axis = plan->order[i];
        if (t->box.size[axis] > 1 && lines == 1)
            line_step = strides[axis];
        if (t->box.size[axis] > 1 && strides[axis] != line_step * lines)
            return (kn_sheet){0};
        lines *= t->box.size[axis];
    }
    if ((plan->along_rows ? strides[plan->axis] : line_step) != 1)
        return (kn_sheet){0};
    return (kn_sheet){corner(t, slot), plan->along_rows ? line_step : strides[plan->axis]};
}

static kn_sheet load(const kn_softmax_tile *t, int slot, kn_sheet stage) {
    const kn_sheet direct = view(t, slot);
    if (direct.data)
        return direct;
    kn_copy_box(t->rank, t->box.size, stage.data, t->stage_strides, corner(t, slot),
                kn_plan_tensor(&t->plan->base, slot)->strides);
    return stage;
}

void kn_softmax_open_chunk(kn_softmax_tile *t, int64_t index) {
    const kn_softmax_plan *plan = t->plan;
    t->box.start[plan->axis] = index * plan->chunk;
    t->box.size[plan->axis] = t->count = kn_min(plan->chunk, plan->length - index * plan->chunk);
    t->out = plan->tail.count ? (kn_sheet){0} : view(t, KN_SOFTMAX_OUT);
}

void kn_softmax_load(kn_softmax_tile *t) {
    t->in = load(t, KN_SOFTMAX_IN, t->stage);
    if (t->plan->is_backward)
        t->grad = load(t, KN_SOFTMAX_GRAD, t->spare);
}
