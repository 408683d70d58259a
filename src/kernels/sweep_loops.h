// The two loops behind every sweep that gives totals. For kernel files only.
//
// A walk takes groups of chains, and folds each chain's vectors into one. Its strides are data, so
// that the same loop serves columns, rows side by side, and the strips of one row.
#ifndef KN_KERNELS_SWEEP_LOOPS_H
#define KN_KERNELS_SWEEP_LOOPS_H

#include "kernels/lane_folds.h"
#include "kernels/prefetch.h"
#include "kernels/sweep.h"
#include "simd/types.h"

enum {
    CHAINS = 4, // independent totals, which hide the latency of a fold
    RUN = 32,   // terms folded by themselves before they join a total, to keep long sums accurate
};

// Vector i of chain c in group g is at start + g * next + c * apart + i * step.
typedef struct track {
    int64_t start, next, apart, step;
} track;

typedef struct target {
    float *totals;     // a vector for each chain
    bool joins_chains; // or one for each group
    bool adds;         // to what the totals hold; not where several chains are joined
} target;

typedef struct walk {
    const kn_sweep_panel *panel;
    target to;
    int64_t groups, steps;
    uintptr_t ahead;   // of x
    track x, y, out;   // in bytes
    track line, place; // of a vector's first lane
} walk;

typedef struct operands {
    vec x, y, u, p, place;
} operands;

// Constant in each use.
typedef struct recipe {
    vec (*term)(operands in);
    vec_fold *fold; // of a total and a term
    float identity;
    bool any_type, reads_y, writes, prefetches;
} recipe;

KN_INLINE void load_as(vec *x, int chains, const char *from, int64_t apart, int lanes,
                       kilnn_type type) {
    FOR_UP_TO (c, chains, CHAINS)
        x[c] = vec_load_as(type, from + c * apart, lanes);
}

KN_INLINE void load_narrow(vec *x, int chains, const char *from, int64_t apart, int lanes,
                           kilnn_type type) {
    if (type == KILNN_BF16)
        load_as(x, chains, from, apart, lanes, KILNN_BF16);
    else if (type == KILNN_U8)
        load_as(x, chains, from, apart, lanes, KILNN_U8);
    else if (type == KILNN_S8)
        load_as(x, chains, from, apart, lanes, KILNN_S8);
    else
        load_as(x, chains, from, apart, lanes, KILNN_F16);
}

static __attribute__((noinline, unused)) vec load_one(const char *from, int lanes,
                                                      kilnn_type type) {
    vec x;
    load_narrow(&x, 1, from, 0, lanes, type);
    return x;
}

// Where a group has got to.
typedef struct cursor {
    const char *x, *y;
    char *out;
    int64_t line, place;
} cursor;

KN_INLINE cursor open_group(const walk *w, int64_t group) {
    const kn_sweep_panel *p = w->panel;
    return (cursor){(const char *)p->x.data + w->x.start + group * w->x.next,
                    (const char *)p->y.data + w->y.start + group * w->y.next,
                    (char *)p->out.data + w->out.start + group * w->out.next,
                    w->line.start + group * w->line.next, w->place.start};
}

// One vector of each chain.
KN_INLINE void take_step(recipe r, int chains, const walk *w, const kn_sweep_panel *p, cursor *at,
                         bool partial, int lanes, const vec *u, vec *totals) {
    const vec numbers = vec_from_ints(vec_lane_numbers());
    const vec_part part = vec_first(lanes);
    const bool calls = !VEC_PARTS_ARE_FREE && (partial || chains == 1);
    vec x[CHAINS];
    if (r.any_type && chains > 1 && !partial)
        fetch_ahead(at->x, w->ahead);
    if (r.any_type && __builtin_expect(p->type, KILNN_NO_TYPE) && !calls)
        load_narrow(x, chains, at->x, w->x.apart, lanes, p->type);
    else
        FOR_UP_TO (c, chains, CHAINS)
            x[c] = r.any_type && p->type
                       ? load_one(at->x + c * w->x.apart, lanes, p->type)
                       : vec_load_if(partial, (const float *)(at->x + c * w->x.apart), part);
    FOR_UP_TO (c, chains, CHAINS) {
        const char *y = at->y + c * w->y.apart;
        if (r.prefetches) {
            vec_prefetch_l1((uintptr_t)y);
            vec_prefetch_l1((uintptr_t)y + p->ahead);
        }
        const vec place = vec_splat((float)(at->place + c * w->place.apart));
        vec term =
            r.term((operands){x[c], r.reads_y ? vec_load_if(partial, (const float *)y, part) : x[c],
                              u[c], vec_splat(p->p), p->along_rows ? place + numbers : place});
        if (r.writes)
            vec_store_if(partial, (float *)(at->out + c * w->out.apart), term, part);
        if (partial)
            term =
                vec_select(vec_lt(numbers, vec_splat((float)lanes)), term, vec_splat(r.identity));
        totals[c] = r.fold(totals[c], term);
    }
    at->x += w->x.step;
    at->y += w->y.step;
    at->out += w->out.step;
    at->place += w->place.step;
}

