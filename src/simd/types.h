// Vectors of f32 from and to memory of other types. Each instruction set defines:
//
//   vec_load_bits(from, bytes, count)    `count` elements of 1 or 2 bytes, zero-extended; other
//                                        lanes are 0, and their memory is never touched
//   vec_load_signed(from, bytes)         a whole vector of them, sign-extended
//   vec_store_bits(to, v, bytes, count)  the low 1 or 2 bytes of the first `count` lanes
//   vec_load_f16, vec_store_f16          the same, converting
//   vec_to_ints                          of whole numbers; a NaN gives 0 in the low 31 bits
//   vec_add_pairs(sums, a, b)            sums + the products of each lane's two s16, modulo 2^32
//   vec_load_byte_pairs(from)            two s8 for each lane, as s16
//
// and where KN_HAS_DOTS is defined:
//
//   vec_add_quads(sums, a, b)            as vec_add_pairs, for b's four s8 and a's VEC_QUAD_TYPE
//
// `count` is from 1 to VEC_LANES, and fastest as the constant VEC_LANES.
#ifndef KN_SIMD_TYPES_H
#define KN_SIMD_TYPES_H

#include "base/tensor.h"
#include "simd/vec.h"

// Where parts are free, a count that is not a constant takes no branch.
#define VEC_IS_WHOLE(count) \
    ((!VEC_PARTS_ARE_FREE || __builtin_constant_p(count)) && (count) == VEC_LANES)

#include KN_SIMD_TYPES_HEADER

// 32-bit lanes as they are.
KN_INLINE vec vec_load_words(const void *from, int count) {
    if (VEC_IS_WHOLE(count)) {
        vec value;
        memcpy(&value, from, sizeof value);
        return value;
    }
    return vec_load_part(from, vec_first(count));
}

KN_INLINE void vec_store_words(void *to, vec value, int count) {
    if (VEC_IS_WHOLE(count))
        memcpy(to, &value, sizeof value);
    else
        vec_store_part(to, value, vec_first(count));
}

// Byte i of each lane comes from rows[i], or past the `row_count` rows is 0.
KN_INLINE ivec vec_stack_bytes(const char *const *rows, int row_count, int count) {
#ifdef VEC_STACKS_BYTES
    return vec_stack_in_lanes(rows, row_count, count);
#else
    uvec words = {0};
    FOR_UP_TO (i, row_count, 4)
        words |= (uvec)vec_load_bits(rows[i], 1, count) << 8 * i;
    return (ivec)words;
#endif
}

// Four bytes of any alignment, in every lane.
KN_INLINE vec vec_splat_word(const void *from) {
    int32_t word;
    memcpy(&word, from, sizeof word);
    return (vec)((ivec){0} + word);
}

KN_INLINE ivec vec_load_integers(kilnn_type type, const void *from, int count) {
    const int bytes = (int)kn_type_bytes(type), spare = 32 - 8 * bytes;
    if (type == KILNN_S32)
        return (ivec)vec_load_words(from, count);
    if (type != KILNN_S8 && type != KILNN_S16)
        return vec_load_bits(from, bytes, count);
    if (count == VEC_LANES)
        return vec_load_signed(from, bytes);
    return (ivec)((uvec)vec_load_bits(from, bytes, count) << spare) >> spare;
}

// The type is a float or an integer of 8 to 32 bits.
KN_INLINE vec vec_load_as(kilnn_type type, const void *from, int count) {
    if (type == KILNN_F32)
        return vec_load_words(from, count);
    if (type == KILNN_BF16)
        return (vec)((uvec)vec_load_bits(from, 2, count) << 16);
    if (type == KILNN_F16)
        return vec_load_f16(from, count);
    return vec_from_ints(vec_load_integers(type, from, count));
}

// Rounds to the nearest even bf16, which it leaves in each lane's high half.
KN_INLINE uvec vec_round_to_bf16(vec value) {
    const uvec bits = (uvec)value, rounded = bits + 0x7fff + (bits >> 16 & 1);
    return (uvec)vec_select(vec_eq(value, value), (vec)rounded, (vec)(bits | 0x400000));
}

KN_INLINE float kn_lowest_of(kilnn_type type) {
    return type == KILNN_U8 ? 0.0F : type == KILNN_S8 ? -128.0F : -32768.0F;
}

KN_INLINE float kn_highest_of(kilnn_type type) {
    return type == KILNN_U8 ? 255.0F : type == KILNN_S8 ? 127.0F : 32767.0F;
}

// An integer type takes whole numbers, and saturates.
KN_INLINE void vec_store_as(kilnn_type type, void *to, vec value, int count) {
    if (type == KILNN_F32) {
        vec_store_words(to, value, count);
    } else if (type == KILNN_BF16) {
        vec_store_bits(to, (ivec)(vec_round_to_bf16(value) >> 16), 2, count);
    } else if (type == KILNN_F16) {
        vec_store_f16(to, value, count);
    } else if (type == KILNN_S32) {
        const vec limit = vec_splat(0x1p31F);
        const vec inside = vec_select(vec_lt(value, limit), vec_max(-limit, value), vec_zero());
        const vec most = (vec)((ivec){0} + INT32_MAX);
        vec_store_words(to, vec_select(vec_le(limit, value), most, (vec)vec_to_ints(inside)),
                        count);
    } else {
        value = vec_clamp(value, vec_splat(kn_lowest_of(type)), vec_splat(kn_highest_of(type)));
        vec_store_bits(to, vec_to_ints(value), (int)kn_type_bytes(type), count);
    }
}

#endif
