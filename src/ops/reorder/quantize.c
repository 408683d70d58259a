// Running a quantization. Each parameter that the codings leave is one more pass over the tile.
#include "ops/reorder/tile.h"

enum {
    SHORT_ROW = 32 // shorter rows are run together
};

typedef struct job {
    const kn_quantization *q;
    kn_coded operands[KN_Q_OPERANDS];
} job;

static void shift_integers(kn_q_tile *t, const kn_q_sheet *dst, int64_t *values) {
    const bool has_from = t->q->types[KN_Q_SRC_ZERO_POINT],
               has_to = t->q->types[KN_Q_DST_ZERO_POINT];
    const int64_t *from = has_from ? (void *)kn_q_parameter(t, KN_Q_SRC_ZERO_POINT).data : NULL;
    const int64_t *to = has_to ? (void *)kn_q_parameter(t, KN_Q_DST_ZERO_POINT).data : NULL;
    kn_q_load(t, values, kn_q_sheet_of(t, KN_Q_SRC), t->rows, t->count);
    for (int64_t i = 0; i < t->rows * t->count; i++) {
        const int64_t shift = (to ? to[i] : 0) - (from ? from[i] : 0);
        if (__builtin_add_overflow(values[i], shift, &values[i]))
            values[i] = shift > 0 ? INT64_MAX : INT64_MIN;
    }
    kn_q_store(t, dst, values);
}

static bool has_parameters(const kn_quantization *q) {
    for (int i = KN_Q_SRC + 1; i < KN_Q_OPERANDS; i++)
        if (q->types[i])
            return true;
    return false;
}

// Completes a coding with one row's parameters.
static kn_coded row_of(const kn_q_tile *t, const kn_q_sheet *s, int64_t row, int scale,
                       int zero_point) {
    kn_coded coded = kn_coded_at(s->base, s->offset + row * s->row_step);
    const kn_lines scales = t->lines[scale], zeros = t->lines[zero_point];
    coded.coding = kn_scaled_coding(
        coded.coding.type, scales.data ? scales.data[row * scales.row_step] : coded.coding.scale,
        zeros.data ? zeros.data[row * zeros.row_step] : coded.coding.zero_point);
    coded.coding.divides = coded.coding.scale != 1;
    return coded;
}

// In one pass, without f32 between.
static void recode_tile(kn_q_tile *t, const kn_q_sheet *dst) {
    for (int i = KN_Q_SRC + 1; i < KN_Q_OPERANDS; i++)
        if (t->q->types[i])
            kn_q_parameter(t, i);
    const kn_q_sheet from = kn_q_widened(t, kn_q_sheet_of(t, KN_Q_SRC), t->rows, t->count),
                     to = kn_q_target(t, dst);
    const int64_t rows = has_parameters(t->q) ? 1 : t->rows;
    for (int64_t row = 0; row < t->rows; row += rows)
        kn_recode_rows(
            row_of(t, &to, row, KN_Q_DST_SCALE, KN_Q_DST_ZERO_POINT),
            row_of(t, &from, row, KN_Q_SRC_SCALE, KN_Q_SRC_ZERO_POINT),
            (kn_row_copy){rows, t->count, to.row_step, to.step, from.row_step, from.step});
    kn_q_commit(t, dst);
}

// Where the kernels can reach the elements in place; otherwise null.
static kn_lines in_place(const kn_q_tile *t, const kn_q_sheet *s) {
    if (s->base.coding.type != KILNN_F32 || s->base.coding.is_scaled || s->step != 1 ||
        (t->is_flat && s->row_step != t->count))
        return (kn_lines){0};
    return (kn_lines){(float *)s->base.data + s->offset, s->row_step, 1};
}

static void scale_floats(kn_q_tile *t, const kn_q_sheet *dst, float *values) {
    static const kilnn_binary_function functions[KN_Q_OPERANDS] = {
        [KN_Q_SRC_ZERO_POINT] = KILNN_SUBTRACT,
        [KN_Q_SRC_SCALE] = KILNN_MULTIPLY,
        [KN_Q_DST_SCALE] = KILNN_DIVIDE,
        [KN_Q_DST_ZERO_POINT] = KILNN_ADD};
    int last = KN_Q_OPERANDS - 1;
    while (!t->q->types[last])
        last--;
    const kn_q_sheet src = kn_q_sheet_of(t, KN_Q_SRC);
    const kn_lines buffer = {values, t->count, 1}, target = in_place(t, dst);
    kn_map map = {.rows = t->is_flat ? 1 : t->rows,
                  .count = t->count * (t->is_flat ? t->rows : 1),
                  .dst = buffer,
                  .a = in_place(t, &src)};
    if (!map.a.data) {
        kn_q_load(t, values, src, t->rows, t->count);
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
        map.b = kn_q_parameter(t, i);
        map.dst = i == last && target.data ? target : buffer;
        kn_map_kernels()->binary(functions[i], &map);
        map.a = buffer;
    }
    if (map.dst.data == values)
        kn_q_store(t, dst, values);
}

static void convert_tiles(const kn_task_range *range, const void *context) {
    const job *j = context;
    const kn_quantization *q = j->q;
    const kn_grouped_axis *axes = q->axes;
    kn_q_tile t = {.operands = j->operands, .q = q, .scratch = range->scratch};
    t.is_flat = axes->extent < SHORT_ROW || q->work_type == KILNN_S64;
    const bool is_one_pass = !has_parameters(q) || q->has_row_codings;
    int64_t rest = range->begin;
    for (int i = 0; rest > 0; rest /= axes[i++].parts)
        t.start[i] = rest % axes[i].parts * axes[i].extent;
    for (int64_t index = range->begin; index < range->end; index++) {
        t.count = kn_min(axes[0].extent, axes[0].size - t.start[0]);
        t.rows = kn_min(axes[1].extent, axes[1].size - t.start[1]);
        const kn_q_sheet dst = kn_q_sheet_of(&t, KN_Q_DST);
        if (q->work_type == KILNN_S64)
            shift_integers(&t, &dst, kn_q_buffer(&t, KN_Q_SRC));
        else if (is_one_pass)
            recode_tile(&t, &dst);
        else
            scale_floats(&t, &dst, kn_q_buffer(&t, KN_Q_SRC));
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
