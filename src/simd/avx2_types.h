// AVX2 with F16C, and AVX-VNNI where the build asks. See types.h for what each name means.
#ifndef KN_SIMD_AVX2_TYPES_H
#define KN_SIMD_AVX2_TYPES_H

#include "simd/few_bytes.h"

KN_INLINE ivec vec_load_bits(const void *from, int bytes, int count) {
    const __m128i few = (__m128i)load_few(from, bytes, count);
    return (ivec)(bytes == 2 ? _mm256_cvtepu16_epi32(few) : _mm256_cvtepu8_epi32(few));
}
KN_INLINE ivec vec_load_signed(const void *from, int bytes) {
    const __m128i few = (__m128i)load_few(from, bytes, VEC_LANES);
    return (ivec)(bytes == 2 ? _mm256_cvtepi16_epi32(few) : _mm256_cvtepi8_epi32(few));
}
KN_INLINE void vec_store_bits(void *to, ivec value, int bytes, int count) {
    const __m128i picks =
        bytes == 2 ? _mm_set1_epi64x(0x0d0c090805040100) : _mm_set1_epi32(0x0c080400);
    const __m256i picked = _mm256_shuffle_epi8((__m256i)value, _mm256_set_m128i(picks, picks));
    const __m128i low = _mm256_castsi256_si128(picked), high = _mm256_extracti128_si256(picked, 1);
    store_few(
        to, (few_bytes)(bytes == 2 ? _mm_unpacklo_epi64(low, high) : _mm_unpacklo_epi32(low, high)),
        bytes, count);
}
KN_INLINE vec vec_load_f16(const void *from, int count) {
    return _mm256_cvtph_ps((__m128i)load_few(from, 2, count));
}
KN_INLINE void vec_store_f16(void *to, vec value, int count) {
    store_few(to, (few_bytes)_mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT), 2, count);
}
KN_INLINE ivec vec_to_ints(vec value) {
    return (ivec)_mm256_cvttps_epi32(value);
}
KN_INLINE ivec vec_add_pairs(ivec sums, ivec a, ivec b) {
    return (ivec)_mm256_add_epi32((__m256i)sums, _mm256_madd_epi16((__m256i)a, (__m256i)b));
}
KN_INLINE ivec vec_load_byte_pairs(const void *from) {
    return (ivec)_mm256_cvtepi8_epi16(_mm_loadu_si128(from));
}

#ifdef KN_HAS_DOTS
#define VEC_QUAD_TYPE KILNN_U8
KN_INLINE vec vec_add_quads(vec sums, vec a, vec b) {
    __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(a), "x"(b));
    return sums;
}
#endif

#endif
