// Transcendental functions of a vector. For kernel files only. The polynomials are minimax fits.
#ifndef KN_KERNELS_VECMATH_H
#define KN_KERNELS_VECMATH_H

#include "simd/vec.h"

// c[0] + c[1] * x + ...
KN_INLINE vec vec_polynomial(vec x, const float *c, int count) {
    vec sum = vec_splat(c[count - 1]);
    KN_UNROLL
    for (int i = count - 2; i >= 0; i--)
        sum = vec_fma(sum, x, vec_splat(c[i]));
    return sum;
}

#define VEC_POLYNOMIAL(x, coefficients) vec_polynomial(x, coefficients, KN_COUNT_OF(coefficients))

// Adding this rounds a small number to a whole one, and leaves that plus 127 in the low bits.
#define VEC_EXPONENT_ROUNDER (0x1.8p23F + 127)

// 2^n, given n + VEC_EXPONENT_ROUNDER for n in [-126, 127]. The next n at either end gives 0 or
// infinity.
KN_INLINE vec vec_power_of_two(vec rounded) {
    typedef uint32_t bits __attribute__((vector_size(sizeof(vec))));
    return (vec)((bits)rounded << 23);
}

// 2^r for |r| <= 1/2, to about 2e-7.
KN_INLINE vec vec_exp2_small(vec r) {
    static const float series[] = {
        1, 0.693147004F, 0.240222424F, 0.0555073358F, 0.00967151299F, 0.00132647273F};
    return VEC_POLYNOMIAL(r, series);
}

// exp(r) - 1 for |r| <= ln(2) / 2.
KN_INLINE vec vec_expm1_small(vec r) {
    static const float series[] = {0.5F, 0.166665435F, 0.0416662842F, 0.00836669281F,
                                   0.00139465719F};
    return vec_fma(VEC_POLYNOMIAL(r, series), r * r, r);
}

// Splits x into n * ln(2) + r, and returns exp(r) - 1.
KN_INLINE vec vec_reduce_exponent(vec x, vec *n) {
    *n = vec_round(x * 1.44269504F);
    return vec_expm1_small(
        vec_fma(*n, vec_splat(2.12194440e-4F), vec_fma(*n, vec_splat(-0.693359375F), x)));
}

// x * 2^n for a whole n in [-250, 250]. The result may overflow or be denormal.
KN_INLINE vec vec_times_two_to(vec x, vec n) {
#ifdef VEC_HAS_LDEXP
    return vec_ldexp(x, n);
#else
    vec half = vec_fma(n, vec_splat(0.5F), vec_splat(VEC_EXPONENT_ROUNDER));
    vec rest = n - (half - VEC_EXPONENT_ROUNDER) + VEC_EXPONENT_ROUNDER;
    return x * vec_power_of_two(half) * vec_power_of_two(rest);
#endif
}

KN_INLINE vec vec_exp(vec x) {
    vec n, fraction = vec_reduce_exponent(vec_clamp(x, vec_splat(-105), vec_splat(89)), &n);
    return vec_times_two_to(fraction + 1, n);
}

// A cheaper exp, whose results may be 0 below 2^-126 and infinite above 2^127.
KN_INLINE vec vec_exp_normal(vec x) {
#ifdef VEC_HAS_LDEXP
    return vec_exp(x);
#else
    vec n, fraction = vec_reduce_exponent(vec_clamp(x, vec_splat(-88), vec_splat(89)), &n);
    return (fraction + 1) * vec_power_of_two(n + VEC_EXPONENT_ROUNDER);
#endif
}

// exp(x) - 1 for x <= 80.
KN_INLINE vec vec_expm1_bounded(vec x) {
    vec n, fraction = vec_reduce_exponent(vec_max(vec_splat(-20), x), &n);
    vec scale = vec_power_of_two(n + VEC_EXPONENT_ROUNDER);
    return vec_fma(fraction, scale, scale - 1);
}

KN_INLINE vec vec_tanh(vec x) {
    vec grown = vec_expm1_bounded(2 * vec_min(vec_splat(10), vec_abs(x)));
    return (vec)((ivec)(grown / (grown + 2)) | ((ivec)x & INT32_MIN));
}

KN_INLINE vec vec_sigmoid(vec x) {
    vec small = vec_exp(-vec_abs(x));
    return vec_select(vec_lt(x, vec_zero()), small, vec_splat(1)) / (small + 1);
}

// x * gate, which is 0 where the gate is, even for an infinite x.
KN_INLINE vec vec_gated(vec x, vec gate) {
    return vec_select(vec_eq(gate, vec_zero()), gate, x * gate);
}

#endif
