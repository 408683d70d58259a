#include "kernels/lrn.h"

#include "kernels/vecmath_elementary.h"
#include "simd/row_lanes.h"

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

#define FOR_VECTORS(v, g) FOR_UP_TO (v, (g).count, GROUP)

KN_INLINE vec load(group g, const float *from, int v) {
    return vec_load_if(g.partial, from + v * VEC_LANES, g.part);
}

KN_INLINE void store(group g, float *to, int v, vec value) {
    vec_store_if(g.partial, to + v * VEC_LANES, value, g.part);
}

// A frame has a margin, so its loads are whole.
KN_INLINE void sum_frame(group g, const float *from, int64_t taps, int64_t step, vec *sums) {
    FOR_VECTORS (v, g)
        sums[v] = vec_load(from + v * VEC_LANES);
    KN_NO_UNROLL
    for (int64_t tap = 1; tap < taps; tap++) {
        from += step;
        FOR_VECTORS (v, g)
            sums[v] += vec_load(from + v * VEC_LANES);
    }
}

KN_INLINE const float *first_tap(const kn_lrn_rows *r, kn_lrn_array array, int64_t i) {
    return r->data[array] + (i - r->before * r->tap_steps[array]);
}

KN_INLINE void sum_terms(group g, bool is_backward, const kn_lrn_rows *r, int64_t i, vec *sums) {
    const kn_lrn_array left = is_backward ? KN_LRN_GRAD : KN_LRN_SRC;
    const float *a = first_tap(r, left, i), *b = first_tap(r, KN_LRN_RATIO, i);
    FOR_VECTORS (v, g)
        sums[v] = load(g, a, v) * load(g, is_backward ? b : a, v);
    KN_NO_UNROLL
    for (int64_t tap = 1; tap < r->taps; tap++) {
        a += r->tap_steps[left];
        b += r->tap_steps[KN_LRN_RATIO];
        FOR_VECTORS (v, g) {
            const vec value = vec_held(load(g, a, v));
            sums[v] = vec_fma(value, is_backward ? load(g, b, v) : value, sums[v]);
        }
    }
}

#ifdef VEC_HAS_ROW_LANES
// Only a group's outer vectors can overhang.
KN_INLINE void sum_along(group g, const kn_lrn_rows *r, int64_t i, vec *sums) {
    const float *from = r->data[KN_LRN_SRC] + (i - r->before);
    ivec places = vec_lane_numbers() + (int32_t)(r->start + i - r->before);
    FOR_VECTORS (v, g)
        sums[v] = vec_zero();
    KN_NO_UNROLL
    for (const float *end = from + r->taps; from != end; from++, places += 1) {
        FOR_VECTORS (v, g) {
            const vec value = vec_held(vec_load_if(v == 0 || v == g.count - 1, from + v * VEC_LANES,
                                                   vec_inside(places + v * VEC_LANES, r->length)));
            sums[v] = vec_fma(value, value, sums[v]);
        }
    }
}
#endif

// base^(-3/4), for a base of at least FLT_MIN. Quartering the exponent gives base^(-1/4) to 3.4%,
// and a series in the remainder corrects its cube.
KN_INLINE void usual_powers(group g, const vec *bases, vec *powers) {
    static const float series[] = {1.00000005F,   -0.749998247F, 0.656190035F,
                                   -0.602125418F, 0.574859683F,  -0.505820022F};
    vec cubes[GROUP], remainders[GROUP];
    FOR_VECTORS (v, g) {
        const vec root = (vec)(0x4f58cae5 - ((ivec)bases[v] >> 2)), square = root * root;
        remainders[v] = vec_fma(bases[v] * square, square, vec_splat(-1));
        cubes[v] = square * root;
        powers[v] = vec_splat(series[5]);
    }
    // Holding each step stops gcc from putting the vectors' chains one after another.
    KN_UNROLL
    for (int term = 4; term >= 0; term--) {
        FOR_VECTORS (v, g)
            powers[v] = vec_held(vec_fma(powers[v], remainders[v], vec_splat(series[term])));
    }
    FOR_VECTORS (v, g)
        powers[v] =
            vec_select(vec_eq(bases[v], vec_splat(INFINITY)), vec_zero(), powers[v] * cubes[v]);
}

static __attribute__((noinline)) vec any_power(vec base, float beta) {
    return vec_pow_uniform(base, vec_splat(-beta));
}

// Constants where a body is inlined.
typedef struct variant {
    kn_lrn_step step;
    bool is_backward, is_usual;
} variant;

