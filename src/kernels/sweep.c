#include "kernels/pairs.h"
#include "kernels/sweep_loops.h"
#include "kernels/vecmath_elementary.h"

#include <float.h>
#include <math.h>

// The test for NaN is of the term, which keeps it off the total's chain of dependencies.
KN_INLINE vec larger(vec total, vec term) {
    return vec_max_nan(term, total);
}

KN_INLINE vec add(vec a, vec b) {
    return a + b;
}

KN_INLINE vec multiply(vec a, vec b) {
    return a * b;
}

// Out of line, since it is long and a sweep has many copies of its term.
static __attribute__((noinline)) vec abs_power(vec x, vec p) {
    return vec_pow_of_size(vec_abs(x), p);
}

KN_INLINE vec place_if_found(operands in) {
    vec place = in.place * in.p;
    vec if_unequal = vec_select(vec_eq(in.x, in.x), vec_splat(-INFINITY), place);
    return vec_select(vec_eq(in.x, in.u), place, if_unequal);
}

// exp(x) * KN_EXP_GAIN for x <= 0. It stops falling where exp(x) would round to 0.
KN_INLINE vec gained_exp(vec x) {
    const vec log2_e = vec_splat(1.44269504F), rounder = vec_splat(VEC_EXPONENT_ROUNDER + 40);
    x = vec_max(vec_splat(-110), x);
    vec rounded = vec_fma(x, log2_e, rounder);
    vec fraction = vec_fma(x, log2_e, rounder - rounded);
    return vec_exp2_small(fraction) * vec_power_of_two(rounded);
}

