#include "kernels/gemm.h"

#include "kernels/finish.h"

typedef float a_element;
typedef float b_word;
#define PADS_COLUMNS 0
#define IS_COMPACT VEC_IS_PORTABLE

KN_INLINE vec splat_term(const a_element *a) {
    return vec_splat(*a);
}

KN_INLINE vec load_terms(tile_shape shape, const b_word *b, int v) {
    return tile_load(shape, b, v);
}

KN_INLINE vec add_products(vec sums, vec a, vec b) {
    return vec_fma(a, b, sums);
}

KN_INLINE void end_tile(const kn_product *p, int64_t row, int64_t column, tile_shape shape,
                        tile_sums sums) {
    finish_tile(p, row, column, shape, sums);
}

#include "kernels/gemm_tiles.h"

KN_INLINE void multiply_split_tile(const kn_product *p, int64_t column, int vectors) {
    const int64_t lanes = kn_min(p->columns - column - (vectors - 1) * VEC_LANES, VEC_LANES);
    const tile_shape shape = {1, vectors, true, vec_first((int)lanes)};
    const int parts = SUMS_IN_FLIGHT / vectors;
    const int64_t a_step = p->a_step, b_step = p->b_step, count = p->segments->count;
    const float *a = p->a + kn_row(p->a_rows, 0) + p->segments->a,
                *b = p->b + p->segments->b + column;
    const uintptr_t ahead = (uintptr_t)p->b_ahead * sizeof(float);
    tile_sums sums;
    first_sums(p, 0, column, shape, sums);
    FOR_UP_TO (i, parts - 1, MAX_TILE_ROWS - 1)
        FOR_VECTORS (v, shape)
            sums[i + 1][v] = vec_zero();
    int64_t t = 0, at_b = 0;
    for (; t + parts <= count; t += parts) {
        KN_OPAQUE(t);
        FOR_UP_TO (i, parts, MAX_TILE_ROWS) {
            if (ahead)
                prefetch_lines((uintptr_t)(b + at_b) + ahead, shape);
            FOR_VECTORS (v, shape)
                sums[i][v] = vec_fma(vec_splat(a[(t + i) * a_step]), tile_load(shape, b + at_b, v),
                                     sums[i][v]);
            at_b += b_step;
            KN_OPAQUE(at_b);
        }
    }
    KN_NO_UNROLL
    for (; t < count; t++, at_b += b_step)
        FOR_VECTORS (v, shape)
            sums[0][v] =
                vec_fma(vec_splat(a[t * a_step]), tile_load(shape, b + at_b, v), sums[0][v]);
    FOR_UP_TO (i, parts - 1, MAX_TILE_ROWS - 1)
        FOR_VECTORS (v, shape)
            sums[0][v] += sums[i + 1][v];
    finish_tile(p, 0, column, shape, sums);
}

static void multiply_split_row(const kn_product *p) {
    for (int64_t column = 0; column < p->columns; column += MAX_TILE_VECTORS * VEC_LANES) {
        const int64_t vectors =
            kn_min(kn_ceil_div(p->columns - column, VEC_LANES), MAX_TILE_VECTORS);
        if (vectors == 1)
            multiply_split_tile(p, column, 1);
        else if (vectors == 2)
            multiply_split_tile(p, column, 2);
        else if (vectors == 3)
            multiply_split_tile(p, column, 3);
        else
            multiply_split_tile(p, column, MAX_TILE_VECTORS);
    }
    kn_activate(p, (kn_area){0, 1, 0, p->columns});
}

static double spin(int64_t rounds, float *sink) {
    enum {
        CHAINS = WIDE_ROWS * WIDE_VECTORS
    };
    vec sums[CHAINS], factor = vec_splat(*sink), total = vec_zero();
    KN_UNROLL
    for (int i = 0; i < CHAINS; i++)
        sums[i] = vec_splat((float)i);
    for (int64_t round = 0; round < rounds; round++) {
        KN_UNROLL
        for (int i = 0; i < CHAINS; i++)
            sums[i] = vec_fma(sums[i], factor, factor);
    }
    KN_UNROLL
    for (int i = 0; i < CHAINS; i++)
        total += sums[i];
    *sink = vec_sum(total);
    return 2.0 * (double)rounds * CHAINS * VEC_LANES;
}

KN_KERNELS(kn_gemm) = {
    VEC_LANES, PANEL_COLUMNS, WIDE_ROWS, multiply, VEC_IS_PORTABLE ? multiply : multiply_split_row,
    spin};
