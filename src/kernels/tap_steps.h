// The steps that the kernels of taps.h share.
#ifndef KN_KERNELS_TAP_STEPS_H
#define KN_KERNELS_TAP_STEPS_H

#include "kernels/tap_rows.h"
#include "simd/vec.h"

#include <math.h>

KN_INLINE bool is_sum(kn_tap_kind kind) {
    return kind != KN_TAP_MAX && kind != KN_TAP_ARGMAX;
}

KN_INLINE tap_line start_line(kn_tap_kind kind, const kn_tap_block *b, int64_t plane, int64_t z,
                              int64_t y) {
    tap_line line = list_rows(kind, b, plane, z, y);
    line.src = b->src + plane * b->src_strides.plane;
    line.dst = b->dst + plane * b->dst_strides.plane + line_offset(&b->dst_strides, z, y);
    return line;
}

typedef struct tap_result {
    vec value;
    ivec place;
} tap_result;

KN_INLINE tap_result no_taps(kn_tap_kind kind, const kn_tap_block *b) {
    return (tap_result){vec_splat(is_sum(kind) ? b->zero : -INFINITY), (ivec){0} - 1};
}

// The kernels first work in haste, as if there were no NaN, and mix all they read into a probe. If
// that shows a NaN, they do the work again with this, which takes twice as long.
//
// Maxima take their taps last first, so that a tie goes to the newcomer, as even -inf must, and a
// NaN keeps its place. The running maximum waits for no comparison, since those are slow.
KN_INLINE tap_result take_larger(kn_tap_kind kind, tap_result best, vec value, ivec place) {
    vec_mask takes = vec_both(vec_eq(best.value, best.value), vec_not_lt(value, best.value));
    if (kind == KN_TAP_ARGMAX)
        best.place = (ivec)vec_select(takes, (vec)place, (vec)best.place);
    return (tap_result){vec_max_nan(value, best.value), best.place};
}

KN_INLINE tap_result select_result(vec_mask mask, tap_result if_set, tap_result if_clear) {
    return (tap_result){vec_select(mask, if_set.value, if_clear.value),
                        (ivec)vec_select(mask, (vec)if_set.place, (vec)if_clear.place)};
}

// A long sum moves into one of these every KN_SHORT_SUM terms.
typedef struct tap_total {
    double lanes __attribute__((vector_size(2 * sizeof(vec)), aligned(sizeof(vec))));
} tap_total;

// Returns the new total.
static __attribute__((noinline, unused)) vec add_to_total(tap_total *total, bool is_first,
                                                          vec sum) {
    tap_total more = {__builtin_convertvector(sum, __typeof__(total->lanes))};
    if (!is_first)
        more.lanes += total->lanes;
    *total = more;
    return __builtin_convertvector(more.lanes, vec);
}

// Counts a term of each sum, and empties them into their totals when that is due.
KN_INLINE void count_term(uint64_t *terms, tap_total *totals, tap_result *sums, int count) {
    if (__builtin_expect(++*terms % KN_SHORT_SUM != 0, true))
        return;
    FOR_EACH (i, count) {
        add_to_total(&totals[i], *terms == KN_SHORT_SUM, sums[i].value);
        sums[i].value = vec_zero();
    }
}

KN_INLINE void finish_totals(uint64_t terms, tap_total *totals, tap_result *sums, int count) {
    if (__builtin_expect(terms < KN_SHORT_SUM, true))
        return;
    FOR_EACH (i, count)
        sums[i].value = add_to_total(&totals[i], false, sums[i].value);
}

KN_INLINE vec load_lanes(const float *from, int count) {
    // Four lanes have no masked loads, and their stand-in is long.
    if (VEC_LANES == 4 && count < VEC_LANES)
        return vec_gather(from, 1, count);
    return vec_load_if(!__builtin_constant_p(count) ? VEC_LANES > 4 : count < VEC_LANES, from,
                       vec_first(count));
}

KN_INLINE void store_lanes(float *to, vec value, int count) {
    vec_store_if(count < VEC_LANES, to, value, vec_first(count));
}

// The low halves, if they have 64 bits.
KN_INLINE ivec load_indices(const char *indices, bool are_wide, int64_t offset, int count) {
    const float *words = (const float *)indices;
    return (ivec)(!are_wide ? load_lanes(words + offset, count)
                            : vec_load_nearby(words + 2 * offset, 2, count));
}

KN_INLINE void store_indices(char *indices, int bytes, int64_t offset, ivec places, int count) {
    float *words = (float *)indices;
    if (bytes == 4) {
        store_lanes(words + offset, (vec)places, count);
        return;
    }
    const ivec lanes = vec_lane_numbers();
    for (int first = 0; first < count; first += VEC_LANES / 2) {
        // Each place twice, of which the second becomes its sign.
        ivec pairs = (ivec)vec_permute((vec)places, (lanes >> 1) + first) >> (lanes & 1) * 31;
        store_lanes(words + 2 * (offset + first), (vec)pairs,
                    (int)kn_min(2 * (count - first), VEC_LANES));
    }
}

// Out of line, since it is long and follows much other work.
static __attribute__((noinline, unused)) void store_places(const kn_tap_block *b, int64_t offset,
                                                           ivec places, int count) {
    store_indices(b->indices, b->index_bytes, offset, places, count);
}

#endif
