// Bringing a normalisation's operands, whatever their strides and types, to its kernels and back.
#include "kernels/convert.h"
#include "ops/norm/engine.h"

#include <string.h>

// Sets the box along `axis` to the longest run from `start`, of at most `count` indices, that is a
// box. Returns its length. `strides` gets those of the run, if its indices are `step` apart.
static int64_t take_run(const kn_norm_axis *axis, const int64_t *shape, int64_t start,
                        int64_t count, int64_t step, kn_box *box, int64_t *strides) {
    int64_t length = 1;
    bool may_grow = true;
    for (int i = axis->count - 1; i >= 0; i--) {
        const int a = axis->axes[i];
        box->start[a] = start % shape[a];
        box->size[a] = may_grow ? kn_min(shape[a] - box->start[a], count / length) : 1;
        strides[a] = length * step;
        may_grow &= box->size[a] == shape[a];
        length *= box->size[a];
        start /= shape[a];
    }
    return length;
}

static void move_box(const kn_norm_walk *walk, kn_norm_slot slot, const kn_box *box, float *values,
                     const int64_t *strides) {
    const kn_operand *operand = &walk->plan->base.operands[slot];
    const kilnn_tensor *tensor = &operand->tensor;
    kn_coded data = {walk->run->data[slot], walk->codings[slot]};
    const kn_coded copy = kn_plain(values, KILNN_F32);
    for (int axis = 0; axis < tensor->rank; axis++)
        data = kn_coded_at(data, box->start[axis] * tensor->strides[axis]);
    if (operand->use != KN_OUTPUT)
        kn_recode_box(tensor->rank, box->size, copy, strides, data, tensor->strides);
    else if (slot == KN_NORM_DST)
        kn_tail_store(&walk->plan->tail, walk->run, box, values, strides, walk->scratch);
    else
        kn_recode_box(tensor->rank, box->size, data, tensor->strides, copy, strides);
}

// For an operand that has rows.
static kn_sheet own_sheet(const kn_norm_walk *walk, kn_norm_slot slot, const kn_norm_place *at) {
    const kn_norm_access *access = &walk->plan->access[slot];
    const int64_t offset = at->sample * access->sample_stride +
                           at->channel * access->channel_stride +
                           at->position * access->position_stride;
    return (kn_sheet){kn_element_at(walk->run->data[slot], walk->codings[slot].type, offset),
                      walk->plan->channels_are_rows ? access->channel_stride
                                                    : access->position_stride};
}

static void convert_rows(const kn_norm_walk *walk, kn_norm_slot slot, const kn_norm_place *at,
                         kn_sheet copy) {
    const bool by_row = walk->plan->channels_are_rows,
               writes = walk->plan->base.operands[slot].use == KN_OUTPUT;
    const kn_sheet own = own_sheet(walk, slot, at), to = writes ? own : copy,
                   from = writes ? copy : own;
    const kn_coding plain = kn_plain_coding(walk->plan->type);
    kn_convert()->convert(&(kn_conversion){.rows = by_row ? at->channels : at->positions,
                                           .count = by_row ? at->positions : at->channels,
                                           .dst = to.data,
                                           .dst_rows.step = to.step,
                                           .src = from.data,
                                           .src_rows.step = from.step,
                                           .to = writes ? walk->codings[slot] : plain,
                                           .from = writes ? plain : walk->codings[slot]});
}

// From an input to the sheet, or from the sheet to an output.
static void move_tile(const kn_norm_walk *walk, kn_norm_slot slot, const kn_norm_place *at,
                      kn_sheet sheet) {
    const kn_norm_plan *plan = walk->plan;
    if (plan->access[slot].has_rows &&
        (slot != KN_NORM_DST || plan->tail.fused_count == plan->tail.count)) {
        convert_rows(walk, slot, at, sheet);
        return;
    }
    const kilnn_tensor *tensor = kn_plan_tensor(&plan->base, slot);
    const int64_t channel_step = plan->channels_are_rows ? sheet.step : 1;
    const int64_t position_step = plan->channels_are_rows ? 1 : sheet.step;
    int64_t strides[KILNN_MAX_RANK] = {0};
    kn_box box = {0};
    for (int axis = 0; axis < tensor->rank; axis++)
        box.size[axis] = 1;
    take_run(&plan->samples, tensor->shape, at->sample, 1, 0, &box, strides);
    for (int64_t c = 0, channels; c < at->channels; c += channels) {
        channels = take_run(&plan->channels, tensor->shape, at->channel + c, at->channels - c,
                            channel_step, &box, strides);
        for (int64_t p = 0, positions; p < at->positions; p += positions) {
            positions = take_run(&plan->positions, tensor->shape, at->position + p,
                                 at->positions - p, position_step, &box, strides);
            move_box(walk, slot, &box, (float *)sheet.data + c * channel_step + p * position_step,
                     strides);
        }
    }
}

kn_sheet kn_norm_spare_sheet(const kn_norm_walk *walk, int64_t offset, const kn_norm_place *at) {
    const int64_t columns = walk->plan->channels_are_rows ? at->positions : at->channels;
    return (kn_sheet){walk->scratch + offset, kn_norm_pitch(columns)};
}

