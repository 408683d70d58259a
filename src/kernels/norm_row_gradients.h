// The backward loop of norm_rows.h. One pass sums a row while it writes the row before. For kernel
// files only.
#ifndef KN_KERNELS_NORM_ROW_GRADIENTS_H
#define KN_KERNELS_NORM_ROW_GRADIENTS_H

#include "kernels/norm_row_passes.h"

#include <math.h>

// x is null if there is no such row.
typedef struct gradient_row {
    const char *x, *grad;
    vec mean, gain;
} gradient_row;

typedef struct gradient_pass {
    gradient_row summed, written;
    char *out;
    vec first, second; // the sums of g and of g * normalised x, for g = grad * scale
    vec offset, slope; // from the written row's
} gradient_pass;

KN_INLINE vec scaled(const kn_norm_row_gradients *r, vec grad, int64_t i, int lanes) {
    return __builtin_expect(r->scale != NULL, 1) ? grad * vec_load_words(r->scale + i, lanes)
                                                 : grad;
}

KN_INLINE void sum_gradients(const kn_norm_row_gradients *r, gradient_pass *p, int64_t i,
                             int lanes) {
    const int64_t at = i * kn_type_bytes(r->type);
    const vec grad = vec_held(vec_load_as(r->type, p->summed.grad + at, lanes));
    const vec deviation = vec_load_as(r->type, p->summed.x + at, lanes) - p->summed.mean;
    const vec x = only_first(deviation * p->summed.gain, lanes), g = scaled(r, grad, i, lanes);
    p->first += g;
    p->second = vec_fma(g, x, p->second);
    if (__builtin_expect(r->scale_sums != NULL, 1)) {
        float *shift = r->shift_sums + i, *scale = r->scale_sums + i;
        vec_store(shift, vec_load(shift) + grad);
        vec_store(scale, vec_fma(grad, x, vec_load(scale)));
    }
}

KN_INLINE void take_gradients(const kn_norm_row_gradients *r, gradient_pass *p, int64_t i,
                              int lanes) {
    if (__builtin_expect(p->summed.x != NULL, 1))
        sum_gradients(r, p, i, lanes);
    if (__builtin_expect(p->written.x == NULL, 0))
        return;
    const int64_t at = i * kn_type_bytes(r->type);
    const vec g = scaled(r, vec_load_as(r->type, p->written.grad + at, lanes), i, lanes);
    const vec deviation = vec_load_as(r->type, p->written.x + at, lanes) - p->written.mean;
    store_result(r->type, p->out + at,
                 vec_fma(g, p->written.gain, vec_fma(deviation, p->slope, p->offset)), lanes);
}

KN_INLINE gradient_row open_row(const kn_norm_row_gradients *r, int64_t row) {
    if (row == r->rows)
        return (gradient_row){0};
    return (gradient_row){kn_element_at(r->x, r->type, row * r->x_step),
                          kn_element_at(r->grad, r->type, row * r->grad_step),
                          vec_splat(r->mean ? r->mean[row] : 0),
                          vec_splat(r->variance ? 1 / sqrtf(r->variance[row] + r->epsilon)
                                                : r->inverse_deviation[row])};
}

KN_INLINE void backpropagate_in(const kn_norm_row_gradients *given, kilnn_type type) {
    kn_norm_row_gradients r = *given;
    r.type = type;
    const int64_t whole = r.count & -VEC_LANES;
    const float each = -1 / (float)r.count;
    gradient_pass p = {0};
    for (int64_t row = 0; row <= r.rows; row++) {
        p.written = p.summed;
        p.summed = open_row(&r, row);
        p.out = kn_element_at(r.out, type, kn_max(row - 1, 0) * r.out_step);
        vec first = vec_zero(), second = vec_zero();
        for (int64_t i = 0; i < r.count; first += p.first, second += p.second) {
            p.first = p.second = vec_zero();
            for (const int64_t end = kn_min(i + RUN, whole); i < end; i += VEC_LANES)
                take_gradients(&r, &p, i, VEC_LANES);
            if (i == whole && i < r.count) {
                take_gradients(&r, &p, i, (int)(r.count - i));
                i = r.count;
            }
        }
        const vec factor = p.summed.gain * each;
        p.offset = r.mean ? vec_sum(first) * factor : vec_zero();
        p.slope = vec_sum(second) * factor * p.summed.gain;
    }
}

#endif
