// A line of outputs for tap_pixels.c, a few vectors at a time in the order of memory. A pixel's
// last vector overlaps the one before, so only pixels that are shorter than a vector need partial
// ones.
#ifndef KN_KERNELS_TAP_LINES_H
#define KN_KERNELS_TAP_LINES_H

#include "kernels/tap_window.h"
#include "simd/level.h"

enum {
    MOST_VECTORS = 4
};

// Sets of counts.
enum {
    ONE = 1 << 1,
    TWO = 1 << 2,
    THREE = 1 << 3,
    FOUR = 1 << 4,
    FIVE = 1 << 5
};

// What a loop is compiled for: adjacent vectors, and windows of rows * count taps.
typedef struct shape {
    int vectors, rows, count;
} shape;

#define FOR_VECTORS(v, s) FOR_UP_TO (v, (s).vectors, MOST_VECTORS)

KN_INLINE spot vector_of(body k, spot first, int v) {
    const int64_t elements = v * VEC_LANES * per_lane(k);
    return (spot){first.src + elements * bytes_of(k),
                  routes(k) ? first.indices + elements * index_bytes_of(k) : NULL};
}

// A blend keeps its two columns apart, in results[0] and results[1].
KN_INLINE void add_row(body k, const kn_pixel_line *l, const window *w, shape s, spot at,
                       const kn_tap_row *row, bool is_first, partial results[2][MOST_VECTORS]) {
    const uvec place =
        splat_place(k, k.method == KN_LOCATED ? (int64_t)row->place - l->rows->place : 0);
    at = moved(k, at, row->offset);
    FOR_UP_TO (t, blends(k, s.count) ? 2 : 1, 2) {
        FOR_VECTORS (v, s)
            add(k, &l->meaning, is_first, &results[t][v],
                blends(k, s.count) ? take_tap(k, l, w, vector_of(k, at, v), t, place)
                                   : take_row(k, l, w, s.count, vector_of(k, at, v), place),
                vec_splat(row->weight));
    }
}

KN_INLINE void take_rows(body k, const kn_pixel_line *l, const window *w, shape s, spot at,
                         partial results[2][MOST_VECTORS]) {
    FOR_VECTORS (v, s)
        results[0][v] = results[1][v] = nothing(k, &l->meaning, !w->rows);
    FOR_UP_TO (r, s.rows, MOST_FIXED)
        add_row(k, l, w, s, at, l->rows + r, r == 0, results);
    if (s.rows != ANY || !w->rows)
        return;
    const kn_tap_row *row = l->rows, *const end = row + w->rows;
    KN_NO_UNROLL
    do
        add_row(k, l, w, s, at, row, false, results);
    while (++row != end);
}

// The sums of two columns serve all the outputs that lie between them.
KN_INLINE void blend(body k, const kn_pixel_line *l, window w, shape s,
                     partial columns[2][MOST_VECTORS]) {
    do {
        const vec near = vec_splat(w.taps->weights[0]);
        const vec far = vec_splat(w.taps->weights[l->weight_step]);
        FOR_VECTORS (v, s) {
            partial result = {0};
            add(k, &l->meaning, true, &result, columns[0][v], near);
            add(k, &l->meaning, false, &result, columns[1][v], far);
            window part = w;
            part.dst += v * w.lanes * bytes_of(k);
            finish(k, l, &part, 0, result, NULL, NULL);
        }
        w.dst += l->dst_stride * bytes_of(k);
    } while ((w.taps += l->period) != w.end);
}

KN_INLINE void do_vectors(body k, const kn_pixel_line *l, window w, shape s, spot first,
                          int64_t channel, vec *probe) {
    partial results[2][MOST_VECTORS];
    take_rows(k, l, &w, s, moved(k, first, channel), results);
    w.dst += channel * bytes_of(k);
    KN_OPAQUE(w.dst);
    if (blends(k, s.count)) {
        blend(k, l, w, s, results);
        return;
    }
    FOR_VECTORS (v, s) {
        finish(k, l, &w, channel + v * w.lanes, results[0][v], NULL, probe);
        w.dst += w.lanes * bytes_of(k);
    }
}

// Several vectors at a time share the scalar work, which outweighs the rest only for f32.
KN_INLINE int most_vectors(body k, shape s) {
    if (k.is_partial || s.count == ANY || k.method == KN_ROUTED_WIDE ||
        (k.type != KILNN_F32 && k.method != KN_COPIED && !routes(k)))
        return 1;
    if (k.method == KN_LOCATED || routes(k))
        return 2;
    if (k.method == KN_COPIED || k.method == KN_WEIGHTED)
        return s.count <= 2 ? MOST_VECTORS : 2;
    return s.rows == ANY && s.count > 2 ? MOST_VECTORS : 2;
}

KN_INLINE void do_window(body k, const kn_pixel_line *l, window w, shape s, int64_t length,
                         vec *probe) {
    const spot first = moved(k, (spot){l->src, l->indices}, w.taps->first * l->src_stride);
    if (!blends(k, s.count) && (s.count != ANY || w.count))
        load_weights(k, l, &w, 0, s.count == ANY ? 1 : s.count);
    w.place = (ivec){0} + (int32_t)(l->place + w.x * l->period);
    int64_t channel = 0;
    s.vectors = most_vectors(k, s);
    // Written so that a short pixel passes few tests.
    if (s.vectors > 1 && length >= 2 * w.lanes) {
        for (; s.vectors > 2 && channel <= length - s.vectors * w.lanes;
             channel += s.vectors * w.lanes)
            do_vectors(k, l, w, s, first, channel, probe);
        s.vectors = 2;
        if (channel <= length - 2 * w.lanes) {
            do
                do_vectors(k, l, w, s, first, channel, probe);
            while ((channel += 2 * w.lanes) <= length - 2 * w.lanes);
        }
        if (channel == length)
            return;
    }
    s.vectors = 1;
    do
        do_vectors(k, l, w, s, first, kn_min(channel, length - w.lanes), probe);
    while ((channel += w.lanes) < length);
}

