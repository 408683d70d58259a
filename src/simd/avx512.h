// AVX-512 F, BW, DQ and VL. See vec.h for what each name means.
#ifndef KN_SIMD_AVX512_H
#define KN_SIMD_AVX512_H

#include <immintrin.h>

#define VEC_LANES 16
#define VEC_REGISTERS 32
#define VEC_PARTS_ARE_FREE 1

typedef float vec __attribute__((vector_size(64)));
typedef int32_t ivec __attribute__((vector_size(64)));
typedef __mmask16 vec_part;
typedef __mmask16 vec_mask;

KN_INLINE vec_part vec_first(int count) {
    return (vec_part)((1U << count) - 1);
}
KN_INLINE vec vec_load_part(const float *from, vec_part part) {
    return _mm512_maskz_loadu_ps(part, from);
}
KN_INLINE void vec_store_part(float *to, vec value, vec_part part) {
    _mm512_mask_storeu_ps(to, part, value);
}
KN_INLINE vec vec_splat(float value) {
    return _mm512_set1_ps(value);
}
KN_INLINE vec vec_fma(vec a, vec b, vec c) {
    return _mm512_fmadd_ps(a, b, c);
}
KN_INLINE vec vec_min(vec a, vec b) {
    return _mm512_min_ps(a, b);
}
KN_INLINE vec vec_max(vec a, vec b) {
    return _mm512_max_ps(a, b);
}
KN_INLINE vec vec_max_nan(vec a, vec b) {
    return _mm512_mask_max_ps(a, _mm512_cmp_ps_mask(a, a, _CMP_ORD_Q), a, b);
}
KN_INLINE vec vec_sqrt(vec value) {
    return _mm512_sqrt_ps(value);
}
KN_INLINE vec vec_round(vec value) {
    return _mm512_roundscale_ps(value, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}
#define VEC_HAS_LDEXP
KN_INLINE vec vec_ldexp(vec value, vec exponent) {
    return _mm512_scalef_ps(value, exponent);
}
KN_INLINE vec_mask vec_lt(vec a, vec b) {
    return _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ);
}
KN_INLINE vec_mask vec_le(vec a, vec b) {
    return _mm512_cmp_ps_mask(a, b, _CMP_LE_OQ);
}
KN_INLINE vec_mask vec_eq(vec a, vec b) {
    return _mm512_cmp_ps_mask(a, b, _CMP_EQ_OQ);
}
KN_INLINE vec_mask vec_not_lt(vec a, vec b) {
    return _mm512_cmp_ps_mask(a, b, _CMP_NLT_UQ);
}
KN_INLINE vec_mask vec_both(vec_mask a, vec_mask b) {
    return a & b;
}
KN_INLINE vec vec_select(vec_mask mask, vec if_set, vec if_clear) {
    return _mm512_mask_blend_ps(mask, if_clear, if_set);
}
KN_INLINE vec vec_permute(vec value, ivec lanes) {
    return _mm512_permutexvar_ps((__m512i)lanes, value);
}
KN_INLINE float vec_sum(vec value) {
    return _mm512_reduce_add_ps(value);
}

KN_INLINE void vec_transpose(vec rows[VEC_LANES]) {
    vec t[VEC_LANES];
    KN_UNROLL
    for (int i = 0; i < 16; i += 4) {
        vec low01 = _mm512_unpacklo_ps(rows[i], rows[i + 1]);
        vec high01 = _mm512_unpackhi_ps(rows[i], rows[i + 1]);
        vec low23 = _mm512_unpacklo_ps(rows[i + 2], rows[i + 3]);
        vec high23 = _mm512_unpackhi_ps(rows[i + 2], rows[i + 3]);
        t[i] = _mm512_shuffle_ps(low01, low23, 0x44);
        t[i + 1] = _mm512_shuffle_ps(low01, low23, 0xee);
        t[i + 2] = _mm512_shuffle_ps(high01, high23, 0x44);
        t[i + 3] = _mm512_shuffle_ps(high01, high23, 0xee);
    }
    KN_UNROLL
    for (int i = 0; i < 4; i++) {
        vec even01 = _mm512_shuffle_f32x4(t[i], t[i + 4], 0x88);
        vec odd01 = _mm512_shuffle_f32x4(t[i], t[i + 4], 0xdd);
        vec even23 = _mm512_shuffle_f32x4(t[i + 8], t[i + 12], 0x88);
        vec odd23 = _mm512_shuffle_f32x4(t[i + 8], t[i + 12], 0xdd);
        rows[i] = _mm512_shuffle_f32x4(even01, even23, 0x88);
        rows[i + 4] = _mm512_shuffle_f32x4(odd01, odd23, 0x88);
        rows[i + 8] = _mm512_shuffle_f32x4(even01, even23, 0xdd);
        rows[i + 12] = _mm512_shuffle_f32x4(odd01, odd23, 0xdd);
    }
}

#endif