KN_INLINE void take_group(recipe r, int chains, const walk *w, const kn_sweep_panel *p, cursor at,
                          vec *totals) {
    vec u[CHAINS];
    FOR_UP_TO (c, chains, CHAINS) {
        const float *values = p->u + at.line + c * w->line.apart;
        u[c] = p->along_rows ? vec_splat(*values) : vec_load(values);
    }
    // A row ends in a part of a vector, and the last columns are nothing else.
    const int lanes = (int)((p->along_rows ? p->count : p->lines) & (VEC_LANES - 1));
    int64_t whole = p->along_rows ? (p->count - at.place) >> __builtin_ctz(VEC_LANES)
                    : at.line + VEC_LANES <= p->lines ? w->steps
                                                      : 0;
    for (int64_t left = w->steps; left > 0; left -= RUN, whole -= RUN) {
        const int64_t steps = kn_min(left, RUN);
        vec recent[CHAINS];
        FOR_UP_TO (c, chains, CHAINS)
            recent[c] = vec_splat(r.identity);
        int64_t i = 0;
        KN_NO_UNROLL
        for (const int64_t end = chains > 1 ? kn_min(steps, whole) : 0; i < end; i++)
            take_step(r, chains, w, p, &at, false, VEC_LANES, u, recent);
        KN_NO_UNROLL
        for (; i < steps; i++)
            take_step(r, chains, w, p, &at, VEC_PARTS_ARE_FREE || chains > 1 || i >= whole,
                      chains == 1 && i < whole ? VEC_LANES : lanes, u, recent);
        FOR_UP_TO (c, chains, CHAINS)
            totals[c] = r.fold(totals[c], recent[c]);
    }
}

// Operands that a term ignores have stand-ins. That of y is x, which may be too narrow to be read.
KN_INLINE void take_walk(recipe r, int chains, const walk *given) {
    // Copies, since a vector's store may alias anything.
    const walk w = *given;
    const kn_sweep_panel p = *w.panel;
    float *to = w.to.totals;
    for (int64_t group = 0; group < w.groups; group++) {
        vec totals[CHAINS];
        FOR_UP_TO (c, chains, CHAINS)
            totals[c] = w.to.adds ? vec_load(to + c * VEC_LANES) : vec_splat(r.identity);
        take_group(r, chains, &w, &p, open_group(given, group), totals);
        if (chains > 1 && w.to.joins_chains) {
            vec_store(to, r.fold(r.fold(totals[0], totals[1]), r.fold(totals[2], totals[3])));
            to += VEC_LANES;
            continue;
        }
        FOR_UP_TO (c, chains, CHAINS)
            vec_store(to + c * VEC_LANES, totals[c]);
        to += chains * VEC_LANES;
    }
}

// totals[i] = the fold of the lanes of partials[i]
KN_INLINE void join_lanes(vec_fold *fold, const vec *partials, int64_t rows, float *totals) {
    int64_t row = 0;
    for (; !VEC_IS_PORTABLE && row + VEC_LANES <= rows; row += VEC_LANES)
        vec_store(totals + row, fold_each(fold, partials + row));
    if (row < rows)
        vec_store(totals + ((rows - 1) & -VEC_LANES), vec_splat(1));
    for (; row < rows; row++)
        totals[row] = fold_lanes(fold, partials[row])[0];
}

#endif
