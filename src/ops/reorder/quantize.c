// Running a quantization. Each parameter that the codings leave is one more pass over the tile.
#include "ops/reorder/quantize.h"

#include "kernels/half_bytes.h"
#include "kernels/map.h"

#include <string.h>

enum {
    SHORT_ROW = 32 // shorter rows are run together
};

typedef struct job {
    const kn_quantization *q;
    kn_coded operands[KN_Q_OPERANDS];
} job;

// Some rows of an operand. 4-bit elements need the offset to be kept apart.
typedef struct sheet {
    kn_coded base;
    int64_t offset, row_step, step;
} sheet;

// The groups that a tile meets along one axis. It misses `skipped` elements of the first.
typedef struct groups {
    int64_t count, size, skipped;
} groups;

typedef struct tile {
    const job *job;
    const kn_quantization *q;
    char *scratch;
    int64_t rows, count, start[KILNN_MAX_RANK];
    bool is_flat;
    // What each parameter's buffer holds, since the next tile often needs the same.
    struct staged {
        int64_t offset, rows, count;
        groups across, along;
    } staged[KN_Q_OPERANDS];
    kn_lines lines[KN_Q_OPERANDS];
} tile;

static sheet sheet_of(const tile *t, int operand) {
    const kn_grouped_axis *axes = t->q->axes;
    sheet s = {t->job->operands[operand], t->q->offsets[operand], axes[1].stride[operand],
               axes[0].stride[operand]};
    for (int i = 0; i < t->q->rank; i++)
        s.offset +=
            (axes[i].group[operand] > 1 ? t->start[i] / axes[i].group[operand] : t->start[i]) *
            axes[i].stride[operand];
    return s;
}

static bool has_nibbles(const sheet *s) {
    return kn_is_in(s->base.coding.type, KN_NIBBLES);
}

// Widens or narrows 4-bit elements, and returns where they are as bytes.
static sheet move_nibbles(const tile *t, sheet s, int64_t rows, int64_t count, bool narrows) {
    const bool turns = !narrows && s.step != 1 && s.row_step == 1;
    const int64_t length = turns ? rows : count, pitch = turns ? s.step : s.row_step;
    kn_nibble_run run = {s.base.data, s.offset, turns ? 1 : s.step, length,
                         s.base.coding.type == KILNN_S4};
    if (pitch == length * run.step)
        run.count = rows * count;
    uint8_t *bytes = (uint8_t *)t->scratch + t->q->bytes_at;
    for (int64_t done = 0; done < rows * count; done += run.count, run.first += pitch) {
        if (narrows)
            kn_half_bytes()->narrow(&run, bytes + done);
        else
            kn_half_bytes()->widen(bytes + done, &run);
    }
    s.base.data = bytes;
    s.base.coding.type = run.is_signed ? KILNN_S8 : KILNN_U8;
    return (sheet){s.base, 0, turns ? 1 : count, turns ? rows : 1};
}

// Into a dense array of the work's type.
static void load(const tile *t, void *to, sheet s, int64_t rows, int64_t count) {
    if (has_nibbles(&s))
        s = move_nibbles(t, s, rows, count, false);
    kn_recode_rows(kn_plain(to, t->q->work_type), kn_coded_at(s.base, s.offset),
                   (kn_row_copy){rows, count, count, 1, s.row_step, s.step});
}

static void store(const tile *t, const sheet *dst, const void *values) {
    sheet to = *dst;
    if (has_nibbles(dst)) {
        to = (sheet){{t->scratch + t->q->bytes_at, dst->base.coding}, 0, t->count, 1};
        to.base.coding.type = dst->base.coding.type == KILNN_S4 ? KILNN_S8 : KILNN_U8;
    }
    kn_recode_rows(kn_coded_at(to.base, to.offset), kn_plain(values, t->q->work_type),
                   (kn_row_copy){t->rows, t->count, to.row_step, to.step, t->count, 1});
    if (has_nibbles(dst))
        move_nibbles(t, *dst, t->rows, t->count, true);
}

static void *buffer_of(const tile *t, int operand) {
    return t->scratch + t->q->buffers_at[operand];
}

static groups groups_along(const tile *t, int operand, int axis, int64_t length) {
    const kn_grouped_axis *a = &t->q->axes[axis];
    const int64_t size = a->group[operand];
    if (!a->stride[operand])
        return (groups){1, length, 0};
    if (size == 1)
        return (groups){length, 1, 0};
    const int64_t skipped = t->start[axis] % size, count = kn_ceil_div(skipped + length, size);
    return count == 1 ? (groups){1, length, 0} : (groups){count, size, skipped};
}

