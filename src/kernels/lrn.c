#include "kernels/lrn.h"

#include "kernels/vecmath_elementary.h"

#include <float.h>
#include <math.h>

KN_INLINE vec window(const float *frame, int64_t taps, int64_t tap_step) {
    vec sum = vec_load(frame);
    if (taps % 2 == 0)
        sum += vec_load(frame += tap_step);
    for (int64_t i = 2; i < taps; i += 2, frame += 2 * tap_step)
        sum += vec_load(frame + tap_step) + vec_load(frame + 2 * tap_step);
    return sum;
}

// base^(-3/4), for a base of at least FLT_MIN. Quartering the exponent gives base^(-1/4) to 3.2%,
// and a series in the remainder corrects its cube.
KN_INLINE vec usual_power(vec base) {
    static const float series[] = {1.00000005F,   -0.749998247F, 0.656190035F,
                                   -0.602125418F, 0.574859683F,  -0.505820022F};
    vec root = (vec)(0x4f58cae5 - ((ivec)base >> 2)), square = root * root;
    vec remainder = vec_fma(base * square, square, vec_splat(-1));
    vec result = VEC_POLYNOMIAL(remainder, series) * (square * root);
    return vec_select(vec_eq(base, vec_splat(INFINITY)), vec_zero(), result);
}

static __attribute__((noinline)) vec any_power(vec base, float beta) {
    return vec_pow_uniform(base, vec_splat(-beta));
}

KN_INLINE void apply_vector(kn_lrn_step step, bool is_usual, const kn_lrn_rows *r, int64_t i,
                            bool partial, vec_part part) {
    vec x = vec_load_if(partial, r->x + i, part), result;
    if (step == KN_LRN_SQUARE) {
        vec_store_if(partial, r->squares + i, x * x, part);
        return;
    }
    vec factor = step == KN_LRN_FORWARD ? x : vec_load_if(partial, r->grad + i, part);
    if (step == KN_LRN_BACKWARD) {
        vec sum = window(r->terms + i, r->taps, r->tap_step);
        result = vec_fma(x * (-2 * r->alpha * r->beta), sum, factor);
    } else {
        vec sum = window(r->squares + i, r->taps, r->tap_step);
        vec base = vec_fma(sum, vec_splat(r->alpha), vec_splat(r->k));
        result = factor * (is_usual ? usual_power(base) : any_power(base, r->beta));
        if (step == KN_LRN_TERMS)
            vec_store_if(partial, r->terms + i, result * x / base, part);
    }
    vec_store_if(partial, r->out + i, result, part);
}

KN_INLINE void apply_rows(kn_lrn_step step, bool is_usual, const kn_lrn_rows *rows) {
    const kn_lrn_rows first = *rows;
    const vec_part part = vec_first((int)(first.count % VEC_LANES));
    for (int64_t row = 0; row < first.rows; row++) {
        kn_lrn_rows r = first;
        r.x += row * r.x_step;
        r.grad += row * r.grad_step;
        r.out += row * r.out_step;
        r.squares += row * r.frame_step;
        r.terms += row * r.frame_step;
        int64_t i = 0;
        for (; i + VEC_LANES <= r.count; i += VEC_LANES)
            apply_vector(step, is_usual, &r, i, false, part);
        if (i < r.count)
            apply_vector(step, is_usual, &r, i, true, part);
    }
}

static void apply(kn_lrn_step step, const kn_lrn_rows *rows) {
    const bool is_usual = rows->beta == 0.75F && rows->k >= FLT_MIN && rows->alpha >= 0;
    if (step == KN_LRN_SQUARE)
        apply_rows(KN_LRN_SQUARE, false, rows);
    else if (step == KN_LRN_BACKWARD)
        apply_rows(KN_LRN_BACKWARD, false, rows);
    else if (!is_usual)
        apply_rows(step, false, rows);
    else if (step == KN_LRN_FORWARD)
        apply_rows(KN_LRN_FORWARD, true, rows);
    else
        apply_rows(KN_LRN_TERMS, true, rows);
}

static void sum_windows(float *frame, int64_t count, int64_t taps, int64_t tap_step) {
    for (int64_t i = 0; i < count; i += VEC_LANES)
        vec_store(frame + i, window(frame + i, taps, tap_step));
}

KN_KERNELS(kn_lrn_kernels) = {apply, sum_windows};
