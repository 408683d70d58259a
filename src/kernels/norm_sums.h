// The sums over a tile, for any type of element. See norm_places.h.
#ifndef KN_KERNELS_NORM_SUMS_H
#define KN_KERNELS_NORM_SUMS_H

#include "kernels/lane_folds.h"
#include "kernels/norm_places.h"

enum {
    CHAINS = 4,               // independent sums along a row
    BAND = 8,                 // rows that are summed in registers
    WIDTH = VEC_REGISTERS / 4 // and vectors of them
};

typedef enum sum_kind {
    MOMENTS,
    CHANNEL_SUMS,
    POSITION_SUMS
} sum_kind;

typedef struct sums {
    vec first, second;
} sums;

// `weights` run along the direction that is summed.
KN_INLINE void add_terms(sum_kind kind, bool along_row, const kn_norm_tile *t, const float *weights,
                         place at, sums *sum) {
    vec centre = coefficient(t->centre, along_row != (kind == POSITION_SUMS), at);
    vec deviation = load(t->x, at) - centre;
    if (at.partial && along_row) {
        vec_mask inside = vec_lt(vec_from_ints(vec_lane_numbers()), vec_splat((float)at.lanes));
        deviation = vec_select(inside, deviation, vec_zero());
    }
    vec term = kind == MOMENTS ? deviation : load(t->grad, at);
    if (kind == POSITION_SUMS)
        deviation *= coefficient(weights, !along_row, at);
    else if (weights)
        term *= coefficient(weights, !along_row, at);
    sum->first += term;
    sum->second = vec_fma(term, deviation, sum->second);
}

KN_INLINE void prefetch(const element *values, int count) {
    KN_UNROLL
    for (int bytes = 0; bytes < count * (int)sizeof(element); bytes += KN_CACHE_LINE)
        vec_prefetch_l2((uintptr_t)values + (uintptr_t)bytes);
}

KN_INLINE sums sum_row(sum_kind kind, const kn_norm_tile *t, const float *weights, int64_t row) {
    sums chains[CHAINS] = {{vec_zero(), vec_zero()}};
    int64_t i = 0;
    for (; i + CHAINS * VEC_LANES <= t->columns; i += CHAINS * VEC_LANES) {
        KN_UNROLL
        for (int j = 0; j < CHAINS; j++)
            add_terms(kind, true, t, weights, whole(row, i + j * VEC_LANES), &chains[j]);
        if (t->prefetches_out)
            prefetch(element_at(t->out, row, i), CHAINS * VEC_LANES);
    }
    KN_UNROLL
    for (int j = 0; j < CHAINS - 1; j++) {
        if (i + VEC_LANES <= t->columns) {
            add_terms(kind, true, t, weights, whole(row, i), &chains[j]);
            i += VEC_LANES;
        }
    }
    if (i < t->columns)
        add_terms(kind, true, t, weights, row_end(t, row, i), &chains[CHAINS - 1]);
    return (sums){(chains[0].first + chains[1].first) + (chains[2].first + chains[3].first),
                  (chains[0].second + chains[1].second) + (chains[2].second + chains[3].second)};
}

// totals[i] += the lanes of rows[i].
static void add_lanes(const vec *rows, int count, float *totals) {
    vec lanes[VEC_LANES];
    KN_UNROLL
    for (int i = 0; i < VEC_LANES; i++)
        lanes[i] = i < count ? rows[i] : vec_zero();
    place at = {0, 0, count < VEC_LANES, count};
    store_columns(totals, at, load_columns(totals, at) + fold_each(vec_add, lanes));
}

// Several vectors wide, so that memory is read nearly in order.
KN_INLINE void sum_band(sum_kind kind, const kn_norm_tile *t, const float *weights, place at,
                        int rows, int width, float *first, float *second) {
    sums sum[WIDTH];
    FOR_UP_TO (v, width, WIDTH)
        sum[v] = (sums){vec_zero(), vec_zero()};
    KN_NO_UNROLL
    for (int r = 0; r < rows; r++) {
        FOR_UP_TO (v, width, WIDTH)
            add_terms(kind, false, t, weights, moved(at, r, v), &sum[v]);
    }
    FOR_UP_TO (v, width, WIDTH) {
        const place to = moved(at, 0, v);
        store_columns(first, to, load_columns(first, to) + sum[v].first);
        store_columns(second, to, load_columns(second, to) + sum[v].second);
    }
}

