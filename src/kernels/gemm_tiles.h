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

#include "kernels/gemm.h"
#include "kernels/gemm_tile.h"

// A few rows take several panels at once, to have enough sums in flight.
enum {
    SUMS_IN_FLIGHT = 8,
    MOST_PANELS = SUMS_IN_FLIGHT / WIDE_VECTORS,
    MOST_FLAT_ROWS = IS_COMPACT || WIDE_VECTORS > 2 ? 1 : KN_GEMM_FLAT_ROWS
};

// One copy of the ending serves all their shapes.
static __attribute__((noinline)) void end_flat_tile(const kn_product *p, int64_t column, int panels,
                                                    const vec *kept) {
    const tile_shape shape = {1, WIDE_VECTORS, false, vec_first(0)};
    for (int64_t row = 0; row < p->rows; row++) {
        KN_NO_UNROLL
        for (int i = 0; i < panels; i++, kept += WIDE_VECTORS) {
            tile_sums sums;
            FOR_VECTORS (v, shape)
                sums[0][v] = kept[v];
            end_tile(p, row, column + i * PANEL_COLUMNS, shape, sums);
        }
    }
}

KN_INLINE void multiply_flat_tile(const kn_product *p, int64_t column, int rows, int panels) {
    const tile_shape shape = {rows, WIDE_VECTORS, false, vec_first(0)};
    const b_word *b = panel_at(p, column);
    const int64_t a_step = p->a_step, b_step = p->b_step, apart = panel_step(p);
    const uintptr_t ahead = (uintptr_t)p->b_ahead * sizeof(b_word);
    const a_element *a[MAX_TILE_ROWS];
    tile_sums sums[MOST_PANELS];
    find_a_rows(p, 0, shape, a);
    FOR_UP_TO (i, panels, MOST_PANELS)
        first_sums(p, 0, column + i * PANEL_COLUMNS, shape, sums[i]);
    for (const kn_segment *s = p->segments, *end = s + p->segment_count; s < end; s++) {
        int64_t at_a = s->a, at_b = s->b;
        for (int64_t left = s->count; left > 0; left--, at_a += a_step, at_b += b_step) {
            vec values[MAX_TILE_ROWS];
            FOR_ROWS (r, shape)
                values[r] = splat_term(a[r] + at_a);
            FOR_UP_TO (i, panels, MOST_PANELS) {
                const b_word *row = b + i * apart + at_b;
                if (ahead)
                    prefetch_lines((uintptr_t)row + ahead, shape);
                FOR_VECTORS (v, shape) {
                    const vec terms = load_terms(shape, row, v),
                              held = rows > 1 ? vec_held(terms) : terms;
                    FOR_ROWS (r, shape)
                        sums[i][r][v] = add_products(sums[i][r][v], values[r], held);
                }
            }
        }
    }
    vec kept[MOST_FLAT_ROWS * MOST_PANELS * WIDE_VECTORS];
    FOR_ROWS (r, shape)
        FOR_UP_TO (i, panels, MOST_PANELS)
            FOR_VECTORS (v, shape)
                kept[(r * panels + i) * WIDE_VECTORS + v] = sums[i][r][v];
    end_flat_tile(p, column, panels, kept);
}

// Returns the columns done.
KN_INLINE int64_t multiply_flat_tiles(const kn_product *p, int64_t column, int rows, int panels) {
    for (; column + panels * PANEL_COLUMNS <= p->columns; column += panels * PANEL_COLUMNS)
        multiply_flat_tile(p, column, rows, panels);
    return column;
}

static __attribute__((noinline)) int64_t multiply_few_rows(const kn_product *p) {
    int64_t done = 0;
    if (p->rows == 1)
        done = multiply_flat_tiles(p, 0, 1, MOST_PANELS);
    if (MOST_FLAT_ROWS > 1 && p->rows == 1)
        done = multiply_flat_tiles(p, done, 1, 2);
    else if (MOST_FLAT_ROWS > 1 && p->rows == 2)
        done = multiply_flat_tiles(p, 0, 2, 2);
    else if (MOST_FLAT_ROWS > 1)
        done = multiply_flat_tiles(p, 0, MOST_FLAT_ROWS, 2);
    kn_activate(p, (kn_area){0, p->rows, 0, done});
    return done;
}

