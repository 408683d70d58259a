#include "kernels/correlate.h"

#include "simd/types.h"

enum {
    SUM_VECTORS = 4,
    SUM_RUN = 16,
    MOST_DOT_ROWS = 9,
    MOST_DOT_COLUMNS = 4,
    MOST_TAP_COLUMNS = 8,
    MOST_TAP_VECTORS = 2
};

KN_INLINE vec add_as(kilnn_type type, vec a, vec b) {
    return kn_is_in(type, KN_FLOATS) ? a + b : (vec)((uvec)a + (uvec)b);
}

KN_INLINE vec load_term(kilnn_type type, const void *data, int64_t at, int lanes) {
    const void *from = kn_element_at(data, type, at);
    return kn_is_in(type, KN_FLOATS) ? vec_load_as(type, from, lanes)
                                     : (vec)vec_load_integers(type, from, lanes);
}

// Rows are added in short runs, which keeps the sums accurate and the additions independent.
KN_INLINE void sum_columns(const kn_product *p, int64_t column, int vectors, int lanes,
                           kilnn_type type) {
    const int64_t step = p->b_step;
    vec sums[SUM_VECTORS], run[SUM_VECTORS];
    FOR_EACH (v, vectors)
        sums[v] = vec_zero();
    for (const kn_segment *s = p->segments, *end = s + p->segment_count; s < end; s++) {
        for (int64_t at = s->b + column, left = s->count; left > 0; left -= SUM_RUN) {
            FOR_EACH (v, vectors)
                run[v] = vec_zero();
            for (int64_t i = kn_min(left, SUM_RUN); i > 0; i--, at += step)
                FOR_EACH (v, vectors)
                    run[v] =
                        add_as(type, run[v], load_term(type, p->b_data, at + v * VEC_LANES, lanes));
            FOR_EACH (v, vectors)
                sums[v] = add_as(type, sums[v], run[v]);
        }
    }
    FOR_EACH (v, vectors) {
        const int64_t at = column + v * VEC_LANES;
        if (p->finish.addend)
            sums[v] = add_as(type, sums[v], vec_load_words(p->finish.addend + at, lanes));
        vec_store_words(p->c + at, sums[v], lanes);
    }
}

KN_INLINE void sum_rows_of(const kn_product *p, kilnn_type type) {
    int64_t column = 0;
    for (; column + SUM_VECTORS * VEC_LANES <= p->columns; column += SUM_VECTORS * VEC_LANES)
        sum_columns(p, column, SUM_VECTORS, VEC_LANES, type);
    for (; column < p->columns; column += VEC_LANES)
        sum_columns(p, column, 1, (int)kn_min(p->columns - column, VEC_LANES), type);
}

static void sum_rows(const kn_product *p, kilnn_type type) {
    if (type == KILNN_F32)
        sum_rows_of(p, KILNN_F32);
    else if (type == KILNN_BF16)
        sum_rows_of(p, KILNN_BF16);
    else if (type == KILNN_S16)
        sum_rows_of(p, KILNN_S16);
    else
        sum_rows_of(p, KILNN_S32);
}

// Words

KN_INLINE void pair_vector(uint32_t *words, const uint16_t *first, const uint16_t *second,
                           int64_t at, int lanes) {
    uvec word = (uvec)vec_load_bits(first + at, 2, lanes);
    if (second)
        word |= (uvec)vec_load_bits(second + at, 2, lanes) << 16;
    vec_store_words(words + at, (vec)word, VEC_LANES);
}

KN_INLINE void pair_row(uint32_t *words, const uint16_t *first, const uint16_t *second,
                        int64_t count) {
    int64_t at = 0;
    for (; at + VEC_LANES <= count; at += VEC_LANES)
        pair_vector(words, first, second, at, VEC_LANES);
    if (at < count)
        pair_vector(words, first, second, at, (int)(count - at));
}

