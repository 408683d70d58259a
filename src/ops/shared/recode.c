// A block whose rows are not adjacent on both sides is moved and converted in two steps, through a
// buffer. It is moved as 4-byte elements if it can be, since those have the widest kernels.
#include "ops/shared/recode.h"

#include "kernels/convert.h"
#include "kernels/move.h"

enum {
    BUFFER_ELEMENTS = 2048,
    SIDE = 64
};

typedef struct recoding {
    kn_coded dst, src;
    int dst_bytes, src_bytes;
} recoding;

// Room for the widest type.
typedef struct buffer {
    _Alignas(KN_CACHE_LINE) int64_t elements[BUFFER_ELEMENTS];
} buffer;

static void convert(const recoding *r, int64_t rows, int64_t count, void *dst, kn_rows dst_rows,
                    const void *src, kn_rows src_rows) {
    kn_convert()->convert(
        &(kn_conversion){rows, count, dst, dst_rows, src, src_rows, r->dst.coding, r->src.coding});
}

static bool converts_first(const recoding *r) {
    return r->dst_bytes == 4 && r->src_bytes != 4;
}

static void recode_few_rows(const recoding *r, char *dst, const char *src, kn_row_copy c) {
    buffer gathered, converted;
    const int64_t span = (c.count - 1) * c.src_step + 1;
    if (converts_first(r) && c.src_step > 1 && c.src_step <= KN_MAX_INTERLEAVED) {
        convert(r, c.rows, span, &converted, (kn_rows){NULL, span}, src,
                (kn_rows){NULL, c.src_row});
        c.src_row = span;
        kn_move()->copy_rows(dst, &converted, &c, r->dst_bytes);
        return;
    }
    if (c.src_step != 1) {
        kn_row_copy gather = {c.rows, c.count, c.count, 1, c.src_row, c.src_step};
        kn_move()->copy_rows(&gathered, src, &gather, r->src_bytes);
        src = (const char *)&gathered;
        c.src_row = c.count;
    }
    const bool is_direct = c.dst_step == 1;
    convert(r, c.rows, c.count, is_direct ? dst : (char *)&converted,
            (kn_rows){NULL, is_direct ? c.dst_row : c.count}, src, (kn_rows){NULL, c.src_row});
    kn_row_copy scatter = {c.rows, c.count, c.dst_row, c.dst_step, c.count, 1};
    if (!is_direct)
        kn_move()->copy_rows(dst, &converted, &scatter, r->dst_bytes);
}

static void recode_rows(const recoding *r, char *dst, const char *src, kn_row_copy all) {
    if (all.dst_step == 1 && all.src_step == 1) {
        convert(r, all.rows, all.count, dst, (kn_rows){NULL, all.dst_row}, src,
                (kn_rows){NULL, all.src_row});
        return;
    }
    const int64_t most = BUFFER_ELEMENTS / 2, width = kn_min(all.count, most),
                  height = most / width;
    kn_row_copy piece = all;
    for (int64_t y = 0; y < all.rows; y += height) {
        for (int64_t x = 0; x < all.count; x += width) {
            piece.rows = kn_min(height, all.rows - y);
            piece.count = kn_min(width, all.count - x);
            recode_few_rows(r, dst + (y * all.dst_row + x * all.dst_step) * r->dst_bytes,
                            src + (y * all.src_row + x * all.src_step) * r->src_bytes, piece);
        }
    }
}

static void recode_interleaved(const recoding *r, char *dst, const char *src, int rows,
                               int64_t src_row, int64_t count) {
    const int64_t most = 2 * BUFFER_ELEMENTS / KN_MAX_INTERLEAVED;
    for (int64_t i = 0; i < count; i += most) {
        buffer between;
        const int64_t some = kn_min(most, count - i);
        char *to = dst + i * rows * r->dst_bytes;
        const char *from = src + i * r->src_bytes;
        if (converts_first(r)) {
            convert(r, rows, some, &between, (kn_rows){NULL, most}, from, (kn_rows){NULL, src_row});
            kn_move()->interleave(to, &between, &(kn_interleaving){rows, most, some, 1, 0, 0},
                                  r->dst_bytes);
        } else {
            kn_move()->interleave(&between, from, &(kn_interleaving){rows, src_row, some, 1, 0, 0},
                                  r->src_bytes);
            convert(r, 1, some * rows, to, (kn_rows){0}, &between, (kn_rows){0});
        }
    }
}

// At most SIDE by SIDE elements, or half as many ys if they are 8 bytes wide.
static void recode_square(const recoding *r, char *dst, const char *src, kn_transposition t) {
    buffer between;
    int64_t rows[SIDE];
    for (int i = 0; i < SIDE; i++)
        rows[i] = i * SIDE;
    if (converts_first(r) && t.src_step == 1) {
        convert(r, t.xs, t.ys, &between, (kn_rows){NULL, SIDE}, src, (kn_rows){t.src_rows, 0});
        t.src_rows = rows;
        kn_move()->transpose(dst, &between, &t, r->dst_bytes);
        return;
    }
    const kn_rows dst_rows = {t.dst_rows, 0};
    t.dst_rows = rows;
    kn_move()->transpose(&between, src, &t, r->src_bytes);
    convert(r, t.ys, t.xs, dst, dst_rows, &between, (kn_rows){NULL, SIDE});
}

