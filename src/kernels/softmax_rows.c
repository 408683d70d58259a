#include "kernels/softmax_rows.h"

#include "kernels/coded.h"
#include "kernels/lane_folds.h"
#include "kernels/pairs.h"
#include "kernels/prefetch.h"
#include "kernels/vecmath_softmax.h"

#include <float.h>

enum {
    PAIR = 2 * VEC_LANES,
    RUN = 32 // terms summed by themselves before they join a total, to keep long sums accurate
};

// One pass finds a row's peak, sums the exponentials of the row before, and writes the one before
// that. So the exponentials hide all the traffic with memory.
typedef struct pass {
    const char *newest, *middle, *oldest; // each is null if there is no such row
    char *out;
    vec peaks[2], peak, old_peak; // of those three
    vec terms, ties;              // a logarithm counts the terms that equal the peak apart
    vec normalizer;
} pass;

// Two vectors, or `lanes` elements.
KN_INLINE void load_some(vec *x, const kn_softmax_rows *r, const char *row, int64_t i, int vectors,
                         int lanes) {
    const char *from = row + i * kn_type_bytes(r->from.type);
    if (vectors == 2)
        load_two(x, from, r->from.type);
    else
        x[0] = vec_load_as(r->from.type, from, lanes);
    FOR_UP_TO (k, vectors, 2)
        x[k] = vec_decode(&r->from, x[k]);
}

KN_INLINE void store_some(char *row, const kn_softmax_rows *r, vec *y, int64_t i, int vectors,
                          int lanes) {
    const kilnn_type type = r->from.type;
    char *to = row + i * kn_type_bytes(type);
    FOR_UP_TO (k, vectors, 2)
        y[k] = vec_encode(&r->to, kn_is_in(type, KN_BYTES), y[k]);
    if (vectors == 2)
        store_two(to, y, type);
    else
        vec_store_as(type, to, y[0], lanes);
}

KN_INLINE void write_some(const kn_softmax_rows *r, const pass *p, int64_t i, int vectors,
                          int lanes) {
    const kilnn_type type = r->from.type;
    vec y[2];
    if (r->logarithm) {
        load_some(y, r, p->oldest, i, vectors, lanes);
        FOR_UP_TO (k, vectors, 2)
            y[k] = y[k] - p->old_peak - p->normalizer;
    } else {
        FOR_UP_TO (k, vectors, 2)
            y[k] = vec_load(r->stage + i + k * VEC_LANES) * p->normalizer;
    }
    fetch_pair(p->out + i * kn_type_bytes(type), AHEAD_BYTES, type);
    store_some(p->out, r, y, i, vectors, lanes);
}

KN_INLINE vec within(vec x, int vectors, int lanes, float otherwise) {
    const vec_mask inside = vec_lt(vec_from_ints(vec_lane_numbers()), vec_splat((float)lanes));
    return vectors == 2 ? x : vec_select(inside, x, vec_splat(otherwise));
}

KN_INLINE void sum_some(const kn_softmax_rows *r, pass *p, int64_t i, int vectors, int lanes) {
    vec x[2], terms[2];
    load_some(x, r, p->middle, i, vectors, lanes);
    FOR_UP_TO (k, vectors, 2) {
        x[k] = within(x[k] - p->peak, vectors, lanes, -1);
        terms[k] = within(vec_gained_exp(x[k]), vectors, lanes, 0);
    }
    if (r->logarithm) {
        FOR_UP_TO (k, vectors, 2) {
            const vec_mask is_tie = vec_eq(x[k], vec_zero());
            p->ties = vec_select(is_tie, p->ties + 1, p->ties);
            terms[k] = vec_select(is_tie, vec_zero(), terms[k]);
        }
    } else {
        FOR_UP_TO (k, vectors, 2)
            vec_store(r->stage + i + k * VEC_LANES, terms[k]);
    }
    p->terms += vectors == 2 ? terms[0] + terms[1] : terms[0];
}

KN_INLINE void take_some(const kn_softmax_rows *r, pass *p, int64_t i, int vectors, int lanes) {
    if (__builtin_expect(p->newest != NULL, 1)) {
        vec x[2];
        load_some(x, r, p->newest, i, vectors, lanes);
        fetch_pair(p->newest + i * kn_type_bytes(r->from.type), AHEAD_BYTES, r->from.type);
        FOR_UP_TO (k, vectors, 2)
            p->peaks[k] = vec_max(p->peaks[k], within(x[k], vectors, lanes, -FLT_MAX));
    }
    if (__builtin_expect(p->oldest != NULL, 1))
        write_some(r, p, i, vectors, lanes);
    if (__builtin_expect(p->middle != NULL, 1))
        sum_some(r, p, i, vectors, lanes);
}

static __attribute__((noinline)) vec logarithm_of(float terms, float ties, float if_masked) {
    const float rest = terms * (1 / KN_EXP_GAIN) + (ties - 1);
    return rest < 0 ? vec_splat(if_masked) : vec_log1p(vec_splat(rest));
}

// Moves each row on to its next step. A line's peak adds KN_EXP_GAIN to its sum, unless it is -inf.
KN_INLINE void end_pass(const kn_softmax_rows *r, pass *p, float sum) {
    p->old_peak = p->peak;
    p->peak = fold_lanes(vec_max, vec_max(p->peaks[0], p->peaks[1]));
    p->normalizer = r->logarithm ? logarithm_of(sum, vec_sum(p->ties), r->if_masked)
                                 : vec_splat(sum < 1 ? r->if_masked : 1 / sum);
    p->oldest = p->middle;
    p->middle = p->newest;
}

