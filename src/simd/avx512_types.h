// AVX-512, with VNNI and BF16 where the build asks. See types.h for what each name means.
#ifndef KN_SIMD_AVX512_TYPES_H
#define KN_SIMD_AVX512_TYPES_H

#include "simd/vec.h"

KN_INLINE __m256i load_halves(const void *from, int count) {
    return VEC_IS_WHOLE(count) ? _mm256_loadu_si256(from)
                               : _mm256_maskz_loadu_epi16(vec_first(count), from);
}
KN_INLINE void store_halves(void *to, __m256i value, int count) {
    if (VEC_IS_WHOLE(count))
        _mm256_storeu_si256(to, value);
    else
        _mm256_mask_storeu_epi16(to, vec_first(count), value);
}

KN_INLINE ivec vec_load_bits(const void *from, int bytes, int count) {
    if (bytes == 2)
        return (ivec)_mm512_cvtepu16_epi32(load_halves(from, count));
    return (ivec)_mm512_cvtepu8_epi32(
        VEC_IS_WHOLE(count) ? _mm_loadu_si128(from) : _mm_maskz_loadu_epi8(vec_first(count), from));
}
KN_INLINE ivec vec_load_signed(const void *from, int bytes) {
    return (ivec)(bytes == 2 ? _mm512_cvtepi16_epi32(_mm256_loadu_si256(from))
                             : _mm512_cvtepi8_epi32(_mm_loadu_si128(from)));
}
KN_INLINE void vec_store_bits(void *to, ivec value, int bytes, int count) {
    if (bytes == 2)
        store_halves(to, _mm512_cvtepi32_epi16((__m512i)value), count);
    else if (VEC_IS_WHOLE(count))
        _mm_storeu_si128(to, _mm512_cvtepi32_epi8((__m512i)value));
    else
        _mm_mask_storeu_epi8(to, vec_first(count), _mm512_cvtepi32_epi8((__m512i)value));
}
KN_INLINE vec vec_load_f16(const void *from, int count) {
    return _mm512_cvtph_ps(load_halves(from, count));
}
KN_INLINE void vec_store_f16(void *to, vec value, int count) {
    store_halves(to, _mm512_maskz_cvtps_ph(0xffff, value, _MM_FROUND_TO_NEAREST_INT), count);
}
KN_INLINE ivec vec_to_ints(vec value) {
    return (ivec)_mm512_cvttps_epi32(value);
}
KN_INLINE ivec vec_add_pairs(ivec sums, ivec a, ivec b) {
    return (ivec)_mm512_add_epi32((__m512i)sums, _mm512_madd_epi16((__m512i)a, (__m512i)b));
}
KN_INLINE ivec vec_load_byte_pairs(const void *from) {
    return (ivec)_mm512_cvtepi8_epi16(_mm256_loadu_si256(from));
}
#define VEC_STACKS_BYTES
KN_INLINE ivec vec_stack_in_lanes(const char *const *rows, int row_count, int count) {
    __m128i bytes[4] = {0};
    FOR_UP_TO (i, row_count, 4)
        bytes[i] = VEC_IS_WHOLE(count) ? _mm_loadu_si128((const void *)rows[i])
                                       : _mm_maskz_loadu_epi8(vec_first(count), rows[i]);
    __m512i all = _mm512_zextsi128_si512(bytes[0]);
    all = row_count > 1 ? _mm512_inserti32x4(all, bytes[1], 1) : all;
    all = row_count > 2 ? _mm512_inserti32x4(all, bytes[2], 2) : all;
    all = row_count > 3 ? _mm512_inserti32x4(all, bytes[3], 3) : all;
    // Two transpositions of 4 by 4: of words, and then of the bytes in each quarter.
    __m512i words = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    __asm__("" : "+v"(words)); // or clang makes a dozen shuffles of the two
    return (ivec)_mm512_shuffle_epi8(
        _mm512_permutexvar_epi32(words, all),
        _mm512_set4_epi32(0x0f0b0703, 0x0e0a0602, 0x0d090501, 0x0c080400));
}

// Through their intrinsics, gcc copies the sums to another register before each of these.
#ifdef KN_HAS_DOTS
#define VEC_QUAD_TYPE KILNN_U8
KN_INLINE vec vec_add_quads(vec sums, vec a, vec b) {
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
    return sums;
}

// Only on a CPU with AVX-512 BF16. Both take denormal numbers as zero.
#define VEC_HAS_BF16
KN_INLINE vec vec_add_bf16_pairs(vec sums, vec a, vec b) {
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
    return sums;
}
// Moves up to 32 elements of 2 bytes: element i becomes from[places[i]], or 0 if that is not read.
KN_INLINE void vec_pick_halves(void *to, int written, const void *from, int read, ivec places) {
    const __m512i loaded = _mm512_maskz_loadu_epi16((__mmask32)((1ULL << read) - 1), from);
    _mm512_mask_storeu_epi16(to, (__mmask32)((1ULL << written) - 1),
                             _mm512_permutexvar_epi16((__m512i)places, loaded));
}
// Each lane gets an element from `low`, and above it one from `high`.
KN_INLINE vec vec_zip_halves(const void *low, const void *high, int count) {
    return (vec)_mm512_permutex2var_epi16(_mm512_castsi256_si512(load_halves(low, count)),
                                          (__m512i)(vec_lane_numbers() * 0x10001 + 0x200000),
                                          _mm512_castsi256_si512(load_halves(high, count)));
}
KN_INLINE void vec_store_bf16_flushed(void *to, vec value, int count) {
    __m256i halves;
    __asm__("vcvtneps2bf16 %1, %0" : "=v"(halves) : "v"(value));
    store_halves(to, halves, count);
}
#endif

#endif
