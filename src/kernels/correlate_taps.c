#include "kernels/correlate_taps.h"

#include "kernels/correlate_terms.h"
#include "simd/level.h"

enum {
    MOST_TAP_ROWS = 5,
    MOST_TAP_COLUMNS = 8,
    MOST_STACK = 4,
    MOST_TAP_VECTORS = 2
};

// All but `lanes` and `part` are constants where a body is inlined.
typedef struct tap_tile {
    int rows, columns, shift, stack, vectors;
    bool prefetches, partial;
    kilnn_type type;
    int lanes; // for narrow types, in place of `part`
    vec_part part;
} tap_tile;

typedef vec tap_vectors[MOST_TAP_ROWS][MOST_TAP_COLUMNS];

typedef vec window_vectors[KN_MOST_FINE_ROWS][MOST_TAP_COLUMNS];

#define FOR_FINE_ROWS(r, tile) FOR_UP_TO (r, (tile).rows + (tile).stack - 1, KN_MOST_FINE_ROWS)

// A row in the padding is zeros with a step of 0. A stack has too many rows for a pointer each to
// move, so they share an offset, for which `step` is a mask.
typedef struct fine_rows {
    const void *data[KN_MOST_FINE_ROWS];
    int64_t step[KN_MOST_FINE_ROWS];
} fine_rows;

// One factor of s16 is not sign-extended, so that the high halves add nothing to a pair's product.
KN_INLINE vec load_pixel(tap_tile tile, const void *data, int64_t at, bool is_fine) {
    if (tile.type == KILNN_F32)
        return vec_load_if(tile.partial, (const float *)data + at, tile.part);
    if (tile.type == KILNN_S16 && is_fine)
        return (vec)vec_load_bits((const int16_t *)data + at, 2, tile.lanes);
    return load_term(tile.type, data, at, tile.lanes);
}

KN_INLINE vec add_product(tap_tile tile, vec a, vec b, vec sum) {
    return tile.type == KILNN_S16 ? (vec)vec_add_pairs((ivec)sum, (ivec)a, (ivec)b)
                                  : vec_fma(a, b, sum);
}

KN_INLINE void load_column(window_vectors window, int t, int v, tap_tile tile,
                           const fine_rows *fine, int64_t column, const kn_tap_block *b) {
    if (__builtin_expect((uint64_t)column < (uint64_t)b->end_column, true)) {
        FOR_FINE_ROWS (r, tile)
            window[r][t] = load_pixel(
                tile, fine->data[r],
                (tile.stack > 1 ? column * b->fine_step & fine->step[r] : column * fine->step[r]) +
                    v * VEC_LANES,
                true);
    } else {
        FOR_FINE_ROWS (r, tile)
            window[r][t] = vec_zero();
    }
}

KN_INLINE void prefetch_next(kn_tap_block *b, tap_tile tile) {
    const uintptr_t bytes = VEC_LANES * (uintptr_t)kn_type_bytes(tile.type);
    FOR_EACH (v, tile.vectors) {
        vec_prefetch_l2(b->next_coarse += bytes);
        for (int i = 0; i < (tile.stack > 1 ? 1 : b->fine_pace); i++)
            vec_prefetch_l2(b->next_fine += bytes);
    }
}

KN_INLINE fine_rows open_rows(tap_tile tile, const kn_tap_block *b, const kn_line *line,
                              int64_t channel) {
    static const float zeros[MOST_TAP_VECTORS * VEC_LANES];
    fine_rows fine;
    FOR_FINE_ROWS (r, tile) {
        const bool exists = line->fine[r] != KN_NO_ROW;
        fine.data[r] = exists ? kn_element_at(b->fine, tile.type, channel + line->fine[r])
                              : (const void *)zeros;
        fine.step[r] = exists ? tile.stack > 1 ? -1 : b->fine_step : 0;
    }
    return fine;
}

