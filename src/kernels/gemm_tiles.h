// The loops of the batch-reduce GEMM, for every type. This defines `multiply`, in a kernel file
// that has first defined:
//
//   a_element, b_word          what the offsets in a and b count
//   PADS_COLUMNS               whether b's rows and the partial sums fill whole vectors
//   IS_COMPACT                 for kernels that are seldom used: fewer heights of tile
//   splat_term(a)              a term of a in every lane
//   load_terms(shape, b, v)    vector v of a row of b
//   add_products(sums, a, b)
//   end_tile                   as finish_tile
#ifndef KN_KERNELS_GEMM_TILES_H
#define KN_KERNELS_GEMM_TILES_H

#include "kernels/finish.h"

// The widest tile leaves registers for one row of b and a value of a. Narrower tiles are taller,
// up to the number of row pointers that fit in integer registers.
enum {
    WIDE_VECTORS = VEC_REGISTERS / 8,
    WIDE_ROWS = 6,
    PANEL_COLUMNS = WIDE_VECTORS * VEC_LANES,
};

// A single row takes this many panels at once, to have enough sums in flight.
enum {
    ROW_PANELS = 8 / WIDE_VECTORS
};

KN_INLINE int64_t panel_step(const kn_product *p) {
    return p->b_panel_step ? p->b_panel_step : PANEL_COLUMNS;
}

KN_INLINE const b_word *panel_at(const kn_product *p, int64_t column) {
    return (const b_word *)p->b_data + (int64_t)((uint64_t)column / PANEL_COLUMNS) * panel_step(p);
}

// Walks through the memory that is needed next, a little with each term.
typedef struct prefetcher {
    uintptr_t address, step;
} prefetcher;