KN_INLINE void add_sums(sum_kind kind, const kn_norm_tile *tile, const float *weights, float *first,
                        float *second) {
    const kn_norm_tile t = *tile;
    if (t.channels_are_rows != (kind == POSITION_SUMS)) {
        for (int64_t row = 0; row < t.rows; row += VEC_LANES) {
            vec firsts[VEC_LANES], seconds[VEC_LANES];
            int count = (int)kn_min(t.rows - row, VEC_LANES);
            for (int r = 0; r < count; r++) {
                sums sum = sum_row(kind, &t, weights, row + r);
                firsts[r] = sum.first;
                seconds[r] = sum.second;
            }
            add_lanes(firsts, count, first + row);
            add_lanes(seconds, count, second + row);
        }
        return;
    }
    for (int64_t row = 0; row < t.rows; row += BAND) {
        int rows = (int)kn_min(t.rows - row, BAND);
        int64_t i = 0;
        KN_UNROLL
        for (int halvings = 0; halvings < 4; halvings++) {
            const int width = WIDTH >> halvings;
            for (; width && i + width * VEC_LANES <= t.columns; i += width * VEC_LANES)
                sum_band(kind, &t, weights, whole(row, i), rows, width, first, second);
        }
        if (i < t.columns)
            sum_band(kind, &t, weights, row_end(&t, row, i), rows, 1, first, second);
    }
}

static int64_t channels_of(const kn_norm_tile *t) {
    return t->channels_are_rows ? t->rows : t->columns;
}

typedef struct channel_sums {
    _Alignas(KN_CACHE_LINE) float first[KN_NORM_CHANNELS];
    float second[KN_NORM_CHANNELS];
} channel_sums;

KN_INLINE void clear_sums(channel_sums *sum, int64_t channels) {
    for (int64_t c = 0; c < channels; c += VEC_LANES) {
        vec_store(sum->first + c, vec_zero());
        vec_store(sum->second + c, vec_zero());
    }
}

static void sum_deviations(const kn_norm_tile *t, channel_sums *sum) {
    clear_sums(sum, channels_of(t));
    add_sums(MOMENTS, t, NULL, sum->first, sum->second);
}

// Moves to the mean each pivot that is so far from it that the variance would lose over 3 bits.
static bool move_far_pivots(const channel_sums *sum, int64_t channels, int64_t values,
                            float *pivots) {
    const float share = 1 / (float)values;
    int moved = 0;
    for (int64_t c = 0; c < channels; c++) {
        float distance = sum->first[c] * share;
        int is_far = distance * sum->first[c] > 0.875F * sum->second[c];
        pivots[c] += is_far ? distance : 0;
        moved |= is_far;
    }
    return moved;
}

// Deviations from a pivot near the mean give both moments in one pass. The pivot starts as the
// first value, which makes equal values exact.
static void sum_about_pivots(kn_norm_tile *t, float *pivots, channel_sums *sum) {
    const int64_t channels = channels_of(t), rows = t->rows;
    if (t->channels_are_rows) {
        for (int64_t c = 0; c < channels; c++)
            pivots[c] = value_of(*element_at(t->x, c, 0));
        sum_deviations(t, sum);
        if (move_far_pivots(sum, channels, t->columns, pivots))
            sum_deviations(t, sum);
        return;
    }
    // Among many columns some pivot is always far, but the mean of an eighth of the rows never is.
    for (int64_t c = 0; c < channels; c += VEC_LANES)
        vec_store(pivots + c,
                  load(t->x, (place){0, c, true, (int)kn_min(channels - c, VEC_LANES)}));
    t->rows = kn_ceil_div(rows, 8);
    sum_deviations(t, sum);
    const float share = 1 / (float)t->rows;
    for (int64_t c = 0; c < channels; c++)
        pivots[c] += sum->first[c] * share;
    t->rows = rows;
    sum_deviations(t, sum);
}

static void add_moments(const kn_norm_tile *tile, bool centred, int64_t seen, double *restrict mean,
                        double *restrict squares) {
    _Alignas(KN_CACHE_LINE) float pivots[KN_NORM_CHANNELS];
    channel_sums sum;
    kn_norm_tile t = *tile;
    t.centre = pivots;
    const int64_t channels = channels_of(&t);
    if (centred) {
        sum_about_pivots(&t, pivots, &sum);
    } else {
        memset(pivots, 0, (size_t)channels * sizeof(float));
        sum_deviations(&t, &sum);
        memset(sum.first, 0, (size_t)channels * sizeof(float));
    }
    const double values = (double)(t.channels_are_rows ? t.columns : t.rows), each = 1 / values;
    const double share = values / (values + (double)seen), spread = share * (double)seen;
    for (int64_t c = 0; c < channels; c++) {
        double distance = sum.first[c] * each, move = pivots[c] + distance - mean[c];
        mean[c] += move * share;
        squares[c] += sum.second[c] - distance * sum.first[c] + move * move * spread;
    }
}

static void add_channel_sums(const kn_norm_tile *t, double *restrict first,
                             double *restrict second) {
    const int64_t channels = channels_of(t);
    channel_sums sum;
    clear_sums(&sum, channels);
    if (t->scale)
        add_sums(CHANNEL_SUMS, t, t->scale, sum.first, sum.second);
    else
        add_sums(CHANNEL_SUMS, t, NULL, sum.first, sum.second);
    for (int64_t c = 0; c < channels; c++) {
        first[c] += sum.first[c];
        second[c] += sum.second[c];
    }
}

static void add_position_sums(const kn_norm_tile *t, const float *weights, float *first,
                              float *second) {
    add_sums(POSITION_SUMS, t, weights, first, second);
}

#endif
