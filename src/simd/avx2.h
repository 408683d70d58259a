// AVX2 with FMA. See vec.h for what each name means.
#ifndef KN_SIMD_AVX2_H
#define KN_SIMD_AVX2_H

#include <immintrin.h>

#define VEC_LANES 8
#define VEC_REGISTERS 16
#define VEC_PARTS_ARE_FREE 0

typedef float vec __attribute__((vector_size(32)));
typedef int32_t ivec __attribute__((vector_size(32)));
typedef __m256i vec_part;
typedef __m256 vec_mask;

KN_INLINE vec_part vec_first(int count) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32(count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}
KN_INLINE vec vec_load_part(const float *from, vec_part part) {
    return _mm256_maskload_ps(from, part);
}
KN_INLINE void vec_store_part(float *to, vec value, vec_part part) {
    _mm256_maskstore_ps(to, part, value);
}
KN_INLINE vec vec_splat(float value) {
    return _mm256_set1_ps(value);
}
KN_INLINE vec vec_fma(vec a, vec b, vec c) {
    return _mm256_fmadd_ps(a, b, c);
}
KN_INLINE vec vec_min(vec a, vec b) {
    return _mm256_min_ps(a, b);
}
KN_INLINE vec vec_max(vec a, vec b) {
    return _mm256_max_ps(a, b);
}
// A mask with every bit set is a NaN.
KN_INLINE vec vec_max_nan(vec a, vec b) {
    return _mm256_or_ps(_mm256_max_ps(a, b), _mm256_cmp_ps(a, a, _CMP_UNORD_Q));
}
KN_INLINE vec vec_sqrt(vec value) {
    return _mm256_sqrt_ps(value);
}
KN_INLINE vec vec_round(vec value) {
    return _mm256_round_ps(value, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}
KN_INLINE vec_mask vec_lt(vec a, vec b) {
    return _mm256_cmp_ps(a, b, _CMP_LT_OQ);
}
KN_INLINE vec_mask vec_le(vec a, vec b) {
    return _mm256_cmp_ps(a, b, _CMP_LE_OQ);
}
KN_INLINE vec_mask vec_eq(vec a, vec b) {
    return _mm256_cmp_ps(a, b, _CMP_EQ_OQ);
}
KN_INLINE vec_mask vec_not_lt(vec a, vec b) {
    return _mm256_cmp_ps(a, b, _CMP_NLT_UQ);
}
KN_INLINE vec_mask vec_both(vec_mask a, vec_mask b) {
    return _mm256_and_ps(a, b);
}
KN_INLINE vec vec_select(vec_mask mask, vec if_set, vec if_clear) {
    return _mm256_blendv_ps(if_clear, if_set, mask);
}
KN_INLINE vec vec_permute(vec value, ivec lanes) {
    return _mm256_permutevar8x32_ps(value, (__m256i)lanes);
}

KN_INLINE float vec_sum(vec value) {
    __m128 four = _mm256_castps256_ps128(value) + _mm256_extractf128_ps(value, 1);
    __m128 two = four + _mm_movehl_ps(four, four);
    return two[0] + two[1];
}

KN_INLINE void vec_transpose(vec rows[VEC_LANES]) {
    vec t[VEC_LANES];
    KN_UNROLL
    for (int i = 0; i < 8; i += 4) {
        vec low01 = _mm256_unpacklo_ps(rows[i], rows[i + 1]);
        vec high01 = _mm256_unpackhi_ps(rows[i], rows[i + 1]);
        vec low23 = _mm256_unpacklo_ps(rows[i + 2], rows[i + 3]);
        vec high23 = _mm256_unpackhi_ps(rows[i + 2], rows[i + 3]);
        t[i] = _mm256_shuffle_ps(low01, low23, 0x44);
        t[i + 1] = _mm256_shuffle_ps(low01, low23, 0xee);
        t[i + 2] = _mm256_shuffle_ps(high01, high23, 0x44);
        t[i + 3] = _mm256_shuffle_ps(high01, high23, 0xee);
    }
    KN_UNROLL
    for (int i = 0; i < 4; i++) {
        rows[i] = _mm256_permute2f128_ps(t[i], t[i + 4], 0x20);
        rows[i + 4] = _mm256_permute2f128_ps(t[i], t[i + 4], 0x31);
    }
}

#endif