KN_INLINE void do_run(body k, const kn_pixel_line *l, window w, shape s, int64_t pixels,
                      int64_t length, vec *probe) {
    const kn_taps *const end = w.taps + pixels * l->period;
    w.end = w.taps;
    do {
        int64_t outputs = 1;
        while ((w.end += l->period) != end && blends(k, s.count) && w.end->first == w.taps->first)
            outputs++;
        do_window(k, l, w, s, length, probe);
        w.x += outputs;
        w.dst += outputs * l->dst_stride * bytes_of(k);
    } while ((w.taps = w.end) != end);
}

// The counts of taps in a row that have code of their own, for windows with this many rows.
KN_INLINE unsigned fixed_counts(body k, int rows) {
    // For f32, whose loops would cost as much as its arithmetic, and for the rest.
    static const uint8_t quick[][4] = {
        [KN_LARGEST] = {TWO | THREE | FOUR | FIVE, TWO | THREE, TWO, TWO | THREE},
        [KN_LOCATED] = {TWO | THREE},
        [KN_AVERAGE] = {TWO | THREE | FOUR | FIVE, TWO | THREE, TWO, TWO | THREE},
        [KN_WEIGHTED] = {ONE | TWO | THREE | FOUR | FIVE, ONE | TWO, TWO, 0},
        [KN_ROUTED] = {ONE | TWO | THREE, ONE | TWO, ONE | TWO, TWO | THREE},
        [KN_ROUTED_WIDE] = {ONE | TWO}};
    static const uint8_t slow[][4] = {
        [KN_LARGEST] = {TWO | THREE, 0, TWO}, [KN_LOCATED] = {TWO},
        [KN_AVERAGE] = {TWO | THREE, 0, TWO}, [KN_WEIGHTED] = {TWO, 0, TWO},
        [KN_ROUTED] = {ONE | TWO, ONE | TWO}, [KN_ROUTED_WIDE] = {0}};
    if (k.method == KN_COPIED)
        return rows == 1 ? ONE : 0;
    // A blend adds in an order of its own, so every body must have it.
    if (VEC_IS_PORTABLE || k.is_careful || k.type == KILNN_S32 ||
        (k.type == KILNN_F16 && k.method != KN_WEIGHTED && (routes(k) || rows != ANY)) ||
        (k.is_partial && !VEC_PARTS_ARE_FREE))
        return k.method == KN_WEIGHTED && rows == ANY ? TWO : 0;
    const bool is_quick = k.type == KILNN_F32 || (k.type == KILNN_U8 && compares(k));
    if (!k.is_partial)
        return (k.type == KILNN_F32 ? quick : slow)[k.method][rows];
    if (rows == 1 && is_quick && (k.method == KN_LARGEST || k.method == KN_AVERAGE))
        return TWO | THREE | FOUR;
    if (rows == 1 && (k.method == KN_WEIGHTED || k.method == KN_ROUTED) && k.type == KILNN_F32)
        return ONE;
    return rows == ANY || (rows == 2 && is_quick && !routes(k)) ? slow[k.method][rows] : 0;
}

// Returns where it stopped: at the end, or at a window that needs a function for ANY rows.
KN_INLINE int64_t do_runs(body k, const kn_pixel_line *l, int rows, int64_t x, vec *probe) {
    while (x < l->pixels) {
        const int64_t pixels = kn_min(l->taps[x * l->period].run, l->pixels - x);
        const bool slides = is_flat(k, l) && l->taps[x * l->period].slides;
        const int64_t length = slides ? pixels * l->channels : l->channels;
        const int64_t windows = slides ? 1 : pixels;
        const window w = window_at(k, l, x, length);
        bool is_done = false;
        FOR_EACH (i, MOST_FIXED) {
            if (!is_done && (fixed_counts(k, rows) >> (i + 1) & 1) && w.count == i + 1) {
                do_run(k, l, w, (shape){1, rows, i + 1}, windows, length, probe);
                is_done = true;
            }
        }
        if (!is_done && rows != ANY)
            break;
        if (!is_done)
            do_run(k, l, w, (shape){1, ANY, ANY}, windows, length, probe);
        x += pixels;
    }
    return x;
}

// Returns whether the line must be done again with care.
KN_INLINE bool do_line(body k, const kn_pixel_line *given) {
    kn_pixel_line l = *given; // stores cannot change these
    vec probe = vec_zero();
    int64_t x = 0;
    FOR_EACH (i, 3) {
        if (fixed_counts(k, i + 1) && l.row_count == i + 1) {
            kn_tap_row rows[3];
            FOR_UP_TO (r, i + 1, 3)
                rows[r] = given->rows[r];
            l.rows = rows;
            x = do_runs(k, &l, i + 1, 0, &probe);
            l.rows = given->rows;
        }
    }
    if (k.method != KN_COPIED)
        do_runs(k, &l, ANY, x, &probe);
    return has_probe(k) && isnan(vec_sum(probe));
}

#endif