// Takes a pixel of the line's row l. The window moves on while that of the first is multiplied.
// `totals` are of the coarse pixels alone.
KN_INLINE void add_pixel(tap_vectors *sums, vec *totals, window_vectors *window, tap_tile tile,
                         kn_tap_block *b, const fine_rows *fine, int64_t column, int64_t at,
                         int l) {
    if (tile.prefetches && (tile.type == KILNN_F32 || b->fine_pace))
        prefetch_next(b, tile);
    vec coarse[MOST_TAP_VECTORS];
    FOR_UP_TO (v, tile.vectors, MOST_TAP_VECTORS) {
        coarse[v] = vec_held(load_pixel(tile, b->coarse, at + v * VEC_LANES, false));
        totals[v] = add_as(tile.type, totals[v], coarse[v]);
    }
    FOR_UP_TO (t, tile.columns, MOST_TAP_COLUMNS) {
        FOR_UP_TO (v, tile.vectors, MOST_TAP_VECTORS) {
            if (l == 0 && t >= tile.columns - tile.shift)
                load_column(window[v], t, v, tile, fine, column + t * b->dilation, b);
            else if (l == 0)
                FOR_FINE_ROWS (r, tile)
                    window[v][r][t] = window[v][r][t + tile.shift];
            FOR_UP_TO (r, tile.rows, MOST_TAP_ROWS)
                sums[v][r][t] = add_product(tile, window[v][l + r][t], coarse[v], sums[v][r][t]);
        }
    }
}

KN_INLINE void add_line(tap_vectors *sums, vec *totals, tap_tile tile, kn_tap_block *b,
                        const kn_line *line, int64_t channel) {
    const fine_rows fine = open_rows(tile, b, line, channel);
    window_vectors window[MOST_TAP_VECTORS];
    vec total[MOST_TAP_VECTORS] = {0};
    const int count = line->count;
    int64_t column = b->first_column, at = line->coarse + channel;
    FOR_UP_TO (t, tile.columns - tile.shift, MOST_TAP_COLUMNS)
        FOR_UP_TO (v, tile.vectors, MOST_TAP_VECTORS)
            load_column(window[v], t + tile.shift, v, tile, &fine, column + t * b->dilation, b);
    for (int64_t left = b->pixels; left > 0; left--, column += b->stride, at += b->coarse_step)
        FOR_UP_TO (l, tile.stack, MOST_STACK)
            if (l == 0 || l < count)
                add_pixel(sums, total, window, tile, b, &fine, column, at + l * b->coarse_row_step,
                          l);
    FOR_UP_TO (v, tile.vectors, MOST_TAP_VECTORS)
        totals[v] = add_as(tile.type, totals[v], total[v]);
}

KN_INLINE void store_sum(float *to, vec sum, bool adds, tap_tile tile) {
    vec_store_if(tile.partial, to,
                 adds ? add_as(tile.type, sum, vec_load_if(tile.partial, to, tile.part)) : sum,
                 tile.part);
}

KN_INLINE void add_tap_vector(kn_tap_block *b, tap_tile tile, int64_t channel) {
    tap_vectors sums[MOST_TAP_VECTORS];
    FOR_UP_TO (v, tile.vectors, MOST_TAP_VECTORS)
        FOR_UP_TO (r, tile.rows, MOST_TAP_ROWS)
            FOR_UP_TO (t, tile.columns, MOST_TAP_COLUMNS)
                sums[v][r][t] = vec_zero();
    vec total[MOST_TAP_VECTORS] = {0};
    for (const kn_line *line = b->lines; line < b->lines + b->line_count; line++)
        add_line(sums, total, tile, b, line, channel);
    FOR_UP_TO (v, tile.vectors, MOST_TAP_VECTORS) {
        if (b->coarse_sums)
            store_sum(b->coarse_sums + channel + v * VEC_LANES, total[v], b->adds, tile);
        FOR_UP_TO (r, tile.rows, MOST_TAP_ROWS)
            FOR_UP_TO (t, tile.columns, MOST_TAP_COLUMNS)
                if (r < b->rows && t < b->columns)
                    store_sum(b->sums + r * b->sum_steps[0] + t * b->sum_steps[1] + channel +
                                  v * VEC_LANES,
                              sums[v][r][t], b->adds, tile);
    }
}

KN_INLINE void add_whole_vectors(kn_tap_block *b, tap_tile tile, int64_t *channel) {
    for (; *channel + tile.vectors * VEC_LANES <= b->channels; *channel += tile.vectors * VEC_LANES)
        add_tap_vector(b, tile, *channel);
}

KN_INLINE void add_last_vectors(kn_tap_block *b, tap_tile tile, int64_t channel) {
    for (; channel < b->channels; channel += VEC_LANES) {
        tile.lanes = tile.partial ? (int)kn_min(b->channels - channel, VEC_LANES) : VEC_LANES;
        tile.part = vec_first(tile.lanes);
        add_tap_vector(b, tile, channel);
    }
}

