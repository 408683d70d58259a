#include "kernels/lrn.h"

#include "kernels/vecmath_elementary.h"

#include <float.h>
#include <math.h>

// A group of vectors goes through each stage together, since one alone is a long chain.
enum {
    GROUP = VEC_REGISTERS / 8
};

// Adjacent vectors of a row. All but `part` are constants where a body is inlined.
typedef struct group {
    int count;
    bool partial;
    vec_part part;
} group;

#define FOR_EACH(v, g) \
    KN_UNROLL          \
    for (int v = 0; v < (g).count; v++)

KN_INLINE vec load(group g, const float *from, int v) {
    return vec_load_if(g.partial, from + v * VEC_LANES, g.part);
}

KN_INLINE void store(group g, float *to, int v, vec value) {
    vec_store_if(g.partial, to + v * VEC_LANES, value, g.part);
}

// A frame has a margin, but the values that this `squares` are the caller's.
KN_INLINE void window(group g, bool squares, const float *from, int64_t taps, int64_t tap_step,
                      vec *sums) {
    g.partial &= squares;
    FOR_EACH (v, g)
        sums[v] = squares ? load(g, from, v) * load(g, from, v) : load(g, from, v);
    for (int64_t i = 1; i < taps; i++) {
        from += tap_step;
        FOR_EACH (v, g) {
            vec value = load(g, from, v);
            sums[v] = squares ? vec_fma(value, value, sums[v]) : sums[v] + value;
        }
    }
}

// base^(-3/4), for a base of at least FLT_MIN. Quartering the exponent gives base^(-1/4) to 3.4%,
// and a series in the remainder corrects its cube.
KN_INLINE void usual_powers(group g, const vec *bases, vec *powers) {
    static const float series[] = {1.00000005F,   -0.749998247F, 0.656190035F,
                                   -0.602125418F, 0.574859683F,  -0.505820022F};
    vec cubes[GROUP], remainders[GROUP];
    FOR_EACH (v, g) {
        vec root = (vec)(0x4f58cae5 - ((ivec)bases[v] >> 2)), square = root * root;
        remainders[v] = vec_fma(bases[v] * square, square, vec_splat(-1));
        cubes[v] = square * root;
    }
    FOR_EACH (v, g)
        powers[v] = vec_select(vec_eq(bases[v], vec_splat(INFINITY)), vec_zero(),
                               VEC_POLYNOMIAL(remainders[v], series) * cubes[v]);
}

static __attribute__((noinline)) vec any_power(vec base, float beta) {
    return vec_pow_uniform(base, vec_splat(-beta));
}

KN_INLINE void apply_group(kn_lrn_step step, bool is_usual, const kn_lrn_rows *r, int64_t i,
                           group g) {
    const float *x = r->x + i, *grad = r->grad + i;
    vec sums[GROUP], powers[GROUP];
    if (step == KN_LRN_SQUARE) {
        FOR_EACH (v, g)
            store(g, r->squares + i, v, load(g, x, v) * load(g, x, v));
        return;
    }
    window(g, step == KN_LRN_DIRECT, (step == KN_LRN_BACKWARD ? r->terms : r->squares) + i, r->taps,
           r->tap_step, sums);
    if (step == KN_LRN_BACKWARD) {
        FOR_EACH (v, g)
            store(g, r->out + i, v,
                  vec_fma(load(g, x, v) * (-2 * r->alpha * r->beta), sums[v], load(g, grad, v)));
        return;
    }
    FOR_EACH (v, g)
        sums[v] = vec_fma(sums[v], vec_splat(r->alpha), vec_splat(r->k));
    if (is_usual)
        usual_powers(g, sums, powers);
    FOR_EACH (v, g) {
        vec result = (is_usual ? powers[v] : any_power(sums[v], r->beta)) *
                     load(g, step == KN_LRN_TERMS ? grad : x, v);
        if (step == KN_LRN_TERMS)
            store(g, r->terms + i, v, result * (load(g, x, v) / sums[v]));
        store(g, r->out + i, v, result);
    }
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
        KN_UNROLL
        for (int halvings = 0; halvings < 3; halvings++) {
            const int count = GROUP >> halvings;
            for (; count && i + count * VEC_LANES <= r.count; i += count * VEC_LANES)
                apply_group(step, is_usual, &r, i, (group){count, false, part});
        }
        if (i < r.count)
            apply_group(step, is_usual, &r, i, (group){1, true, part});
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
    else if (step == KN_LRN_DIRECT)
        apply_rows(KN_LRN_DIRECT, true, rows);
    else if (step == KN_LRN_FORWARD)
        apply_rows(KN_LRN_FORWARD, true, rows);
    else
        apply_rows(KN_LRN_TERMS, true, rows);
}

static void sum_windows(float *frame, int64_t count, int64_t taps, int64_t tap_step) {
    const group g = {.count = GROUP};
    for (int64_t i = 0; i < count; i += GROUP * VEC_LANES) {
        vec sums[GROUP];
        window(g, false, frame + i, taps, tap_step, sums);
        FOR_EACH (v, g)
            store(g, frame + i, v, sums[v]);
    }
}

KN_KERNELS(kn_lrn_kernels) = {apply, sum_windows};
