#include "ops/reorder/tile.h"

#include "kernels/half_bytes.h"

#include <string.h>

kn_q_sheet kn_q_sheet_of(const kn_q_tile *t, int operand) {
    const kn_grouped_axis *axes = t->q->axes;
    kn_q_sheet s = {t->operands[operand], t->q->offsets[operand], axes[1].stride[operand],
                    axes[0].stride[operand]};
    for (int i = 0; i < t->q->rank; i++)
        s.offset +=
            (axes[i].group[operand] > 1 ? t->start[i] / axes[i].group[operand] : t->start[i]) *
            axes[i].stride[operand];
    return s;
}

static bool has_nibbles(const kn_q_sheet *s) {
    return kn_is_in(s->base.coding.type, KN_NIBBLES);
}

void *kn_q_buffer(const kn_q_tile *t, int operand) {
    return t->scratch + t->q->buffers_at[operand];
}

// Dense rows of bytes that stand in for 4-bit elements.
static kn_q_sheet as_bytes(const kn_q_sheet *s, void *bytes, int64_t count) {
    kn_q_sheet result = {{bytes, s->base.coding}, 0, count, 1};
    result.base.coding.type = s->base.coding.type == KILNN_S4 ? KILNN_S8 : KILNN_U8;
    return result;
}

static void move_nibbles(const kn_q_sheet *s, uint8_t *bytes, int64_t rows, int64_t count,
                         bool narrows) {
    kn_nibble_run run = {s->base.data, s->offset, s->step, count, s->base.coding.type == KILNN_S4};
    if (s->row_step == count * s->step)
        run.count *= rows;
    for (int64_t done = 0; done < rows * count; done += run.count, run.first += s->row_step) {
        if (narrows)
            kn_half_bytes()->narrow(&run, bytes + done);
        else
            kn_half_bytes()->widen(bytes + done, &run);
    }
}

kn_q_sheet kn_q_widened(const kn_q_tile *t, kn_q_sheet s, int64_t rows, int64_t count) {
    if (!has_nibbles(&s))
        return s;
    const kn_q_sheet bytes = as_bytes(&s, t->scratch + t->q->bytes_at, count);
    if (s.step == 1 || s.row_step != 1) {
        move_nibbles(&s, bytes.base.data, rows, count, false);
        return bytes;
    }
    move_nibbles(&(kn_q_sheet){s.base, s.offset, s.step, 1}, bytes.base.data, count, rows,
                 false); // NOLINT(readability-suspicious-call-argument)
    return (kn_q_sheet){bytes.base, 0, 1, rows};
}

kn_q_sheet kn_q_target(const kn_q_tile *t, const kn_q_sheet *dst) {
    return has_nibbles(dst) ? as_bytes(dst, kn_q_buffer(t, KN_Q_DST), t->count) : *dst;
}

void kn_q_commit(const kn_q_tile *t, const kn_q_sheet *dst) {
    if (has_nibbles(dst))
        move_nibbles(dst, kn_q_buffer(t, KN_Q_DST), t->rows, t->count, true);
}

void kn_q_load(const kn_q_tile *t, void *to, kn_q_sheet s, int64_t rows, int64_t count) {
    s = kn_q_widened(t, s, rows, count);
    kn_recode_rows(kn_plain(to, t->q->work_type), kn_coded_at(s.base, s.offset),
                   (kn_row_copy){rows, count, count, 1, s.row_step, count > 1 ? s.step : 1});
}

void kn_q_store(const kn_q_tile *t, const kn_q_sheet *dst, const void *values) {
    const kn_q_sheet to = kn_q_target(t, dst);
    kn_recode_rows(kn_coded_at(to.base, to.offset), kn_plain(values, t->q->work_type),
                   (kn_row_copy){t->rows, t->count, to.row_step, to.step, t->count, 1});
    kn_q_commit(t, dst);
}

static kn_q_groups groups_along(const kn_q_tile *t, int operand, int axis, int64_t length) {
    const kn_grouped_axis *a = &t->q->axes[axis];
    const int64_t size = a->group[operand];
    if (!a->stride[operand])
        return (kn_q_groups){1, length, 0};
    if (size == 1)
        return (kn_q_groups){length, 1, 0};
    const int64_t skipped = t->start[axis] % size, count = kn_ceil_div(skipped + length, size);
    return count == 1 ? (kn_q_groups){1, length, 0} : (kn_q_groups){count, size, skipped};
}

// Repeats each value through its group. `along` has the steps of one index and one group.
static void spread(void *to, const void *from, kn_q_groups g, kn_loop along, kn_loop other,
                   int bytes) {
    for (int64_t at = 0, group = 0; at < along.size;) {
        const int64_t size = kn_min(g.size - (at ? 0 : g.skipped), along.size - at);
        const int64_t count = size == g.size ? (along.size - at) / size : 1;
        kn_nest nest;
        kn_nest_clear(&nest);
        nest.offset[0] = at * along.stride[0];
        nest.offset[1] = group * along.stride[1];
        kn_nest_add(&nest, (kn_loop){size, {along.stride[0], 0}});
        kn_nest_add(&nest, (kn_loop){count, {size * along.stride[0], along.stride[1]}});
        kn_nest_add(&nest, other);
        kn_copy_elements(to, from, &nest, bytes);
        at += count * size;
        group += count;
    }
}

// The kernels repeat one value along a row, and one row down the tile. Other groups are spread.
static kn_lines stage_parameter(const kn_q_tile *t, int operand, kn_q_sheet s, kn_q_groups across,
                                kn_q_groups along) {
    const int bytes = (int)kn_type_bytes(t->q->work_type);
    const bool widens = along.count < t->count && (along.count > 1 || t->is_flat);
    const bool deepens = across.count < t->rows && (across.count > 1 || t->is_flat);
    const int64_t width = widens ? t->count : along.count;
    void *own = kn_q_buffer(t, operand), *spare = kn_q_buffer(t, KN_Q_DST);
    void *wide = deepens ? spare : own, *distinct = widens == deepens ? own : spare;
    kn_q_load(t, distinct, s, across.count, along.count);
    if (widens)
        spread(wide, distinct, along, (kn_loop){width, {1, 1}},
               (kn_loop){across.count, {width, along.count}}, bytes);
    if (deepens)
        spread(own, wide, across, (kn_loop){t->rows, {width, width}}, (kn_loop){width, {1, 1}},
               bytes);
    return (kn_lines){own, deepens || across.count > 1 ? width : 0, t->is_flat || width > 1};
}

kn_lines kn_q_parameter(kn_q_tile *t, int operand) {
    const kn_q_sheet s = kn_q_sheet_of(t, operand);
    const struct staged wanted = {s.offset, t->rows, t->count, groups_along(t, operand, 1, t->rows),
                                  groups_along(t, operand, 0, t->count)};
    if (memcmp(&wanted, &t->staged[operand], sizeof wanted) != 0)
        t->lines[operand] = stage_parameter(t, operand, s, wanted.across, wanted.along);
    t->staged[operand] = wanted;
    return t->lines[operand];
}
