// Activations of a vector. For kernel files only.
#ifndef KN_KERNELS_VECMATH_ACTIVATIONS_H
#define KN_KERNELS_VECMATH_ACTIVATIONS_H

#include "kernels/vecmath_elementary.h"

// The normal distribution's tail, Phi(-t), is taken to be 0 from here on.
#define VEC_NORMAL_END 5.7F

#if VEC_LANES == 16
// Phi(-t) for t in [0, VEC_NORMAL_END]. A vector is wide enough to be a table: each lane holds a
// quartic for the t nearest to one multiple of 0.38.
KN_INLINE vec vec_normal_tail(vec t) {
    static const float pieces[5][VEC_LANES] = {
        {0.5F, 0.499958575F, 0.499537051F, 0.505688071F, 0.54185158F, 0.61339426F, 0.666221857F,
         0.627424836F, 0.487130523F, 0.307328969F, 0.157703251F, 0.0662064552F, 0.0228939876F,
         0.00656221434F, 0.00156777736F, 0},
        {-0.39894104F, -0.398299277F, -0.395075351F, -0.41938132F, -0.526685655F, -0.694632888F,
         -0.798054934F, -0.737304926F, -0.541020513F, -0.317816526F, -0.151194811F, -0.0588689521F,
         -0.018925203F, -0.00505925948F, -0.00113114004F, 0},
        {-5.2485917e-05F, -0.00387215381F, -0.013262081F, 0.0228851978F, 0.142749533F, 0.290967703F,
         0.366991609F, 0.33132419F, 0.228251219F, 0.124271326F, 0.0546516702F, 0.0197001081F,
         0.00588121591F, 0.00146525679F, 0.000306426955F, 0},
        {0.0672665387F, 0.0778797865F, 0.0902012959F, 0.0662110671F, 0.00646365108F, -0.0518177077F,
         -0.0766853616F, -0.0673795864F, -0.0433024094F, -0.0217586979F, -0.00882297195F,
         -0.00293969386F, -0.00081415032F, -0.000188913778F, -3.6937472e-05F, 0},
        {-0.00469201664F, -0.0166139957F, -0.0227458831F, -0.0167478323F, -0.0055342433F,
         0.00308078085F, 0.00613469072F, 0.00522437086F, 0.00311339484F, 0.00143834704F,
         0.00053652795F, 0.000164998841F, 4.23536621e-05F, 9.14747579e-06F, 1.67154531e-06F, 0}};
    ivec piece = (ivec)vec_fma(t, vec_splat(1 / 0.38F), vec_splat(0x1p23F));
    vec sum = vec_permute(vec_load(pieces[4]), piece);
    KN_UNROLL
    for (int i = 3; i >= 0; i--)
        sum = vec_fma(sum, t, vec_permute(vec_load(pieces[i]), piece));
    return sum;
}
#else
// Phi(-t) for t in [0, VEC_NORMAL_END], whose logarithm is close to a polynomial.
KN_INLINE vec vec_normal_tail(vec t) {
    static const float log_tail[] = {-1,
                                     -1.15112281F,
                                     -0.459039032F,
                                     -0.0530138426F,
                                     0.00777481543F,
                                     -0.000636405079F,
                                     -6.89543185e-07F,
                                     4.74961325e-06F,
                                     -2.73143826e-07F};
    vec exponent = VEC_POLYNOMIAL(t, log_tail), rounded = exponent + VEC_EXPONENT_ROUNDER;
    vec fraction = vec_exp2_small(exponent - (rounded - VEC_EXPONENT_ROUNDER));
    vec scale =
        vec_select(vec_lt(t, vec_splat(VEC_NORMAL_END)), vec_power_of_two(rounded), vec_zero());
    return scale * fraction;
}
#endif

KN_INLINE vec vec_gelu(vec x) {
    vec size = vec_min(vec_splat(VEC_NORMAL_END), vec_abs(x));
    return vec_fma(-size, vec_normal_tail(size), vec_max(vec_zero(), x));
}

// x * sigmoid(z), given -z. It is 0 once exp(-z) overflows, even for an infinite x.
KN_INLINE vec vec_swish(vec x, vec minus_z) {
    vec divisor = 1 + vec_exp_normal(minus_z);
    return vec_select(vec_eq(divisor, vec_splat(INFINITY)), vec_zero(), x / divisor);
}

// The tanh form of GELU is x * sigmoid(z). This is z for a weight of 1, and x * dz/dx for 3.
KN_INLINE vec vec_gelu_tanh_argument(vec x, float cube_weight) {
    return x * vec_fma(x * x, vec_splat(cube_weight * 0.0713548163F), vec_splat(1.59576912F));
}

KN_INLINE vec vec_gelu_tanh(vec x) {
    return vec_swish(x, -vec_gelu_tanh_argument(x, 1));
}

KN_INLINE vec vec_hard_sigmoid(vec x, vec alpha, vec beta) {
    return vec_clamp(vec_fma(x, alpha, beta), vec_zero(), vec_splat(1));
}

KN_INLINE vec vec_leaky_relu(vec x, vec slope) {
    return vec_select(vec_lt(x, vec_zero()), vec_gated(x, slope), x);
}

KN_INLINE vec vec_elu(vec x, vec alpha) {
    return vec_select(vec_lt(x, vec_zero()), alpha * vec_expm1_bounded(vec_min(vec_zero(), x)), x);
}

// max(z, 0) + log(1 + exp(-|z|)), all over alpha, for z = alpha * x.
KN_INLINE vec vec_softplus(vec x, vec alpha) {
    static const float atanh_series[] = {2,        2.0F / 3,  2.0F / 5, 2.0F / 7,
                                         2.0F / 9, 2.0F / 11, 2.0F / 13};
    vec z = alpha * x, small = vec_exp(-vec_abs(z)), reciprocal = 1 / (small + 2);
    vec s = small * reciprocal;
    vec excess = small * (reciprocal * VEC_POLYNOMIAL(s * s, atanh_series));
    return vec_fma(excess, 1 / alpha, vec_select(vec_lt(z, vec_zero()), vec_zero(), x));
}

// tanh(log(1 + e)) is n / (n + 2) for n = e * (e + 2), and rounds to 1 long before e overflows.
KN_INLINE vec vec_mish(vec x) {
    vec e = vec_exp_normal(vec_min(vec_splat(20), x)), n = e * (e + 2);
    return vec_gated(x, n / (n + 2));
}

#endif
