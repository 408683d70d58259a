#include "ops/softmax/tile.h"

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
    for (int slot = 0; slot < KN_SOFTMAX_GRAD + plan->is_backward; slot++)
        t->operands[slot] = kn_coded_operand(range->run, slot);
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

static kn_coded corner(const kn_softmax_tile *t, int slot) {
    const int64_t *strides = kn_plan_tensor(&t->plan->base, slot)->strides;
    int64_t offset = 0;
    for (int axis = 0; axis < t->rank; axis++)
        offset += t->box.start[axis] * strides[axis];
    return kn_coded_at(t->operands[slot], offset);
}

kn_sheet kn_softmax_find(const kn_softmax_tile *t, int slot) {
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
    return (kn_sheet){corner(t, slot).data, plan->along_rows ? line_step : strides[plan->axis]};
}

static bool is_plain(const kn_softmax_tile *t, int slot) {
    return kn_is_plain_f32(kn_plan_tensor(&t->plan->base, slot));
}

static kn_row_copy rows_of(const kn_softmax_tile *t, int64_t dst_pitch, int64_t src_pitch) {
    const bool along = t->plan->along_rows;
    return (kn_row_copy){
        along ? t->lines : t->count, along ? t->count : t->lines, dst_pitch, 1, src_pitch, 1};
}

static kn_sheet load(const kn_softmax_tile *t, int slot, kn_sheet stage) {
    const kn_sheet found = kn_softmax_find(t, slot);
    if (found.data && is_plain(t, slot))
        return found;
    const kn_coded to = kn_plain(stage.data, KILNN_F32);
    if (found.data)
        kn_recode_rows(to, (kn_coded){found.data, t->operands[slot].coding},
                       rows_of(t, stage.pitch, found.pitch));
    else
        kn_recode_box(t->rank, t->box.size, to, t->stage_strides, corner(t, slot),
                      kn_plan_tensor(&t->plan->base, slot)->strides);
    return stage;
}

void kn_softmax_open_chunk(kn_softmax_tile *t, int64_t index) {
    const kn_softmax_plan *plan = t->plan;
    t->box.start[plan->axis] = index * plan->chunk;
    t->box.size[plan->axis] = t->count = kn_min(plan->chunk, plan->length - index * plan->chunk);
    t->out = plan->tail.count || !is_plain(t, KN_SOFTMAX_OUT) ? (kn_sheet){0}
                                                              : kn_softmax_find(t, KN_SOFTMAX_OUT);
}

void kn_softmax_load(kn_softmax_tile *t) {
    t->in = load(t, KN_SOFTMAX_IN, t->stage);
    if (t->plan->is_backward)
        t->grad = load(t, KN_SOFTMAX_GRAD, t->spare);
}

void kn_softmax_store(const kn_softmax_tile *t) {
    if (t->out.data)
        return;
    const kn_sheet found = t->plan->tail.count ? (kn_sheet){0} : kn_softmax_find(t, KN_SOFTMAX_OUT);
    if (found.data)
        kn_recode_rows((kn_coded){found.data, t->operands[KN_SOFTMAX_OUT].coding},
                       kn_plain(t->stage.data, KILNN_F32), rows_of(t, found.pitch, t->stage.pitch));
    else
        kn_tail_store(&t->plan->tail, t->run, &t->box, t->stage.data, t->stage_strides, t->scratch);
}