// Repeats each value through its group. `along` has the steps of one index and one group.
static void spread(void *to, const void *from, groups g, kn_loop along, kn_loop other, int bytes) {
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
static kn_lines stage_parameter(const tile *t, int operand, sheet s, groups across, groups along) {
    const int bytes = (int)kn_type_bytes(t->q->work_type);
    const bool widens = along.count < t->count && (along.count > 1 || t->is_flat);
    const bool deepens = across.count < t->rows && (across.count > 1 || t->is_flat);
    const int64_t width = widens ? t->count : along.count;
    void *own = buffer_of(t, operand), *spare = buffer_of(t, KN_Q_DST);
    void *wide = deepens ? spare : own, *distinct = widens == deepens ? own : spare;
    load(t, distinct, s, across.count, along.count);
    if (widens)
        spread(wide, distinct, along, (kn_loop){width, {1, 1}},
               (kn_loop){across.count, {width, along.count}}, bytes);
    if (deepens)
        spread(own, wide, across, (kn_loop){t->rows, {width, width}}, (kn_loop){width, {1, 1}},
               bytes);
    return (kn_lines){own, deepens || across.count > 1 ? width : 0, t->is_flat || width > 1};
}

static kn_lines read_parameter(tile *t, int operand) {
    const sheet s = sheet_of(t, operand);
    const struct staged wanted = {s.offset, t->rows, t->count, groups_along(t, operand, 1, t->rows),
                                  groups_along(t, operand, 0, t->count)};
    if (memcmp(&wanted, &t->staged[operand], sizeof wanted) != 0)
        t->lines[operand] = stage_parameter(t, operand, s, wanted.across, wanted.along);
    t->staged[operand] = wanted;
    return t->lines[operand];
}

static void shift_integers(tile *t, const sheet *dst, int64_t *values) {
    const bool has_from = t->q->types[KN_Q_SRC_ZERO_POINT],
               has_to = t->q->types[KN_Q_DST_ZERO_POINT];
    const int64_t *from = has_from ? (void *)read_parameter(t, KN_Q_SRC_ZERO_POINT).data : NULL;
    const int64_t *to = has_to ? (void *)read_parameter(t, KN_Q_DST_ZERO_POINT).data : NULL;
    load(t, values, sheet_of(t, KN_Q_SRC), t->rows, t->count);
    for (int64_t i = 0; i < t->rows * t->count; i++) {
        const int64_t shift = (to ? to[i] : 0) - (from ? from[i] : 0);
        if (__builtin_add_overflow(values[i], shift, &values[i]))
            values[i] = shift > 0 ? INT64_MAX : INT64_MIN;
    }
    store(t, dst, values);
}

// Where the kernels can reach the elements in place; otherwise null.
static kn_lines in_place(const tile *t, const sheet *s) {
    if (s->base.coding.type != KILNN_F32 || s->base.coding.is_scaled || s->step != 1 ||
        (t->is_flat && s->row_step != t->count))
        return (kn_lines){0};
    return (kn_lines){(float *)s->base.data + s->offset, s->row_step, 1};
}

static void scale_floats(tile *t, const sheet *dst, float *values) {
    static const kilnn_binary_function functions[KN_Q_OPERANDS] = {
        [KN_Q_SRC_ZERO_POINT] = KILNN_SUBTRACT,
        [KN_Q_SRC_SCALE] = KILNN_MULTIPLY,
        [KN_Q_DST_SCALE] = KILNN_DIVIDE,
        [KN_Q_DST_ZERO_POINT] = KILNN_ADD};
    int last = KN_Q_OPERANDS - 1;
    while (!t->q->types[last])
        last--;
    const sheet src = sheet_of(t, KN_Q_SRC);
    const kn_lines buffer = {values, t->count, 1}, target = in_place(t, dst);
    kn_map map = {.rows = t->is_flat ? 1 : t->rows,
                  .count = t->count * (t->is_flat ? t->rows : 1),
                  .dst = buffer,
                  .a = in_place(t, &src)};
    if (!map.a.data || last == KN_Q_SRC) {
        load(t, values, src, t->rows, t->count);
        map.a = buffer;
    }
    for (int i = KN_Q_SRC + 1; i <= last; i++) {
        if (!t->q->types[i])
            continue;
        if (i == KN_Q_DST_ZERO_POINT &&
            !kn_is_in(t->q->types[KN_Q_DST], KN_FLOATS | KN_TYPE(KILNN_BOOL))) {
            kn_map_kernels()->unary(KILNN_ROUND, &map);
            map.a = buffer;
        }
        map.b = read_parameter(t, i);
        map.dst = i == last && target.data ? target : buffer;
        kn_map_kernels()->binary(functions[i], &map);
        map.a = buffer;
    }
    if (map.dst.data == values)
        store(t, dst, values);
}

static void convert_tiles(const kn_task_range *range, const void *context) {
    const job *j = context;
    const kn_quantization *q = j->q;
    const kn_grouped_axis *axes = q->axes;
    tile t = {.job = j, .q = q, .scratch = range->scratch};
    t.is_flat = axes->extent < SHORT_ROW || q->work_type == KILNN_S64;
    int64_t rest = range->begin;
    for (int i = 0; rest > 0; rest /= axes[i++].parts)
        t.start[i] = rest % axes[i].parts * axes[i].extent;
    for (int64_t index = range->begin; index < range->end; index++) {
        t.count = kn_min(axes[0].extent, axes[0].size - t.start[0]);
        t.rows = kn_min(axes[1].extent, axes[1].size - t.start[1]);
        const sheet dst = sheet_of(&t, KN_Q_DST);
        if (q->work_type == KILNN_S64)
            shift_integers(&t, &dst, buffer_of(&t, KN_Q_SRC));
        else
            scale_floats(&t, &dst, buffer_of(&t, KN_Q_SRC));
        for (int i = 0; i < q->rank && (t.start[i] += axes[i].extent) >= axes[i].size; i++)
            t.start[i] = 0;
    }
}

void kn_quantization_run(const kn_quantization *q, const kn_run *run, kn_coded dst, kn_coded src) {
    job j = {q, {dst, src}};
    for (int i = KN_Q_SRC + 1; i < KN_Q_OPERANDS; i++)
        j.operands[i] = kn_plain(run->data[q->slots[i]], q->types[i]);
    if (q->types[KN_Q_SRC_ZERO_POINT])
        j.operands[KN_Q_SRC].coding = kn_plain_coding(src.coding.type);
    if (q->types[KN_Q_DST_ZERO_POINT])
        j.operands[KN_Q_DST].coding = kn_plain_coding(dst.coding.type);
    if (q->shares_bytes)
        convert_tiles(&(kn_task_range){run, 0, q->tiles, run->per_thread}, &j);
    else
        kn_parallel(run, q->tiles, convert_tiles, &j);
}
