// The maps of a tile, for any type of element. See norm_places.h.
#ifndef KN_KERNELS_NORM_MAPS_H
#define KN_KERNELS_NORM_MAPS_H

#include "kernels/norm_places.h"

enum {
    MAPPED_ROWS = 2
};

typedef enum map_kind {
    BY_CHANNEL,  // normalize, with nothing optional
    BY_POSITION, // with scale and shift alone
    FINISHED,    // with anything
    BACKPROPAGATE,
    GATE
} map_kind;

// Those of one row, which stores cannot change.
typedef struct row_values {
    vec centre, gain, offset, slope;
} row_values;

KN_INLINE vec mapped(map_kind kind, bool by_row, const kn_norm_tile *t, const row_values *row,
                     place at) {
    vec x = load(t->x, at);
    if (kind == GATE)
        return vec_select(vec_le(x, vec_zero()), vec_zero(), load(t->grad, at));
    x -= by_row ? row->centre : load_columns(t->centre, at);
    vec gain = by_row ? row->gain : load_columns(t->gain, at);
    vec offset = by_row ? row->offset : load_columns(t->offset, at);
    if (kind == BACKPROPAGATE) {
        vec slope = by_row ? row->slope : load_columns(t->slope, at), grad = load(t->grad, at);
        if (t->scale)
            grad *= coefficient(t->scale, !by_row, at);
        return vec_fma(grad, gain, vec_fma(x, slope, offset));
    }
    vec y = vec_fma(x, gain, offset);
    if (kind == BY_CHANNEL)
        return y;
    if (kind == BY_POSITION)
        return vec_fma(y, coefficient(t->scale, !by_row, at), coefficient(t->shift, !by_row, at));
    if (t->scale || t->shift)
        y = vec_fma(y, t->scale ? coefficient(t->scale, !by_row, at) : vec_splat(1),
                    t->shift ? coefficient(t->shift, !by_row, at) : vec_zero());
    if (t->finish.addend)
        y += load((kn_sheet){(void *)t->finish.addend_data, t->out.step}, at);
    return vec_clamp(y, vec_splat(t->finish.low), vec_splat(t->finish.high));
}

// Loads come before stores, so that the rows share those of their columns' coefficients.
KN_INLINE void map_vectors(map_kind kind, bool by_row, const kn_norm_tile *t,
                           const row_values *values, int rows, place at) {
    vec results[MAPPED_ROWS];
    KN_UNROLL
    for (int r = 0; r < rows; r++)
        results[r] = mapped(kind, by_row, t, &values[r], moved(at, r, 0));
    KN_UNROLL
    for (int r = 0; r < rows; r++)
        store_elements(at.partial, element_at(t->out, at.row + r, at.column), results[r], at.lanes);
}

KN_INLINE void map_band(map_kind kind, bool by_row, const kn_norm_tile *t, int64_t row, int rows) {
    row_values values[MAPPED_ROWS] = {0};
    KN_UNROLL
    for (int r = 0; r < rows; r++)
        if (by_row)
            values[r] = (row_values){vec_splat(t->centre[row + r]), vec_splat(t->gain[row + r]),
                                     vec_splat(t->offset[row + r]),
                                     vec_splat(kind == BACKPROPAGATE ? t->slope[row + r] : 0)};
    int64_t i = 0;
    for (; i + VEC_LANES <= t->columns; i += VEC_LANES)
        map_vectors(kind, by_row, t, values, rows, whole(row, i));
    if (i < t->columns)
        map_vectors(kind, by_row, t, values, rows, row_end(t, row, i));
}

KN_INLINE void map_rows(map_kind kind, bool by_row, const kn_norm_tile *tile) {
    const kn_norm_tile t = *tile;
    int64_t row = 0;
    // With three tensors to stream, keeping to memory's order beats sharing coefficients.
    const bool pairs_rows = kind != FINISHED && (kind != BACKPROPAGATE || by_row);
    for (; pairs_rows && row + MAPPED_ROWS <= t.rows; row += MAPPED_ROWS)
        map_band(kind, by_row, &t, row, MAPPED_ROWS);
    for (; row < t.rows; row++)
        map_band(kind, by_row, &t, row, 1);
}

KN_INLINE void map_tile(map_kind kind, const kn_norm_tile *t) {
    if (t->channels_are_rows)
        map_rows(kind, true, t);
    else
        map_rows(kind, false, t);
}

static void normalize(const kn_norm_tile *t) {
    if (t->finish.addend || t->finish.clamps || !t->scale != !t->shift)
        map_tile(FINISHED, t);
    else if (t->scale)
        map_tile(BY_POSITION, t);
    else
        map_tile(BY_CHANNEL, t);
}

static void backpropagate(const kn_norm_tile *t) {
    map_tile(BACKPROPAGATE, t);
}

static void gate(const kn_norm_tile *t) {
    map_rows(GATE, false, t);
}

#endif
