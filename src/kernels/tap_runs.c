// Taps with vectors along the taps, for wide windows. A vector holds a whole number of pixels, so
// each lane stays with one channel, and the lanes are folded at the end.
#include "kernels/tap_steps.h"
#include "simd/level.h"

enum {
    PLANES = 4
};

typedef struct chunking {
    int channels, pixels; // in a vector
    ivec pixel_of_lane;
} chunking;

KN_INLINE void sum_run(const kn_tap_block *b, const chunking *c, const tap_line *line,
                       const kn_taps *taps, int planes, tap_result *sums) {
    tap_total totals[PLANES];
    uint64_t terms = 0;
    for (int64_t row = 0; row < line->rows; row++) {
        const float *from = line->src + b->rows[row].offset + taps->first * c->channels;
        for (int64_t t = 0; t < taps->count; t += c->pixels) {
            const int pixels = (int)kn_min(taps->count - t, c->pixels);
            vec weights = b->axes[KN_TAP_WIDTH].weight_step
                              ? vec_permute(load_lanes(taps->weights + t, pixels), c->pixel_of_lane)
                              : vec_splat(*taps->weights);
            weights *= b->rows[row].weight;
            FOR_EACH (p, planes) {
                const float *chunk = from + t * c->channels + p * b->src_strides.plane;
                sums[p].value =
                    vec_fma(load_lanes(chunk, pixels * c->channels), weights, sums[p].value);
            }
            count_term(&terms, totals, sums, planes);
        }
    }
    finish_totals(terms, totals, sums, planes);
}

KN_INLINE void compare_run(kn_tap_kind kind, const kn_tap_block *b, const chunking *c,
                           const tap_line *line, const kn_taps *taps, int planes,
                           tap_result *best) {
    for (int64_t row = line->rows - 1; row >= 0; row--) {
        const float *from = line->src + b->rows[row].offset + taps->first * c->channels;
        for (int64_t end = taps->count; end > 0; end -= c->pixels) {
            const int pixels = (int)kn_min(end, c->pixels);
            const int64_t t = end - pixels;
            vec_mask is_real = vec_lt(vec_from_ints(c->pixel_of_lane), vec_splat((float)pixels));
            ivec places = c->pixel_of_lane & (c->pixel_of_lane < pixels);
            if (kind == KN_TAP_ARGMAX)
                places += (int32_t)(b->rows[row].place + taps->first + t);
            FOR_EACH (p, planes) {
                const float *chunk = from + t * c->channels + p * b->src_strides.plane;
                vec values = load_lanes(chunk, pixels * c->channels);
                best[p] =
                    select_result(is_real, take_larger(kind, best[p], values, places), best[p]);
            }
        }
    }
}

// A lane that saw no tap has the place -1, which as an unsigned number loses every tie.
KN_INLINE tap_result fold_pair(kn_tap_kind kind, tap_result a, tap_result b) {
    if (is_sum(kind))
        return (tap_result){a.value + b.value, a.place};
    if (kind == KN_TAP_MAX)
        return take_larger(kind, a, b.value, b.place);
    ivec a_is_first = (a.place ^ INT32_MIN) < (b.place ^ INT32_MIN);
    vec_mask in_order = vec_lt(vec_from_ints(a_is_first), vec_zero());
    tap_result first = select_result(in_order, a, b);
    return take_larger(kind, select_result(in_order, b, a), first.value, first.place);
}

// Leaves the result of each channel in the first pixel.
KN_INLINE tap_result fold(kn_tap_kind kind, const chunking *c, tap_result all) {
    if (is_sum(kind) && c->channels == 1)
        return (tap_result){vec_splat(vec_sum(all.value)), all.place};
    for (int left = c->pixels; left > 1; left = (left + 1) / 2) {
        ivec lanes = vec_lane_numbers() + (left + 1) / 2 * c->channels;
        tap_result upper = {vec_permute(all.value, lanes),
                            (ivec)vec_permute((vec)all.place, lanes)};
        const int pairs = left / 2;
        all = select_result(vec_lt(vec_from_ints(c->pixel_of_lane), vec_splat((float)pairs)),
                            fold_pair(kind, all, upper), all);
    }
    return all;
}

KN_INLINE void do_line(kn_tap_kind kind, const kn_tap_block *b, const chunking *c, tap_line line,
                       int planes) {
    for (int64_t x = 0; x < b->size[KN_TAP_WIDTH]; x++) {
        const kn_taps *taps = &b->axes[KN_TAP_WIDTH].taps[b->start[KN_TAP_WIDTH] + x];
        tap_result results[PLANES];
        FOR_EACH (p, planes)
            results[p] = no_taps(kind, b);
        if (is_sum(kind))
            sum_run(b, c, &line, taps, planes, results);
        else
            compare_run(kind, b, c, &line, taps, planes, results);
        float *to = line.dst + x * b->dst_strides.axes[KN_TAP_WIDTH];
        int64_t at = line.index_offset + x * b->index_strides.axes[KN_TAP_WIDTH];
        FOR_EACH (p, planes) {
            tap_result result = fold(kind, c, results[p]);
            if (is_sum(kind) && b->divides)
                result.value /= line.divisor * taps->divisor;
            if (c->channels == 1)
                to[p * b->dst_strides.plane] = result.value[0];
            else
                store_lanes(to + p * b->dst_strides.plane, result.value, c->channels);
            if (kind == KN_TAP_ARGMAX)
                store_places(b, at + p * b->index_strides.plane, result.place, c->channels);
        }
    }
}

KN_INLINE void do_block(kn_tap_kind kind, const kn_tap_block *b) {
    const int channels = (int)b->channels;
    const chunking c = {channels, VEC_LANES / channels, vec_lane_numbers() / channels};
    const chunking single = {1, VEC_LANES, vec_lane_numbers()};
    int64_t plane = 0;
    if (channels == 1 && kind != KN_TAP_ARGMAX && !VEC_IS_PORTABLE) {
        FOR_LINES (b, plane, PLANES, z, y)
            do_line(kind, b, &single, start_line(kind, b, plane, z, y), PLANES);
    }
    FOR_LINES (b, plane, 1, z, y)
        do_line(kind, b, &c, start_line(kind, b, plane, z, y), 1);
}

// One function for each kind, since a compiler allocates registers badly in one that holds them
// all.
#define DEFINE_RUN(name, kind)                                              \
    static __attribute__((noinline)) void name(const kn_tap_block *block) { \
        const kn_tap_block copy = *block; /* which stores cannot change */  \
        do_block(kind, &copy);                                              \
    }

DEFINE_RUN(run_sum, KN_TAP_SUM)
DEFINE_RUN(run_max, KN_TAP_MAX)
DEFINE_RUN(run_argmax, KN_TAP_ARGMAX)

KN_KERNELS(kn_tap_runs) = {
    {[KN_TAP_SUM] = run_sum, [KN_TAP_MAX] = run_max, [KN_TAP_ARGMAX] = run_argmax}, VEC_LANES};
