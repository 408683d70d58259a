// The loops of norm_rows.h. For kernel files only.
//
// Rows go in groups. One pass sums a group while it writes the group before, so that reads and
// writes stream together, and no write waits for its row's square root.
#ifndef KN_KERNELS_NORM_ROW_PASSES_H
#define KN_KERNELS_NORM_ROW_PASSES_H

#include "kernels/coded.h"
#include "kernels/lane_folds.h"
#include "kernels/norm_rows.h"
#include "kernels/prefetch.h"
#include "kernels/quads.h"

enum {
    MOST_ROWS = 64,
    GROUP_ELEMENTS = 2048,
    UNCACHED = 1 << 21, // elements; so many may come from main memory
    LONG_ROW_BYTES = 16 << 10,
    SHORT_ROW = 4 * VEC_LANES - 1,
    RUN = 64 * VEC_LANES // elements summed by themselves, to keep long sums accurate
};

// Deviations from a pivot near the mean give both moments at once.
typedef struct group {
    int64_t start, rows;
    float pivots[MOST_ROWS];
    float first[MOST_ROWS], second[MOST_ROWS]; // the sums, and then the offset and the gain
} group;

static const group no_rows;

// For each row, still in lanes.
typedef struct row_sums {
    vec first[MOST_ROWS], second[MOST_ROWS];
} row_sums;

typedef void pass(const kn_norm_rows *rows, const group *summed, const group *written,
                  row_sums *sums);

// A row of each group. x or old_x is null if its group has ended.
typedef struct row_pair {
    const char *x, *old_x;
    char *out;
    bool prefetches;
    byte_coding from, to;
    vec pivot, first[2], second[2];
    vec old_pivot, gain, offset;
} row_pair;

KN_INLINE void recall(row_pair *p, const group *written, int64_t row) {
    p->old_pivot = vec_splat(written->pivots[row]);
    p->gain = vec_splat(written->second[row]);
    p->offset = vec_splat(written->first[row]);
}

KN_INLINE vec load_values(const kn_norm_rows *r, const char *row, int64_t i, int lanes) {
    const kilnn_type type = r->from.type;
    return vec_decode(&r->from, vec_load_as(type, row + i * kn_type_bytes(type), lanes));
}

// The other lanes are 0.
KN_INLINE vec only_first(vec value, int lanes) {
    const vec_mask inside = vec_lt(vec_from_ints(vec_lane_numbers()), vec_splat((float)lanes));
    return VEC_IS_WHOLE(lanes) ? value : vec_select(inside, value, vec_zero());
}

KN_INLINE void store_result(kilnn_type type, char *to, vec value, int lanes) {
#ifdef VEC_HAS_BF16
    (void)type;
    vec_store_bf16_flushed(to, value, lanes);
#else
    vec_store_as(type, to, value, lanes);
#endif
}

KN_INLINE void sum_vector(const kn_norm_rows *r, row_pair *p, vec x, int lanes, int chain) {
    const vec deviation = only_first(r->centred ? x - p->pivot : x, lanes);
    p->first[chain] += deviation;
    p->second[chain] = vec_fma(deviation, deviation, p->second[chain]);
}

KN_INLINE vec normalized(const kn_norm_rows *r, const row_pair *p, vec x, int64_t i, int lanes) {
    vec y = vec_fma(r->centred ? x - p->old_pivot : x, p->gain, p->offset);
    if (__builtin_expect(r->scale && r->shift, 1))
        y = vec_fma(y, vec_load_words(r->scale + i, lanes), vec_load_words(r->shift + i, lanes));
    else if (r->scale)
        y *= vec_load_words(r->scale + i, lanes);
    else if (r->shift)
        y += vec_load_words(r->shift + i, lanes);
    return y;
}

