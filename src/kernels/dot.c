#include "kernels/dot.h"

#include "kernels/finish.h"
#include "kernels/fold.h"
#include "kernels/strips.h"

// Here a tile's `vectors` are its columns, each with a vector of partial sums. A row of tiles makes
// one vector of results.
enum {
    ROWS = VEC_REGISTERS >= 32 ? 4 : 3,
    COLUMNS = 4,
    TILES = VEC_LANES / COLUMNS,
    BLOCK_ROWS = 16 * ROWS,
    CHUNK_BYTES = 32768 // of b, which stay in the first cache while a block of rows passes
};

// Some terms of a block of rows, and up to a vector of columns.
typedef struct chunk {
    int64_t row, column, first, end;
    int columns;
    vec totals[BLOCK_ROWS]; // of the chunks before
} chunk;

// The sums of a row of tiles, each folded to one vector for a row.
typedef vec folded_sums[ROWS][TILES];

KN_INLINE void add_vector_of_terms(const float *const *a, const float *const *b, int64_t at,
                                   tile_shape shape, tile_sums sums) {
    vec rows[ROWS];
    FOR_UP_TO (r, shape.rows, ROWS)
        rows[r] = vec_held(vec_load_if(shape.partial, a[r] + at, shape.part));
    FOR_VECTORS (v, shape) {
        const vec column = vec_held(vec_load_if(shape.partial, b[v] + at, shape.part));
        FOR_UP_TO (r, shape.rows, ROWS)
            sums[r][v] = vec_fma(rows[r], column, sums[r][v]);
    }
}

// A tile of three columns repeats its last.
KN_INLINE void add_tile(const kn_product *p, const chunk *c, const float *const *a, int64_t row,
                        tile_shape shape, folded_sums folded, int tile) {
    const int64_t column = c->column + tile * COLUMNS, first = c->first, end = c->end,
                  whole = end & -VEC_LANES;
    const float *b[COLUMNS];
    tile_sums sums;
    FOR_EACH (v, COLUMNS) {
        b[v] = p->b + p->segments->b + kn_min(column + v, p->columns - 1) * p->b_step;
        FOR_UP_TO (r, shape.rows, ROWS)
            sums[r][v] = vec_zero();
    }
    // The first tile to read some lines of the operand that comes from afar also fetches later
    // ones.
    int fetches = p->prefetches_a ? column == 0 : p->b_ahead && row == 0;
    uintptr_t ahead[COLUMNS];
    FOR_EACH (i, COLUMNS)
        ahead[i] = p->prefetches_a ? (uintptr_t)a[i % shape.rows] +
                                         (uintptr_t)(ROWS * p->a_rows.step) * sizeof(float)
                                   : (uintptr_t)b[i] + (uintptr_t)p->b_ahead * sizeof(float);
    for (int64_t at = first; at < whole; at += VEC_LANES) {
        KN_OPAQUE(at);
        KN_OPAQUE(fetches); // or the compiler makes a copy of the loop for either case
        FOR_EACH (i, COLUMNS)
            if (fetches && (i < shape.rows || i < shape.vectors))
                vec_prefetch_l1(ahead[i] + (uintptr_t)at * sizeof(float));
        add_vector_of_terms(a, b, at, shape, sums);
    }
    shape.partial = true;
    shape.part = vec_first((int)(end - whole));
    if (whole < end)
        add_vector_of_terms(a, b, whole, shape, sums);
    FOR_UP_TO (r, shape.rows, ROWS)
        folded[r][tile] = fold_four(sums[r], false);
}

KN_INLINE vec totals_of(const vec *tiles) {
    vec folded[4];
    FOR_EACH (i, TILES)
        folded[i] = tiles[i];
    FOR_EACH (level, 2)
        FOR_UP_TO (i, TILES >> (level + 1), 2)
            folded[i] = fold(folded[2 * i], folded[2 * i + 1], COLUMNS << level, false);
    return folded[0];
}

