// Reading a row of one output's taps, and storing its result, for one vector of channels.
#ifndef KN_KERNELS_TAP_WINDOW_H
#define KN_KERNELS_TAP_WINDOW_H

#include "kernels/tap_values.h"
#include "simd/stream.h"

enum {
    ANY = 0, // in place of a constant count
    MOST_FIXED = 5,
    PREFETCH_BYTES = 2048
};

// One output. Where windows slide over adjacent pixels, it stands for a run of them.
typedef struct window {
    const kn_taps *taps, *end; // the second past the outputs that share a blend
    int64_t x, rows, count;
    int lanes; // elements in each vector
    char *dst;
    ivec place; // for routing
    factor factor;
    vec weights[MOST_FIXED];
} window;

KN_INLINE int lanes_for(body k, int64_t length) {
    const int whole = VEC_LANES * per_lane(k);
    return k.is_partial ? (int)kn_min(length, whole) : whole;
}

KN_INLINE bool is_flat(body k, const kn_pixel_line *l) {
    return k.method != KN_LOCATED && !routes(k) && l->src_stride == l->channels &&
           l->dst_stride == l->channels;
}

// Places count from a window's first tap, in lanes as wide as the elements.
KN_INLINE uvec splat_place(body k, int64_t place) {
    return per_lane(k) == 2 ? (uvec)((vec_u16){0} + (uint16_t)place) : (uvec){0} + (uint32_t)place;
}

// Where some taps lie, in src and in indices that are read.
typedef struct spot {
    const char *src, *indices;
} spot;

// Hidden from the optimiser, which would otherwise derive each address from the one before.
KN_INLINE spot moved(body k, spot from, int64_t elements) {
    from.src += elements * bytes_of(k);
    KN_OPAQUE(from.src);
    if (routes(k)) {
        from.indices += elements * index_bytes_of(k);
        KN_OPAQUE(from.indices);
    }
    return from;
}

KN_INLINE partial take_tap(body k, const kn_pixel_line *l, const window *w, spot row, int64_t t,
                           uvec row_place) {
    const int64_t along = t * l->tap_stride;
    uvec value = load(k, row.src + along * bytes_of(k), w->lanes);
    // Finding places takes so many instructions that too few loads would be in flight.
    if (k.method == KN_LOCATED && !k.is_careful && t > 0)
        vec_prefetch_l1((uintptr_t)(row.src + along * bytes_of(k)) + PREFETCH_BYTES);
    if (routes(k))
        return (partial){
            {value, (uvec)load_indices(row.indices, k.method == KN_ROUTED_WIDE, along, w->lanes)}};
    return one_tap(k, &l->meaning, value, row_place + splat_place(k, t * l->step));
}

KN_INLINE void add_tap(body k, const kn_pixel_line *l, const window *w, bool is_first,
                       partial *total, partial tap, vec weight) {
    if (routes(k))
        total->parts[0] = (uvec)vec_add_if_equal(is_first, (vec)total->parts[0], (vec)tap.parts[0],
                                                 (ivec)tap.parts[1], w->place);
    else
        add(k, &l->meaning, is_first, total, tap, weight);
}

KN_INLINE partial take_row(body k, const kn_pixel_line *l, const window *w, int fixed, spot row,
                           uvec place) {
    partial result = {0};
    vec probe = vec_zero(), before = probe;
    FOR_UP_TO (t, fixed == ANY ? 1 : fixed, MOST_FIXED) {
        const partial tap = take_tap(k, l, w, row, t, place);
        add_tap(k, l, w, t == 0, &result, tap, w->weights[t]);
        if (!has_probe(k))
            continue;
        // One operation probes two taps.
        if (t > 0 && t % 2 == 0)
            result.parts[2] = (uvec)vec_fma(before, (vec)tap.parts[0], probe);
        if (t % 2 == 0)
            probe = (vec)result.parts[2];
        before = (vec)tap.parts[0];
    }
    const int64_t end = fixed == ANY ? w->count : 0;
    KN_NO_UNROLL
    for (int64_t t = 1; t < end; t++)
        add_tap(k, l, w, false, &result, take_tap(k, l, w, row, t, place),
                vec_splat(w->taps->weights[t * l->weight_step]));
    return result;
}

KN_INLINE void load_weights(body k, const kn_pixel_line *l, window *w, int64_t first, int count) {
    FOR_UP_TO (t, k.method == KN_WEIGHTED ? count : 0, MOST_FIXED)
        w->weights[t] = vec_splat(w->taps->weights[(first + t) * l->weight_step]);
}

KN_INLINE bool blends(body k, int count) {
    return k.method == KN_WEIGHTED && count == 2;
}

KN_INLINE void store_found(body k, const kn_pixel_line *l, const window *w, int64_t channel,
                           uvec places) {
    const int64_t at = w->x * l->index_stride + channel;
    const int32_t first = w->rows ? (int32_t)w->taps->first + l->rows->place : -1;
    FOR_UP_TO (half, per_lane(k), 2) {
        const int lanes = (int)kn_min(w->lanes - half * VEC_LANES, VEC_LANES);
        const ivec some = per_lane(k) == 1
                              ? (ivec)places
                              : vec_load_bits((uint16_t *)&places + half * VEC_LANES, 2, VEC_LANES);
        if (lanes > 0)
            store_indices(l->indices, l->index_bytes, at + half * VEC_LANES, some + first, lanes);
    }
}

KN_INLINE bool can_stream(body k) {
    return !k.is_partial && !widens(k) && k.method != KN_LOCATED && VEC_LANES > 4;
}

// Sums are taken from `sums` if that is given.
KN_INLINE void finish(body k, const kn_pixel_line *l, const window *w, int64_t channel,
                      partial result, const vec *sums, vec *probe) {
    uvec value = result.parts[0];
    if (compares(k)) {
        value = largest_of(k, &l->meaning, result.parts);
    } else if (k.method != KN_COPIED) {
        vec all[4];
        FOR_UP_TO (i, per_lane(k), 4)
            all[i] = sums ? sums[i] : sum_of(k, result.parts, i);
        value = encode_sums(k, &l->meaning, all, (float)(w->rows * w->count), w->factor);
    }
    if (can_stream(k) && __builtin_expect(l->streams, false))
        vec_stream(w->dst, (vec)value);
    else
        store(k, w->dst, value, w->lanes);
    if (has_probe(k))
        *probe += (vec)result.parts[2];
    // Two bodies also serve where no places are wanted.
    if (k.method == KN_LOCATED && (l->indices || !(k.is_careful || k.type == KILNN_S32)))
        store_found(k, l, w, channel, result.parts[1]);
}

KN_INLINE window window_at(body k, const kn_pixel_line *l, int64_t x, int64_t length) {
    const kn_taps *taps = l->taps + x * l->period;
    window w = {taps,
                taps,
                x,
                taps->count ? l->row_count : 0,
                taps->count,
                .lanes = lanes_for(k, length),
                .dst = l->dst + x * l->dst_stride * bytes_of(k)};
    if (k.method == KN_AVERAGE)
        w.factor = factor_of(l->meaning.scale / (l->divisor * taps->divisor));
    return w;
}

#endif