KN_INLINE void forward_in(const kn_softmax_rows *given, kilnn_type type) {
    kn_softmax_rows r = *given;
    r.from.type = type;
    r.from.is_scaled = r.to.is_scaled = kn_is_in(type, KN_BYTES);
    r.to.divides = false;
    r.logarithm &= !kn_is_in(type, KN_BYTES);
    const int64_t whole = r.count & -PAIR;
    pass p = {0};
    for (int64_t line = 0; line < r.lines + 2; line++) {
        p.newest = line < r.lines ? kn_element_at(r.x.data, type, line * r.x.pitch) : NULL;
        p.out = kn_element_at(r.out.data, type, kn_max(line - 2, 0) * r.out.pitch);
        p.peaks[0] = p.peaks[1] = vec_splat(-FLT_MAX);
        p.terms = p.ties = vec_zero();
        vec sum = vec_zero();
        for (int64_t i = 0; i < whole; sum += p.terms, p.terms = vec_zero())
            for (const int64_t end = kn_min(i + RUN * PAIR, whole); i < end; i += PAIR)
                take_some(&r, &p, i, 2, VEC_LANES);
        KN_NO_UNROLL
        for (int64_t i = whole; i < r.count; i += VEC_LANES)
            take_some(&r, &p, i, 1, (int)kn_min(r.count - i, VEC_LANES));
        end_pass(&r, &p, vec_sum(sum + p.terms));
    }
}

static void forward(const kn_softmax_rows *rows) {
    if (rows->from.type == KILNN_F32)
        forward_in(rows, KILNN_F32);
    else if (rows->from.type == KILNN_BF16)
        forward_in(rows, KILNN_BF16);
    else if (rows->from.type == KILNN_F16)
        forward_in(rows, KILNN_F16);
    else if (rows->from.type == KILNN_S8)
        forward_in(rows, KILNN_S8);
    else
        forward_in(rows, KILNN_U8);
}

// One pass sums a row and writes the one before. x or old_x is null if there is no such row.
typedef struct gradient_pass {
    const char *x, *y, *old_x, *old_y;
    char *out;
    vec terms[2], old_total;
} gradient_pass;

KN_INLINE void take_gradients(const kn_softmax_rows *r, gradient_pass *p, int64_t i, int vectors,
                              int lanes) {
    vec x[2], y[2];
    if (__builtin_expect(p->x != NULL, 1)) {
        load_some(x, r, p->x, i, vectors, lanes);
        load_some(y, r, p->y, i, vectors, lanes);
        FOR_UP_TO (k, vectors, 2)
            p->terms[k] += r->logarithm ? y[k] : x[k] * y[k];
    }
    if (__builtin_expect(p->old_x != NULL, 1)) {
        load_some(x, r, p->old_x, i, vectors, lanes);
        load_some(y, r, p->old_y, i, vectors, lanes);
        FOR_UP_TO (k, vectors, 2)
            x[k] = vec_softmax_gradient(x[k], y[k], p->old_total, r->logarithm);
        store_some(p->out, r, x, i, vectors, lanes);
    }
}

KN_INLINE void gradient_rows(const kn_softmax_rows *given, bool logarithm, kilnn_type type) {
    kn_softmax_rows r = *given;
    r.from = r.to = kn_plain_coding(type);
    r.logarithm = logarithm;
    const int64_t whole = r.count & -PAIR;
    gradient_pass p = {0};
    for (int64_t line = 0; line <= r.lines; line++) {
        p.x = line < r.lines ? kn_element_at(r.x.data, type, line * r.x.pitch) : NULL;
        p.y = line < r.lines ? kn_element_at(r.grad.data, type, line * r.grad.pitch) : NULL;
        p.out = kn_element_at(r.out.data, type, kn_max(line - 1, 0) * r.out.pitch);
        vec total = vec_zero();
        for (int64_t i = 0; i < whole; total += p.terms[0] + p.terms[1]) {
            p.terms[0] = p.terms[1] = vec_zero();
            for (const int64_t end = kn_min(i + RUN * PAIR, whole); i < end; i += PAIR)
                take_gradients(&r, &p, i, 2, VEC_LANES);
        }
        p.terms[0] = total;
        KN_NO_UNROLL
        for (int64_t i = whole; i < r.count; i += VEC_LANES)
            take_gradients(&r, &p, i, 1, (int)kn_min(r.count - i, VEC_LANES));
        p.old_total = fold_lanes(vec_add, p.terms[0]);
        p.old_x = p.x;
        p.old_y = p.y;
    }
}

KN_INLINE void backward_in(const kn_softmax_rows *rows, kilnn_type type) {
    if (!rows->logarithm && !VEC_IS_PORTABLE && type != KILNN_F16)
        gradient_rows(rows, false, type);
    else
        gradient_rows(rows, rows->logarithm, type);
}

static void backward(const kn_softmax_rows *rows) {
    if (rows->from.type == KILNN_BF16)
        backward_in(rows, KILNN_BF16);
    else if (rows->from.type == KILNN_F16)
        backward_in(rows, KILNN_F16);
    else
        backward_in(rows, KILNN_F32);
}

KN_KERNELS(kn_softmax_kernels) = {VEC_IS_PORTABLE ? NULL : forward, backward};
