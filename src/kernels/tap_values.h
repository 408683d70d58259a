// What tap_pixels.c does to one vector of channels. Most narrow types are loaded as whole words,
// whose elements are parted in place, and so need no shuffles.
#ifndef KN_KERNELS_TAP_VALUES_H
#define KN_KERNELS_TAP_VALUES_H

#include "kernels/tap_pixels.h"
#include "kernels/tap_steps.h"
#include "simd/narrow.h"

// What a body is compiled for. u8 stands for both bytes, and for maxima bf16 for both 16-bit
// floats.
typedef struct body {
    kn_pixel_method method;
    kilnn_type type;
    bool is_partial; // may have fewer elements than a vector
    bool is_careful; // maxima of f32 otherwise ignore NaNs, and leave it to a probe to find them
} body;

// The result of some taps. For KN_LARGEST of halves: the highest and the lowest as signed integers,
// and the highest unsigned. For other maxima: the value, its place and, for halves, its rank or,
// for f32, the probe. For sums: one for each element of a lane; but for an average of bytes, 16-bit
// sums of their pairs and of the odd ones.
typedef struct partial {
    uvec parts[3];
} partial;

// A factor to about 46 bits, so that a product with it rounds as a quotient would. Both parts have
// its sign, which keeps infinities.
typedef struct factor {
    vec high, low;
} factor;

KN_INLINE factor factor_of(double value) {
    const float high = (float)(value * (1 - 0x1p-23));
    return (factor){vec_splat(high), vec_splat((float)(value - high))};
}

KN_INLINE vec times(vec value, factor by) {
    return vec_fma(value, by.high, value * by.low);
}

KN_INLINE bool compares(body k) {
    return k.method == KN_LARGEST || k.method == KN_LOCATED;
}

KN_INLINE bool routes(body k) {
    return k.method >= KN_ROUTED;
}

KN_INLINE bool has_probe(body k) {
    return compares(k) && k.type == KILNN_F32 && !k.is_careful;
}

KN_INLINE int64_t bytes_of(body k) {
    return k.type == KILNN_U8 ? 1 : k.type == KILNN_F32 || k.type == KILNN_S32 ? 4 : 2;
}

KN_INLINE int64_t index_bytes_of(body k) {
    return k.method == KN_ROUTED_WIDE ? 8 : 4;
}

// Whether each narrow element is converted into a lane of its own.
KN_INLINE bool widens(body k) {
    return k.method >= KN_AVERAGE && bytes_of(k) < 4 &&
           (k.type == KILNN_F16 || routes(k) || (k.type == KILNN_U8 && k.method == KN_WEIGHTED));
}

KN_INLINE int per_lane(body k) {
    return widens(k) ? 1 : 4 / (int)bytes_of(k);
}

KN_INLINE int parts_of(body k) {
    return compares(k) ? 3 : per_lane(k) > 1 ? 2 : 1;
}

// Counts are in elements. Unless parts are free, they come to whole words.
KN_INLINE uvec load(body k, const char *from, int count) {
    if (widens(k))
        return k.type == KILNN_U8 ? (uvec)vec_load_bits(from, 1, count)
                                  : (uvec)vec_load_as(k.type, from, count);
    if (!k.is_partial)
        return (uvec)vec_load_words(from, VEC_LANES);
    return per_lane(k) == 1 ? (uvec)load_lanes((const float *)from, count)
                            : vec_load_bytes(from, count * (int)bytes_of(k));
}

KN_INLINE void store(body k, char *to, uvec value, int count) {
    if (widens(k) && k.type == KILNN_U8)
        vec_store_bits(to, (ivec)value, 1, count);
    else if (widens(k) && k.type == KILNN_BF16) // no bit is set in the low half of a NaN
        vec_store_bits(to, (ivec)((value + 0x7fff + (value >> 16 & 1)) >> 16), 2, count);
    else if (widens(k))
        vec_store_as(k.type, to, (vec)value, count);
    else if (!k.is_partial || per_lane(k) == 1)
        vec_store_words(to, (vec)value, k.is_partial ? count : VEC_LANES);
    else
        vec_store_bytes(to, value, count * (int)bytes_of(k));
}

