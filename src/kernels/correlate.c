#include "kernels/correlate.h"

#include "kernels/correlate_terms.h"

enum {
    SUM_VECTORS = 4,
    SUM_RUN = 16,
    MOST_DOT_ROWS = 9,
    MOST_DOT_COLUMNS = 4
};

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
    const bool is_common = type == KILNN_F32 || type == KILNN_BF16;
    for (; is_common && column + SUM_VECTORS * VEC_LANES <= p->columns;
         column += SUM_VECTORS * VEC_LANES)
        sum_columns(p, column, SUM_VECTORS, VEC_LANES, type);
    for (; column < p->columns; column += VEC_LANES)
        sum_columns(p, column, 1, (int)kn_min(p->columns - column, VEC_LANES), type);
}

static void sum_rows(const kn_product *p, kilnn_type type) {
    if (type == KILNN_F32)
        sum_rows_of(p, KILNN_F32);
    else if (type == KILNN_BF16)
        sum_rows_of(p, KILNN_BF16);
    else if (type == KILNN_F16)
        sum_rows_of(p, KILNN_F16);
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

// Groups

static void spread(const kn_group_copies *given) {
    const kn_group_copies s = *given;
    const int64_t step = kn_spread_groups(VEC_LANES, s.apart, s.copies);
    const int64_t steps = (s.groups - 1) / step, last = s.groups - steps * step;
    const vec halves = vec_from_ints(vec_lane_numbers()) + 0.5F;
    const ivec places = __builtin_convertvector(halves / (float)s.copies, ivec) * s.apart;
    const vec_part part = vec_first((int)(step - 1) * s.apart + 1);
    const vec_part last_part = vec_first((int)(last - 1) * s.apart + 1);
    for (int64_t i = 0; i < s.pixels; i++) {
        const float *from = s.from + i * s.from_step;
        float *to = s.to + i * s.to_step;
        for (int64_t left = steps; left > 0; left--, from += step * s.apart, to += step * s.copies)
            vec_store(to, vec_permute(vec_load_part(from, part), places));
        vec_store(to, vec_permute(vec_load_part(from, last_part), places));
    }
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

static __attribute__((noinline)) void store_totals(const kn_product *p, int64_t row, int64_t column,
                                                   int rows, int columns, const float *totals) {
    for (int r = 0; r < kn_min(rows, p->rows - row); r++) {
        const int64_t at = kn_row(p->c_rows, row + r) + column;
        for (int c = 0; c < MOST_DOT_COLUMNS && c < columns; c++)
            p->c[at + c] = totals[r * MOST_DOT_COLUMNS + c] +
                           (p->finish.addend ? p->finish.addend[at + c] : 0);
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
    float totals[MOST_DOT_ROWS * MOST_DOT_COLUMNS];
    FOR_EACH (r, rows)
        FOR_EACH (c, columns)
            totals[r * MOST_DOT_COLUMNS + c] = vec_sum(sums[r][c]);
    store_totals(p, row, column, rows, columns, totals);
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

KN_KERNELS(kn_correlate) = {sum_rows, pair_terms, dot_rows, spread};
