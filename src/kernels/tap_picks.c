// Taps with vectors along a row of outputs. Several planes share the reading of the tables.
#include "kernels/tap_steps.h"
#include "simd/level.h"

enum {
    PLANES = 4,
    PROBES = 2
};

// What a loop is compiled for.
typedef struct variant {
    kn_tap_kind kind;
    int planes;
    bool is_wide;
    vec *probe; // null for maxima that look out for NaNs themselves
} variant;

typedef struct loaded {
    vec halves[2];
} loaded;

#define FOR_PLANES(p, v) FOR_UP_TO (p, (v).planes, PLANES)
#define FOR_HALVES(h, v) FOR_UP_TO (h, (v).is_wide ? 2 : 1, 2)

KN_INLINE ivec load_ints(const int32_t *from) {
    ivec result;
    memcpy(&result, from, sizeof result);
    return result;
}

KN_INLINE vec_mask takes_a_tap(ivec lanes) {
    return vec_le(vec_zero(), vec_from_ints(lanes));
}

KN_INLINE vec picked(variant v, loaded from, ivec lanes) {
    if (!v.is_wide)
        return vec_permute(from.halves[0], lanes);
#if VEC_LANES == 16
    return _mm512_permutex2var_ps(from.halves[0], (__m512i)lanes, from.halves[1]);
#else
    return vec_select(vec_lt(vec_from_ints(lanes), vec_splat(VEC_LANES)),
                      vec_permute(from.halves[0], lanes), vec_permute(from.halves[1], lanes));
#endif
}

KN_INLINE vec joined(variant v, vec column, vec value, float weight, bool is_first) {
    if (v.kind == KN_TAP_SUM)
        return is_first ? value * weight : vec_fma(value, vec_splat(weight), column);
    return is_first ? value : v.probe ? vec_max(value, column) : vec_max_nan(value, column);
}

KN_INLINE void join_row(variant v, const kn_tap_block *b, const float *src, const kn_piece *piece,
                        const kn_tap_row *row, bool is_first, loaded *columns) {
    const float *from = src + row->offset;
    FOR_PLANES(p, v) {
        KN_OPAQUE(from);
        loaded more = {{v.is_wide ? vec_load(from) : load_lanes(from, piece->count)}};
        if (v.is_wide)
            more.halves[1] = vec_load(from + (piece->count - VEC_LANES));
        if (v.probe && v.kind != KN_TAP_SUM) {
            FOR_HALVES(h, v)
            more.halves[h] = vec_held(more.halves[h]);
            vec *probe = &v.probe[p % PROBES];
            *probe = vec_fma(more.halves[0], v.is_wide ? more.halves[1] : vec_splat(0.5F), *probe);
        }
        FOR_HALVES(h, v)
        columns[p].halves[h] =
            joined(v, columns[p].halves[h], more.halves[h], row->weight, is_first);
        from += b->src_strides.plane;
    }
}

KN_INLINE tap_result take_pick(variant v, tap_result so_far, vec value, const kn_pick *pick,
                               vec_mask takes, ivec places) {
    if (v.kind == KN_TAP_SUM)
        return (tap_result){
            vec_select(takes, vec_fma(value, vec_load(pick->weights), so_far.value), so_far.value),
            places};
    if (!v.probe)
        return select_result(takes, take_larger(v.kind, so_far, value, places), so_far);
    return (tap_result){vec_select(takes, vec_max(value, so_far.value), so_far.value),
                        (ivec)vec_select(vec_both(takes, vec_not_lt(value, so_far.value)),
                                         (vec)places, (vec)so_far.place)};
}

// The rows are joined first, so that a piece is permuted once for them all. For places there must
// be just one.
KN_INLINE void take_piece(variant v, const kn_tap_block *b, const float *src, const kn_piece *piece,
                          const kn_tap_row *rows, const kn_tap_row *end, tap_result *results) {
    loaded columns[PLANES] = {0};
    join_row(v, b, src + piece->offset, piece, rows, true, columns);
    KN_NO_UNROLL
    for (const kn_tap_row *row = rows + 1; row != end; row++)
        join_row(v, b, src + piece->offset, piece, row, false, columns);
    const kn_pick *next = v.kind == KN_TAP_ARGMAX ? piece->picks_end : piece->picks;
    const kn_pick *const last = v.kind == KN_TAP_ARGMAX ? piece->picks : piece->picks_end;
    do {
        const kn_pick *pick = v.kind == KN_TAP_ARGMAX ? --next : next++;
        const ivec lanes = load_ints(pick->lanes);
        const ivec places = v.kind == KN_TAP_ARGMAX ? load_ints(pick->places) + rows->place : lanes;
        FOR_PLANES(p, v)
        results[p] = take_pick(v, results[p], picked(v, columns[p], lanes), pick,
                               takes_a_tap(lanes), places);
    } while (next != last);
}

