#include "kernels/norm.h"

#include "simd/vec.h"

#include <math.h>

enum {
    MAPPED_ROWS = 2,
    CHAINS = 4,               // independent sums along a row
    BAND = 8,                 // rows that are summed in registers
    WIDTH = VEC_REGISTERS / 4 // and vectors of them
};

// Up to a vector of one row. `partial` is a constant where a body is inlined.
typedef struct place {
    int64_t row, column;
    bool partial;
    int lanes;
} place;

KN_INLINE place whole(int64_t row, int64_t column) {
    return (place){row, column, false, VEC_LANES};
}

KN_INLINE place row_end(const kn_norm_tile *t, int64_t row, int64_t column) {
    return (place){row, column, true, (int)(t->columns - column)};
}

KN_INLINE place moved(place at, int64_t rows, int vectors) {
    return (place){at.row + rows, at.column + vectors * VEC_LANES, at.partial, at.lanes};
}

KN_INLINE vec load_columns(const float *values, place at) {
    return vec_load_if(at.partial, values + at.column, vec_first(at.lanes));
}

KN_INLINE void store_columns(float *values, place at, vec value) {
    vec_store_if(at.partial, values + at.column, value, vec_first(at.lanes));
}

KN_INLINE vec load(kn_sheet sheet, place at) {
    return load_columns(sheet.data + at.row * sheet.step, at);
}

KN_INLINE vec coefficient(const float *values, bool by_row, place at) {
    return by_row ? vec_splat(values[at.row]) : load_columns(values, at);
}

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

