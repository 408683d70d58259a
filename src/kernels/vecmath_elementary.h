// The rest of C's maths library, for a vector. For kernel files only.
#ifndef KN_KERNELS_VECMATH_ELEMENTARY_H
#define KN_KERNELS_VECMATH_ELEMENTARY_H

#include "kernels/vecmath.h"

#include <math.h>

// For the few steps that need more than a float's precision. It is wider than a register, so it is
// never passed to a function.
typedef double wide_vec __attribute__((vector_size(2 * sizeof(vec))));
#define VEC_WIDEN(value) __builtin_convertvector(value, wide_vec)
#define VEC_NARROW(value) __builtin_convertvector(value, vec)

// 1 or 0.
KN_INLINE vec vec_truth(vec_mask mask) {
    return vec_select(mask, vec_splat(1), vec_zero());
}

// x, negated where `sign` has its sign bit set.
KN_INLINE vec vec_flip_sign(vec x, vec sign) {
    return (vec)((ivec)x ^ ((ivec)sign & INT32_MIN));
}

KN_INLINE vec vec_pass_nan(vec x, vec otherwise) {
    return vec_select(vec_eq(x, x), otherwise, x);
}

KN_INLINE vec vec_min_nan(vec a, vec b) {
    return vec_pass_nan(a, vec_min(a, b));
}

KN_INLINE vec vec_round_down(vec x) {
    vec nearest = vec_round(x);
    return vec_select(vec_lt(x, nearest), nearest - 1, nearest);
}

KN_INLINE vec vec_truncate(vec x) {
    return vec_flip_sign(vec_round_down(vec_abs(x)), x);
}

KN_INLINE vec vec_signum(vec x) {
    return vec_select(vec_lt(vec_zero(), vec_abs(x)), vec_flip_sign(vec_splat(1), x), x);
}

KN_INLINE vec vec_expm1(vec x) {
    vec n, fraction = vec_reduce_exponent(vec_clamp(x, vec_splat(-20), vec_splat(89)), &n);
    // Beyond 2^100 the 1 is lost anyway, and the scale by itself might overflow.
    vec most = vec_min(vec_splat(100), n), scale = vec_power_of_two(most + VEC_EXPONENT_ROUNDER);
    return vec_fma(fraction, scale, scale - 1) * vec_power_of_two(n - most + VEC_EXPONENT_ROUNDER);
}

// Splits x into 2^n * m with m in [sqrt(1/2), sqrt(2)), and returns m. Where log(x) is not finite,
// n is log(x).
KN_INLINE vec vec_reduce_logarithm(vec x, vec *n) {
    const int32_t root_half = 0x3f3504f3;
    vec_mask is_denormal = vec_lt(x, vec_splat(0x1p-126F));
    ivec bits = (ivec)vec_abs(vec_select(is_denormal, x * 0x1p23F, x)) - root_half;
    vec exponent = vec_from_ints(bits >> 23) - vec_select(is_denormal, vec_splat(23), vec_zero());
    vec at_most_zero = vec_select(vec_eq(x, vec_zero()), vec_splat(-INFINITY), vec_splat(NAN));
    exponent = vec_select(vec_lt(x, vec_splat(INFINITY)), exponent, x);
    *n = vec_select(vec_le(x, vec_zero()), at_most_zero, exponent);
    return (vec)((bits & 0x7fffff) + root_half);
}

// log(1 + f) = 2 * atanh(s) for s = f / (2 + f), arranged so that f itself is the leading term.
KN_INLINE vec vec_natural_log(vec x) {
    static const float atanh_series[] = {2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9};
    vec n, f = vec_reduce_logarithm(x, &n) - 1, s = f / (f + 2), z = s * s;
    vec rest = vec_fma(vec_fma(z, VEC_POLYNOMIAL(z, atanh_series), -f), s, n * 1.42860677e-6F);
    return vec_fma(n, vec_splat(0.693145752F), f + rest);
}

// The correction puts back what rounding 1 + x lost.
KN_INLINE vec vec_log1p(vec x) {
    vec sum = x + 1, correction = (x - (sum - 1)) / sum;
    return vec_natural_log(sum) +
           vec_select(vec_eq(correction, correction), correction, vec_zero());
}