KN_INLINE void add_f32_taps(const kn_tap_block *given, int rows, int columns, int shift,
                            int stack) {
    kn_tap_block block = *given;
    // Two vectors at a time halve the cost of starting a line, where the registers hold them.
    const bool pairs = stack == 1 && (shift < columns || columns == 2) &&
                       2 * rows * (2 * columns - shift) + 6 <= VEC_REGISTERS;
    tap_tile tile = {rows, columns, shift, stack, 1 + pairs, .type = KILNN_F32};
    int64_t channel = 0;
    if (!VEC_IS_PORTABLE && columns != 1 && block.fine_pace) {
        tile.prefetches = true;
        add_whole_vectors(&block, tile, &channel);
    } else if (pairs || !VEC_PARTS_ARE_FREE) {
        add_whole_vectors(&block, tile, &channel);
    }
    add_last_vectors(&block,
                     (tap_tile){rows, columns, shift, stack, 1, .partial = true, .type = KILNN_F32},
                     channel);
}

KN_INLINE void add_narrow_taps(const kn_tap_block *given, int rows, int columns, int shift,
                               int stack, kilnn_type type) {
    kn_tap_block block = *given;
    const bool is_float = type != KILNN_S16;
    add_last_vectors(&block,
                     (tap_tile){rows, columns, shift, stack, 1, is_float,
                                VEC_PARTS_ARE_FREE || !is_float, .type = type},
                     0);
}

// Narrow floats are read in place by the shapes for 3x3 kernels alone.
#define TYPES_FOR(columns, shift)                      \
    (KN_F32 | (columns != 3       ? 0                  \
               : shift == 3       ? KN_TYPE(KILNN_S16) \
               : !VEC_IS_PORTABLE ? KN_FLOATS          \
                                  : 0))

KN_INLINE void add_other_taps(const kn_tap_block *block, int rows, int columns, int shift,
                              int stack) {
    const unsigned types = TYPES_FOR(columns, shift);
    if (kn_is_in(KILNN_S16, types) && block->type == KILNN_S16)
        add_narrow_taps(block, rows, columns, shift, stack, KILNN_S16);
    else if (kn_is_in(KILNN_BF16, types) && block->type == KILNN_BF16)
        add_narrow_taps(block, rows, columns, shift, stack, KILNN_BF16);
    else if (kn_is_in(KILNN_F16, types) && block->type == KILNN_F16)
        add_narrow_taps(block, rows, columns, shift, stack, KILNN_F16);
}

#if VEC_REGISTERS >= 32
#define FOR_TAP_SHAPES(X) \
    X(3, 3, 3, 1)         \
    X(3, 3, 1, 4)         \
    X(3, 3, 2, 1) X(2, 5, 1, 1) X(2, 5, 2, 1) X(1, 8, 1, 1) X(5, 1, 1, 3) X(2, 2, 2, 1)
#else
#define FOR_TAP_SHAPES(X) \
    X(3, 3, 3, 1)         \
    X(1, 3, 1, 1) X(1, 3, 2, 1) X(1, 5, 1, 1) X(1, 5, 2, 1) X(1, 7, 1, 1) X(2, 2, 2, 1)
#endif
// f32 has functions of its own, which get better register allocation.
#define DEFINE_SHAPE(rows, columns, shift, stack)                                    \
    static void add_##rows##_##columns##_##shift(const kn_tap_block *block) {        \
        add_f32_taps(block, rows, columns, shift, stack);                            \
    }                                                                                \
    static void add_narrow_##rows##_##columns##_##shift(const kn_tap_block *block) { \
        add_other_taps(block, rows, columns, shift, stack);                          \
    }
#define NAME_SHAPE(rows, columns, shift, stack) \
    {rows,                                      \
     columns,                                   \
     shift,                                     \
     stack,                                     \
     TYPES_FOR(columns, shift),                 \
     add_##rows##_##columns##_##shift,          \
     add_narrow_##rows##_##columns##_##shift},

FOR_TAP_SHAPES(DEFINE_SHAPE)

KN_KERNELS(kn_correlate_taps) = {{FOR_TAP_SHAPES(NAME_SHAPE)}, VEC_PARTS_ARE_FREE ? 1 : VEC_LANES};
