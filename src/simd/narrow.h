// Lanes narrower than a float.
#ifndef KN_SIMD_NARROW_H
#define KN_SIMD_NARROW_H

#include "simd/types.h"

typedef uint8_t vec_u8 __attribute__((vector_size(sizeof(vec))));
typedef uint16_t vec_u16 __attribute__((vector_size(sizeof(vec))));
typedef int16_t vec_s16 __attribute__((vector_size(sizeof(vec))));

// The mask's lanes, of any width, are all ones or all zeros.
KN_INLINE uvec vec_select_bits(uvec mask, uvec if_set, uvec if_clear) {
    return (mask & if_set) | (~mask & if_clear);
}

// gcc does not find these instructions from a comparison.
#if VEC_LANES == 16
#define VEC_PICK(a, b, name, type, order) (uvec) _mm512_##name((__m512i)(a), (__m512i)(b))
#elif VEC_LANES == 8
#define VEC_PICK(a, b, name, type, order) (uvec) _mm256_##name((__m256i)(a), (__m256i)(b))
#else
#define VEC_PICK(a, b, name, type, order) vec_select_bits((uvec)((type)(a)order(type)(b)), a, b)
#endif

KN_INLINE uvec vec_max_u8(uvec a, uvec b) {
    return VEC_PICK(a, b, max_epu8, vec_u8, >);
}
KN_INLINE uvec vec_max_u16(uvec a, uvec b) {
    return VEC_PICK(a, b, max_epu16, vec_u16, >);
}
KN_INLINE uvec vec_max_s16(uvec a, uvec b) {
    return VEC_PICK(a, b, max_epi16, vec_s16, >);
}
KN_INLINE uvec vec_min_s16(uvec a, uvec b) {
    return VEC_PICK(a, b, min_epi16, vec_s16, <);
}

// a > b ? if_so : if_not
KN_INLINE uvec vec_if_above_s16(uvec a, uvec b, uvec if_so, uvec if_not) {
#if VEC_LANES == 16
    return (uvec)_mm512_mask_mov_epi16(
        (__m512i)if_not, _mm512_cmpgt_epi16_mask((__m512i)a, (__m512i)b), (__m512i)if_so);
#else
    return vec_select_bits((uvec)((vec_s16)a > (vec_s16)b), if_so, if_not);
#endif
}

KN_INLINE uvec vec_if_above_u16(uvec a, uvec b, uvec if_so, uvec if_not) {
#if VEC_LANES == 16
    return (uvec)_mm512_mask_mov_epi16(
        (__m512i)if_not, _mm512_cmpgt_epu16_mask((__m512i)a, (__m512i)b), (__m512i)if_so);
#else
    return vec_select_bits((uvec)((vec_u16)a > (vec_u16)b), if_so, if_not);
#endif
}

// sum + (a == b ? value : 0), where the sum may be left out.
KN_INLINE vec vec_add_if_equal(bool is_first, vec sum, vec value, ivec a, ivec b) {
#if VEC_LANES == 16
    const __mmask16 are_equal = _mm512_cmpeq_epi32_mask((__m512i)b, (__m512i)a);
    return is_first ? _mm512_maskz_mov_ps(are_equal, value)
                    : _mm512_mask_add_ps(sum, are_equal, sum, value);
#else
    const vec term = (vec)((ivec)value & (a == b));
    return is_first ? term : sum + term;
#endif
}

// From one byte to a vector of them. Unless parts are free, they must make whole words.
KN_INLINE uvec vec_load_bytes(const void *from, int count) {
#if VEC_LANES == 16
    return (uvec)_mm512_maskz_loadu_epi8(UINT64_MAX >> (64 - count), from);
#else
    return (uvec)vec_load_part(from, vec_first(count >> 2));
#endif
}

KN_INLINE void vec_store_bytes(void *to, uvec value, int count) {
#if VEC_LANES == 16
    _mm512_mask_storeu_epi8(to, UINT64_MAX >> (64 - count), (__m512i)value);
#else
    vec_store_part(to, (vec)value, vec_first(count >> 2));
#endif
}

#ifdef VEC_HAS_BF16
// Stores both as bf16, unless that would flush a denormal number.
KN_INLINE bool vec_try_store_bf16(void *to, vec first, vec second) {
    enum {
        DENORMAL = 0x20
    };
    if (!_kortestz_mask16_u8(_mm512_fpclass_ps_mask(first, DENORMAL),
                             _mm512_fpclass_ps_mask(second, DENORMAL)))
        return false;
    vec halves;
    __asm__("vcvtne2ps2bf16 %1, %2, %0" : "=v"(halves) : "v"(first), "v"(second));
    vec_store_words(to, halves, VEC_LANES);
    return true;
}
#endif

#endif
