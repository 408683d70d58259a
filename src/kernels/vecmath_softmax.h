// Softmax's arithmetic on a vector. For kernel files only.
#ifndef KN_KERNELS_VECMATH_SOFTMAX_H
#define KN_KERNELS_VECMATH_SOFTMAX_H

#include "kernels/vecmath_elementary.h"

// exp(x) * KN_EXP_GAIN for x <= 0. It stops falling where exp(x) would round to 0.
KN_INLINE vec vec_gained_exp(vec x) {
    const vec log2_e = vec_splat(1.44269504F), rounder = vec_splat(VEC_EXPONENT_ROUNDER + 40);
    x = vec_max(vec_splat(-110), x);
    vec rounded = vec_fma(x, log2_e, rounder);
    vec fraction = vec_fma(x, log2_e, rounder - rounded);
    return vec_exp2_small(fraction) * vec_power_of_two(rounded);
}

// Of the result x and its gradient y. `total` is a line's sum of x * y, or of y for the logarithm.
KN_INLINE vec vec_softmax_gradient(vec x, vec y, vec total, bool logarithm) {
    return logarithm ? vec_fma(vec_exp(x), -total, y) : x * (y - total);
}

#endif