static void pair_terms(const kn_product *p, bool of_b, int64_t offset, int64_t count,
                       uint32_t *words, int64_t pitch) {
    const uint16_t *data = of_b ? p->b_data : p->a_data, *waiting = NULL;
    const int64_t step = of_b ? p->b_step : p->a_step;
    for (const kn_segment *s = p->segments, *end = s + p->segment_count; s < end; s++) {
        int64_t at = offset + (of_b ? s->b : s->a);
        for (int64_t left = s->count; left > 0; left--, at += step) {
            if (waiting) {
                pair_row(words, waiting, data + at, count);
                words += pitch;
            }
            waiting = waiting ? NULL : data + at;
        }
    }
    if (waiting)
        pair_row(words, waiting, NULL, count);
}

// Dot products

typedef vec dot_sums[MOST_DOT_ROWS][MOST_DOT_COLUMNS];

KN_INLINE void dot_step(dot_sums sums, int rows, int columns, const float *const *a, int64_t at_a,
                        const float *b, int64_t b_step, bool partial, vec_part part) {
    vec from_b[MOST_DOT_COLUMNS];
    FOR_EACH (c, columns)
        from_b[c] = vec_held(vec_load_if(partial, b + c * b_step, part));
    FOR_EACH (r, rows) {
        vec from_a = vec_held(vec_load_if(partial, a[r] + at_a, part));
        FOR_EACH (c, columns)
            sums[r][c] = vec_fma(from_a, from_b[c], sums[r][c]);
    }
}

// Rows past the last repeat it, and are dropped.
KN_INLINE void dot_tile(const kn_product *p, int64_t row, int64_t column, int rows, int columns) {
    dot_sums sums;
    const float *a[MOST_DOT_ROWS];
    const int64_t b_step = p->b_step;
    FOR_EACH (r, rows) {
        a[r] = p->a + kn_row(p->a_rows, kn_min(row + r, p->rows - 1));
        FOR_EACH (c, columns)
            sums[r][c] = vec_zero();
    }
    for (const kn_segment *s = p->segments, *end = s + p->segment_count; s < end; s++) {
        const float *b = p->b + (column * b_step + s->b);
        int64_t at = s->a, left = s->count;
        for (; left >= VEC_LANES; left -= VEC_LANES, at += VEC_LANES, b += VEC_LANES)
            dot_step(sums, rows, columns, a, at, b, b_step, false, vec_first(0));
        if (left)
            dot_step(sums, rows, columns, a, at, b, b_step, true, vec_first((int)left));
    }
    float totals[MOST_DOT_ROWS][MOST_DOT_COLUMNS];
    FOR_EACH (r, rows)
        FOR_EACH (c, columns)
            totals[r][c] = vec_sum(sums[r][c]);
    for (int r = 0; r < kn_min(rows, p->rows - row); r++) {
        const int64_t at = kn_row(p->c_rows, row + r) + column;
        for (int c = 0; c < columns; c++)
            p->c[at + c] = totals[r][c] + (p->finish.addend ? p->finish.addend[at + c] : 0);
    }
}

// One function per tile size, each as tall as the registers allow.
#define DEFINE_DOT(columns)                                          \
    static void dot_##columns(const kn_product *p, int64_t column) { \
        enum {                                                       \
            FITTING = (VEC_REGISTERS - 1 - columns) / columns,       \
            ROWS = FITTING < MOST_DOT_ROWS ? FITTING : MOST_DOT_ROWS \
        };                                                           \
        for (int64_t row = 0; row < p->rows; row += ROWS)            \
            dot_tile(p, row, column, ROWS, columns);                 \
    }
DEFINE_DOT(1)
DEFINE_DOT(2)
DEFINE_DOT(3)
DEFINE_DOT(4)

