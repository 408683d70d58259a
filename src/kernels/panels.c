#include "kernels/panels.h"

#include "kernels/byte_sums.h"
#include "kernels/expand.h"

// Columns of `bytes` adjacent bytes each, which become words.
typedef struct columns {
    const char *data;
    int64_t count, bytes, step;
    uint32_t flip;
    char *words;
    int32_t *sums;
} columns;

typedef struct square {
    char rows[VEC_LANES][sizeof(vec)];
} square;

// Pads with what the flip turns into zeros.
static void fill_square(square *padded, const char *from, int64_t step, int64_t count,
                        int64_t bytes, uint32_t flip) {
    memset(padded, (int)(flip & 0xff), sizeof *padded);
    for (int64_t x = 0; x < count; x++)
        memcpy(padded->rows[x], from + x * step, (size_t)bytes);
}

KN_INLINE void join_square(char *to, int64_t pitch, const char *from, int64_t step, int64_t words,
                           const columns *c, int word_bytes) {
    const uint32_t flip = word_bytes == 4 ? c->flip : c->flip & 0xffff;
    vec rows[VEC_LANES];
    FOR_EACH (x, VEC_LANES) {
        rows[x] = word_bytes == 4 ? vec_load_words(from, VEC_LANES)
                                  : (vec)vec_load_bits(from, 2, VEC_LANES);
        vec_prefetch_l2((uintptr_t)from + (uintptr_t)(VEC_LANES * step));
        from += step;
        KN_OPAQUE(from);
    }
    vec_transpose(rows);
    FOR_EACH (y, VEC_LANES) {
        if (y >= words)
            break;
        if (word_bytes == 4)
            vec_store_words(to, (vec)((uvec)rows[y] ^ flip), VEC_LANES);
        else
            vec_store_bits(to, (ivec)((uvec)rows[y] ^ flip), 2, VEC_LANES);
        to += pitch;
        KN_OPAQUE(to);
    }
}

KN_INLINE uvec sum_words(const char *from, int64_t pitch, int64_t words, int word_bytes) {
    uvec sums = {0};
    KN_NO_UNROLL
    for (int64_t y = 0; y < words; y++, from += pitch)
        sums += vec_byte_sums(word_bytes == 4 ? (uvec)vec_load_words(from, VEC_LANES)
                                              : (uvec)vec_load_bits(from, 2, VEC_LANES));
    return sums;
}

KN_INLINE void join_squares(const columns *c, int word_bytes) {
    const int64_t pitch = kn_round_up(c->count, VEC_LANES) * word_bytes,
                  side = VEC_LANES * word_bytes;
    for (int64_t column = 0; column < c->count; column += VEC_LANES) {
        const int64_t count = kn_min(c->count - column, VEC_LANES);
        char *to = c->words + column * word_bytes;
        uvec sums = {0};
        for (int64_t at = 0; at < c->bytes; at += side, to += VEC_LANES * pitch) {
            const int64_t bytes = kn_min(c->bytes - at, side);
            const char *from = c->data + column * c->step + at;
            const bool is_whole = count == VEC_LANES && bytes == side;
            square padded;
            if (!is_whole)
                fill_square(&padded, from, c->step, count, bytes, c->flip);
            const int64_t words = kn_ceil_div(bytes, word_bytes);
            join_square(to, pitch, is_whole ? from : (const char *)&padded,
                        is_whole ? c->step : (int64_t)sizeof(vec), words, c, word_bytes);
            if (c->sums)
                sums += sum_words(to, pitch, words, word_bytes);
        }
        if (c->sums)
            vec_store_words(c->sums + column, (vec)sums, VEC_LANES);
    }
}

static __attribute__((noinline)) void join_wide_words(const columns *c) {
    join_squares(c, 4);
}

static void join_columns(const kn_wording *w) {
    const int64_t size = kn_type_bytes(w->type);
    const columns c = {w->rows,
                       w->columns,
                       w->terms * size,
                       w->row_step * size,
                       w->type == KILNN_U8 ? 0x80808080 : 0,
                       w->words,
                       w->sums};
    if (size * w->depth == 4)
        join_wide_words(&c);
    else
        join_squares(&c, 2);
}