KN_INLINE void take_vector(variant v, const kn_tap_block *b, const tap_line *line,
                           const kn_pick_vector *vector, tap_result *results) {
    if (v.kind == KN_TAP_ARGMAX) {
        for (const kn_tap_row *row = b->rows + line->rows; row != b->rows; row--)
            for (const kn_piece *piece = vector->pieces_end; piece != vector->pieces; piece--)
                take_piece(v, b, line->src, piece - 1, row - 1, row, results);
    } else if (line->rows) {
        for (const kn_piece *piece = vector->pieces; piece != vector->pieces_end; piece++)
            take_piece(v, b, line->src, piece, b->rows, b->rows + line->rows, results);
    }
}

// Writes the same to `copies` lines. A vector's spare lanes are overwritten by the next one.
KN_INLINE void do_line(variant v, const kn_tap_block *b, tap_line line, int64_t copies) {
    const int64_t length = b->size[KN_TAP_WIDTH] * b->channels;
    const kn_pick_vector *vector = b->vectors;
    for (int64_t x = 0; x < length; x += vector++->outputs) {
        tap_result results[PLANES];
        FOR_PLANES(p, v)
        results[p] = no_taps(v.kind, b);
        take_vector(v, b, &line, vector, results);
        if (v.kind == KN_TAP_SUM && b->divides) {
            FOR_PLANES(p, v)
            results[p].value /= vec_load(vector->divisors) * line.divisor;
        }
        const int count = (int)kn_min(length - x, VEC_LANES);
        int64_t copy = 0;
        do {
            float *to = line.dst + x + copy * b->dst_strides.axes[1];
            KN_OPAQUE(to);
            FOR_PLANES(p, v)
            store_lanes(to + p * b->dst_strides.plane, results[p].value, count);
        } while (v.kind == KN_TAP_SUM && ++copy < copies);
        FOR_UP_TO (p, v.kind == KN_TAP_ARGMAX ? v.planes : 0, PLANES)
            store_places(b, line.index_offset + p * b->index_strides.plane + x, results[p].place,
                         count);
    }
}

// Returns whether it may have met a NaN, which it did not look out for.
KN_INLINE bool do_planes(variant v, const kn_tap_block *block, int64_t plane) {
    const kn_tap_block copy = *block, *b = &copy; // stores cannot change it
    vec probes[PROBES] = {0};
    v.probe = v.planes > 1 ? probes : NULL;
    for (int64_t z = 0; z < b->size[0]; z++) {
        for (int64_t y = 0, copies; y < b->size[1]; y += copies) {
            copies = equal_lines(v.kind, b, y);
            do_line(v, b, start_line(v.kind, b, plane, z, y), copies);
        }
    }
    return v.probe && v.kind != KN_TAP_SUM && isnan(vec_sum(probes[0] + probes[PROBES - 1]));
}

typedef bool planes_function(const kn_tap_block *block, int64_t plane);

// The functions go by whether they take several planes, and by whether pieces are wide.
static void do_block(planes_function *const functions[2][2], const kn_tap_block *b) {
    for (int64_t first = 0; first < b->planes; first += PLANES) {
        const int64_t end = kn_min(first + PLANES, b->planes);
        planes_function *const several = functions[1][b->has_wide_pieces];
        if (several && end == first + PLANES && !several(b, first))
            continue;
        for (int64_t plane = first; plane < end; plane++)
            functions[0][b->has_wide_pieces](b, plane);
    }
}

#define DEFINE_PLANES(name, kind, planes, is_wide)                                   \
    __attribute__((unused)) static bool name(const kn_tap_block *b, int64_t plane) { \
        return do_planes((variant){kind, planes, is_wide, NULL}, b, plane);          \
    }
#define UNLESS_PORTABLE(name) (VEC_IS_PORTABLE ? NULL : (name))
#define DEFINE_KIND(name, kind)                                                       \
    DEFINE_PLANES(name##_one, kind, 1, false)                                         \
    DEFINE_PLANES(name##_one_wide, kind, 1, true)                                     \
    DEFINE_PLANES(name##_several, kind, PLANES, false)                                \
    DEFINE_PLANES(name##_several_wide, kind, PLANES, true)                            \
    static void name(const kn_tap_block *block) {                                     \
        static planes_function *const functions[2][2] = {                             \
            {name##_one, name##_one_wide},                                            \
            {UNLESS_PORTABLE(name##_several), UNLESS_PORTABLE(name##_several_wide)}}; \
        do_block(functions, block);                                                   \
    }

DEFINE_KIND(pick_sum, KN_TAP_SUM)
DEFINE_KIND(pick_max, KN_TAP_MAX)
DEFINE_KIND(pick_places, KN_TAP_ARGMAX)

KN_KERNELS(kn_tap_picks) = {
    {[KN_TAP_SUM] = pick_sum, [KN_TAP_MAX] = pick_max, [KN_TAP_ARGMAX] = pick_places}, VEC_LANES};
