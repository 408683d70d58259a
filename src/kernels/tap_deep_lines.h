// The same as tap_lines.h for large windows, which are read in the order of memory: a few taps at a
// time for many channels, whose results so far wait in the block's room.
#ifndef KN_KERNELS_TAP_DEEP_LINES_H
#define KN_KERNELS_TAP_DEEP_LINES_H

#include "kernels/tap_window.h"

enum {
    GROUP = 4,            // taps that are joined before they meet the rest
    TOGETHER = 4,         // vectors of channels in one step
    PIECE = 64,           // taps of a row, between which long sums may be emptied
    MOST_BYTE_TAPS = 257, // whose sum fits in 16 bits
    WIDE_PIXEL = 256      // bytes, from which taps compete for the same cache sets
};

typedef struct waiting {
    partial result;
    tap_total totals[];
} waiting;

// Some channels of one output.
typedef struct slice {
    int64_t start, end;
    int64_t steps; // since its sums were emptied
    bool has_totals;
} slice;

KN_INLINE int64_t waiting_bytes(body k) {
    return (int64_t)sizeof(waiting) + (compares(k) ? 0 : per_lane(k)) * (int64_t)sizeof(tap_total);
}

KN_INLINE waiting *waiting_after(body k, waiting *at, int vectors) {
    return (waiting *)((char *)at + vectors * waiting_bytes(k));
}

// The last vector starts at `channel`, or as far before it as it must.
#define FOR_WAITING(at, channel, k, w, s)                    \
    for (int64_t channel = (s)->start; (channel) < (s)->end; \
         (channel) += (w)->lanes, (at) = waiting_after(k, at, 1))

KN_INLINE void keep(body k, waiting *at, partial result) {
    FOR_UP_TO (i, parts_of(k), 3) {
        if (i == 0 || k.method != KN_LARGEST || k.type == KILNN_BF16 || (i == 2 && has_probe(k)))
            at->result.parts[i] = result.parts[i];
    }
}

// Several vectors at a time share the scalar work, which outweighs the rest only for f32.
KN_INLINE bool takes_several(body k) {
    return k.type == KILNN_F32 && k.method != KN_WEIGHTED && !k.is_partial;
}

// The hardware does not foresee this order, unless each tap has long runs.
KN_INLINE void fetch_ahead(body k, const kn_pixel_line *l, spot tap, int count) {
    const int64_t stride = l->tap_stride * bytes_of(k);
    const uintptr_t ahead =
        (uintptr_t)tap.src + (uintptr_t)kn_max(2 * GROUP * stride, 2 * PREFETCH_BYTES);
    FOR_UP_TO (t, count, GROUP)
        vec_prefetch_l1(ahead + (uintptr_t)(t * stride));
}

// Some taps of one row, from the channel at `start`.
typedef struct tap_range {
    int64_t start, first, end;
    vec weight;
} tap_range;

KN_INLINE void take_vectors(body k, const kn_pixel_line *l, window *w, tap_range taps, waiting *at,
                            int vectors) {
    partial results[TOGETHER];
    FOR_UP_TO (v, vectors, TOGETHER)
        results[v] = waiting_after(k, at, v)->result;
    int64_t t = taps.first;
    FOR_EACH (last, 2) {
        const int count = last ? 1 : GROUP;
        KN_NO_UNROLL
        for (; t + count <= taps.end; t += count) {
            load_weights(k, l, w, t, count);
            const spot first = moved(k, (spot){l->src, NULL}, taps.start + t * l->tap_stride);
            FOR_UP_TO (v, vectors, TOGETHER) {
                const spot tap = moved(k, first, v * w->lanes);
                if (l->fetches_ahead)
                    fetch_ahead(k, l, tap, count);
                add(k, &l->meaning, false, &results[v], take_row(k, l, w, count, tap, (uvec){0}),
                    taps.weight);
            }
        }
    }
    FOR_UP_TO (v, vectors, TOGETHER)
        keep(k, waiting_after(k, at, v), results[v]);
}