static void recode_transposed(const recoding *r, char *dst, const char *src,
                              const kn_transposition *t) {
    const int64_t height = r->src_bytes == 8 ? SIDE / 2 : SIDE;
    for (int64_t y = 0; y < t->ys; y += height)
        for (int64_t x = 0; x < t->xs; x += SIDE)
            recode_square(r, dst + x * r->dst_bytes, src + y * t->src_step * r->src_bytes,
                          (kn_transposition){kn_min(SIDE, t->xs - x), kn_min(height, t->ys - y),
                                             t->src_rows + x, t->dst_rows + y, t->src_step});
}

static void recode_block(const void *context, kn_copy_method method, void *dst, const void *src,
                         const kn_row_copy *rows, const kn_transposition *block) {
    if (method == KN_COPY_TRANSPOSE)
        recode_transposed(context, dst, src, block);
    else if (method == KN_COPY_INTERLEAVE)
        recode_interleaved(context, dst, src, (int)rows->count, rows->src_step, rows->rows);
    else
        recode_rows(context, dst, src, *rows);
}

void kn_recode_prepare(kn_copy *copy, kn_nest *nest, kilnn_type dst, kilnn_type src) {
    kn_copy_prepare(copy, nest, (int)kn_type_bytes(kn_type_bytes(dst) == 4 ? dst : src));
}

static recoding recoding_for(kn_coded dst, kn_coded src) {
    return (recoding){dst, src, (int)kn_type_bytes(dst.coding.type),
                      (int)kn_type_bytes(src.coding.type)};
}

static kn_mover mover_for(const recoding *r) {
    return (kn_mover){r->dst.data,
                      r->src.data,
                      r->dst_bytes,
                      r->src_bytes,
                      kn_same_coding(&r->dst.coding, &r->src.coding) ? NULL : recode_block,
                      r};
}

void kn_recode_blocks(const kn_copy *copy, kn_coded dst, kn_coded src, int64_t begin, int64_t end) {
    const recoding r = recoding_for(dst, src);
    const kn_mover mover = mover_for(&r);
    kn_move_blocks(copy, &mover, begin, end);
}

void kn_recode_in_parallel(const kn_copy *copy, const kn_run *run, kn_coded dst, kn_coded src) {
    const recoding r = recoding_for(dst, src);
    const kn_mover mover = mover_for(&r);
    kn_move_in_parallel(copy, run, &mover);
}

void kn_recode_nest(kn_coded dst, kn_coded src, kn_nest *nest) {
    kn_copy copy;
    kn_recode_prepare(&copy, nest, dst.coding.type, src.coding.type);
    kn_recode_blocks(&copy, dst, src, 0, copy.blocks);
}

void kn_recode_box(int rank, const int64_t *sizes, kn_coded dst, const int64_t *dst_strides,
                   kn_coded src, const int64_t *src_strides) {
    kn_nest nest;
    kn_nest_clear(&nest);
    for (int i = rank - 1; i >= 0; i--)
        kn_nest_add(&nest, (kn_loop){sizes[i], {dst_strides[i], src_strides[i]}});
    kn_recode_nest(dst, src, &nest);
}

void kn_recode_rows(kn_coded dst, kn_coded src, kn_row_copy rows) {
    const recoding r = recoding_for(dst, src);
    if (rows.dst_step != 1 || rows.src_step != 1)
        kn_recode_box(2, (int64_t[]){rows.rows, rows.count}, dst,
                      (int64_t[]){rows.dst_row, rows.dst_step}, src,
                      (int64_t[]){rows.src_row, rows.src_step});
    else if (kn_same_coding(&dst.coding, &src.coding))
        kn_move()->copy_rows(dst.data, src.data, &rows, r.dst_bytes);
    else
        recode_rows(&r, dst.data, src.data, rows);
}

void kn_recode_run(kn_coded dst, kn_coded src, int64_t count) {
    const recoding r = recoding_for(dst, src);
    if (!kn_same_coding(&dst.coding, &src.coding))
        convert(&r, 1, count, dst.data, (kn_rows){0}, src.data, (kn_rows){0});
    else if (dst.data != src.data)
        kn_move()->copy_rows(dst.data, src.data, &(kn_row_copy){1, count, 0, 1, 0, 1}, r.dst_bytes);
}

void kn_recode_line(int64_t count, kn_coded dst, int64_t dst_step, kn_coded src, int64_t src_step) {
    kn_recode_rows(dst, src,
                   count == 1 ? (kn_row_copy){1, 1, 0, 1, 0, 1}
                              : (kn_row_copy){1, count, 0, dst_step, 0, src_step});
}

static float value_of(const kn_run *run, const kilnn_tensor *parameter, int slot, float otherwise) {
    if (!parameter || kn_varies(parameter))
        return otherwise;
    const void *data = run->data[slot];
    if (parameter->type == KILNN_F32)
        return *(const float *)data;
    if (kn_is_in(parameter->type, KN_NIBBLES)) {
        const int bits = *(const uint8_t *)data & 15;
        return (float)(parameter->type == KILNN_S4 && bits > 7 ? bits - 16 : bits);
    }
    float value = 0;
    kn_recode_run(kn_plain(&value, KILNN_F32), kn_plain(data, parameter->type), 1);
    return value;
}

kn_coding kn_coding_of(const kn_run *run, int slot) {
    const kn_operand *operand = &run->plan->operands[slot];
    const kilnn_tensor *tensor = &operand->tensor;
    if (!kn_is_scaled(tensor))
        return kn_plain_coding(tensor->type);
    return kn_scaled_coding(tensor->type, value_of(run, tensor->scale, operand->scale_slot, 1),
                            value_of(run, tensor->zero_point, operand->zero_point_slot, 0));
}