static void dot_rows(const kn_product *p) {
    static void (*const by_width[])(const kn_product *, int64_t) = {dot_1, dot_2, dot_3, dot_4};
    const int64_t tiles = kn_ceil_div(p->columns, MOST_DOT_COLUMNS);
    for (int64_t tile = 0, column = 0; tile < tiles; tile++) {
        const int64_t end = kn_split(p->columns, tiles, tile + 1);
        by_width[end - column - 1](p, column);
        column = end;
    }
}

// Depthwise taps

// All but `part` are constants where a body is inlined.
typedef struct tap_tile {
    int rows, columns, shift, vectors;
    bool prefetches, partial;
    vec_part part;
} tap_tile;

typedef vec tap_vectors[KN_MOST_TAP_ROWS][MOST_TAP_COLUMNS];

// A row in the padding is zeros with a step of 0.
typedef struct fine_rows {
    const float *data[KN_MOST_TAP_ROWS];
    int64_t origin[KN_MOST_TAP_ROWS], step[KN_MOST_TAP_ROWS];
} fine_rows;

KN_INLINE void load_column(tap_vectors window, int t, int v, tap_tile tile, const fine_rows *fine,
                           int64_t column, int64_t end_column) {
    if (__builtin_expect((uint64_t)column < (uint64_t)end_column, true)) {
        FOR_UP_TO (r, tile.rows, KN_MOST_TAP_ROWS)
            window[r][t] = vec_load_if(tile.partial,
                                       fine->data[r] + (fine->origin[r] + column * fine->step[r]) +
                                           v * VEC_LANES,
                                       tile.part);
    } else {
        FOR_UP_TO (r, tile.rows, KN_MOST_TAP_ROWS)
            window[r][t] = vec_zero();
    }
}

KN_INLINE void prefetch_next(kn_tap_block *b, int vectors) {
    FOR_EACH (v, vectors) {
        vec_prefetch_l2(b->next_coarse += sizeof(vec));
        for (int i = 0; i < b->fine_pace; i++)
            vec_prefetch_l2(b->next_fine += sizeof(vec));
    }
}

// `totals` are of the coarse pixels alone.
KN_INLINE void add_line(tap_vectors *sums, vec *totals, tap_tile tile, kn_tap_block *b,
                        const kn_line *line, int64_t channel) {
    static const float zeros[MOST_TAP_VECTORS * VEC_LANES];
    fine_rows fine;
    FOR_UP_TO (r, tile.rows, KN_MOST_TAP_ROWS) {
        const bool exists = line->fine[r] != KN_NO_ROW;
        fine.data[r] = exists ? b->fine + channel : zeros;
        fine.origin[r] = exists ? line->fine[r] : 0;
        fine.step[r] = exists ? b->fine_step : 0;
    }
    const int kept = tile.columns - tile.shift;
    tap_vectors window[MOST_TAP_VECTORS];
    vec total[MOST_TAP_VECTORS] = {0};
    int64_t column = b->first_column, at = line->coarse + channel;
    FOR_UP_TO (t, kept, MOST_TAP_COLUMNS)
        FOR_UP_TO (v, tile.vectors, MOST_TAP_VECTORS)
            load_column(window[v], t + tile.shift, v, tile, &fine, column + t * b->dilation,
                        b->end_column);
    for (int64_t left = b->pixels; left > 0; left--, column += b->stride, at += b->coarse_step) {
        if (tile.prefetches)
            prefetch_next(b, tile.vectors);
        vec coarse[MOST_TAP_VECTORS];
        FOR_UP_TO (v, tile.vectors, MOST_TAP_VECTORS) {
            coarse[v] =
                vec_held(vec_load_if(tile.partial, b->coarse + at + v * VEC_LANES, tile.part));
            total[v] += coarse[v];
        }
        FOR_UP_TO (t, tile.columns, MOST_TAP_COLUMNS) {
            FOR_UP_TO (v, tile.vectors, MOST_TAP_VECTORS) {
                if (t >= kept)
                    load_column(window[v], t, v, tile, &fine, column + t * b->dilation,
                                b->end_column);
                else
                    FOR_UP_TO (r, tile.rows, KN_MOST_TAP_ROWS)
                        window[v][r][t] = window[v][r][t + tile.shift];
                FOR_UP_TO (r, tile.rows, KN_MOST_TAP_ROWS)
                    sums[v][r][t] = vec_fma(window[v][r][t], coarse[v], sums[v][r][t]);
            }
        }
    }
    FOR_UP_TO (v, tile.vectors, MOST_TAP_VECTORS)
        totals[v] += total[v];
}