kn_sheet kn_norm_sheet(const kn_norm_walk *walk, kn_norm_slot slot, const kn_norm_place *at) {
    const kn_norm_access *access = &walk->plan->access[slot];
    return access->is_direct ? own_sheet(walk, slot, at)
                             : kn_norm_spare_sheet(walk, access->copy_offset, at);
}

kn_sheet kn_norm_read(kn_norm_walk *walk, kn_norm_slot slot, const kn_norm_place *at) {
    kn_sheet sheet = kn_norm_sheet(walk, slot, at);
    if (!walk->plan->access[slot].is_direct && memcmp(&walk->held[slot], at, sizeof *at) != 0) {
        move_tile(walk, slot, at, sheet);
        walk->held[slot] = *at;
    }
    return sheet;
}

void kn_norm_write(const kn_norm_walk *walk, kn_norm_slot slot, const kn_norm_place *at,
                   kn_sheet values) {
    if (!walk->plan->access[slot].is_direct || values.data != kn_norm_sheet(walk, slot, at).data)
        move_tile(walk, slot, at, values);
}

void kn_norm_expect(const kn_norm_walk *walk, kn_norm_slot slot, const kn_norm_place *at,
                    kn_norm_tile *tile) {
    tile->prefetches_out = walk->plan->prefetches_output && walk->run->data[slot];
    if (tile->prefetches_out)
        tile->out = kn_norm_sheet(walk, slot, at);
}

static const float *by_position(const kn_norm_walk *walk, kn_norm_slot slot, int64_t position) {
    const float *values = walk->plan->scales_positions ? kn_norm_array(walk->run, slot) : NULL;
    return values ? values + position : NULL;
}

kn_norm_tile kn_norm_tile_at(kn_norm_walk *walk, const kn_norm_place *at) {
    const bool by_row = walk->plan->channels_are_rows;
    const int64_t c = at->channel - walk->channel;
    const kn_sheet x = kn_norm_read(walk, KN_NORM_SRC, at);
    return (kn_norm_tile){.rows = by_row ? at->channels : at->positions,
                          .columns = by_row ? at->positions : at->channels,
                          .channels_are_rows = by_row,
                          .x = x,
                          .grad = x,
                          .out = x,
                          .centre = walk->ch.centre + c,
                          .gain = walk->ch.gain + c,
                          .offset = walk->ch.offset + c,
                          .slope = walk->ch.slope + c,
                          .scale = by_position(walk, KN_NORM_SCALE, at->position),
                          .shift = by_position(walk, KN_NORM_SHIFT, at->position),
                          .finish = kn_no_finish()};
}

float *kn_norm_array(const kn_run *run, kn_norm_slot slot) {
    const kn_norm_access *access = &((const kn_norm_plan *)run->plan)->access[slot];
    return access->is_direct ? run->data[slot] : (float *)(run->shared + access->copy_offset);
}

float *kn_norm_array_from(const kn_run *run, kn_norm_slot slot, int64_t first) {
    return run->data[slot] ? kn_norm_array(run, slot) + first : NULL;
}

static void move_array(const kn_run *run, kn_norm_slot slot, bool gathers) {
    if (kn_norm_array(run, slot) == run->data[slot])
        return;
    const kilnn_tensor *tensor = kn_plan_tensor(run->plan, slot);
    const kilnn_tensor copy = kilnn_dense(kn_norm_array(run, slot), KILNN_F32, kn_shape_of(tensor));
    const kn_coded own = kn_coded_operand(run, slot), plain = kn_plain(copy.data, KILNN_F32);
    if (gathers)
        kn_recode_box(copy.rank, copy.shape, plain, copy.strides, own, tensor->strides);
    else
        kn_recode_box(copy.rank, copy.shape, own, tensor->strides, plain, copy.strides);
}

void kn_norm_gather_arrays(const kn_run *run) {
    for (int slot = KN_NORM_LARGE_SLOTS; slot < KN_NORM_SLOTS; slot++)
        if (run->plan->operands[slot].use != KN_OUTPUT || slot >= KN_NORM_RUNNING_MEAN)
            move_array(run, slot, true);
}

void kn_norm_scatter_arrays(const kn_run *run) {
    for (int slot = KN_NORM_LARGE_SLOTS; slot < KN_NORM_SLOTS; slot++)
        if (run->plan->operands[slot].use == KN_OUTPUT)
            move_array(run, slot, false);
}

void kn_norm_fill(const kn_run *run, kn_norm_slot slot, float value) {
    static const int64_t same[KILNN_MAX_RANK];
    const kilnn_tensor *tensor = kn_plan_tensor(run->plan, slot);
    if (run->data[slot])
        kn_recode_box(tensor->rank, tensor->shape, kn_coded_operand(run, slot), tensor->strides,
                      kn_plain(&value, KILNN_F32), same);
}

const float *kn_norm_by_channel(const kn_norm_walk *walk, kn_norm_slot slot) {
    const float *values = walk->plan->scales_positions ? NULL : kn_norm_array(walk->run, slot);
    return values ? values + walk->channel : NULL;
}
