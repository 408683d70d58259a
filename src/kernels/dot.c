#include "kernels/dot.h"

#include "kernels/finish.h"

// Here a tile's `vectors` are its columns, each with a vector of partial sums.
enum {
    ROWS = 4,
    COLUMNS = VEC_REGISTERS / 8
};

KN_INLINE void add_vector_of_terms(const float *const *a, const float *b, int64_t b_step,
                                   int64_t at, tile_shape shape, tile_sums sums) {
    vec columns[COLUMNS];
    FOR_VECTORS (v, shape)
        columns[v] = vec_held(vec_load_if(shape.partial, b + v * b_step + at, shape.part));
    FOR_ROWS (r, shape) {
        vec row = vec_held(vec_load_if(shape.partial, a[r] + at, shape.part));
        FOR_VECTORS (v, shape)
            sums[r][v] = vec_fma(row, columns[v], sums[r][v]);
    }
}

KN_INLINE void store_sum(const kn_product *p, int64_t row, int64_t column, float sum) {
    const kn_finish *finish = &p->finish;
    int64_t at = kn_row(p->c_rows, row) + column;
    if (finish->scales)
        sum *= finish->scales[finish->is_per_row ? row : column];
    if (finish->bias)
        sum += finish->bias[finish->is_per_row ? row : column];
    if (finish->addend)
        sum += finish->addend[at];
    if (finish->clamps)
        sum = vec_clamp(vec_splat(sum), vec_splat(finish->low), vec_splat(finish->high))[0];
    p->c[at] = sum;
}

KN_INLINE void dot_tile(const kn_product *p, int64_t row, int64_t column, int rows, int columns) {
    const int64_t count = p->segments->count, whole = count - count % VEC_LANES;
    tile_shape shape = {rows, columns, false, vec_first((int)(count - whole))};
    tile_sums sums;
    const float *a[ROWS], *b = p->b + p->segments->b + column * p->b_step;
    FOR_ROWS (r, shape) {
        a[r] = p->a + p->segments->a + kn_row(p->a_rows, row + r);
        FOR_VECTORS (v, shape)
            sums[r][v] = vec_zero();
    }
    for (int64_t at = 0; at < whole; at += VEC_LANES)
        add_vector_of_terms(a, b, p->b_step, at, shape, sums);
    shape.partial = true;
    if (whole < count)
        add_vector_of_terms(a, b, p->b_step, whole, shape, sums);
    float totals[ROWS][COLUMNS];
    FOR_ROWS (r, shape)
        FOR_VECTORS (v, shape)
            totals[r][v] = vec_sum(sums[r][v]);
    for (int r = 0; r < rows; r++)
        for (int v = 0; v < columns; v++)
            store_sum(p, row + r, column + v, totals[r][v]);
}

KN_INLINE void dot_columns(const kn_product *p, int64_t column, int columns) {
    int64_t row = 0;
    for (; row + ROWS <= p->rows; row += ROWS)
        dot_tile(p, row, column, ROWS, columns);
    if (row + 2 <= p->rows) {
        dot_tile(p, row, column, 2, columns);
        row += 2;
    }
    if (row < p->rows)
        dot_tile(p, row, column, 1, columns);
}

static void multiply(const kn_product *p) {
    int64_t column = 0;
    for (; column + COLUMNS <= p->columns; column += COLUMNS)
        dot_columns(p, column, COLUMNS);
    if (column + 2 <= p->columns) {
        dot_columns(p, column, 2);
        column += 2;
    }
    if (column < p->columns)
        dot_columns(p, column, 1);
}

KN_KERNELS(kn_dot) = {multiply};
