// Winograd's one-dimensional transforms, derived from their interpolation points. For kernel files
// only: m is a constant, so the compiler folds every coefficient.
//
// The m + 2 points are 0, m / 2 pairs +a and -a, and infinity, in that order. With
// P(x) = x * prod(x^2 - a^2), the input transform for point p has the coefficients of
// P(x) / (x - p), the filter transform is the kernel's polynomial at p, and the output transform
// has the powers of p over P'(p). They give m outputs of three taps, and one fewer for each further
// tap.
#ifndef KN_KERNELS_WINOGRAD_POINTS_H
#define KN_KERNELS_WINOGRAD_POINTS_H

#include "kernels/winograd.h"
#include "simd/vec.h"

enum {
    MAX_POINTS = KN_WINOGRAD_MAX_TILE + 2,
    MAX_PAIRS = KN_WINOGRAD_MAX_TILE / 2,
    NO_PAIR = -1
};

// Near-reciprocal points give a fraction of the error of 1, 2, 3. Short binary fractions keep the
// input and filter coefficients exact.
KN_INLINE double pair_point(int m, int pair) {
    if (m == 2)
        return 1;
    if (m == 4)
        return pair == 0 ? 0.625 : 1.5;
    return pair == 0 ? 0.5 : pair == 1 ? 1 : 2;
}

// With y = x^2: the coefficients of prod(y - a^2) over all pairs but `skipped`, applied to every
// other element of `in`.
KN_INLINE vec apply_polynomial(int m, int skipped, const vec *in) {
    double coefficients[MAX_PAIRS + 1] = {1};
    KN_UNROLL
    for (int pair = 0; pair < m / 2; pair++) {
        double square = pair_point(m, pair) * pair_point(m, pair);
        KN_UNROLL
        for (int i = MAX_PAIRS; i >= 0; i--)
            if (pair != skipped)
                coefficients[i] = (i ? coefficients[i - 1] : 0) - square * coefficients[i];
    }
    int degree = m / 2 - (skipped != NO_PAIR);
    vec sum = in[2 * degree];
    KN_UNROLL
    for (int i = 0; i < MAX_PAIRS; i++)
        if (i < degree)
            sum = vec_fma(in[2 * i], vec_splat((float)coefficients[i]), sum);
    return sum;
}

KN_INLINE vec add_scaled(vec sum, vec value, double scale) {
    if (scale == 1 || scale == -1)
        return scale == 1 ? sum + value : sum - value;
    return vec_fma(value, vec_splat((float)scale), sum);
}

KN_INLINE void transform_input(int m, const vec *in, vec *out) {
    out[0] = apply_polynomial(m, NO_PAIR, in);
    out[m + 1] = apply_polynomial(m, NO_PAIR, in + 1);
    KN_UNROLL
    for (int pair = 0; pair < m / 2; pair++) {
        vec even = apply_polynomial(m, pair, in + 2), odd = apply_polynomial(m, pair, in + 1);
        out[2 * pair + 1] = add_scaled(even, odd, pair_point(m, pair));
        out[2 * pair + 2] = add_scaled(even, odd, -pair_point(m, pair));
    }
}

KN_INLINE void transform_filter(int m, int taps, const vec *in, vec *out) {
    out[0] = in[0];
    out[m + 1] = in[taps - 1];
    KN_UNROLL
    for (int pair = 0; pair < m / 2; pair++) {
        double a = pair_point(m, pair);
        vec even = add_scaled(in[0], in[2], a * a), odd = in[1];
        if (taps > 3)
            odd = add_scaled(odd, in[3], a * a);
        if (taps > 4)
            even = add_scaled(even, in[4], a * a * a * a);
        out[2 * pair + 1] = add_scaled(even, odd, a);
        out[2 * pair + 2] = add_scaled(even, odd, -a);
    }
}

// P' at the points of a pair, or at 0.
KN_INLINE double derivative(int m, int pair) {
    double square = pair == NO_PAIR ? 0 : pair_point(m, pair) * pair_point(m, pair);
    double product = pair == NO_PAIR ? 1 : 2 * square;
    KN_UNROLL
    for (int other = 0; other < m / 2; other++)
        if (other != pair)
            product *= square - pair_point(m, other) * pair_point(m, other);
    return product;
}

KN_INLINE void transform_output(int m, int outputs, const vec *in, vec *out) {
    out[0] = in[0] * vec_splat((float)(1 / derivative(m, NO_PAIR)));
    out[outputs - 1] = in[m + 1];
    KN_UNROLL
    for (int pair = 0; pair < m / 2; pair++) {
        vec plus = in[2 * pair + 1], minus = in[2 * pair + 2];
        double scale = 1 / derivative(m, pair);
        FOR_UP_TO (i, outputs, KN_WINOGRAD_MAX_TILE) {
            vec value = i % 2 ? plus - minus : plus + minus;
            bool is_first_term = pair == 0 && i > 0 && i < outputs - 1;
            out[i] =
                is_first_term ? value * vec_splat((float)scale) : add_scaled(out[i], value, scale);
            scale *= pair_point(m, pair);
        }
    }
}

#endif