KN_INLINE void add_terms(const kn_product *p, const a_element *const *a, const b_word *b,
                         tile_shape shape, tile_sums sums, prefetcher *ahead) {
    const int64_t a_step = p->a_step, b_step = p->b_step;
    for (const kn_segment *s = p->segments, *end = s + p->segment_count; s < end; s++) {
        int64_t at_a = s->a, at_b = s->b;
        for (int64_t left = s->count; left > 0; left--, at_a += a_step, at_b += b_step) {
            KN_OPAQUE(at_a);
            vec row[MAX_TILE_VECTORS];
            FOR_VECTORS (v, shape)
                row[v] = vec_held(load_terms(shape, b + at_b, v));
            if (shape.vectors == WIDE_VECTORS) {
                vec_prefetch_l2(ahead->address);
                ahead->address += ahead->step;
            }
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
                             prefetcher *ahead) {
    tile_sums sums;
    const a_element *a[MAX_TILE_ROWS];
    first_sums(p, row, column, shape, sums);
    find_a_rows(p, row, shape, a);
    add_terms(p, a, panel_at(p, column), shape, sums, ahead);
    end_tile(p, row, column, shape, sums);
}

static void multiply_row(const kn_product *p, int64_t column) {
    const tile_shape shape = {1, WIDE_VECTORS, false, vec_first(0)};
    const a_element *a = (const a_element *)p->a_data + kn_row(p->a_rows, 0);
    const b_word *b = panel_at(p, column);
    const int64_t a_step = p->a_step, b_step = p->b_step, apart = panel_step(p);
    tile_sums sums[ROW_PANELS];
    FOR_UP_TO (i, ROW_PANELS, ROW_PANELS)
        first_sums(p, 0, column + i * PANEL_COLUMNS, shape, sums[i]);
    for (const kn_segment *s = p->segments, *end = s + p->segment_count; s < end; s++) {
        int64_t at_a = s->a, at_b = s->b;
        for (int64_t left = s->count; left > 0; left--, at_a += a_step, at_b += b_step) {
            vec value = splat_term(a + at_a);
            FOR_UP_TO (i, ROW_PANELS, ROW_PANELS)
                FOR_VECTORS (v, shape)
                    sums[i][0][v] = add_products(sums[i][0][v], value,
                                                 load_terms(shape, b + i * apart + at_b, v));
        }
    }
    FOR_UP_TO (i, ROW_PANELS, ROW_PANELS)
        end_tile(p, 0, column + i * PANEL_COLUMNS, shape, sums[i]);
}

// A tile one vector wide is bound by its loads, and has barely enough sums in flight. Where rows
// are evenly spaced, two tiles can share their row pointers and each load of b. Returns the rows
// done.
static int64_t multiply_tile_pairs(const kn_product *p, int64_t column, int lanes) {
    const tile_shape shape = {MAX_TILE_ROWS, 1, !PADS_COLUMNS, vec_first(lanes)};
    const int64_t a_step = p->a_step, b_step = p->b_step, apart = MAX_TILE_ROWS * p->a_rows.step;
    int64_t row = 0;
    for (; row + 2 * MAX_TILE_ROWS <= p->rows; row += 2 * MAX_TILE_ROWS) {
        tile_sums upper, lower;
        const a_element *a[MAX_TILE_ROWS];
        first_sums(p, row, column, shape, upper);
        first_sums(p, row + MAX_TILE_ROWS, column, shape, lower);
        find_a_rows(p, row, shape, a);
        for (const kn_segment *s = p->segments, *end = s + p->segment_count; s < end; s++) {
            const b_word *b = panel_at(p, column);
            int64_t at_a = s->a, at_lower = at_a + apart, at_b = s->b;
            for (int64_t left = s->count; left > 0;
                 left--, at_a += a_step, at_lower += a_step, at_b += b_step) {
                KN_OPAQUE(at_a);
                KN_OPAQUE(at_lower);
                vec terms = vec_held(load_terms(shape, b + at_b, 0));
                FOR_ROWS (r, shape) {
                    upper[r][0] = add_products(upper[r][0], splat_term(a[r] + at_a), terms);
                    lower[r][0] = add_products(lower[r][0], splat_term(a[r] + at_lower), terms);
                }
            }
        }
        end_tile(p, row, column, shape, upper);
        end_tile(p, row + MAX_TILE_ROWS, column, shape, lower);
    }
    return row;
}

// Each tile takes one cache line from every row. Even lines go first, for when the tiles are few:
// the hardware tends to fetch their neighbours.
KN_INLINE prefetcher next_panel(const kn_product *p, int64_t column, uint64_t tile) {
    uintptr_t line = tile % 2 * 2 + tile / 2 % 2;
    uintptr_t panel =
        (uintptr_t)(panel_at(p, column) + p->segments->b) + PANEL_COLUMNS * sizeof(b_word);
    return (prefetcher){panel + line * KN_CACHE_LINE, (uintptr_t)p->b_step * sizeof(b_word)};
}

// Tiles of one shape that cover rows [row, end_row) and columns [column, end_column).
typedef struct tile_run {
    int64_t row, end_row, column, end_column;
    int last_lanes;
    prefetcher ahead;
    uintptr_t line,
        line_step; // with a prefetch_pitch: where the next tile starts, and the one after
} tile_run;

KN_INLINE void multiply_tiles(const kn_product *p, tile_run *run, tile_shape shape) {
    prefetcher ahead = run->ahead;
    for (int64_t column = run->column; column < run->end_column; column += PANEL_COLUMNS) {
        for (int64_t row = run->row; row < run->end_row; row += shape.rows) {
            if (shape.vectors == WIDE_VECTORS && p->prefetches_next_panel)
                ahead = next_panel(p, column, (uint64_t)row / shape.rows);
            if (shape.vectors == WIDE_VECTORS && p->prefetch_pitch) {
                ahead = (prefetcher){run->line, (uintptr_t)p->prefetch_pitch};
                run->line += run->line_step;
            }
            multiply_tile(p, row, column, shape, &ahead);
        }
    }
    run->ahead = ahead;
}

KN_INLINE void multiply_sized(const kn_product *p, tile_run *run, int rows, int vectors) {
    if (vectors > WIDE_VECTORS || (vectors == WIDE_VECTORS && rows > WIDE_ROWS))
        return;
    if (IS_COMPACT && rows != (vectors == WIDE_VECTORS ? WIDE_ROWS : MAX_TILE_ROWS) && rows != 3 &&
        rows != 1)
        return;
    vec_part part = vec_first(run->last_lanes);
    const bool has_whole_form = !VEC_PARTS_ARE_FREE || vectors == WIDE_VECTORS;
    if (!PADS_COLUMNS && (run->last_lanes < VEC_LANES || !has_whole_form))
        multiply_tiles(p, run, (tile_shape){rows, vectors, true, part});
    else
        multiply_tiles(p, run, (tile_shape){rows, vectors, false, part});
}

// One function per tile size: inlined together, they would get poorer register allocation.
#define FOR_HEIGHTS(X, v) X(1, v) X(2, v) X(3, v) X(4, v) X(5, v) X(6, v) X(7, v) X(8, v)
#define FOR_SIZES(X) FOR_HEIGHTS(X, 1) FOR_HEIGHTS(X, 2) FOR_HEIGHTS(X, 3) FOR_HEIGHTS(X, 4)
#define DEFINE_SIZE(r, v)                                                   \
    static void multiply_##r##_by_##v(const kn_product *p, tile_run *run) { \
        multiply_sized(p, run, r, v);                                       \
    }
#define NAME_SIZE(r, v) multiply_##r##_by_##v,

FOR_SIZES(DEFINE_SIZE)
static void (*const by_size[])(const kn_product *, tile_run *) = {FOR_SIZES(NAME_SIZE)};

static prefetcher plan_prefetch(const kn_product *p, int64_t tiles) {
    if (!p->prefetch_bytes || p->prefetch_pitch)
        return (prefetcher){(uintptr_t)p, 0};
    int64_t terms = 0;
    for (int64_t s = 0; s < p->segment_count; s++)
        terms += p->segments[s].count;
    int64_t step = kn_ceil_div(p->prefetch_bytes, kn_max(terms * tiles, 1));
    return (prefetcher){(uintptr_t)p->prefetch, (uintptr_t)kn_min(step, KN_CACHE_LINE)};
}

// Rows are spread evenly over the tiles, since a tile of one row runs at a fraction of peak.
static void multiply_columns(const kn_product *p, int64_t column, int64_t end_column, int width) {
    int vectors = (width + VEC_LANES - 1) / VEC_LANES;
    const bool pairs = vectors == 1 && VEC_PARTS_ARE_FREE && !p->a_rows.offsets;
    const int64_t done = pairs ? multiply_tile_pairs(p, column, width) : 0, rows = p->rows - done;
    if (rows == 0)
        return;
    int tallest = vectors == WIDE_VECTORS ? WIDE_ROWS : MAX_TILE_ROWS;
    int64_t tiles =
        vectors == WIDE_VECTORS ? kn_ceil_div(rows, WIDE_ROWS) : kn_ceil_div(rows, MAX_TILE_ROWS);
    tile_run run = {.row = done,
                    .column = column,
                    .end_column = end_column,
                    .last_lanes = width - (vectors - 1) * VEC_LANES,
                    .ahead = plan_prefetch(p, tiles)};
    if (p->prefetch_pitch) {
        // A run that starts inside a line shares it with the run before, which has fetched it.
        run.line = ((uintptr_t)p->prefetch + KN_CACHE_LINE - 1) & -(uintptr_t)KN_CACHE_LINE;
        run.line_step = (uintptr_t)kn_min(p->prefetch_bytes / tiles, KN_CACHE_LINE);
    }
    if (IS_COMPACT) {
        const int heights[] = {tallest, 3, 1};
        for (int i = 0; i < KN_COUNT_OF(heights); i++, run.row = run.end_row) {
            run.end_row = p->rows - (p->rows - run.row) % heights[i];
            by_size[(vectors - 1) * MAX_TILE_ROWS + heights[i] - 1](p, &run);
        }
        return;
    }
    int64_t missing = tiles * tallest - rows;
    for (; missing >= tiles; missing -= tiles)
        tallest--;
    run.end_row = done + (tiles - missing) * tallest;
    int size = (vectors - 1) * MAX_TILE_ROWS + tallest - 1;
    by_size[size](p, &run);
    if (missing) {
        run.row = run.end_row;
        run.end_row = p->rows;
        by_size[size - 1](p, &run);
    }
}

static void multiply(const kn_product *p) {
    int rest = (int)(p->columns % PANEL_COLUMNS);
    int64_t column = 0;
    for (; p->rows == 1 && column + ROW_PANELS * PANEL_COLUMNS <= p->columns;
         column += ROW_PANELS * PANEL_COLUMNS)
        multiply_row(p, column);
    if (column < p->columns - rest)
        multiply_columns(p, column, p->columns - rest, PANEL_COLUMNS);
    if (rest)
        multiply_columns(p, p->columns - rest, p->columns, rest);
}

#endif
