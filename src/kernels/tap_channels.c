// Sums of taps with vectors along the channels.
#include "kernels/tap_steps.h"

enum {
    MOST_VECTORS = VEC_REGISTERS / 2
};

// Some channels of one output: `vectors` vectors of `lanes` each.
typedef struct pixel {
    const tap_line *line;
    const kn_taps *taps;
    int64_t x, channel;
    int vectors, lanes;
} pixel;

KN_INLINE const float *first_tap(const kn_tap_block *b, pixel p, int64_t row) {
    return p.line->src + p.channel + p.taps->first * b->src_strides.axes[KN_TAP_WIDTH] +
           b->rows[row].offset;
}

KN_INLINE int64_t tap_stride(const kn_tap_block *b, const kn_tap_strides *strides) {
    return b->axes[KN_TAP_WIDTH].step * strides->axes[KN_TAP_WIDTH];
}

KN_INLINE void sum_taps(bool is_long, const kn_tap_block *b, pixel p, tap_result *sums) {
    const int64_t stride = tap_stride(b, &b->src_strides);
    tap_total totals[MOST_VECTORS];
    uint64_t terms = 0;
    for (int64_t row = 0; row < p.line->rows; row++) {
        const float *from = first_tap(b, p, row);
        for (int64_t t = 0; t < p.taps->count; t++) {
            vec weight = vec_splat(b->rows[row].weight *
                                   p.taps->weights[t * b->axes[KN_TAP_WIDTH].weight_step]);
            FOR_EACH (v, p.vectors)
                sums[v].value = vec_fma(load_lanes(from + t * stride + v * VEC_LANES, p.lanes),
                                        weight, sums[v].value);
            if (is_long)
                count_term(&terms, totals, sums, p.vectors);
        }
    }
    finish_totals(terms, totals, sums, p.vectors);
    if (b->divides) {
        FOR_EACH (v, p.vectors)
            sums[v].value /= p.line->divisor * p.taps->divisor;
    }
}

KN_INLINE void route_taps(bool are_wide, const kn_tap_block *b, pixel p, int64_t rows,
                          int64_t count, tap_result *sums) {
    const int32_t place = (int32_t)(p.line->place + b->start[KN_TAP_WIDTH] + p.x);
    const int64_t first =
        p.line->index_offset + p.channel + p.taps->first * b->index_strides.axes[KN_TAP_WIDTH];
    for (int64_t row = 0; row < rows; row++) {
        for (int64_t t = 0; t < count; t++) {
            const float *from = first_tap(b, p, row) + t * tap_stride(b, &b->src_strides);
            int64_t at = first + b->rows[row].index_offset + t * tap_stride(b, &b->index_strides);
            FOR_EACH (v, p.vectors) {
                ivec is_mine = load_indices(b, are_wide, at + v * VEC_LANES, p.lanes) == place;
                sums[v].value += (vec)(is_mine & (ivec)load_lanes(from + v * VEC_LANES, p.lanes));
            }
        }
    }
}

KN_INLINE void do_pixel(kn_tap_kind kind, const kn_tap_block *b, pixel p) {
    tap_result results[MOST_VECTORS];
    FOR_EACH (v, p.vectors)
        results[v] = no_taps(kind, b);
    // A loop over the commonest counts would cost as much as its work.
    if (kind == KN_TAP_ROUTE && b->index_bytes == 8)
        route_taps(true, b, p, p.line->rows, p.taps->count, results);
    else if (kind == KN_TAP_ROUTE && p.line->rows == 1 && p.taps->count == 1)
        route_taps(false, b, p, 1, 1, results);
    else if (kind == KN_TAP_ROUTE)
        route_taps(false, b, p, p.line->rows, p.taps->count, results);
    else
        sum_taps(kind == KN_TAP_LONG_SUM, b, p, results);
    float *to = p.line->dst + p.x * b->dst_strides.axes[KN_TAP_WIDTH] + p.channel;
    FOR_EACH (v, p.vectors)
        store_lanes(to + v * VEC_LANES, results[v].value, p.lanes);
}

KN_INLINE void sum_column(const kn_tap_block *b, pixel p, int tap, vec *column) {
    FOR_EACH (v, p.vectors)
        column[v] = vec_splat(b->zero);
    for (int64_t row = 0; row < p.line->rows; row++) {
        const float *from = first_tap(b, p, row) + tap * tap_stride(b, &b->src_strides);
        FOR_EACH (v, p.vectors)
            column[v] = vec_fma(load_lanes(from + v * VEC_LANES, p.lanes),
                                vec_splat(b->rows[row].weight), column[v]);
    }
}