KN_INLINE void store_sum(float *to, vec sum, bool adds, tap_tile tile) {
    vec_store_if(tile.partial, to, adds ? sum + vec_load_if(tile.partial, to, tile.part) : sum,
                 tile.part);
}

KN_INLINE void add_tap_vector(kn_tap_block *b, tap_tile tile, int64_t channel) {
    tap_vectors sums[MOST_TAP_VECTORS];
    FOR_UP_TO (v, tile.vectors, MOST_TAP_VECTORS)
        FOR_UP_TO (r, tile.rows, KN_MOST_TAP_ROWS)
            FOR_UP_TO (t, tile.columns, MOST_TAP_COLUMNS)
                sums[v][r][t] = vec_zero();
    vec total[MOST_TAP_VECTORS] = {0};
    for (const kn_line *line = b->lines; line < b->lines + b->line_count; line++)
        add_line(sums, total, tile, b, line, channel);
    FOR_UP_TO (v, tile.vectors, MOST_TAP_VECTORS) {
        if (b->coarse_sums)
            store_sum(b->coarse_sums + channel + v * VEC_LANES, total[v], b->adds, tile);
        FOR_UP_TO (r, tile.rows, KN_MOST_TAP_ROWS)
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

KN_INLINE void add_taps(const kn_tap_block *given, int rows, int columns, int shift) {
    kn_tap_block block = *given;
    // Two vectors at a time halve the cost of starting a line, where the registers hold them.
    const bool pairs = shift < columns && 2 * rows * (2 * columns - shift) + 6 <= VEC_REGISTERS;
    const vec_part none = vec_first(0);
    int64_t channel = 0;
    if (block.fine_pace)
        add_whole_vectors(&block, (tap_tile){rows, columns, shift, 1 + pairs, true, false, none},
                          &channel);
    else if (pairs || !VEC_PARTS_ARE_FREE)
        add_whole_vectors(&block, (tap_tile){rows, columns, shift, 1 + pairs, false, false, none},
                          &channel);
    for (; channel < block.channels; channel += VEC_LANES) {
        const vec_part part = vec_first((int)kn_min(block.channels - channel, VEC_LANES));
        add_tap_vector(&block, (tap_tile){rows, columns, shift, 1, false, true, part}, channel);
    }
}

#if VEC_REGISTERS >= 32
#define FOR_TAP_SHAPES(X) X(3, 3, 3) X(3, 3, 1) X(3, 3, 2) X(2, 5, 1) X(2, 5, 2) X(1, 8, 1)
#else
#define FOR_TAP_SHAPES(X) X(3, 3, 3) X(1, 3, 1) X(1, 3, 2) X(1, 5, 1) X(1, 5, 2) X(1, 7, 1)
#endif
#define DEFINE_SHAPE(rows, columns, shift)                                    \
    static void add_##rows##_##columns##_##shift(const kn_tap_block *block) { \
        add_taps(block, rows, columns, shift);                                \
    }
#define NAME_SHAPE(rows, columns, shift) {rows, columns, shift, add_##rows##_##columns##_##shift},

FOR_TAP_SHAPES(DEFINE_SHAPE)

KN_KERNELS(kn_correlate) = {sum_rows, pair_terms, dot_rows, {FOR_TAP_SHAPES(NAME_SHAPE)}};