// Defines the sweep `name` over an expression in `in`; the rest are fields of its recipe.
#define DEFINE_SWEEP(name, expression, ...)                       \
    KN_INLINE vec name##_term(operands in) {                      \
        return expression;                                        \
    }                                                             \
    static void name(const kn_sweep_panel *panel) {               \
        sweep((recipe){.term = name##_term, __VA_ARGS__}, panel); \
    }

DEFINE_SWEEP(sum, in.x, .fold = add)
DEFINE_SWEEP(product, in.x, .fold = multiply, .identity = 1)
DEFINE_SWEEP(minimum, in.x, .fold = vec_min_nan, .identity = INFINITY)
DEFINE_SWEEP(maximum, in.x, .fold = larger, .identity = -INFINITY)
DEFINE_SWEEP(abs_sum, vec_abs(in.x), .fold = add)
DEFINE_SWEEP(square_sum, (in.x * in.x), .fold = add)
DEFINE_SWEEP(power_sum, abs_power(in.x, in.p), .fold = add, .is_compact = true)
DEFINE_SWEEP(abs_max, vec_abs(in.x), .fold = larger)
DEFINE_SWEEP(find, place_if_found(in), .fold = vec_max, .identity = -INFINITY)
DEFINE_SWEEP(dot, (in.x * in.y), .fold = add)
DEFINE_SWEEP(peak, in.x, .fold = vec_max, .identity = -FLT_MAX)
DEFINE_SWEEP(exp_sum, gained_exp(in.x - in.u), .fold = add, .prefetches = true)
DEFINE_SWEEP(exp_rest, vec_select(vec_lt(in.x, in.u), gained_exp(in.x - in.u), vec_zero()),
             .fold = add, .is_compact = true)
DEFINE_SWEEP(peak_kept, in.x, .fold = vec_max, .identity = -FLT_MAX, .writes = true)
DEFINE_SWEEP(exp_sum_kept, gained_exp(in.x - in.u), .fold = add, .writes = true, .prefetches = true)
DEFINE_SWEEP(scale, (in.x * in.u), .writes = true)
DEFINE_SWEEP(rescale, (in.x * in.u * in.v), .writes = true)
DEFINE_SWEEP(shift, in.x - in.v - in.u, .writes = true)
DEFINE_SWEEP(gradient, (in.x * (in.y - in.u)), .writes = true)
DEFINE_SWEEP(log_gradient, vec_fma(vec_exp(in.x), -in.u, in.y), .writes = true)
DEFINE_SWEEP(sum_bf16, in.x, .fold = add, .from = KILNN_BF16)
DEFINE_SWEEP(sum_f16, in.x, .fold = add, .from = KILNN_F16)
DEFINE_SWEEP(sum_u8, in.x, .fold = add, .from = KILNN_U8)
DEFINE_SWEEP(peak_kept_bf16, in.x, .fold = vec_max, .identity = -FLT_MAX, .writes = true,
             .from = KILNN_BF16)
DEFINE_SWEEP(scale_bf16, (in.x * in.u), .to = KILNN_BF16)

KN_INLINE vec y_term(operands in) {
    return in.y;
}

// Row by row, so that one row's stores overlap the next one's loads.
KN_INLINE void sweep_rows_twice(recipe measure, recipe write, const kn_sweep_panel *panel) {
    kn_sweep_panel p = *panel;
    p.along_rows = true;
    p.u = p.v = p.totals;
    for (int64_t line = 0; line < p.lines; line++) {
        p.totals[line] = join_lanes(measure, take_row(measure, &p, line))[0];
        take_row(write, &p, line);
    }
}

static void row_gradients(const kn_sweep_panel *panel, bool logarithm) {
    if (logarithm)
        sweep_rows_twice((recipe){.term = y_term, .fold = add},
                         (recipe){.term = log_gradient_term, .writes = true}, panel);
    else
        sweep_rows_twice((recipe){.term = dot_term, .fold = add},
                         (recipe){.term = gradient_term, .writes = true}, panel);
}

// The first `whole` elements are taken in pairs.
KN_INLINE float bf16_dot(const uint16_t *x, const uint16_t *y, int64_t whole, int64_t count) {
    vec total = vec_zero();
    for (int64_t i = 0; i < whole;) {
        vec recent[2] = {vec_zero(), vec_zero()}, a[2], b[2];
        for (const int64_t end = kn_min(i + 2 * RUN * VEC_LANES, whole); i < end;
             i += 2 * VEC_LANES) {
            load_pairs(a, x + i);
            load_pairs(b, y + i);
            FOR_EACH (k, 2)
                recent[k] = vec_fma(a[k], b[k], recent[k]);
        }
        total += recent[0] + recent[1];
    }
    KN_NO_UNROLL
    for (int64_t i = whole; i < count; i += VEC_LANES) {
        const int lanes = (int)kn_min(count - i, VEC_LANES);
        total += vec_load_as(KILNN_BF16, x + i, lanes) * vec_load_as(KILNN_BF16, y + i, lanes);
    }
    return vec_sum(total);
}

static void bf16_row_gradients(const kn_sweep_panel *panel) {
    const kn_sweep_panel p = *panel;
    const int64_t whole = p.count & -(2 * VEC_LANES);
    for (int64_t line = 0; line < p.lines; line++) {
        const uint16_t *x = (const uint16_t *)p.x.data + line * p.x.pitch,
                       *y = (const uint16_t *)p.y.data + line * p.y.pitch;
        uint16_t *out = (uint16_t *)p.out.data + line * p.out.pitch;
        const vec dot = vec_splat(bf16_dot(x, y, whole, p.count));
        for (int64_t i = 0; i < whole; i += 2 * VEC_LANES) {
            vec a[2], b[2];
            load_pairs(a, x + i);
            load_pairs(b, y + i);
            store_pairs(out + i, (vec[]){a[0] * (b[0] - dot), a[1] * (b[1] - dot)}, true);
        }
        KN_NO_UNROLL
        for (int64_t i = whole; i < p.count; i += VEC_LANES) {
            const int lanes = (int)kn_min(p.count - i, VEC_LANES);
            const vec result = vec_load_as(KILNN_BF16, x + i, lanes) *
                               (vec_load_as(KILNN_BF16, y + i, lanes) - dot);
            vec_store_as(KILNN_BF16, out + i, result, lanes);
        }
    }
}

// A line's largest element adds KN_EXP_GAIN to its total, unless it is -inf.
static void normalizers(float *totals, int64_t lines, bool logarithm, float if_masked) {
    for (int64_t i = 0; i < lines; i += VEC_LANES) {
        vec total = vec_load(totals + i);
        vec result = logarithm ? vec_natural_log(total * (1 / KN_EXP_GAIN)) : 1 / total;
        vec_store(totals + i,
                  vec_select(vec_lt(total, vec_splat(1)), vec_splat(if_masked), result));
    }
}

KN_KERNELS(kn_sweep_kernels) = {
    {
        [KN_SWEEP_SUM] = sum,
        [KN_SWEEP_PRODUCT] = product,
        [KN_SWEEP_MIN] = minimum,
        [KN_SWEEP_MAX] = maximum,
        [KN_SWEEP_ABS_SUM] = abs_sum,
        [KN_SWEEP_SQUARE_SUM] = square_sum,
        [KN_SWEEP_POWER_SUM] = power_sum,
        [KN_SWEEP_ABS_MAX] = abs_max,
        [KN_SWEEP_PLACE] = find,
        [KN_SWEEP_DOT] = dot,
        [KN_SWEEP_PEAK] = peak,
        [KN_SWEEP_EXP_SUM] = exp_sum,
        [KN_SWEEP_EXP_REST] = exp_rest,
        [KN_SWEEP_PEAK_KEPT] = peak_kept,
        [KN_SWEEP_EXP_SUM_KEPT] = exp_sum_kept,
        [KN_SWEEP_SCALE] = scale,
        [KN_SWEEP_RESCALE] = rescale,
        [KN_SWEEP_SHIFT] = shift,
        [KN_SWEEP_GRADIENT] = gradient,
        [KN_SWEEP_LOG_GRADIENT] = log_gradient,
        [KN_SWEEP_SUM_BF16] = sum_bf16,
        [KN_SWEEP_SUM_F16] = sum_f16,
        [KN_SWEEP_SUM_U8] = sum_u8,
        [KN_SWEEP_PEAK_KEPT_BF16] = peak_kept_bf16,
        [KN_SWEEP_SCALE_BF16] = scale_bf16,
    },
    row_gradients,
    bf16_row_gradients,
    normalizers,
};