KN_INLINE void prefetch(const float *values, int count) {
    KN_UNROLL
    for (int bytes = 0; bytes < count * (int)sizeof(float); bytes += KN_CACHE_LINE)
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
            prefetch(t->out.data + row * t->out.step + i, CHAINS * VEC_LANES);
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

// totals[i] += the lanes of rows[i]. One transposition serves all the rows.
static void add_lanes(const vec *rows, int count, float *totals) {
    vec lanes[VEC_LANES];
    KN_UNROLL
    for (int i = 0; i < VEC_LANES; i++)
        lanes[i] = i < count ? rows[i] : vec_zero();
    vec_transpose(lanes);
    KN_UNROLL
    for (int i = 0; i < VEC_LANES - 1; i++)
        lanes[i] = lanes[2 * i % VEC_LANES] + lanes[(2 * i + 1) % VEC_LANES];
    place at = {0, 0, count < VEC_LANES, count};
    store_columns(totals, at, load_columns(totals, at) + lanes[VEC_LANES - 2]);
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
            pivots[c] = t->x.data[c * t->x.step];
        sum_deviations(t, sum);
        if (move_far_pivots(sum, channels, t->columns, pivots))
            sum_deviations(t, sum);
        return;
    }
    // Among many columns some pivot is always far, but the mean of an eighth of the rows never is.
    memcpy(pivots, t->x.data, (size_t)channels * sizeof(float));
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

typedef enum map_kind {
    BY_CHANNEL,  // normalize, with nothing optional
    BY_POSITION, // with scale and shift alone
    FINISHED,    // with anything
    BACKPROPAGATE,
    GATE
} map_kind;

// Those of one row, which stores cannot change.
typedef struct row_values {
    vec centre, gain, offset, slope;
} row_values;

KN_INLINE vec mapped(map_kind kind, bool by_row, const kn_norm_tile *t, const row_values *row,
                     place at) {
    vec x = load(t->x, at);
    if (kind == GATE)
        return vec_select(vec_le(x, vec_zero()), vec_zero(), load(t->grad, at));
    x -= by_row ? row->centre : load_columns(t->centre, at);
    vec gain = by_row ? row->gain : load_columns(t->gain, at);
    vec offset = by_row ? row->offset : load_columns(t->offset, at);
    if (kind == BACKPROPAGATE) {
        vec slope = by_row ? row->slope : load_columns(t->slope, at), grad = load(t->grad, at);
        if (t->scale)
            grad *= coefficient(t->scale, !by_row, at);
        return vec_fma(grad, gain, vec_fma(x, slope, offset));
    }
    vec y = vec_fma(x, gain, offset);
    if (kind == BY_CHANNEL)
        return y;
    if (kind == BY_POSITION)
        return vec_fma(y, coefficient(t->scale, !by_row, at), coefficient(t->shift, !by_row, at));
    if (t->scale || t->shift)
        y = vec_fma(y, t->scale ? coefficient(t->scale, !by_row, at) : vec_splat(1),
                    t->shift ? coefficient(t->shift, !by_row, at) : vec_zero());
    if (t->finish.addend)
        y += load_columns(t->finish.addend + at.row * t->out.step, at);
    return vec_clamp(y, vec_splat(t->finish.low), vec_splat(t->finish.high));
}

// Loads come before stores, so that the rows share those of their columns' coefficients.
KN_INLINE void map_vectors(map_kind kind, bool by_row, const kn_norm_tile *t,
                           const row_values *values, int rows, place at) {
    vec results[MAPPED_ROWS];
    KN_UNROLL
    for (int r = 0; r < rows; r++)
        results[r] = mapped(kind, by_row, t, &values[r], moved(at, r, 0));
    KN_UNROLL
    for (int r = 0; r < rows; r++)
        store_columns(t->out.data + (at.row + r) * t->out.step, at, results[r]);
}

KN_INLINE void map_band(map_kind kind, bool by_row, const kn_norm_tile *t, int64_t row, int rows) {
    row_values values[MAPPED_ROWS] = {0};
    KN_UNROLL
    for (int r = 0; r < rows; r++)
        if (by_row)
            values[r] = (row_values){vec_splat(t->centre[row + r]), vec_splat(t->gain[row + r]),
                                     vec_splat(t->offset[row + r]),
                                     vec_splat(kind == BACKPROPAGATE ? t->slope[row + r] : 0)};
    int64_t i = 0;
    for (; i + VEC_LANES <= t->columns; i += VEC_LANES)
        map_vectors(kind, by_row, t, values, rows, whole(row, i));
    if (i < t->columns)
        map_vectors(kind, by_row, t, values, rows, row_end(t, row, i));
}

KN_INLINE void map_rows(map_kind kind, bool by_row, const kn_norm_tile *tile) {
    const kn_norm_tile t = *tile;
    int64_t row = 0;
    // With three tensors to stream, keeping to memory's order beats sharing coefficients.
    const bool pairs_rows = kind != FINISHED && (kind != BACKPROPAGATE || by_row);
    for (; pairs_rows && row + MAPPED_ROWS <= t.rows; row += MAPPED_ROWS)
        map_band(kind, by_row, &t, row, MAPPED_ROWS);
    for (; row < t.rows; row++)
        map_band(kind, by_row, &t, row, 1);
}

KN_INLINE void map_tile(map_kind kind, const kn_norm_tile *t) {
    if (t->channels_are_rows)
        map_rows(kind, true, t);
    else
        map_rows(kind, false, t);
}

static void normalize(const kn_norm_tile *t) {
    if (t->finish.addend || t->finish.clamps || !t->scale != !t->shift)
        map_tile(FINISHED, t);
    else if (t->scale)
        map_tile(BY_POSITION, t);
    else
        map_tile(BY_CHANNEL, t);
}

static void backpropagate(const kn_norm_tile *t) {
    map_tile(BACKPROPAGATE, t);
}

static void gate(const kn_norm_tile *t) {
    map_rows(GATE, false, t);
}

static void settle_moments(const kn_norm_channels *channels, int64_t values) {
    const kn_norm_channels ch = *channels;
    const double each = 1 / (double)values;
    for (int64_t c = 0; c < ch.count; c++) {
        float centre = (float)ch.first[c], variance = (float)(ch.second[c] * each);
        ch.centre[c] = centre;
        ch.offset[c] = (float)(centre - ch.first[c]);
        ch.variance[c] = variance < 0 ? 0 : variance;
    }
}

static void invert_deviation(const kn_norm_channels *channels, float epsilon) {
    const kn_norm_channels ch = *channels;
    for (int64_t c = 0; c < ch.count; c++)
        ch.inverse_deviation[c] = 1 / sqrtf(ch.variance[c] + epsilon);
}

static void settle_map(const kn_norm_channels *channels, const float *scale, const float *shift) {
    const kn_norm_channels ch = *channels;
    for (int64_t c = 0; c < ch.count; c++) {
        float gain = ch.inverse_deviation[c] * (scale ? scale[c] : 1);
        ch.gain[c] = gain;
        ch.offset[c] = ch.offset[c] * gain + (shift ? shift[c] : 0);
    }
}

static void settle_gradient(const kn_norm_channels *channels, bool centred, int64_t values) {
    const kn_norm_channels ch = *channels;
    const double each = -1 / (double)values, each_if_centred = centred ? each : 0;
    for (int64_t c = 0; c < ch.count; c++) {
        double inverse = ch.inverse_deviation[c];
        ch.offset[c] = (float)(ch.first[c] * each_if_centred * inverse);
        ch.slope[c] = (float)(ch.second[c] * each * inverse * inverse * inverse);
    }
}

KN_KERNELS(kn_norm_kernels) = {
    add_moments, add_channel_sums, add_position_sums, normalize,  backpropagate,
    gate,        settle_moments,   invert_deviation,  settle_map, settle_gradient};