KN_INLINE void multiply_strip(const kn_product *p, chunk *c, int64_t row, int rows) {
    const vec_part part = vec_first(c->columns);
    const float *a[ROWS];
    folded_sums folded;
    FOR_UP_TO (r, rows, ROWS) {
        a[r] = p->a + p->segments->a + kn_row(p->a_rows, row + r);
        FOR_EACH (tile, TILES)
            folded[r][tile] = vec_zero();
    }
    KN_NO_UNROLL
    for (int tile = 0, left = c->columns; left > 0; tile++, left -= COLUMNS) {
        if (left > 2 || VEC_IS_PORTABLE)
            add_tile(p, c, a, row, (tile_shape){rows, COLUMNS, false, part}, folded, tile);
        else if (left == 2)
            add_tile(p, c, a, row, (tile_shape){rows, 2, false, part}, folded, tile);
        else
            add_tile(p, c, a, row, (tile_shape){rows, 1, false, part}, folded, tile);
    }
    tile_sums sums;
    vec *totals = c->totals + (row - c->row);
    FOR_UP_TO (r, rows, ROWS) {
        sums[r][0] = totals_of(folded[r]);
        if (c->first > 0)
            sums[r][0] += totals[r];
        totals[r] = sums[r][0];
    }
    if (c->end == p->segments->count)
        finish_tile(p, row, c->column, (tile_shape){rows, 1, true, part}, sums);
}

static void multiply_chunk(const kn_product *p, chunk *c) {
    const int64_t end = kn_min(c->row + BLOCK_ROWS, p->rows);
    int64_t row = c->row;
    for (; row + ROWS <= end; row += ROWS)
        multiply_strip(p, c, row, ROWS);
    if (!VEC_IS_PORTABLE && row + 2 <= end) {
        multiply_strip(p, c, row, 2);
        row += 2;
    }
    for (; row < end; row++)
        multiply_strip(p, c, row, 1);
}

static int64_t chunk_terms(int64_t terms, int columns) {
    if (columns <= COLUMNS || terms * columns * (int64_t)sizeof(float) <= CHUNK_BYTES)
        return terms;
    const int64_t chunks = kn_ceil_div(terms * columns * (int64_t)sizeof(float), CHUNK_BYTES);
    return kn_round_up(kn_ceil_div(terms, chunks), VEC_LANES);
}

static void multiply_in_chunks(const kn_product *p, bool may_cut) {
    const int64_t terms = p->segments->count;
    chunk c;
    for (c.column = 0; c.column < p->columns; c.column += VEC_LANES) {
        c.columns = (int)kn_min(p->columns - c.column, VEC_LANES);
        const int64_t step = may_cut ? chunk_terms(terms, c.columns) : terms;
        for (c.row = 0; c.row < p->rows; c.row += BLOCK_ROWS) {
            c.end = 0;
            do {
                c.first = c.end;
                c.end = kn_min(c.first + step, terms);
                multiply_chunk(p, &c);
            } while (c.end < terms);
        }
    }
    kn_activate(p, (kn_area){0, p->rows, 0, p->columns});
}

// A single column would leave one result in each vector, so it changes places with the rows. Its
// sums stay whole, as they would be otherwise.
static void multiply(const kn_product *p) {
    if (p->columns > 1 || p->a_rows.offsets || p->c_rows.offsets || p->c_rows.step != 1) {
        multiply_in_chunks(p, true);
        return;
    }
    kn_finish finish = p->finish;
    finish.is_per_row = !finish.is_per_row;
    multiply_in_chunks(
        &(kn_product){.rows = 1,
                      .columns = p->rows,
                      .a = p->b,
                      .b = p->a,
                      .b_step = p->a_rows.step,
                      .segments = &(kn_segment){p->segments->b, p->segments->a, p->segments->count},
                      .c = p->c,
                      .finish = finish},
        false);
}

KN_KERNELS(kn_dot) = {multiply};
