// Taps with vectors along a row of outputs. Several planes share the reading of the tables.
#include "kernels/tap_steps.h"

enum {
    PLANES = 4
};

KN_INLINE ivec load_ints(const int32_t *from) {
    ivec result;
    memcpy(&result, from, sizeof result);
    return result;
}

KN_INLINE vec_mask takes_a_tap(ivec lanes) {
    return vec_le(vec_zero(), vec_from_ints(lanes));
}

KN_INLINE vec load_piece(const kn_tap_block *b, const tap_line *line, const kn_piece *piece,
                         int64_t row, int plane) {
    const float *from =
        line->src + piece->offset + b->rows[row].offset + plane * b->src_strides.plane;
    return load_lanes(from, piece->count);
}

// The rows are summed first, so that each piece is permuted once for them all.
KN_INLINE void sum_piece(const kn_tap_block *b, const tap_line *line, const kn_piece *piece,
                         int planes, tap_result *sums) {
    vec columns[PLANES];
    FOR_EACH (p, planes)
        columns[p] = vec_splat(b->zero);
    for (int64_t row = 0; row < line->rows; row++) {
        vec weight = vec_splat(b->rows[row].weight);
        FOR_EACH (p, planes)
            columns[p] = vec_fma(load_piece(b, line, piece, row, p), weight, columns[p]);
    }
    for (const kn_pick *pick = piece->picks; pick < piece->picks_end; pick++) {
        ivec lanes = load_ints(pick->lanes);
        vec weights = vec_load(pick->weights);
        FOR_EACH (p, planes) {
            vec sum = vec_fma(vec_permute(columns[p], lanes), weights, sums[p].value);
            sums[p].value = vec_select(takes_a_tap(lanes), sum, sums[p].value);
        }
    }
}

// Takes rows [first, end) of a piece, which for places must be one row.
KN_INLINE void compare_piece(kn_tap_kind kind, const kn_tap_block *b, const tap_line *line,
                             const kn_piece *piece, int64_t first, int64_t end, int planes,
                             vec *probe, tap_result *best) {
    vec columns[PLANES];
    FOR_EACH (p, planes)
        columns[p] = load_piece(b, line, piece, first, p);
    for (int64_t row = first + 1; row < end; row++) {
        FOR_EACH (p, planes)
            columns[p] = vec_max_nan(load_piece(b, line, piece, row, p), columns[p]);
    }
    if (probe) {
        vec seen = vec_splat(-0.0F);
        FOR_EACH (p, planes)
            seen += columns[p];
        *probe += seen;
    }
    for (int64_t i = piece->picks_end - piece->picks - 1; i >= 0; i--) {
        const kn_pick *pick = &piece->picks[i];
        ivec lanes = load_ints(pick->lanes), places = load_ints(pick->places);
        if (kind == KN_TAP_ARGMAX)
            places += b->rows[first].place;
        FOR_EACH (p, planes) {
            const vec value = vec_permute(columns[p], lanes);
            const vec_mask takes = takes_a_tap(lanes);
            if (!probe) {
                best[p] = select_result(takes, take_larger(kind, best[p], value, places), best[p]);
                continue;
            }
            best[p].place = (ivec)vec_select(vec_both(takes, vec_not_lt(value, best[p].value)),
                                             (vec)places, (vec)best[p].place);
            best[p].value = vec_select(takes, vec_max(best[p].value, value), best[p].value);
        }
    }
}

KN_INLINE void take_vector(kn_tap_kind kind, const kn_tap_block *b, const tap_line *line,
                           const kn_pick_vector *vector, int planes, vec *probe,
                           tap_result *results) {
    if (kind == KN_TAP_ARGMAX) {
        for (int64_t row = line->rows - 1; row >= 0; row--)
            for (int64_t i = vector->pieces_end - vector->pieces - 1; i >= 0; i--)
                compare_piece(kind, b, line, &vector->pieces[i], row, row + 1, planes, probe,
                              results);
        return;
    }
    for (const kn_piece *piece = vector->pieces; piece < vector->pieces_end; piece++) {
        if (kind == KN_TAP_SUM)
            sum_piece(b, line, piece, planes, results);
        else if (line->rows)
            compare_piece(kind, b, line, piece, 0, line->rows, planes, probe, results);
    }
}

KN_INLINE void do_line(kn_tap_kind kind, const kn_tap_block *b, tap_line line, int planes,
                       vec *probe) {
    const int64_t length = b->size[KN_TAP_WIDTH] * b->channels;
    const kn_pick_vector *vector = b->vectors;
    for (int64_t x = 0; x < length; x += VEC_LANES, vector++) {
        tap_result results[PLANES];
        FOR_EACH (p, planes)
            results[p] = no_taps(kind, b);
        take_vector(kind, b, &line, vector, planes, probe, results);
        if (kind == KN_TAP_SUM && b->divides) {
            FOR_EACH (p, planes)
                results[p].value /= vec_load(vector->divisors) * line.divisor;
        }
        const int count = (int)kn_min(length - x, VEC_LANES);
        FOR_EACH (p, planes) {
            store_lanes(line.dst + p * b->dst_strides.plane + x, results[p].value, count);
            if (kind == KN_TAP_ARGMAX)
                store_indices(b->indices, b->index_bytes,
                              line.index_offset + p * b->index_strides.plane + x, results[p].place,
                              count);
        }
    }
}

KN_INLINE void do_block(kn_tap_kind kind, const kn_tap_block *b) {
    int64_t plane = 0;
    FOR_LINES (b, plane, PLANES, z, y) {
        vec probe = vec_zero();
        do_line(kind, b, start_line(kind, b, plane, z, y), PLANES, &probe);
        for (int p = 0; !is_sum(kind) && p < PLANES && isnan(vec_sum(probe)); p++)
            do_line(kind, b, start_line(kind, b, plane + p, z, y), 1, NULL);
    }
    FOR_LINES (b, plane, 1, z, y)
        do_line(kind, b, start_line(kind, b, plane, z, y), 1, NULL);
}

DEFINE_RUN(run_sum, KN_TAP_SUM)
DEFINE_RUN(run_max, KN_TAP_MAX)
DEFINE_RUN(run_argmax, KN_TAP_ARGMAX)

KN_KERNELS(kn_tap_picks) = {
    {[KN_TAP_SUM] = run_sum, [KN_TAP_MAX] = run_max, [KN_TAP_ARGMAX] = run_argmax}, VEC_LANES};