KN_INLINE void write_vector(const kn_norm_rows *r, const row_pair *p, int64_t i, int lanes) {
    const kilnn_type type = r->from.type;
    const vec y = normalized(r, p, load_values(r, p->old_x, i, lanes), i, lanes);
    store_result(type, p->out + i * kn_type_bytes(type),
                 vec_encode(&r->to, kn_is_in(type, KN_BYTES), y), lanes);
}

// Bytes go four vectors at a time, and the rest two.
KN_INLINE int step_of(const kn_norm_rows *r) {
    return kn_is_in(r->from.type, KN_BYTES) ? 4 : 2;
}

KN_INLINE void sum_step(const kn_norm_rows *r, row_pair *p, int64_t i) {
    vec x[4];
    if (step_of(r) == 4)
        load_quad(x, p->x + i, &p->from);
    FOR_UP_TO (k, step_of(r), 4)
        sum_vector(r, p,
                   step_of(r) == 4 ? x[k] : load_values(r, p->x, i + k * VEC_LANES, VEC_LANES),
                   VEC_LANES, k % 2);
}

KN_INLINE void write_step(const kn_norm_rows *r, const row_pair *p, int64_t i) {
    if (step_of(r) == 2) {
        FOR_EACH (k, 2)
            write_vector(r, p, i + k * VEC_LANES, VEC_LANES);
        return;
    }
    vec y[4];
    load_quad(y, p->old_x + i, &p->from);
    FOR_EACH (k, 4)
        y[k] = normalized(r, p, y[k], i + k * VEC_LANES, VEC_LANES);
    store_quad(p->out + i, y, &p->to);
}

KN_INLINE void take_steps(const kn_norm_rows *r, row_pair *p, int64_t i, int64_t end) {
    for (; i < end; i += step_of(r) * VEC_LANES) {
        if (__builtin_expect(p->prefetches, 0)) {
            fetch_pair(p->x + i * kn_type_bytes(r->from.type), AHEAD_BYTES, r->from.type);
            fetch_pair(p->out + i * kn_type_bytes(r->from.type), AHEAD_BYTES, r->from.type);
        }
        if (__builtin_expect(p->x != NULL, 1))
            sum_step(r, p, i);
        if (__builtin_expect(p->old_x != NULL, 1))
            write_step(r, p, i);
    }
}

// Leaves the sums in the first chain.
KN_INLINE void take_row_pair(const kn_norm_rows *r, row_pair *p) {
    const int64_t whole = r->count & -(step_of(r) * VEC_LANES);
    vec first = vec_zero(), second = vec_zero();
    for (int64_t i = 0;; i += RUN) {
        take_steps(r, p, i, kn_min(i + RUN, whole));
        first += p->first[0] + p->first[1];
        second += p->second[0] + p->second[1];
        if (__builtin_expect(i + RUN >= whole, 1))
            break;
        p->first[0] = p->first[1] = p->second[0] = p->second[1] = vec_zero();
    }
    p->first[0] = first;
    p->second[0] = second;
    KN_NO_UNROLL
    for (int64_t i = whole; i < r->count; i += VEC_LANES) {
        const int lanes = (int)kn_min(r->count - i, VEC_LANES);
        if (p->x)
            sum_vector(r, p, load_values(r, p->x, i, lanes), lanes, 0);
        if (p->old_x)
            write_vector(r, p, i, lanes);
    }
}