KN_INLINE void take_taps(body k, const kn_pixel_line *l, window *w, const slice *s, int64_t row,
                         int64_t first, int64_t end) {
    const int64_t start = w->taps->first * l->src_stride + l->rows[row].offset;
    tap_range taps = {start, first, end, vec_splat(l->rows[row].weight)};
    waiting *at = l->room;
    int64_t channel = s->start;
    if (takes_several(k)) {
        for (; channel + TOGETHER * w->lanes <= s->end; channel += TOGETHER * w->lanes) {
            taps.start = start + channel;
            take_vectors(k, l, w, taps, at, TOGETHER);
            at = waiting_after(k, at, TOGETHER);
        }
    }
    for (; channel < s->end; channel += w->lanes, at = waiting_after(k, at, 1)) {
        taps.start = start + kn_min(channel, s->end - w->lanes);
        take_vectors(k, l, w, taps, at, 1);
    }
}

KN_INLINE void empty_sums(body k, const kn_pixel_line *l, const window *w, slice *s) {
    waiting *at = l->room;
    FOR_WAITING(at, channel, k, w, s) {
        FOR_UP_TO (i, per_lane(k), 4)
            add_to_total(&at->totals[i], !s->has_totals, sum_of(k, at->result.parts, i));
        keep(k, at, nothing(k, &l->meaning, !w->rows));
    }
    *s = (slice){s->start, s->end, 0, true};
}

KN_INLINE void take_window(body k, const kn_pixel_line *l, window *w, slice *s) {
    const int64_t pitch = kn_abs(l->src_stride) * bytes_of(k);
    const int64_t chunk = pitch < WIDE_PIXEL                           ? PIECE
                          : pitch < 8 * WIDE_PIXEL || takes_several(k) ? 2 * GROUP
                                                                       : GROUP;
    const int64_t most_steps = per_lane(k) == 4 ? MOST_BYTE_TAPS / GROUP : KN_SHORT_SUM;
    for (int64_t row = 0; row < w->rows; row++) {
        for (int64_t first = 0; first < w->count; first += PIECE) {
            const int64_t count = kn_min(PIECE, w->count - first), end = first + count;
            const int64_t steps = count / GROUP + count % GROUP;
            if (!compares(k) && s->steps + steps > most_steps)
                empty_sums(k, l, w, s);
            s->steps += steps;
            for (int64_t t = first; t < end; t += chunk)
                take_taps(k, l, w, s, row, t, kn_min(t + chunk, end));
        }
    }
}

KN_INLINE void do_slice(body k, const kn_pixel_line *l, window *w, slice s, vec *probe) {
    waiting *at = l->room;
    FOR_WAITING(at, channel, k, w, &s)
    keep(k, at, nothing(k, &l->meaning, !w->rows));
    take_window(k, l, w, &s);
    at = l->room;
    FOR_WAITING(at, channel, k, w, &s) {
        vec sums[4];
        FOR_UP_TO (i, compares(k) ? 0 : per_lane(k), 4) {
            sums[i] = sum_of(k, at->result.parts, i);
            if (s.has_totals)
                sums[i] = add_to_total(&at->totals[i], false, sums[i]);
        }
        window part = *w;
        part.dst += kn_min(channel, s.end - w->lanes) * bytes_of(k);
        finish(k, l, &part, 0, at->result, sums, probe);
    }
}

KN_INLINE bool do_deep_line(body k, const kn_pixel_line *given) {
    kn_pixel_line l = *given;
    l.fetches_ahead &= !takes_several(k) || l.channels * bytes_of(k) < 4 * WIDE_PIXEL;
    const int64_t most = KN_TAP_ROOM / waiting_bytes(k) * VEC_LANES * per_lane(k);
    vec probe = vec_zero();
    for (int64_t x = 0, pixels; x < l.pixels; x += pixels) {
        const bool slides = is_flat(k, &l) && l.taps[x * l.period].slides;
        pixels = slides ? kn_min(l.taps[x * l.period].run, l.pixels - x) : 1;
        const int64_t length = pixels * l.channels;
        window w = window_at(k, &l, x, length);
        for (int64_t channel = 0; channel < length; channel += most)
            do_slice(k, &l, &w, (slice){channel, .end = kn_min(channel + most, length)}, &probe);
    }
    return has_probe(k) && isnan(vec_sum(probe));
}

#endif
