// In the bodies here, `type` is the streamed operand's, or one of the names for a pair of types.
#include "kernels/narrow_dot.h"

#include "kernels/fold.h"
#include "simd/level.h"
#include "simd/types.h"

enum {
    STREAMED = 4,
    MOST_HELD = VEC_REGISTERS / 8
};

#define BOTH_BYTES KILNN_U8
#define BOTH_BF16 KILNN_BOOL

typedef uint16_t halves __attribute__((vector_size(sizeof(vec))));

// Bytes are taken as u8, whose difference from a zero point fits in s16.
typedef struct line {
    const char *data;
    uint16_t zero_point;
} line;

// A vector of terms. Pairs of bytes or of bf16 fill two: the even ones and the odd ones.
typedef struct terms {
    vec even, odd;
} terms;

KN_INLINE bool is_integer(kilnn_type type) {
    return type == BOTH_BYTES || type == KILNN_S16;
}

KN_INLINE kilnn_type held_type_of(kilnn_type type) {
    return is_integer(type) || type == BOTH_BF16 ? type : KILNN_F32;
}

KN_INLINE int64_t size_of(kilnn_type type) {
    return type == BOTH_BF16 ? 2 : kn_type_bytes(type);
}

KN_INLINE line line_of(const kn_dot_operand *operand, int64_t index, kilnn_type type) {
    index = kn_min(index, operand->count - 1);
    line found = {(const char *)operand->data + kn_row(operand->rows, index) * size_of(type), 0};
    if (type == BOTH_BYTES)
        found.zero_point =
            (uint16_t)((operand->zero_points ? operand->zero_points[index] : operand->zero_point) +
                       128);
    return found;
}

KN_INLINE terms load_terms(line from, int64_t at, uint16_t flip, kilnn_type type) {
    const char *data = from.data + at * size_of(type);
    if (type == BOTH_BF16) {
        const uvec pairs = (uvec)vec_held(vec_load_words(data, VEC_LANES));
        return (terms){(vec)(pairs << 16), (vec)(pairs & 0xffff0000)};
    }
    if (type != BOTH_BYTES)
        return (terms){.even = vec_load_as(type == KILNN_S16 ? KILNN_F32 : type, data, VEC_LANES)};
    const halves both = (halves)vec_load_words(data, VEC_LANES) ^ flip;
    return (terms){(vec)((both & 0xff) - from.zero_point), (vec)((both >> 8) - from.zero_point)};
}

KN_INLINE terms masked(terms all, ivec bytes, kilnn_type type) {
    if (type == BOTH_BF16)
        return (terms){(vec)((uvec)all.even & (uvec)bytes << 16), (vec)((ivec)all.odd & bytes)};
    if (type != BOTH_BYTES)
        return (terms){.even = (vec)((ivec)all.even & bytes)};
    const halves mask = (halves)bytes;
    return (terms){(vec)((halves)all.even & -(mask & 1)), (vec)((halves)all.odd & -(mask >> 15))};
}

KN_INLINE vec add_terms(vec sums, terms a, terms b, kilnn_type type) {
    // Apart from the sums, whose chain of additions would otherwise set the pace.
    if (type == BOTH_BF16)
        return sums + vec_fma(a.odd, b.odd, a.even * b.even);
    if (!is_integer(type))
        return vec_fma(a.even, b.even, sums);
    const ivec added = vec_add_pairs((ivec)sums, (ivec)a.even, (ivec)b.even);
    return (vec)(type == BOTH_BYTES ? vec_add_pairs(added, (ivec)a.odd, (ivec)b.odd) : added);
}

typedef struct tile {
    line streamed[STREAMED], held[MOST_HELD];
    uint16_t streamed_flip, held_flip;
    uintptr_t ahead; // from a streamed row to one in a later tile
    vec sums[MOST_HELD][STREAMED];
} tile;

KN_INLINE void add_vector(tile *t, int64_t at, const ivec *mask, int rows, kilnn_type type) {
    terms held[MOST_HELD];
    FOR_UP_TO (h, rows, MOST_HELD) {
        held[h] = load_terms(t->held[h], at, t->held_flip, held_type_of(type));
        if (mask)
            held[h] = masked(held[h], *mask, type);
        held[h].even = vec_held(held[h].even);
    }
    FOR_EACH (s, STREAMED) {
        terms streamed = load_terms(t->streamed[s], at, t->streamed_flip, type);
        if (mask && !is_integer(type))
            streamed = masked(streamed, *mask, type);
        FOR_UP_TO (h, rows, MOST_HELD)
            t->sums[h][s] = add_terms(t->sums[h][s], held[h], streamed, type);
    }
}