// x^y for x >= 0. An error in y * log2(x) is a relative error of the result, hence the doubles.
KN_INLINE vec vec_pow_of_size(vec x, vec y) {
    static const float atanh_series[] = {1.0F / 5, 1.0F / 7, 1.0F / 9, 1.0F / 11, 1.0F / 13};
    vec n, m = vec_reduce_logarithm(x, &n);
    wide_vec s = VEC_WIDEN(m - 1) / (VEC_WIDEN(m) + 1), z = s * s;
    wide_vec series =
        1 + z * (1.0 / 3 + z * VEC_WIDEN(VEC_POLYNOMIAL(VEC_NARROW(z), atanh_series)));
    wide_vec exponent = VEC_WIDEN(y) * (VEC_WIDEN(n) + s * (2 / M_LN2) * series);
    vec whole = vec_round(vec_clamp(VEC_NARROW(exponent), vec_splat(-200), vec_splat(200)));
    vec rest = VEC_NARROW((exponent - VEC_WIDEN(whole)) * M_LN2);
    rest = vec_clamp(rest, vec_splat(-0.5F), vec_splat(0.5F));
    vec power = vec_times_two_to(vec_expm1_small(rest) + 1, whole);
    return vec_select(vec_eq(y, vec_zero()), vec_splat(1),
                      vec_select(vec_eq(x, vec_splat(1)), x, power));
}

KN_INLINE vec vec_pow(vec x, vec y) {
    vec size = vec_pow_of_size(vec_abs(x), y), half = y * 0.5F;
    vec if_whole = vec_select(vec_eq(half, vec_round(half)), size, vec_flip_sign(size, x));
    vec if_negative = vec_select(vec_eq(x, vec_splat(-INFINITY)), size, vec_splat(NAN));
    vec if_fraction = vec_select(vec_lt(x, vec_zero()), if_negative, size);
    return vec_select(vec_eq(y, vec_round(y)), if_whole, if_fraction);
}

// The same for one y in all lanes, which is usually a small number that needs no logarithm.
KN_INLINE vec vec_pow_uniform(vec x, vec y) {
    if (y[0] == 1)
        return x;
    if (y[0] == 2)
        return x * x;
    if (y[0] == 3)
        return x * x * x;
    if (y[0] == -1)
        return 1 / x;
    if (fabsf(y[0]) != 0.5F)
        return vec_pow(x, y);
    vec root = vec_select(vec_eq(x, vec_splat(-INFINITY)), -x, vec_sqrt(x + 0));
    return y[0] > 0 ? root : 1 / root;
}

// log(1 - erf(x)) / x is close to a polynomial.
KN_INLINE vec vec_erf(vec x) {
    static const float log_complement[] = {-1.12837921F,    -0.636616496F,    -0.102814421F,
                                           0.0193217493F,   -0.000205766308F, -0.00125170898F,
                                           0.000380987127F, -4.07060823e-05F};
    vec size = vec_min(vec_splat(4), vec_abs(x));
    return vec_flip_sign(vec_abs(vec_expm1_bounded(size * VEC_POLYNOMIAL(size, log_complement))),
                         x);
}

typedef struct vec_angle {
    vec sine, cosine;
} vec_angle;

#define VEC_LARGEST_ANGLE 0x1p20F

// An angle as the nearest number of quarter turns, added to 0x1.8p23, and the radians left over.
typedef struct vec_turns {
    vec quarters, rest;
} vec_turns;

// Beyond that size the reduction needs hundreds of bits of 2 / pi, which not every C library has.
// A float times 24 of them is exact in a double, and its whole turns are dropped at once.
static __attribute__((noinline, cold, unused)) void vec_reduce_large_angles(vec x,
                                                                            vec_turns *turns) {
    static const double parts[] = {0xa2f983p-24,  0x6e4e44p-48,  0x1529fcp-72,
                                   0x2757d1p-96,  0xf534ddp-120, 0xc0db62p-144,
                                   0x95993cp-168, 0x439041p-192, 0xfe5163p-216};
    for (int i = 0; i < VEC_LANES; i++) {
        if (!(fabsf(x[i]) > VEC_LARGEST_ANGLE) || isinf(x[i]))
            continue;
        double quarters = 0, rest = 0;
        KN_NO_UNROLL
        for (int j = 0; j < KN_COUNT_OF(parts); j++) {
            const double term = x[i] * parts[j];
            rest += term - 4 * trunc(term / 4);
            const double whole = floor(rest + 0.5);
            quarters += whole, rest -= whole;
        }
        turns->quarters[i] = (float)quarters + 0x1.8p23F;
        turns->rest[i] = (float)(rest * M_PI_2);
    }
}

KN_INLINE vec_turns vec_reduce_angle(vec x) {
    vec rounded = vec_fma(x, vec_splat((float)M_2_PI), vec_splat(0x1.8p23F));
    wide_vec quarters = VEC_WIDEN(rounded - 0x1.8p23F);
    // The first part of pi / 2 has 33 bits, so that its multiples are exact.
    vec r = VEC_NARROW(VEC_WIDEN(x) - quarters * 0x1.921fb544p0 - quarters * 6.077100506506192e-11);
    if (vec_sum(vec_truth(vec_lt(vec_splat(VEC_LARGEST_ANGLE), vec_abs(x)))) == 0)
        return (vec_turns){rounded, r};
    vec_turns mended = {rounded, r};
    vec_reduce_large_angles(x, &mended);
    return mended;
}

