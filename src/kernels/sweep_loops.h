// The loops behind every sweep. For kernel files only.
#ifndef KN_KERNELS_SWEEP_LOOPS_H
#define KN_KERNELS_SWEEP_LOOPS_H

#include "kernels/sweep.h"
#include "simd/level.h"
#include "simd/types.h"

enum {
    CHAINS = 4, // independent totals, which hide the latency of a fold
    STRIP = CHAINS * VEC_LANES,
    LONG_ROW = 8 * STRIP, // shorter rows are taken side by side, one to a chain

    RUN = 32, // terms folded by themselves before they join a total, to keep long sums accurate
};

typedef struct operands {
    vec x, y, u, v, p, place;
} operands;

// Constant in each use.
typedef struct recipe {
    vec (*term)(operands in);
    vec (*fold)(vec total, vec term); // null if there are no totals
    float identity;
    bool writes, prefetches;
    bool is_compact;     // one chain, where more would not be worth their size
    kilnn_type from, to; // of x and of out, unless those are f32
} recipe;

// A place in a panel's memory, or a move through it.
typedef struct spot {
    int64_t row, along;
} spot;

// Chain c takes the vectors at start + c * apart + i * step, for i < steps.
typedef struct walk {
    spot start, apart, step;
    int chains;
    int64_t steps;
    int lanes; // 0 for whole vectors
} walk;

KN_INLINE vec by_line(const float *values, bool along_rows, spot at) {
    return along_rows ? vec_splat(values[at.row]) : vec_load(values + at.along);
}

KN_INLINE float *address(kn_sheet sheet, spot at) {
    return sheet.data + at.row * sheet.pitch + at.along;
}

KN_INLINE void *narrow_address(kn_sheet sheet, kilnn_type type, spot at) {
    return kn_element_at(sheet.data, type, at.row * sheet.pitch + at.along);
}

KN_INLINE vec load_x(recipe r, const kn_sweep_panel *p, spot at, bool partial, int lanes) {
    if (!r.from)
        return vec_load_if(partial, address(p->x, at), vec_first(lanes));
    const void *from = narrow_address(p->x, r.from, at);
    if (r.from == KILNN_U8)
        return vec_from_ints(vec_load_bits(from, 1, partial ? lanes : VEC_LANES) ^ p->flip);
    return vec_load_as(r.from, from, partial ? lanes : VEC_LANES);
}

KN_INLINE vec visit(recipe r, const kn_sweep_panel *p, operands in, spot at, bool partial,
                    int lanes) {
    const vec numbers = vec_from_ints(vec_lane_numbers());
    const vec_part part = vec_first(lanes);
    if (r.prefetches) {
        vec_prefetch_l1((uintptr_t)address(p->y, at));
        vec_prefetch_l1((uintptr_t)address(p->y, at) + p->ahead);
    }
    in.x = load_x(r, p, at, partial, lanes);
    in.y = r.prefetches || r.from ? in.x : vec_load_if(partial, address(p->y, at), part);
    in.place = p->along_rows ? numbers + (float)at.along : vec_splat((float)at.row);
    const vec term = r.term(in);
    if (r.to)
        vec_store_as(r.to, narrow_address(p->out, r.to, at), term, partial ? lanes : VEC_LANES);
    else if (r.writes)
        vec_store_if(partial, address(p->out, at), term, part);
    if (!partial || !p->along_rows)
        return term;
    return vec_select(vec_lt(numbers, vec_splat((float)lanes)), term, vec_splat(r.identity));
}

KN_INLINE vec join(recipe r, vec total, vec term) {
    return r.fold ? r.fold(total, term) : total;
}

KN_INLINE void start_chains(recipe r, vec *totals) {
    FOR_EACH (c, CHAINS)
        totals[c] = vec_splat(r.identity);
}

KN_INLINE vec join_all(recipe r, vec *totals, int count) {
    KN_UNROLL
    for (int i = count - 1; i > 0; i--)
        totals[(i - 1) / 2] = join(r, totals[(i - 1) / 2], totals[i]);
    return totals[0];
}

KN_INLINE spot moved(spot at, spot move, int64_t times) {
    return (spot){at.row + move.row * times, at.along + move.along * times};
}

// Joins the walk's terms to the totals.
KN_INLINE void take(recipe r, const kn_sweep_panel *p, walk w, bool partial, vec *totals) {
    operands in[CHAINS];
    KN_UNROLL
    for (int c = 0; c < w.chains; c++) {
        const spot at = moved(w.start, w.apart, c);
        in[c] = (operands){.u = by_line(p->u, p->along_rows, at),
                           .v = by_line(p->v, p->along_rows, at),
                           .p = vec_splat(p->p)};
    }
    for (int64_t i = 0; i < w.steps;) {
        const int64_t end = r.fold ? kn_min(i + RUN, w.steps) : w.steps;
        vec recent[CHAINS];
        KN_UNROLL
        for (int c = 0; c < w.chains; c++)
            recent[c] = vec_splat(r.identity);
        KN_NO_UNROLL
        do {
            KN_UNROLL
            for (int c = 0; c < w.chains; c++) {
                const spot at = moved(moved(w.start, w.apart, c), w.step, i);
                recent[c] = join(r, recent[c], visit(r, p, in[c], at, partial, w.lanes));
            }
        } while (++i < end);
        KN_UNROLL
        for (int c = 0; c < w.chains; c++)
            totals[c] = join(r, totals[c], recent[c]);
    }
}