// A tile one vector wide is bound by its loads, and has barely enough sums in flight. Where rows
// are evenly spaced or twinned, two tiles can share their row pointers and each load of b.
static void multiply_tile_pairs(const kn_product *p, kn_tile_run *run) {
    const tile_shape shape = {MAX_TILE_ROWS, 1, !PADS_COLUMNS, vec_first(run->last_lanes)};
    const int64_t a_step = p->a_step, b_step = p->b_step,
                  apart = kn_row(p->a_rows, MAX_TILE_ROWS) - kn_row(p->a_rows, 0);
    const int64_t column = run->area.column;
    const b_word *b = panel_at(p, column);
    for (int64_t row = run->area.row; row < run->area.end_row; row += 2 * MAX_TILE_ROWS) {
        tile_sums upper, lower;
        const a_element *a[MAX_TILE_ROWS];
        first_sums(p, row, column, shape, upper);
        first_sums(p, row + MAX_TILE_ROWS, column, shape, lower);
        find_a_rows(p, row, shape, a);
        for (const kn_segment *s = p->segments, *end = s + p->segment_count; s < end; s++) {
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
}

// Rows that are whole pages apart share a set of the first cache, which cannot hold two tiles'
// rows.
static int64_t tile_pairs(const kn_product *p) {
    enum {
        PAGE_BYTES = 4096
    };
    _Static_assert(KN_TWIN_ROWS == MAX_TILE_ROWS, "a twin is a tile");
    const int64_t pairs = (p->a_rows.offsets ? p->twinned_rows : p->rows) / (2 * MAX_TILE_ROWS);
    const int64_t step = pairs ? kn_row(p->a_rows, 1) - kn_row(p->a_rows, 0) : 0;
    return step * (int64_t)sizeof(a_element) % PAGE_BYTES != 0 ? pairs : 0;
}

// The first tiles of a panel share out the cache lines of each row. Even lines go first, for when
// the tiles are few: the hardware tends to fetch their neighbours.
KN_INLINE kn_prefetcher b_ahead_of(const kn_product *p, int64_t column, int64_t row,
                                   tile_shape shape) {
    const uint64_t tile = (uint64_t)row / (uint64_t)shape.rows;
    const int lines = lines_fetched(1, shape.vectors);
    if (tile >= (uint64_t)(shape.rows <= LOW_ROWS ? 1 : lines))
        return (kn_prefetcher){(uintptr_t)p, 0};
    const uintptr_t line = lines > 2 ? tile % 2 * 2 + tile / 2 : tile;
    return (kn_prefetcher){(uintptr_t)(panel_at(p, column) + p->segments->b) +
                               (uintptr_t)p->b_ahead * sizeof(b_word) + line * KN_CACHE_LINE,
                           (uintptr_t)p->b_step * sizeof(b_word)};
}

KN_INLINE void multiply_tiles(const kn_product *p, kn_tile_run *run, tile_shape shape) {
    const kn_area *area = &run->area;
    kn_prefetcher ahead = run->ahead;
    for (int64_t column = area->column; column < area->end_column; column += PANEL_COLUMNS) {
        for (int64_t row = area->row; row < area->end_row; row += shape.rows) {
            if (shape.vectors > 1 && p->b_ahead &&
                (row < KN_TILES_AHEAD_OF_B * shape.rows || !p->prefetches_a))
                ahead = b_ahead_of(p, column, row, shape);
            if (shape.vectors == WIDE_VECTORS && p->prefetch_pitch) {
                ahead = (kn_prefetcher){run->line, (uintptr_t)p->prefetch_pitch};
                run->line += run->line_step;
            }
            multiply_tile(p, row, column, shape, &ahead);
        }
    }
    run->ahead = ahead;
}

KN_INLINE void multiply_sized(const kn_product *p, kn_tile_run *run, int rows, int vectors) {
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
#define DEFINE_SIZE(r, v)                                                      \
    static void multiply_##r##_by_##v(const kn_product *p, kn_tile_run *run) { \
        multiply_sized(p, run, r, v);                                          \
    }
#define NAME_SIZE(r, v) multiply_##r##_by_##v,

FOR_SIZES(DEFINE_SIZE)
static kn_tile_loop *const by_size[] = {FOR_SIZES(NAME_SIZE)};

KN_INLINE bool takes_strips(const kn_product *p) {
    return p->goes_across || p->prefetches_a || p->finish.function || p->repeats.count;
}

// Takes the next `count` tiles of this height down the run's columns.
static void multiply_down(const kn_product *p, kn_tile_run *run, int vectors, int height,
                          int64_t count) {
    kn_tile_loop *loop = VEC_PARTS_ARE_FREE && height > MAX_TILE_ROWS
                             ? multiply_tile_pairs
                             : by_size[(vectors - 1) * MAX_TILE_ROWS + height - 1];
    if (count == 0)
        return;
    run->area.row = run->area.end_row;
    run->area.end_row += count * height;
    if (takes_strips(p))
        kn_strips()->walk(p, run, loop, height, sizeof(a_element));
    else
        loop(p, run);
}

static void plan_prefetch(const kn_product *p, kn_tile_run *run, int64_t tiles, int lines) {
    run->ahead = (kn_prefetcher){(uintptr_t)p, 0};
    if (p->prefetch_pitch) {
        // A run that starts inside a line shares it with the run before, which has fetched it.
        run->line = ((uintptr_t)p->prefetch + KN_CACHE_LINE - 1) & -(uintptr_t)KN_CACHE_LINE;
        run->line_step = (uintptr_t)kn_min(p->prefetch_bytes / tiles, KN_CACHE_LINE);
    } else if (p->prefetch_bytes) {
        int64_t terms = 0;
        for (int64_t s = 0; s < p->segment_count; s++)
            terms += p->segments[s].count;
        tiles *= kn_ceil_div(run->area.end_column - run->area.column, PANEL_COLUMNS);
        const int64_t step = kn_ceil_div(p->prefetch_bytes, kn_max(terms * tiles, 1));
        run->ahead =
            (kn_prefetcher){(uintptr_t)p->prefetch, (uintptr_t)kn_min(step, lines * KN_CACHE_LINE)};
    }
}

// Rows are spread evenly over the tiles, since a tile of one row runs at a fraction of peak.
static void multiply_columns(const kn_product *p, int64_t column, int64_t end_column, int width) {
    const int vectors = (width + VEC_LANES - 1) / VEC_LANES;
    kn_tile_run run = {.area = {0, 0, column, end_column},
                       .last_lanes = width - (vectors - 1) * VEC_LANES};
    if (vectors == 1 && VEC_PARTS_ARE_FREE)
        multiply_down(p, &run, 1, 2 * MAX_TILE_ROWS, tile_pairs(p));
    const int64_t rows = p->rows - run.area.end_row;
    if (rows == 0)
        return;
    int tallest = vectors == WIDE_VECTORS ? WIDE_ROWS : MAX_TILE_ROWS;
    const int64_t tiles =
        vectors == WIDE_VECTORS ? kn_ceil_div(rows, WIDE_ROWS) : kn_ceil_div(rows, MAX_TILE_ROWS);
    int64_t missing = tiles * tallest - rows;
    for (; missing >= tiles && !IS_COMPACT; missing -= tiles)
        tallest--;
    plan_prefetch(p, &run, tiles, lines_fetched(tallest, vectors));
    if (IS_COMPACT) {
        const int heights[] = {tallest, 3, 1};
        for (int i = 0; i < KN_COUNT_OF(heights); i++)
            multiply_down(p, &run, vectors, heights[i], (p->rows - run.area.end_row) / heights[i]);
        return;
    }
    multiply_down(p, &run, vectors, tallest, tiles - missing);
    if (missing)
        multiply_down(p, &run, vectors, tallest - 1, missing);
}

static void multiply(const kn_product *p) {
    const int rest = (int)(p->columns % PANEL_COLUMNS);
    const int64_t end = p->columns - rest;
    const int64_t step = takes_strips(p) && !p->goes_across ? PANEL_COLUMNS : end;
    const bool is_flat = p->rows <= MOST_FLAT_ROWS && end > PANEL_COLUMNS && !p->repeats.count;
    for (int64_t column = is_flat ? multiply_few_rows(p) : 0; column < end; column += step)
        multiply_columns(p, column, kn_min(column + step, end), PANEL_COLUMNS);
    if (rest)
        multiply_columns(p, end, p->columns, rest);
}

#endif