KN_INLINE vec_angle vec_sine_and_cosine(vec x) {
    static const float sine_series[] = {-1.0F / 6, 1.0F / 120, -1.0F / 5040, 1.0F / 362880};
    static const float cosine_series[] = {1,           -0.5F,        1.0F / 24,
                                          -1.0F / 720, 1.0F / 40320, -1.0F / 3628800};
    const vec_turns turns = vec_reduce_angle(x);
    const vec r = turns.rest;
    vec z = r * r, sine = vec_fma(VEC_POLYNOMIAL(z, sine_series) * z, r, r);
    vec cosine = VEC_POLYNOMIAL(z, cosine_series);
    ivec quadrant = (ivec)turns.quarters & 3;
    vec_mask is_even = vec_eq(vec_from_ints(quadrant & 1), vec_zero());
    return (vec_angle){vec_flip_sign(vec_select(is_even, sine, cosine), (vec)(1 - quadrant)),
                       vec_flip_sign(vec_select(is_even, cosine, -sine), (vec)(1 - quadrant))};
}

KN_INLINE vec vec_tan(vec x) {
    vec_angle angle = vec_sine_and_cosine(x);
    return angle.sine / angle.cosine;
}

// atan(rise / run), where neither is negative.
KN_INLINE vec vec_incline(vec rise, vec run) {
    static const float series[] = {-0.333331525F,  0.199937731F, -0.142110556F,  0.106660031F,
                                   -0.0755221024F, 0.043211814F, -0.0163678993F, 0.00292068464F};
    vec_mask is_steep = vec_lt(run, rise);
    vec r = vec_select(is_steep, run, rise) / vec_select(is_steep, rise, run), z = r * r;
    vec angle = vec_fma(VEC_POLYNOMIAL(z, series) * z, r, r);
    return vec_select(is_steep, (float)M_PI_2 - angle, angle);
}

// sqrt(1 - x^2), accurate near 1 and -1 too.
KN_INLINE vec vec_other_leg(vec x) {
    return vec_sqrt((1 - x) * (1 + x));
}

KN_INLINE vec vec_acos(vec x) {
    vec acute = vec_incline(vec_other_leg(x), vec_abs(x));
    return vec_select(vec_lt(x, vec_zero()), (float)M_PI - acute, acute);
}

// exp(|x|) / 2, which overflows later than exp does.
KN_INLINE vec vec_half_exp(vec x) {
    vec n, fraction = vec_reduce_exponent(vec_min(vec_splat(90), vec_abs(x)), &n);
    return vec_times_two_to(fraction + 1, n - 1);
}

KN_INLINE vec vec_cosh(vec x) {
    vec half = vec_half_exp(x);
    return half + 0.25F / half;
}

KN_INLINE vec vec_sinh(vec x) {
    static const float series[] = {1.0F / 6, 1.0F / 120, 1.0F / 5040, 1.0F / 362880};
    vec half = vec_half_exp(x), z = x * x;
    return vec_select(vec_lt(z, vec_splat(1)), vec_fma(VEC_POLYNOMIAL(z, series) * z, x, x),
                      vec_flip_sign(half - 0.25F / half, x));
}

static __attribute__((noinline, cold, unused)) vec vec_fmod_by_lane(vec a, vec b) {
    for (int i = 0; i < VEC_LANES; i++)
        a[i] = fmodf(a[i], b[i]);
    return a;
}

// While the quotient is small, it is at most 1 too large, and doubles hold the remainder exactly.
KN_INLINE vec vec_fmod(vec a, vec b) {
    vec size = vec_abs(a), divisor = vec_abs(b), quotient = vec_round_down(size / divisor);
    if (vec_sum(vec_truth(vec_lt(vec_splat(0x1p23F), quotient))) != 0)
        return vec_fmod_by_lane(a, b);
    vec rest = VEC_NARROW(VEC_WIDEN(size) - VEC_WIDEN(quotient) * VEC_WIDEN(divisor));
    rest = vec_select(vec_lt(rest, vec_zero()), rest + divisor, rest);
    return vec_select(vec_lt(size, divisor), a, vec_flip_sign(rest, a));
}

// Whether fmod's result has the wrong sign for Python's remainder.
KN_INLINE vec_mask vec_opposes(vec rest, vec b) {
    return vec_lt(vec_flip_sign(rest, b), vec_zero());
}

KN_INLINE vec vec_remainder(vec a, vec b) {
    vec rest = vec_fmod(a, b);
    return vec_flip_sign(vec_abs(vec_select(vec_opposes(rest, b), rest + b, rest)), b);
}

KN_INLINE vec vec_floor_divide(vec a, vec b) {
    vec rest = vec_fmod(a, b);
    vec whole = vec_round((a - rest) / b) - vec_truth(vec_opposes(rest, b));
    return vec_select(vec_eq(b, vec_zero()), a / b, whole);
}

#endif