// Short rows are taken a column of vectors at a time, so that a row has no costs of its own.
// The CPU's own prefetchers cannot follow that order.
KN_INLINE void take_columns(const kn_norm_rows *r, const group *summed, const group *written,
                            row_pair start, int64_t x_step, int64_t out_step, row_sums *totals) {
    const int64_t sums = summed->rows, writes = written->rows;
    vec *first = totals->first, *second = totals->second;
    for (int64_t i = 0; i < r->count; i += VEC_LANES) {
        const int lanes = (int)kn_min(r->count - i, VEC_LANES);
        row_pair p = start;
        for (int64_t row = 0; row < sums; row++, p.x += x_step) {
            if (__builtin_expect(p.prefetches, 0)) // for the next group
                fetch_ahead(p.x + i * kn_type_bytes(r->from.type), (uintptr_t)(sums * x_step));
            p.pivot = vec_splat(summed->pivots[row]);
            p.first[0] = i && r->centred ? first[row] : vec_zero();
            p.second[0] = i ? second[row] : vec_zero();
            sum_vector(r, &p, load_values(r, p.x, i, lanes), lanes, 0);
            if (r->centred)
                first[row] = p.first[0];
            second[row] = p.second[0];
        }
        for (int64_t row = 0; row < writes; row++, p.old_x += x_step, p.out += out_step) {
            if (__builtin_expect(p.prefetches, 0))
                fetch_ahead(p.out + i * kn_type_bytes(r->from.type),
                            (uintptr_t)(writes * out_step));
            recall(&p, written, row);
            write_vector(r, &p, i, lanes);
        }
    }
}

// Pivots of 0 make an RMS norm, which is quicker without them.
KN_INLINE void pass_in(const kn_norm_rows *given, const group *summed, const group *written,
                       row_sums *totals, kilnn_type type, bool has_pivots) {
    kn_norm_rows r = *given;
    r.centred = has_pivots;
    r.from.type = r.to.type = type;
    r.from.is_scaled = r.to.is_scaled = kn_is_in(type, KN_BYTES);
    r.to.divides = false;
    const int64_t sums = summed->rows, writes = written->rows;
    const int64_t x_step = r.x_step * kn_type_bytes(type),
                  out_step = r.out_step * kn_type_bytes(type);
    const char *x = (const char *)r.x + summed->start * x_step,
               *old_x = (const char *)r.x + written->start * x_step;
    char *out = (char *)r.out + written->start * out_step;
    const bool is_short = r.count <= SHORT_ROW;
    const bool prefetches = r.rows * r.count >= (is_short ? UNCACHED / 2 : UNCACHED);
    if (is_short) {
        take_columns(&r, summed, written,
                     (row_pair){.x = x, .old_x = old_x, .out = out, .prefetches = prefetches},
                     x_step, out_step, totals);
        return;
    }
    const int64_t prefetched = prefetches ? kn_min(sums, writes) : 0;
    for (int64_t i = 0; i < kn_max(sums, writes); i++) {
        row_pair p = {.x = i < sums ? x + i * x_step : NULL,
                      .old_x = i < writes ? old_x + i * x_step : NULL,
                      .out = i < writes ? out + i * out_step : NULL,
                      .from = byte_coding_of(&r.from, r.from.scale),
                      .to = byte_coding_of(&r.to, r.to.inverse),
                      .prefetches = i < prefetched,
                      .pivot = vec_splat(summed->pivots[i])};
        recall(&p, written, i);
        take_row_pair(&r, &p);
        if (r.centred)
            totals->first[i] = p.first[0];
        totals->second[i] = p.second[0];
    }
}

// The pivot starts as the first value, which makes equal values exact.
KN_INLINE void choose_pivots(const kn_norm_rows *r, group *g, kilnn_type type) {
    for (int64_t i = 0; i < g->rows; i++) {
        const void *row = kn_element_at(r->x, type, (g->start + i) * r->x_step);
        g->pivots[i] = vec_decode(&r->from, vec_load_as(type, row, 1))[0];
    }
}

static void join_lanes(const vec *sums, int64_t rows, float *to) {
    int64_t row = 0;
    for (; row + VEC_LANES <= rows; row += VEC_LANES)
        vec_store(to + row, fold_each(vec_add, sums + row));
    for (; row < rows; row++)
        to[row] = fold_lanes(vec_add, sums[row])[0];
}