// Adding to -0 changes nothing, but a sum that stays empty is +0.
KN_INLINE partial nothing(body k, const kn_tap_meaning *m, bool stays_empty) {
    const uvec none = {0}, zero = (uvec)vec_splat(stays_empty ? 0.0F : -0.0F);
    if (!compares(k))
        return k.type == KILNN_U8 ? (partial){{none}} : (partial){{zero, zero}};
    if (k.type == KILNN_F32)
        return (partial){{(uvec)vec_splat(-INFINITY)}};
    if (k.type != KILNN_BF16)
        return (partial){{none}};
    return k.method == KN_LARGEST ? (partial){{none + 0x80008000, none + m->minus_infinity}}
                                  : (partial){{none + m->minus_infinity, none, none + 0x80008000}};
}

// Ranks are in the order of the values, with both zeros alike and NaNs on top.
KN_INLINE uvec rank_of(const kn_tap_meaning *m, uvec value) {
    const uvec size = value & 0x7fff7fff;
    return vec_if_above_s16(value, (uvec){0} + m->minus_infinity, size, (uvec)(-(vec_s16)size));
}

KN_INLINE partial one_tap(body k, const kn_tap_meaning *m, uvec value, uvec place) {
    if (k.method == KN_COPIED)
        return (partial){{value}};
    if (k.type == KILNN_U8 && widens(k)) // 2^23 plus a byte has that byte as its last bits
        return (partial){
            {(uvec)((vec)(value ^ ((m->flip & 255) | 0x4b000000)) - (0x1p23F + m->zero_point))}};
    if (k.type == KILNN_U8 || k.type == KILNN_S32) {
        value ^= m->flip;
        return (partial){{value, compares(k) ? place : (uvec)((vec_u16)value >> 8)}};
    }
    if (!compares(k))
        return per_lane(k) == 1 ? (partial){{value}} : (partial){{value << 16, value & 0xffff0000}};
    value = (uvec)vec_held((vec)value);
    if (k.type == KILNN_F32)
        return (partial){{value, place, value}};
    return k.method == KN_LARGEST ? (partial){{value, value, value}}
                                  : (partial){{value, place, rank_of(m, value)}};
}

// NaN if either is. On Zen an addition would take its turn on the units that find maxima.
KN_INLINE vec probed(vec probe, vec value) {
    return vec_fma(value, vec_splat(0.5F), probe);
}

KN_INLINE partial larger_float(body k, const uvec *a, const uvec *b) {
    const vec best = (vec)a[0], value = (vec)b[0];
    const vec_mask wins = vec_lt(best, value), is_number = vec_eq(value, value);
    const vec place = vec_select(wins, (vec)b[1], (vec)a[1]);
    if (!k.is_careful)
        return (partial){
            {(uvec)vec_max(value, best), (uvec)place, (uvec)probed((vec)a[2], (vec)b[2])}};
    return (partial){{(uvec)vec_select(is_number, vec_max(value, best), value),
                      (uvec)vec_select(is_number, place, (vec)b[1])}};
}

// The earlier rank stops at that of infinity, so that every later NaN beats it and no number does.
KN_INLINE partial larger_rank(const kn_tap_meaning *m, const uvec *a, const uvec *b) {
    const uvec best = vec_min_s16(a[2], (uvec){0} + (m->minus_infinity & 0x7fff7fff));
    return (partial){{vec_if_above_s16(b[2], best, b[0], a[0]),
                      vec_if_above_s16(b[2], best, b[1], a[1]), vec_max_s16(a[2], b[2])}};
}