KN_INLINE uint8_t *byte_at(const kn_nibbles *n, int64_t offset) {
    return (uint8_t *)n->data + (offset >> 1);
}

static __attribute__((noinline)) uvec gather_nibbles(const kn_nibbles *n, int64_t offset,
                                                     int count) {
    uint32_t lanes[VEC_LANES] = {0};
    KN_NO_UNROLL
    for (int i = 0; i < count; i++, offset += n->column_step)
        lanes[i] = *byte_at(n, offset) >> (offset & 1) * 4 & 15;
    return (uvec)vec_load_words(lanes, VEC_LANES);
}

// The vector of a row's elements from `column` on, padded with zeros.
KN_INLINE uvec load_nibbles(const kn_nibbles *n, int64_t row, int64_t column) {
    const int64_t offset = n->offset + kn_row(n->row_offsets, row) + column * n->column_step;
    const int count = (int)kn_min(n->columns - column, VEC_LANES);
    if (n->column_step != 1 || count < VEC_LANES || offset & 1)
        return gather_nibbles(n, offset, count);
    uint32_t words[2] = {0};
    memcpy(words, byte_at(n, offset), VEC_LANES / 2);
    const ivec lanes = vec_lane_numbers();
    const vec word = vec_select(vec_lt(vec_from_ints(lanes), vec_splat(KN_NIBBLES_IN_WORD)),
                                vec_splat_word(&words[0]), vec_splat_word(&words[1]));
    return (uvec)word >> (uvec)(lanes % KN_NIBBLES_IN_WORD * 4) & 15;
}

static void join_nibbles(void *words, const kn_nibbles *given) {
    const kn_nibbles n = *given;
    if (!n.row_offsets.offsets && n.row_offsets.step == 1 &&
        !((n.offset | n.column_step | n.rows) & 1)) {
        join_wide_words(&(columns){(const char *)byte_at(&n, n.offset), n.columns, n.rows / 2,
                                   n.column_step / 2, 0, words, NULL});
        return;
    }
    uint32_t *to = words;
    for (int64_t first = 0; first < n.rows; first += KN_NIBBLES_IN_WORD) {
        for (int64_t column = 0; column < n.columns; column += VEC_LANES, to += VEC_LANES) {
            uvec word = {0};
            KN_NO_UNROLL
            for (int64_t row = kn_min(first + KN_NIBBLES_IN_WORD, n.rows) - 1; row >= first; row--)
                word = word << 4 | load_nibbles(given, row, column);
            vec_store_words(to, (vec)word, VEC_LANES);
        }
    }
}

static void part_nibbles(const kn_nibbles *n, const void *words) {
    const int64_t padded = kn_round_up(n->columns, VEC_LANES);
    for (int64_t row = 0; row < n->rows; row++) {
        const uint32_t *from = (const uint32_t *)words + row / KN_NIBBLES_IN_WORD * padded;
        int64_t offset = n->offset + kn_row(n->row_offsets, row);
        for (int64_t column = 0; column < n->columns; column++, offset += n->column_step) {
            const uint32_t bits = from[column] >> row % KN_NIBBLES_IN_WORD * 4 & 15;
            uint8_t *byte = byte_at(n, offset);
            *byte = (uint8_t)(offset & 1 ? (*byte & 15) | bits << 4 : (*byte & 0xf0) | bits);
        }
    }
}

static void widen_nibbles(float *dst, int64_t dst_step, const kn_nibbles *n, bool are_signed) {
    const int32_t flip = are_signed ? 8 : 0;
    for (int64_t row = 0; row < n->rows; row++)
        for (int64_t column = 0; column < n->columns; column += VEC_LANES)
            vec_store(dst + row * dst_step + column,
                      vec_from_ints(((ivec)load_nibbles(n, row, column) ^ flip) - flip));
}

KN_KERNELS(kn_panels) = {join_columns, join_nibbles, part_nibbles, widen_nibbles};