static void take_groups(pass *take, const kn_norm_rows *r, group *summed, const group *written) {
    row_sums sums;
    take(r, summed, written, &sums);
    if (r->centred)
        join_lanes(sums.first, summed->rows, summed->first);
    join_lanes(sums.second, summed->rows, summed->second);
}

static void write_only(pass *take, const kn_norm_rows *r, const group *written) {
    row_sums unused;
    take(r, &no_rows, written, &unused);
}

// A pivot so far from the mean that the variance would lose over 3 bits moves there.
static void mend_far_pivots(pass *take, const kn_norm_rows *r, group *g) {
    const float each = 1 / (float)r->count;
    for (int64_t i = 0; i < g->rows; i++) {
        const float distance = g->first[i] * each;
        if (!(distance * g->first[i] > 0.875F * g->second[i]))
            continue;
        group one;
        one.start = g->start + i;
        one.rows = 1;
        g->pivots[i] = one.pivots[0] = g->pivots[i] + distance;
        take_groups(take, r, &one, &no_rows);
        g->first[i] = one.first[0];
        g->second[i] = one.second[0];
    }
}

KN_INLINE void store_statistic(float *values, int64_t at, vec value, int lanes) {
    if (values)
        vec_store_words(values + at, value, lanes);
}

static void settle(const kn_norm_rows *r, group *g) {
    const float each = 1 / (float)r->count;
    for (int64_t i = 0; i < g->rows; i += VEC_LANES) {
        const int lanes = (int)kn_min(g->rows - i, VEC_LANES);
        const vec distance = r->centred ? vec_load_words(g->first + i, lanes) * each : vec_zero();
        const vec variance = vec_max(
            vec_zero(), vec_fma(-distance, distance, vec_load_words(g->second + i, lanes) * each));
        const vec gain = 1 / vec_sqrt(variance + r->epsilon);
        vec_store(g->first + i, -distance * gain);
        vec_store(g->second + i, gain);
        store_statistic(r->mean, g->start + i, vec_load(g->pivots + i) + distance, lanes);
        store_statistic(r->variance, g->start + i, variance, lanes);
        store_statistic(r->inverse_deviation, g->start + i, gain, lanes);
    }
}

typedef struct row_type {
    pass *take;
    void (*choose_pivots)(const kn_norm_rows *r, group *g);
} row_type;

#define DEFINE_ROW_TYPE(name, type, has_pivots)                                               \
    static void pass_##name(const kn_norm_rows *r, const group *summed, const group *written, \
                            row_sums *sums) {                                                 \
        pass_in(r, summed, written, sums, type, has_pivots);                                  \
    }                                                                                         \
    static void pivots_##name(const kn_norm_rows *r, group *g) {                              \
        choose_pivots(r, g, type);                                                            \
    }                                                                                         \
    static const row_type name = {pass_##name, pivots_##name};

static void normalize_rows(const kn_norm_rows *r, const row_type *type) {
    const int64_t fitting = kn_clamp(GROUP_ELEMENTS / r->count, 1, MOST_ROWS);
    const int64_t size = fitting > VEC_LANES ? fitting & -VEC_LANES : fitting;
    // Two long rows, the output and the scale would push each other out of the first cache.
    const bool takes_turns =
        r->count * kn_type_bytes(r->from.type) >= LONG_ROW_BYTES && r->rows * r->count < UNCACHED;
    group groups[2] = {0}, *summed = groups, *written = groups + 1;
    for (int64_t start = 0; start < r->rows + size; start += size) {
        summed->start = kn_min(start, r->rows - 1);
        summed->rows = kn_clamp(r->rows - start, 0, size);
        if (r->centred)
            type->choose_pivots(r, summed);
        if (takes_turns)
            write_only(type->take, r, written);
        take_groups(type->take, r, summed, takes_turns ? &no_rows : written);
        if (r->centred)
            mend_far_pivots(type->take, r, summed);
        settle(r, summed);
        group *const done = written;
        written = summed;
        summed = done;
    }
}

#endif