KN_INLINE partial join(body k, const kn_tap_meaning *m, partial earlier, partial later) {
    const uvec *a = earlier.parts, *b = later.parts;
    if (!compares(k) && k.type == KILNN_U8 && !widens(k))
        return (partial){
            {(uvec)((vec_u16)a[0] + (vec_u16)b[0]), (uvec)((vec_u16)a[1] + (vec_u16)b[1])}};
    if (!compares(k))
        return (partial){{(uvec)((vec)a[0] + (vec)b[0]), (uvec)((vec)a[1] + (vec)b[1])}};
    if (k.type == KILNN_F32)
        return larger_float(k, a, b);
    if (k.type == KILNN_U8)
        return (partial){{vec_max_u8(a[0], b[0])}};
    if (k.type == KILNN_S32) {
        const uvec keeps = (uvec)(a[0] >= b[0]);
        return (partial){{vec_select_bits(keeps, a[0], b[0]), vec_select_bits(keeps, a[1], b[1])}};
    }
    if (k.method == KN_LOCATED)
        return larger_rank(m, a, b);
    return (partial){{vec_max_s16(a[0], b[0]), vec_min_s16(a[1], b[1]), vec_max_u16(a[2], b[2])}};
}

// Joins `later` to *total, or starts that with it. Only KN_WEIGHTED uses the weight.
KN_INLINE void add(body k, const kn_tap_meaning *m, bool is_first, partial *total, partial later,
                   vec weight) {
    if (k.method != KN_WEIGHTED) {
        *total = is_first ? later : join(k, m, *total, later);
        return;
    }
    FOR_UP_TO (i, parts_of(k), 2) {
        const vec term = (vec)later.parts[i];
        total->parts[i] =
            (uvec)(is_first ? term * weight : vec_fma(term, weight, (vec)total->parts[i]));
    }
}

// A NaN with a sign is highest unsigned, and among negative numbers the order is reversed.
KN_INLINE uvec largest_of(body k, const kn_tap_meaning *m, const uvec *parts) {
    if (k.type == KILNN_U8 || k.type == KILNN_S32)
        return parts[0] ^ m->flip;
    if (k.type == KILNN_F32 || k.method == KN_LOCATED)
        return parts[0];
    const uvec number = vec_if_above_s16((uvec){0}, parts[0], parts[1], parts[0]);
    return vec_if_above_u16(parts[2], (uvec){0} + m->minus_infinity, parts[2], number);
}

// Of element i in each lane.
KN_INLINE vec sum_of(body k, const uvec *parts, int i) {
    if (per_lane(k) < 4)
        return (vec)parts[i];
    const uvec pairs = i % 2 ? parts[1] : (uvec)((vec_u16)parts[0] - ((vec_u16)parts[1] << 8));
    return vec_from_ints((ivec)(i / 2 ? pairs >> 16 : pairs & 0xffff));
}

// Rounds to even, for sums of bf16. A NaN among those has no bits set in its low half.
KN_INLINE uvec rounded_pairs(uvec even, uvec odd) {
    const vec_u16 high = (vec_u16)(even >> 16 | (odd & 0xffff0000)),
                  low = (vec_u16)((even & 0xffff) | odd << 16);
    return vec_if_above_u16((uvec)(low | (high & 1)), (uvec){0} + 0x80008000, (uvec)(high + 1),
                            (uvec)high);
}

// `sums` has one for each element of a lane.
KN_INLINE uvec encode_sums(body k, const kn_tap_meaning *m, vec *sums, float terms, factor by) {
    uvec word = {0};
    FOR_UP_TO (i, per_lane(k), 4) {
        if (k.method == KN_AVERAGE)
            sums[i] = times(k.type == KILNN_U8 ? sums[i] - m->zero_point * terms : sums[i], by);
        else if (k.type == KILNN_U8)
            sums[i] *= (float)m->scale;
        if (k.type != KILNN_U8)
            continue;
        const vec inside = vec_clamp(sums[i], vec_splat(m->lowest), vec_splat(m->lowest + 255));
        word =
            vec_select_bits((uvec){0} + (255U << 8 * i), (uvec)(inside + 0x1.8p23F) << 8 * i, word);
    }
    if (k.type == KILNN_U8)
        return (uvec)((vec_u8)word + (uint8_t)m->dst_zero_point);
    return per_lane(k) == 1 ? (uvec)sums[0] : rounded_pairs((uvec)sums[0], (uvec)sums[1]);
}

#endif
