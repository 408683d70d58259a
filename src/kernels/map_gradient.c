#include "kernels/map_gradient.h"

#include "kernels/map_loop.h"
#include "kernels/vecmath_activations.h"

KN_INLINE vec squared(vec x) {
    return x * x;
}

KN_INLINE vec if_positive(vec x, vec value, vec otherwise) {
    return vec_select(vec_lt(vec_zero(), x), value, otherwise);
}

KN_INLINE vec relu_slope(vec x, vec alpha) {
    const vec at_nan = vec_select(vec_eq(alpha, vec_zero()), vec_splat(1), alpha);
    return if_positive(x, vec_splat(1), vec_select(vec_eq(x, x), alpha, at_nan));
}

KN_INLINE vec clamp_slope(vec x, vec low, vec high) {
    return vec_truth(vec_both(vec_le(low, x), vec_le(x, high)));
}

KN_INLINE vec hard_sigmoid_slope(vec x, vec alpha, vec beta) {
    vec gate = vec_fma(x, alpha, beta);
    return if_positive(gate, if_positive(1 - gate, alpha, vec_zero()), vec_zero());
}

// Phi(x) + x * phi(x), whose values at x and -x add up to 1. On the left it is close to a Gaussian
// times a polynomial.
KN_INLINE vec gelu_slope(vec x) {
    static const float factor[] = {0.499999935F,     -0.797878806F,   0.249916866F,
                                   -0.13251402F,     0.061155254F,    -0.0243142918F,
                                   0.00793961033F,   -0.00197471032F, 0.000339757344F,
                                   -3.52101577e-05F, 1.63181588e-06F};
    vec size = vec_min(vec_splat(15), vec_abs(x));
    vec left = vec_exp_normal(size * size * -0.5F) * VEC_POLYNOMIAL(size, factor);
    return if_positive(x, 1 - left, left);
}

KN_INLINE vec sigmoid_slope(vec x) {
    vec small = vec_exp_normal(-vec_abs(x));
    return small / squared(1 + small);
}

// sigmoid(z) + factor * sigmoid'(z), for a factor of z's sign. It has GELU's symmetry.
KN_INLINE vec gate_slope(vec z, vec factor) {
    vec small = vec_exp_normal(-vec_abs(z)), large_gate = 1 / (1 + small);
    vec finite = vec_min(vec_splat(1e30F), vec_abs(factor));
    vec left = vec_fma(-finite, large_gate, vec_splat(1)) * (small * large_gate);
    return if_positive(z, 1 - left, left);
}

KN_INLINE vec swish_slope(vec z) {
    return gate_slope(z, z);
}

KN_INLINE vec gelu_tanh_slope(vec x) {
    return gate_slope(vec_gelu_tanh_argument(x, 1), vec_gelu_tanh_argument(x, 3));
}

KN_INLINE vec hard_swish_slope(vec x, vec alpha, vec beta) {
    vec gate = vec_fma(x, alpha, beta);
    vec inside = if_positive(gate, vec_fma(x, alpha, gate), vec_zero());
    return vec_select(vec_lt(gate, vec_splat(1)), inside, vec_splat(1));
}

KN_INLINE vec elu_slope(vec x, vec alpha) {
    return if_positive(x, vec_splat(1), alpha * vec_exp_normal(x));
}

KN_INLINE vec mish_slope(vec x) {
    x = vec_clamp(x, vec_splat(-200), vec_splat(20));
    vec e = vec_exp_normal(x), n = e * (e + 2), reciprocal = 1 / (n + 2);
    return vec_fma(4 * x * reciprocal, vec_fma(e, e, e), n) * reciprocal;
}

KN_INLINE vec rsqrt_slope(vec y) {
    return -0.5F * y * y * y;
}