KN_INLINE void finish_forward(group g, bool is_usual, const kn_lrn_rows *r, int64_t i,
                              const vec *sums) {
    const float *src = r->data[KN_LRN_SRC] + i;
    vec bases[GROUP], powers[GROUP], results[GROUP];
    FOR_VECTORS (v, g)
        bases[v] = vec_fma(sums[v], vec_splat(r->alpha), vec_splat(r->k));
    if (is_usual)
        usual_powers(g, bases, powers);
    FOR_VECTORS (v, g) {
        if (!is_usual)
            powers[v] = any_power(bases[v], r->beta);
        results[v] = powers[v] * load(g, src, v);
        store(g, r->data[KN_LRN_OUT] + i, v, results[v]);
    }
    if (!r->saves)
        return;
    FOR_VECTORS (v, g) {
        store(g, r->data[KN_LRN_FACTOR] + i, v, powers[v]);
        store(g, r->data[KN_LRN_RATIO] + i, v, results[v] / bases[v]);
    }
}

KN_INLINE void finish_backward(group g, const kn_lrn_rows *r, int64_t i, vec *sums) {
    FOR_VECTORS (v, g)
        sums[v] =
            vec_fma(load(g, r->data[KN_LRN_SRC] + i, v) * (-2 * r->alpha * r->beta), sums[v],
                    load(g, r->data[KN_LRN_GRAD] + i, v) * load(g, r->data[KN_LRN_FACTOR] + i, v));
    FOR_VECTORS (v, g)
        store(g, r->data[KN_LRN_OUT] + i, v, sums[v]);
}

KN_INLINE void apply_group(variant kind, const kn_lrn_rows *r, int64_t i, group g) {
    vec sums[GROUP];
    if (kind.step == KN_LRN_FROM_FRAME)
        sum_frame(g, first_tap(r, KN_LRN_FRAME, i), r->taps, r->tap_steps[KN_LRN_FRAME], sums);
#ifdef VEC_HAS_ROW_LANES
    else if (kind.step == KN_LRN_ALONG)
        sum_along(g, r, i, sums);
#endif
    else
        sum_terms(g, kind.is_backward, r, i, sums);
    if (kind.step == KN_LRN_TO_FRAME) {
        FOR_VECTORS (v, g)
            store(g, r->data[KN_LRN_FRAME] + i, v, sums[v]);
    } else if (kind.is_backward) {
        finish_backward(g, r, i, sums);
    } else {
        // Filling the next tile's frame would otherwise do nothing but wait for memory.
        FOR_UP_TO (v, kind.step == KN_LRN_FROM_FRAME ? g.count : 0, GROUP)
            vec_prefetch_l2((uintptr_t)(r->data[KN_LRN_SRC] + i + v * VEC_LANES) +
                            (uintptr_t)r->ahead);
        finish_forward(g, kind.is_usual, r, i, sums);
    }
}

KN_INLINE void apply_rows(variant kind, const kn_lrn_rows *rows) {
    kn_lrn_rows r = *rows;
    const vec_part part = vec_first((int)(r.count % VEC_LANES));
    for (int64_t row = 0; row < r.rows; row++) {
        int64_t i = 0;
        KN_UNROLL
        for (int halvings = 0; halvings < 3; halvings++) {
            const int count = GROUP >> halvings;
            for (; count && i + count * VEC_LANES <= r.count; i += count * VEC_LANES) {
                KN_OPAQUE(i);
                apply_group(kind, &r, i, (group){count, false, part});
            }
        }
        if (i < r.count)
            apply_group(kind, &r, i, (group){1, true, part});
        KN_UNROLL
        for (int array = 0; array < KN_LRN_ARRAYS; array++)
            r.data[array] += r.row_steps[array];
    }
}

static bool is_usual(const kn_lrn_rows *r) {
    return r->beta == 0.75F && r->k >= FLT_MIN && r->alpha >= 0;
}

static bool goes_along(const kn_lrn_rows *constants, int64_t reach) {
    return VEC_LANES > 4 && !constants->is_backward && is_usual(constants) && reach <= VEC_LANES;
}

KN_INLINE void apply_step(kn_lrn_step step, const kn_lrn_rows *r) {
    if (r->is_backward)
        apply_rows((variant){step, true, false}, r);
    else if (step != KN_LRN_TO_FRAME && is_usual(r))
        apply_rows((variant){step, false, true}, r);
    else
        apply_rows((variant){step, false, false}, r);
}

static void apply(const kn_lrn_rows *rows) {
    if (rows->step == KN_LRN_DIRECT)
        apply_step(KN_LRN_DIRECT, rows);
    else if (VEC_LANES > 4 && rows->step == KN_LRN_ALONG)
        apply_rows((variant){KN_LRN_ALONG, false, true}, rows);
    else if (rows->step == KN_LRN_TO_FRAME)
        apply_step(KN_LRN_TO_FRAME, rows);
    else
        apply_step(KN_LRN_FROM_FRAME, rows);
}

static void sum_windows(float *frame, int64_t count, int64_t taps, int64_t tap_step) {
    const group g = {.count = GROUP};
    for (int64_t i = 0; i < count; i += GROUP * VEC_LANES) {
        vec sums[GROUP];
        sum_frame(g, frame + i, taps, tap_step, sums);
        FOR_VECTORS (v, g)
            store(g, frame + i, v, sums[v]);
    }
}

KN_KERNELS(kn_lrn_kernels) = {apply, sum_windows, goes_along};