// Goes along the line from `p`. The sums of a pixel's columns stay in registers for as long as the
// next pixels have the same taps.
KN_INLINE void blend_line(const kn_tap_block *b, pixel p) {
    const int64_t stride = b->dst_strides.axes[KN_TAP_WIDTH];
    const kn_taps *end = p.taps + b->size[KN_TAP_WIDTH];
    float *to = p.line->dst + p.channel;
    while (p.taps < end) {
        const int64_t first = p.taps->first, count = p.taps->count;
        vec left[MOST_VECTORS], right[MOST_VECTORS];
        FOR_EACH (v, p.vectors)
            left[v] = right[v] = vec_splat(b->zero);
        if (count > 0)
            sum_column(b, p, 0, left);
        if (count > 1)
            sum_column(b, p, 1, right);
        const int64_t second = count > 1 ? b->axes[KN_TAP_WIDTH].weight_step : 0;
        do {
            const vec near = vec_splat(p.taps->weights[0]),
                      far = vec_splat(p.taps->weights[second]);
            FOR_EACH (v, p.vectors)
                store_lanes(to + v * VEC_LANES, vec_fma(left[v], near, right[v] * far), p.lanes);
            to += stride;
        } while (++p.taps < end && p.taps->first == first && p.taps->count == count);
    }
}

// In vectors.
KN_INLINE int largest_group(kn_tap_kind kind) {
    if (kind == KN_TAP_ROUTE)
        return 4;
    return kind == KN_TAP_SUM ? MOST_VECTORS : MOST_VECTORS / 2;
}

// Takes the line's channels from `channel` on in groups of this size, and returns the first left.
KN_INLINE int64_t do_groups(kn_tap_kind kind, const kn_tap_block *b, const tap_line *line,
                            int64_t channel, int vectors, int lanes) {
    const int64_t group = vectors * lanes;
    if (channel + group > b->channels)
        return channel;
    const int64_t end = lanes < VEC_LANES ? b->channels : b->channels / group * group;
    const bool is_single = vectors < largest_group(kind);
    const kn_taps *taps = b->axes[KN_TAP_WIDTH].taps + b->start[KN_TAP_WIDTH];
    for (int64_t c = channel; c < end && kind == KN_TAP_BLEND; c += group)
        blend_line(b, (pixel){line, taps, 0, c, vectors, lanes});
    // Groups below the largest come at most once.
    for (int64_t x = 0; x < b->size[KN_TAP_WIDTH] && kind != KN_TAP_BLEND; x++)
        for (int64_t c = channel; c < (is_single ? channel + 1 : end); c += group)
            do_pixel(kind, b, (pixel){line, &taps[x], x, c, vectors, lanes});
    return end;
}

KN_INLINE void do_block(kn_tap_kind kind, const kn_tap_block *b) {
    const int rest = (int)((uint64_t)b->channels % VEC_LANES);
    int64_t plane = 0;
    FOR_LINES (b, plane, 1, z, y) {
        const tap_line line = start_line(kind, b, plane, z, y);
        int64_t channel = 0;
        if (largest_group(kind) > 8)
            channel = do_groups(kind, b, &line, channel, MOST_VECTORS, VEC_LANES);
        if (largest_group(kind) > 4)
            channel = do_groups(kind, b, &line, channel, 8, VEC_LANES);
        channel = do_groups(kind, b, &line, channel, 4, VEC_LANES);
        channel = do_groups(kind, b, &line, channel, 2, VEC_LANES);
        channel = do_groups(kind, b, &line, channel, 1, VEC_LANES);
        if (rest)
            do_groups(kind, b, &line, channel, 1, rest);
    }
}

DEFINE_RUN(run_sum, KN_TAP_SUM)
DEFINE_RUN(run_long_sum, KN_TAP_LONG_SUM)
DEFINE_RUN(run_blend, KN_TAP_BLEND)
DEFINE_RUN(run_route, KN_TAP_ROUTE)

KN_KERNELS(kn_tap_channels) = {{[KN_TAP_SUM] = run_sum,
                                [KN_TAP_LONG_SUM] = run_long_sum,
                                [KN_TAP_BLEND] = run_blend,
                                [KN_TAP_ROUTE] = run_route},
                               VEC_LANES};
