// One tile of the batch-reduce GEMM. For gemm_tiles.h alone.
#ifndef KN_KERNELS_GEMM_TILE_H
#define KN_KERNELS_GEMM_TILE_H

#include "kernels/finish.h"
#include "kernels/strips.h"

// The widest tile leaves registers for one row of b and a value of a. Narrower tiles are taller,
// up to the number of row pointers that fit in integer registers.
enum {
    WIDE_VECTORS = VEC_REGISTERS / 8,
    WIDE_ROWS = 6,
    LOW_ROWS = 5,
    PANEL_COLUMNS = WIDE_VECTORS * VEC_LANES,
};

KN_INLINE int64_t panel_step(const kn_product *p) {
    return p->b_panel_step ? p->b_panel_step : PANEL_COLUMNS;
}

KN_INLINE const b_word *panel_at(const kn_product *p, int64_t column) {
    return (const b_word *)p->b_data + (int64_t)((uint64_t)column / PANEL_COLUMNS) * panel_step(p);
}

// The cache lines that a tile prefetches with each term. A low tile is one of few, and so has to
// fetch as much as it reads.
KN_INLINE int lines_fetched(int rows, int vectors) {
    const int read =
        (vectors * VEC_LANES * (int)sizeof(b_word) + KN_CACHE_LINE - 1) / KN_CACHE_LINE;
    return vectors == 1 ? 0 : rows <= LOW_ROWS ? read : 1;
}

KN_INLINE void prefetch_lines(uintptr_t address, tile_shape shape) {
    FOR_UP_TO (line, lines_fetched(shape.rows, shape.vectors), MAX_TILE_VECTORS) {
        if (shape.rows <= LOW_ROWS)
            vec_prefetch_l1(address + (uintptr_t)line * KN_CACHE_LINE);
        else
            vec_prefetch_l2(address);
    }
}

KN_INLINE void add_terms(const kn_product *p, const a_element *const *a, const b_word *b,
                         tile_shape shape, tile_sums sums, kn_prefetcher *ahead) {
    const int64_t a_step = p->a_step, b_step = p->b_step;
    for (const kn_segment *s = p->segments, *end = s + p->segment_count; s < end; s++) {
        int64_t at_a = s->a, at_b = s->b;
        for (int64_t left = s->count; left > 0; left--, at_a += a_step, at_b += b_step) {
            KN_OPAQUE(at_a);
            vec row[MAX_TILE_VECTORS];
            FOR_VECTORS (v, shape)
                row[v] = vec_held(load_terms(shape, b + at_b, v));
            prefetch_lines(ahead->address, shape);
            if (shape.vectors > 1)
                ahead->address += ahead->step;
            FOR_ROWS (r, shape) {
                vec value = splat_term(a[r] + at_a);
                FOR_VECTORS (v, shape)
                    sums[r][v] = add_products(sums[r][v], value, row[v]);
            }
        }
    }
}

KN_INLINE void first_sums(const kn_product *p, int64_t row, int64_t column, tile_shape shape,
                          tile_sums sums) {
    if (p->partial) {
        const float *rows[MAX_TILE_ROWS];
        find_rows((const float *)p->partial + column, (kn_rows){NULL, p->partial_step}, row, shape,
                  rows);
        FOR_ROWS (r, shape)
            FOR_VECTORS (v, shape)
                sums[r][v] = tile_load(shape, rows[r], v);
    } else {
        FOR_ROWS (r, shape)
            FOR_VECTORS (v, shape)
                sums[r][v] = vec_zero();
    }
}

KN_INLINE void find_a_rows(const kn_product *p, int64_t row, tile_shape shape,
                           const a_element *found[MAX_TILE_ROWS]) {
    char *rows[MAX_TILE_ROWS];
    find_row_bytes(p->a_data, sizeof(a_element), p->a_rows, row, shape, rows);
    FOR_ROWS (r, shape)
        found[r] = (const a_element *)rows[r];
}

KN_INLINE void multiply_tile(const kn_product *p, int64_t row, int64_t column, tile_shape shape,
                             kn_prefetcher *ahead) {
    tile_sums sums;
    const a_element *a[MAX_TILE_ROWS];
    first_sums(p, row, column, shape, sums);
    find_a_rows(p, row, shape, a);
    add_terms(p, a, panel_at(p, column), shape, sums, ahead);
    end_tile(p, row, column, shape, sums);
}

#endif
