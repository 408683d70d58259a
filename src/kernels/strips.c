#include "kernels/strips.h"

#include "kernels/map.h"

enum {
    ACTIVATED_AT_ONCE = 1024, // results: enough to repay the call, and still in the first cache
    LEADING_BYTES = 512       // of a row; the hardware's prefetchers take over from there
};

// The end of the evenly spaced rows that start at `row`.
static int64_t end_of_even_rows(kn_rows rows, int64_t row, int64_t end, int64_t *step) {
    *step = rows.step;
    if (!rows.offsets || row + 1 == end)
        return end;
    *step = rows.offsets[row + 1] - rows.offsets[row];
    for (row += 2; row < end && rows.offsets[row] - rows.offsets[row - 1] == *step;)
        row++;
    return row;
}

static void activate(const kn_product *p, const kn_area *area) {
    for (int64_t row = area->row, end, step; row < area->end_row; row = end) {
        end = end_of_even_rows(p->c_rows, row, area->end_row, &step);
        const kn_lines lines = {p->c + kn_row(p->c_rows, row) + area->column, step, 1};
        kn_map map = {
            end - row,     area->end_column - area->column, lines, lines, lines, p->finish.alpha,
            p->finish.beta};
        if (step == map.count) {
            map.count *= map.rows;
            map.rows = 1;
        }
        kn_map_kernels()->unary((kilnn_unary_function)p->finish.function, &map);
    }
}

// Evenly spaced rows go on past the product's last, which is where the next product tends to be.
static void prefetch_a(const kn_product *p, int64_t row, int height, int64_t size) {
    const int64_t end = p->a_rows.offsets ? kn_min(row + height, p->rows) : row + height;
    const uintptr_t bytes = (uintptr_t)kn_min(p->segments->count * p->a_step * size, LEADING_BYTES);
    for (; row < end; row++) {
        const uintptr_t start =
            (uintptr_t)p->a_data + (uintptr_t)((kn_row(p->a_rows, row) + p->segments->a) * size);
        KN_NO_UNROLL
        for (uintptr_t at = start & -(uintptr_t)KN_CACHE_LINE; at < start + bytes;
             at += KN_CACHE_LINE)
            vec_prefetch_l2(at);
    }
}

// Tiles that have nothing else to fetch do so more evenly, if the rows leave few gaps.
static bool fetch_a_in_tiles(const kn_product *p, kn_tile_run *run, int height, int64_t size) {
    const kn_area *strip = &run->area;
    const int64_t step = p->a_rows.step, read = p->segments->count * p->a_step;
    if (p->prefetch_bytes || p->a_rows.offsets || step < read || step > read + read / 4 ||
        strip->end_column <= VEC_LANES || (p->b_ahead && strip->row < KN_TILES_AHEAD_OF_B * height))
        return false;
    const int64_t row = strip->end_row + (step * size < LEADING_BYTES ? height : 0);
    run->ahead =
        (kn_prefetcher){(uintptr_t)p->a_data + (uintptr_t)((row * step + p->segments->a) * size),
                        (uintptr_t)(height * p->a_step * size)};
    return true;
}

KN_INLINE void walk_once(const kn_product *p, kn_tile_run *run, kn_tile_loop *loop, int height,
                         int a_bytes) {
    const kn_area all = run->area;
    kn_area *strip = &run->area, waiting = all;
    for (; strip->row < all.end_row; strip->row = strip->end_row) {
        strip->end_row = waiting.end_row = strip->row + height;
        if (p->prefetches_a && all.column == 0 && !fetch_a_in_tiles(p, run, height, a_bytes))
            prefetch_a(p, strip->end_row, height, a_bytes);
        loop(p, run);
        if (waiting.end_row == all.end_row ||
            (waiting.end_row - waiting.row) * (all.end_column - all.column) >= ACTIVATED_AT_ONCE) {
            kn_activate(p, waiting);
            waiting.row = waiting.end_row;
        }
    }
    *strip = all;
}

static void walk(const kn_product *p, kn_tile_run *run, kn_tile_loop *loop, int height,
                 int a_bytes) {
    if (!p->repeats.count) {
        walk_once(p, run, loop, height, a_bytes);
        return;
    }
    kn_product next = *p;
    for (int64_t left = p->repeats.count;; left--) {
        loop(&next, run);
        kn_activate(&next, run->area);
        if (left == 0)
            return;
        next.a_data = (const char *)next.a_data + p->repeats.a;
        next.b_data = (const char *)next.b_data + p->repeats.b;
        next.c_data = (char *)next.c_data + p->repeats.c;
        if (next.finish.addend)
            next.finish.addend_data = (const char *)next.finish.addend_data + p->repeats.c;
    }
}

KN_KERNELS(kn_strips) = {walk, activate};