// Takes `rows` rows side by side, from element `from` to their ends.
KN_INLINE void take_rows(recipe r, const kn_sweep_panel *p, spot from, int rows, vec *totals) {
    const int64_t whole = (p->count - from.along) / VEC_LANES;
    walk w = {from, {1, 0}, {0, VEC_LANES}, rows, whole, 0};
    take(r, p, w, false, totals);
    w.start.along += whole * VEC_LANES;
    w.steps = 1;
    w.lanes = (int)(p->count % VEC_LANES);
    if (w.lanes)
        take(r, p, w, true, totals);
}

// Returns a partial total in each lane.
KN_INLINE vec take_row(recipe r, const kn_sweep_panel *p, int64_t row) {
    const int64_t strips = r.is_compact ? 0 : p->count / STRIP;
    vec totals[CHAINS];
    start_chains(r, totals);
    take(r, p, (walk){{row, 0}, {0, VEC_LANES}, {0, STRIP}, CHAINS, strips, 0}, false, totals);
    take_rows(r, p, (spot){row, strips * STRIP}, 1, totals);
    return join_all(r, totals, CHAINS);
}

// Leaves a vector of partial totals for each row.
KN_INLINE void take_row_group(recipe r, const kn_sweep_panel *p, int64_t first, int64_t rows,
                              vec *partials) {
    const int64_t side_by_side =
        p->count < LONG_ROW && !r.is_compact && !VEC_IS_PORTABLE ? rows : 0;
    int64_t i = 0;
    KN_NO_UNROLL
    for (; i + CHAINS <= side_by_side; i += CHAINS) {
        vec totals[CHAINS];
        start_chains(r, totals);
        take_rows(r, p, (spot){first + i, 0}, CHAINS, totals);
        KN_UNROLL
        for (int c = 0; c < CHAINS; c++)
            partials[i + c] = totals[c];
    }
    KN_NO_UNROLL
    for (; i < rows; i++)
        partials[i] = take_row(r, p, first + i);
}

KN_INLINE vec join_lanes(recipe r, vec total) {
    KN_UNROLL
    for (int distance = VEC_LANES / 2; distance > 0; distance /= 2)
        total = join(r, total, vec_permute(total, vec_lane_numbers() ^ distance));
    return total;
}

KN_INLINE void sweep_rows(recipe r, const kn_sweep_panel *p) {
    for (int64_t first = 0; first < p->lines; first += VEC_LANES) {
        const int64_t rows = kn_min(p->lines - first, VEC_LANES);
        vec partials[VEC_LANES];
        take_row_group(r, p, first, rows, partials);
        if (r.fold && rows == VEC_LANES) {
            // One transposition joins the lanes of all these rows.
            vec_transpose(partials);
            vec_store(p->totals + first, join_all(r, partials, VEC_LANES));
        } else if (r.fold) {
            vec_store(p->totals + first, vec_splat(1));
            KN_NO_UNROLL
            for (int64_t i = 0; i < rows; i++)
                p->totals[first + i] = join_lanes(r, partials[i])[0];
        }
    }
}

KN_INLINE void take_columns(recipe r, const kn_sweep_panel *p, int64_t line, int vectors,
                            bool partial) {
    const int lanes = (int)kn_min(p->lines - line, VEC_LANES);
    vec totals[CHAINS];
    start_chains(r, totals);
    take(r, p, (walk){{0, line}, {0, VEC_LANES}, {1, 0}, vectors, p->count, lanes}, partial,
         totals);
    KN_UNROLL
    for (int64_t c = 0; c < vectors; c++)
        if (r.fold)
            vec_store(p->totals + line + c * VEC_LANES, totals[c]);
}

KN_INLINE void sweep_columns(recipe r, const kn_sweep_panel *p) {
    int64_t line = 0;
    for (; !r.is_compact && line + STRIP <= p->lines; line += STRIP)
        take_columns(r, p, line, CHAINS, false);
    const int64_t unmasked = VEC_PARTS_ARE_FREE ? 0 : p->lines;
    KN_NO_UNROLL
    for (; line + VEC_LANES <= unmasked; line += VEC_LANES)
        take_columns(r, p, line, 1, false);
    KN_NO_UNROLL
    for (; line < p->lines; line += VEC_LANES)
        take_columns(r, p, line, 1, true);
}

// Operands that a term ignores get stand-ins, whose loads the compiler drops.
KN_INLINE void sweep(recipe r, const kn_sweep_panel *panel) {
    r.is_compact |= VEC_IS_PORTABLE && (r.writes || r.prefetches || r.from || r.identity != 0);
    kn_sweep_panel p = *panel;
    p.y = p.y.data ? p.y : p.x;
    p.u = p.u ? p.u : p.totals;
    p.v = p.v ? p.v : p.u;
    if (p.along_rows)
        sweep_rows(r, &p);
    else
        sweep_columns(r, &p);
}

#endif
