// What tap_narrow.c does to one vector. Most types are loaded as whole words, whose elements are
// parted in place, and so need no shuffles.
#ifndef KN_KERNELS_TAP_NARROW_STEPS_H
#define KN_KERNELS_TAP_NARROW_STEPS_H

#include "kernels/tap_steps.h"
#include "simd/narrow.h"

// What a body is compiled for. u8 stands for both bytes, and for maxima bf16 for both 16-bit
// floats.
typedef struct body {
    kn_narrow_method method;
    kilnn_type type;
} body;

// What a block's elements stand for.
typedef struct meaning {
    kn_tap_codings codings;
    uvec flip;                // makes integers unsigned, and for maxima puts them in order
    uvec minus_infinity;      // in each half
    float zero_point, lowest; // of flipped bytes; of dst's type
} meaning;

// For KN_LARGEST of halves: the highest and the lowest as signed integers, and the highest
// unsigned. For KN_LOCATED: the value, its place and, for halves, its rank. For sums: one for each
// element of a word, but for bytes two to each, in 16 bits.
typedef struct partial {
    uvec parts[4];
} partial;

// Whether a lane takes a 16-bit element, and not a word.
KN_INLINE bool widens(body k) {
    return k.type == KILNN_F16;
}

// Rounds to even, for sums of bf16. A NaN among those has no bits set in its low half.
KN_INLINE uvec rounded_pairs(uvec even, uvec odd) {
    const vec_u16 high = (vec_u16)(even >> 16 | (odd & 0xffff0000)),
                  low = (vec_u16)((even & 0xffff) | odd << 16);
    return (uvec)(high - (vec_u16)((low | (high & 1)) > 0x8000));
}

KN_INLINE uvec load(body k, const char *from, int words) {
    if (widens(k))
        return (uvec)vec_load_as(k.type, from, 2 * words);
    return (uvec)vec_load_words(from, words);
}

KN_INLINE void store(body k, char *to, uvec value, int words) {
    if (widens(k))
        vec_store_f16(to, (vec)value, 2 * words);
    else
        vec_store_words(to, (vec)value, words);
}

KN_INLINE partial start(body k, const kn_tap_block *b, const meaning *m) {
    const uvec none = {0}, zero = (uvec)vec_splat(b->zero);
    if (k.method == KN_LARGEST && k.type == KILNN_BF16)
        return (partial){{none + 0x80008000, m->minus_infinity}};
    if (k.method == KN_LOCATED)
        return k.type == KILNN_S32 ? (partial){{none}}
                                   : (partial){{m->minus_infinity, none, none + 0x80008000}};
    return k.method == KN_WEIGHTED ? (partial){{zero, zero, zero, zero}} : (partial){{none}};
}

// Ranks are in the order of the values, with both zeros alike. The best stops at that of infinity,
// so that every NaN beats it and no number does.
KN_INLINE void take_ranked(const meaning *m, uvec value, int32_t place, uvec *parts) {
    const uvec size = value & 0x7fff7fff, places = (uvec)((vec_u16){0} + (uint16_t)place);
    const uvec rank = vec_if_above_s16(value, m->minus_infinity, size, (uvec)(-(vec_s16)size));
    parts[0] = vec_if_above_s16(rank, parts[2], value, parts[0]);
    parts[1] = vec_if_above_s16(rank, parts[2], places, parts[1]);
    parts[2] = vec_min_s16(vec_max_s16(parts[2], rank), m->minus_infinity & 0x7fff7fff);
}

KN_INLINE void take_largest(body k, const meaning *m, uvec value, int32_t place, uvec *parts) {
    const uvec places = (uvec)((ivec){0} + place);
    if (k.type == KILNN_U8) {
        parts[0] = vec_max_u8(parts[0], value ^ m->flip);
    } else if (k.type == KILNN_S32) {
        const uvec keeps = (uvec)(parts[0] >= (value ^ m->flip));
        parts[0] = vec_select_bits(keeps, parts[0], value ^ m->flip);
        parts[1] = vec_select_bits(keeps, parts[1], places);
    } else if (k.method == KN_LARGEST) {
        parts[0] = vec_max_s16(parts[0], value);
        parts[1] = vec_min_s16(parts[1], value);
        parts[2] = vec_max_u16(parts[2], value);
    } else {
        take_ranked(m, value, place, parts);
    }
}

KN_INLINE vec element_of(body k, uvec word, int i) {
    return (vec)(widens(k) ? word : i ? word & 0xffff0000 : word << 16);
}

KN_INLINE int elements_per_lane(body k) {
    return k.type == KILNN_U8 ? 4 : widens(k) ? 1 : 2;
}

KN_INLINE void take_term(body k, const meaning *m, uvec word, vec weight, uvec *parts) {
    if (k.type == KILNN_U8) {
        parts[0] += (word ^ m->flip) & 0x00ff00ff;
        parts[1] += (uvec)((vec_u16)(word ^ m->flip) >> 8);
        return;
    }
    FOR_UP_TO (i, elements_per_lane(k), 4) {
        const vec term = element_of(k, word, i), sum = (vec)parts[i];
        parts[i] = (uvec)(k.method != KN_WEIGHTED ? sum + term : vec_fma(term, weight, sum));
    }
}

// A NaN with a sign is highest unsigned, and among negative numbers the order is reversed.
KN_INLINE uvec largest_half(const meaning *m, const uvec *parts) {
    const uvec number = vec_select_bits((uvec)((vec_s16)parts[0] >> 15), parts[1], parts[0]);
    return vec_select_bits((uvec)((vec_u16)parts[2] > (vec_u16)m->minus_infinity), parts[2],
                           number);
}

KN_INLINE uvec finish_sums(body k, const meaning *m, const uvec *parts, int64_t terms,
                           float divisor) {
    uvec word = {0}, sums[4];
    FOR_UP_TO (i, elements_per_lane(k), 4) {
        vec sum = (vec)parts[i];
        if (k.type == KILNN_U8)
            sum = vec_from_ints((ivec)(parts[i % 2] >> 16 * (i / 2) & 0xffff)) -
                  m->zero_point * (float)terms;
        if (k.method == KN_AVERAGE)
            sum /= divisor;
        if (k.type == KILNN_U8) {
            sum = vec_round(sum * m->codings.src.scale * m->codings.dst.inverse) +
                  m->codings.dst.zero_point;
            sum = vec_clamp(sum, vec_splat(m->lowest), vec_splat(m->lowest + 255));
            word |= ((uvec)vec_to_ints(sum) & 255) << 8 * i;
        }
        sums[i] = (uvec)sum;
    }
    return k.type == KILNN_U8 ? word : widens(k) ? sums[0] : rounded_pairs(sums[0], sums[1]);
}

#endif