// Ones in all but the first `bytes` bytes.
KN_INLINE ivec mask_after(int64_t bytes) {
    static const int64_t ramp[16] = {[8] = -1, -1, -1, -1, -1, -1, -1, -1};
    return (ivec)vec_load_words((const char *)&ramp[8] - bytes, VEC_LANES);
}

KN_INLINE void store_sums(const kn_narrow_dots *d, int64_t streamed, int64_t held, const vec *sums,
                          bool are_integers) {
    vec totals = fold_four(sums, are_integers);
    KN_UNROLL
    for (int distance = STREAMED; distance < VEC_LANES; distance *= 2)
        totals =
            add_lanes(totals, vec_permute(totals, vec_lane_numbers() ^ distance), are_integers);
    float *to = (float *)d->sums + kn_row(d->held.sums, held), lanes[VEC_LANES];
    const int64_t count = kn_min(d->streamed.count - streamed, STREAMED);
    vec_store(lanes, totals);
    if (count == STREAMED && d->streamed.sums.step == 1) {
        memcpy(to + streamed, lanes, STREAMED * sizeof *lanes);
        return;
    }
    KN_NO_UNROLL
    for (int64_t s = 0; s < count; s++)
        memcpy(to + kn_row(d->streamed.sums, streamed + s), &lanes[s], sizeof *lanes);
}

static __attribute__((noinline)) void store_four(const kn_narrow_dots *d, int64_t streamed,
                                                 int64_t held, vec a, vec b, vec c, vec e) {
    const vec sums[] = {a, b, c, e};
    if (held >= d->held.count)
        return;
    if (kn_is_in(d->held.type, KN_FLOATS))
        store_sums(d, streamed, held, sums, false);
    else
        store_sums(d, streamed, held, sums, true);
}

// The last vector overlaps the one before it, and the terms that they share are masked.
KN_INLINE void dot_tile(const kn_narrow_dots *d, tile *t, int64_t streamed, int64_t held, int rows,
                        kilnn_type type) {
    const kilnn_type held_type = held_type_of(type);
    const int64_t size = size_of(held_type), step = (int64_t)sizeof(vec) / size;
    const int64_t count = d->terms;
    FOR_UP_TO (h, rows, MOST_HELD) {
        t->held[h] = line_of(&d->held, held + h, held_type);
        FOR_EACH (s, STREAMED)
            t->sums[h][s] = vec_zero();
    }
    int64_t at = 0;
    for (; !VEC_IS_PORTABLE && at + step <= count; at += step) {
        FOR_EACH (s, STREAMED)
            if (rows == 1)
                vec_prefetch_l1((uintptr_t)(t->streamed[s].data + at * size_of(type)) + t->ahead);
        add_vector(t, at, NULL, rows, type);
    }
    for (; at < count; at += step) {
        const int64_t shared = kn_max(at + step - count, 0);
        const ivec mask = mask_after(shared * size);
        add_vector(t, at - shared, &mask, rows, type);
    }
    FOR_UP_TO (h, rows, MOST_HELD)
        store_four(d, streamed, held + h, t->sums[h][0], t->sums[h][1], t->sums[h][2],
                   t->sums[h][3]);
}

KN_INLINE void multiply_as(const kn_narrow_dots *d, kilnn_type type) {
    const int tallest = is_integer(type) ? 2 : MOST_HELD;
    (void)tallest; // the portable set has no use for it
    tile t;
    t.streamed_flip = d->streamed.type == KILNN_S8 ? 0x8080 : 0;
    t.ahead = (uintptr_t)(STREAMED * d->streamed.rows.step * size_of(type));
    t.held_flip = d->held.type == KILNN_S8 ? 0x8080 : 0;
    for (int64_t streamed = 0; streamed < d->streamed.count; streamed += STREAMED) {
        FOR_EACH (s, STREAMED)
            t.streamed[s] = line_of(&d->streamed, streamed + s, type);
        int64_t held = 0;
        for (; !VEC_IS_PORTABLE && type != KILNN_S16 && held + 1 < d->held.count; held += tallest)
            dot_tile(d, &t, streamed, held, tallest, type);
        for (; held < d->held.count; held++)
            dot_tile(d, &t, streamed, held, 1, type);
    }
}

static void multiply(const kn_narrow_dots *d) {
    if (kn_is_in(d->held.type, KN_BYTES))
        multiply_as(d, BOTH_BYTES);
    else if (d->held.type == KILNN_S16)
        multiply_as(d, KILNN_S16);
    else if (d->held.type == KILNN_BF16)
        multiply_as(d, BOTH_BF16);
    else if (d->streamed.type == KILNN_BF16)
        multiply_as(d, KILNN_BF16);
    else if (d->streamed.type == KILNN_F16)
        multiply_as(d, KILNN_F16);
    else
        multiply_as(d, KILNN_S8);
}

KN_KERNELS(kn_narrow_dot) = {multiply};