// Derivatives, where x is the function's argument.
#define FROM_SRC(X)                                                          \
    X(RELU, relu_slope(x, alpha))                                            \
    X(CLAMP, clamp_slope(x, alpha, beta))                                    \
    X(AFFINE, alpha)                                                         \
    X(GELU, gelu_slope(x))                                                   \
    X(GELU_TANH, gelu_tanh_slope(x))                                         \
    X(SIGMOID, sigmoid_slope(x))                                             \
    X(TANH, 4 * sigmoid_slope(x + x))                                        \
    X(SWISH, swish_slope((x * alpha)))                                       \
    X(HARD_SIGMOID, hard_sigmoid_slope(x, alpha, beta))                      \
    X(HARD_SWISH, hard_swish_slope(x, alpha, beta))                          \
    X(ELU, elu_slope(x, alpha))                                              \
    X(SELU, elu_slope(x, alpha) * beta)                                      \
    X(SOFTPLUS, 1 / (1 + vec_exp_normal(-alpha * x)))                        \
    X(SOFTSIGN, squared(1 / (1 + vec_abs(x))))                               \
    X(MISH, mish_slope(x))                                                   \
    X(EXP, vec_exp(x))                                                       \
    X(EXPM1, vec_exp(x))                                                     \
    X(LOG, 1 / x)                                                            \
    X(LOG1P, 1 / (1 + x))                                                    \
    X(SCALED_POWER, vec_gated(vec_pow_uniform(x, beta - 1), (alpha * beta))) \
    X(SQRT, 0.5F / vec_sqrt(x))                                              \
    X(RSQRT, rsqrt_slope(1 / vec_sqrt(x)))                                   \
    X(RECIPROCAL, -squared(1 / x))                                           \
    X(ERF, vec_exp_normal(-squared(x)) * (float)M_2_SQRTPI)                  \
    X(SIN, vec_sine_and_cosine(x).cosine)                                    \
    X(COS, -vec_sine_and_cosine(x).sine)                                     \
    X(TAN, 1 + squared(vec_tan(x)))                                          \
    X(ASIN, 1 / vec_other_leg(x))                                            \
    X(ACOS, -1 / vec_other_leg(x))                                           \
    X(ATAN, 1 / (1 + squared(x)))                                            \
    X(SINH, vec_cosh(x))                                                     \
    X(COSH, vec_sinh(x))                                                     \
    X(THRESHOLD, vec_truth(vec_lt(alpha, x)))                                \
    X(SQUARE, x + x)                                                         \
    X(ABS, vec_signum(x))                                                    \
    X(NEGATE, vec_splat(-1))

// The same, where x is its result.
#define FROM_DST(X)                                 \
    X(RELU, relu_slope(x, alpha))                   \
    X(CLAMP, clamp_slope(x, alpha, beta))           \
    X(SIGMOID, (1 - x) * x)                         \
    X(TANH, (1 - x) * (1 + x))                      \
    X(ELU, if_positive(x, vec_splat(1), x + alpha)) \
    X(EXP, x)                                       \
    X(SQRT, 0.5F / x)                               \
    X(RSQRT, rsqrt_slope(x))                        \
    X(RECIPROCAL, -squared(x))

// As in PyTorch, the slopes of functions made of straight lines come from comparisons alone.
KN_INLINE vec with_nans(kilnn_unary_function function, vec x, vec grad) {
    const bool only_compares =
        function == KILNN_RELU || function == KILNN_CLAMP || function == KILNN_HARD_SIGMOID;
    return only_compares ? grad : vec_pass_nan(x, grad);
}

#define DEFINE_GRADIENT(name, function, slope) \
    DEFINE_MAP(name, 2, (function) == KILNN_RELU, with_nans(function, x, vec_gated(y, slope)))
