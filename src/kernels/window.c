#include "kernels/window.h"

#include "kernels/finish.h"

enum {
    ROWS = 4,
    VECTORS = VEC_REGISTERS / 8
};

KN_INLINE void take_term(const float *const *a, int64_t at_a, const float *b, tile_shape shape,
                         tile_sums sums, bool are_integers) {
    FOR_VECTORS (v, shape) {
        vec weight = tile_load(shape, b, v);
        FOR_ROWS (r, shape) {
            const vec value = tile_load(shape, a[r] + at_a, v);
            sums[r][v] = are_integers ? (vec)((uvec)sums[r][v] + (uvec)value * (uvec)weight)
                                      : vec_fma(value, weight, sums[r][v]);
        }
    }
}

KN_INLINE void reduce_tile(const kn_product *p, int64_t row, int64_t column, tile_shape shape,
                           bool are_integers) {
    tile_sums sums;
    const float *a[MAX_TILE_ROWS];
    find_rows(p->a + column, p->a_rows, row, shape, a);
    FOR_ROWS (r, shape) {
        FOR_VECTORS (v, shape)
            sums[r][v] = vec_zero();
    }
    const int64_t a_step = p->a_step, b_step = p->b_step;
    for (const kn_segment *s = p->segments, *end = s + p->segment_count; s < end; s++) {
        int64_t at_a = s->a, at_b = s->b + column;
        for (int64_t left = s->count; left > 0; left--, at_a += a_step, at_b += b_step)
            take_term(a, at_a, p->b + at_b, shape, sums, are_integers);
    }
    finish_tile(p, row, column, shape, sums);
}

KN_INLINE void reduce_rows(const kn_product *p, int64_t row, int rows) {
    const int64_t columns = p->columns;
    const vec_part part = vec_first((int)(columns % VEC_LANES));
    int64_t column = 0;
    for (; column + VECTORS * VEC_LANES <= columns; column += VECTORS * VEC_LANES)
        reduce_tile(p, row, column, (tile_shape){rows, VECTORS, false, part}, false);
    if (VECTORS > 2 && column + 2 * VEC_LANES <= columns) {
        reduce_tile(p, row, column, (tile_shape){rows, 2, false, part}, false);
        column += 2 * VEC_LANES;
    }
    if (column + VEC_LANES <= columns) {
        reduce_tile(p, row, column, (tile_shape){rows, 1, false, part}, false);
        column += VEC_LANES;
    }
    if (column < columns)
        reduce_tile(p, row, column, (tile_shape){rows, 1, true, part}, false);
}

static void multiply(const kn_product *product) {
    // A copy, which the compiler knows that the stores leave alone.
    const kn_product p = *product;
    int64_t row = 0;
    for (; row + ROWS <= p.rows; row += ROWS)
        reduce_rows(&p, row, ROWS);
    for (; row < p.rows; row++)
        reduce_rows(&p, row, 1);
}

static void multiply_integers(const kn_product *product) {
    kn_product p = *product;
    p.finish = kn_no_finish();
    for (int64_t column = 0; column < p.columns; column += VEC_LANES) {
        const vec_part part = vec_first((int)kn_min(p.columns - column, VEC_LANES));
        int64_t row = 0;
        for (; row + ROWS <= p.rows; row += ROWS)
            reduce_tile(&p, row, column, (tile_shape){ROWS, 1, true, part}, true);
        for (; row < p.rows; row++)
            reduce_tile(&p, row, column, (tile_shape){1, 1, true, part}, true);
    }
}

static void scatter_add(const kn_product *product) {
    const kn_product p = *product;
    for (int64_t row = 0; row < p.rows; row++) {
        for (const kn_segment *s = p.segments; s < p.segments + p.segment_count; s++) {
            const float *from = p.a + kn_row(p.a_rows, row) + s->a;
            float *to = p.c + kn_row(p.c_rows, row) + s->b;
            int64_t count = s->count, i = 0;
            for (; i + VEC_LANES <= count; i += VEC_LANES)
                vec_store(to + i, vec_load(to + i) + vec_load(from + i));
            if (i < count) {
                vec_part part = vec_first((int)(count - i));
                vec sum = vec_load_part(to + i, part) + vec_load_part(from + i, part);
                vec_store_part(to + i, sum, part);
            }
        }
    }
}

static void finish_rows(const kn_product *product) {
    const kn_product p = *product;
    for (int64_t row = 0; row < p.rows; row++) {
        for (int64_t column = 0; column < p.columns; column += VEC_LANES) {
            const int lanes = (int)kn_min(p.columns - column, VEC_LANES);
            const tile_shape shape = {1, 1, lanes < VEC_LANES, vec_first(lanes)};
            tile_sums sums;
            sums[0][0] = tile_load(shape, p.a + kn_row(p.a_rows, row) + column, 0);
            finish_tile(&p, row, column, shape, sums);
        }
    }
}

KN_KERNELS(kn_window) = {multiply, multiply_integers, scatter_add, finish_rows};