#define DEFINE_FROM_SRC(function, slope) \
    DEFINE_GRADIENT(from_src_##function, KILNN_##function, slope)
#define DEFINE_FROM_DST(function, slope) \
    DEFINE_GRADIENT(from_dst_##function, KILNN_##function, slope)
#define SRC_ENTRY(function, slope) [KILNN_##function] = from_src_##function,
#define DST_ENTRY(function, slope) [KILNN_##function] = from_dst_##function,

FROM_SRC(DEFINE_FROM_SRC)
FROM_DST(DEFINE_FROM_DST)
DEFINE_MAP(flat, 2, false, vec_pass_nan(x, vec_zero()))
DEFINE_MAP(prelu_src, 3, true, vec_pass_nan(x, if_positive(x, y, (y * z))))

static void from_src(kilnn_unary_function function, const kn_map *map) {
    static map_loop *const loops[] = {FROM_SRC(SRC_ENTRY)};
    ((int)function < KN_COUNT_OF(loops) ? loops[function] : flat)(map, NULL);
}

static void from_dst(kilnn_unary_function function, const kn_map *map) {
    static map_loop *const loops[] = {FROM_DST(DST_ENTRY)};
    loops[function](map, NULL);
}

// The most values that are added one after another.
enum {
    SUM_BLOCK = 32 * VEC_LANES
};

// Stores a vector of the source's gradient, if that is wanted, and returns the slopes' terms.
KN_INLINE vec prelu_vector(const kn_map *m, const kn_lines *slopes, int64_t row, int64_t i,
                           bool partial, vec_part part) {
    vec x = map_load(&m->a, row, i, partial, part), grad = map_load(&m->b, row, i, partial, part);
    vec slope = map_load(slopes, row, i, partial, part);
    if (m->dst.data)
        vec_store_if(partial, m->dst.data + row * m->dst.row_step + i,
                     prelu_src_formula(x, grad, slope, x, x), part);
    return if_positive(x, vec_zero(), x * grad);
}

// Stores the terms of a row's whole vectors, or adds them to those of the rows before.
KN_INLINE void prelu_spread(const kn_map *m, const kn_lines *slopes, int64_t row, int64_t whole,
                            float *terms, bool adds) {
    for (int64_t i = 0; i < whole; i += VEC_LANES) {
        vec term = prelu_vector(m, slopes, row, i, false, vec_first(0));
        vec_store(terms + i, adds ? vec_load(terms + i) + term : term);
    }
}

// The same vectors' sum, for a row that has one slope.
KN_INLINE vec prelu_summed(const kn_map *m, const kn_lines *slopes, int64_t row, int64_t whole) {
    const kn_lines slope = {&(float){slopes->data[row * slopes->row_step]}, 0, 0};
    vec total = vec_zero();
    for (int64_t i = 0; i < whole;) {
        vec sum = vec_zero();
        for (const int64_t end = kn_min(whole, i + SUM_BLOCK); i < end; i += VEC_LANES)
            sum += prelu_vector(m, &slope, row, i, false, vec_first(0));
        total += sum;
    }
    return total;
}

static void prelu_both(const kn_map *map, const kn_lines *given_slopes, const kn_lines *terms) {
    const kn_map m = *map;
    const kn_lines slopes = *given_slopes, to = *terms;
    const int64_t whole = m.count & -VEC_LANES;
    const vec_part rest = vec_first((int)(m.count - whole));
    const vec_mask is_in_rest =
        vec_lt(vec_from_ints(vec_lane_numbers()), vec_splat((float)(m.count - whole)));
    for (int64_t row = 0; row < m.rows; row++) {
        float *out = to.data + row * to.row_step;
        const bool adds = row > 0 && to.row_step == 0;
        vec last = vec_zero();
        if (to.step)
            prelu_spread(&m, &slopes, row, whole, out, adds);
        const vec sum = to.step ? last : prelu_summed(&m, &slopes, row, whole);
        if (whole < m.count)
            last = vec_select(is_in_rest, prelu_vector(&m, &slopes, row, whole, true, rest), last);
        if (!to.step)
            *out = vec_sum(sum + last);
        else if (whole < m.count)
            vec_store_part(out + whole, adds ? vec_load_part(out + whole, rest) + last : last,
                           rest);
    }
}

// Adds the last `half` of each run of `size` values to its first.
static void fold_halves(float *values, int64_t runs, int64_t run_step, int64_t size, int64_t half) {
    kn_lines first = {values, run_step, 1}, last = {values + size - half, run_step, 1};
    kn_map_kernels()->binary(KILNN_ADD, &(kn_map){runs, half, first, first, last, 0, 0});
}

static float sum_of(const float *values, int64_t count) {
    vec sum = vec_zero();
    int64_t i = 0;
    for (; i + VEC_LANES <= count; i += VEC_LANES)
        sum += vec_load(values + i);
    return vec_sum(sum + vec_load_part(values + i, vec_first((int)(count - i))));
}

static void fold(float *values, int64_t outer, int64_t size, int64_t inner) {
    const int64_t run_step = size * inner, few = inner == 1 ? SUM_BLOCK : 1;
    for (; size > few; size -= size / 2)
        fold_halves(values, outer, run_step, size * inner, size / 2 * inner);
    for (int64_t i = 0; i < outer; i++) {
        if (inner == 1)
            values[i] = sum_of(values + i * run_step, size);
        else
            memmove(values + i * inner, values + i * run_step, (size_t)inner * sizeof(float));
    }
}

static void accumulate(double *restrict totals, const float *restrict values, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        totals[i] += values[i];
}

KN_KERNELS(kn_gradient_kernels) = {from_src, from_dst, prelu_src, prelu_both, fold, accumulate};
