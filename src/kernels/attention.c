#include "kernels/attention.h"

#include "kernels/vecmath.h"

#include <math.h>

// Enough independent chains to hide the latency of a maximum.
enum {
    CHAINS = 4
};

// exp(x) for x <= 0. Results that would be denormal are 0, since 2^-127 has no bits set.
KN_INLINE vec weight_of(vec x) {
    static const float series[] = {
        1, 0.693147004F, 0.240222424F, 0.0555073358F, 0.00967151299F, 0.00132647273F};
    vec exponent = vec_max(vec_splat(-127), x * 1.44269504F),
        rounded = exponent + VEC_EXPONENT_ROUNDER;
    return VEC_POLYNOMIAL(exponent - (rounded - VEC_EXPONENT_ROUNDER), series) *
           vec_power_of_two(rounded);
}

KN_INLINE void hide_unless(vec_mask is_seen, float *scores) {
    vec_store(scores, vec_select(is_seen, vec_load(scores), vec_splat(-INFINITY)));
}

// A NaN may be lost here, but it spoils its weight and so the sum.
KN_INLINE vec largest(vec start, const float *scores, int64_t count, int64_t step) {
    vec max[CHAINS] = {start, start, start, start};
    int64_t i = 0;
    for (; i + CHAINS <= count; i += CHAINS) {
        KN_UNROLL
        for (int c = 0; c < CHAINS; c++)
            max[c] = vec_max(max[c], vec_load(scores + (i + c) * step));
    }
    for (; i < count; i++)
        max[0] = vec_max(max[0], vec_load(scores + i * step));
    return vec_max(vec_max(max[0], max[1]), vec_max(max[2], max[3]));
}

// Returns the sum of the weights.
KN_INLINE vec weigh(float *scores, int64_t count, int64_t step, vec max) {
    vec sum = vec_zero();
    for (int64_t i = 0; i < count; i++) {
        vec weight = weight_of(vec_load(scores + i * step) - max);
        vec_store(scores + i * step, weight);
        sum += weight;
    }
    return sum;
}

static void weigh_columns(const kn_score_block *block) {
    const kn_score_block b = *block;
    for (int64_t query = 0; query < b.queries; query += VEC_LANES) {
        float *scores = b.scores + query;
        for (int64_t key = b.seen_by_all; key < b.keys; key++)
            hide_unless(vec_lt(vec_splat((float)key), vec_load(b.seen + query)),
                        scores + key * b.pitch);
        vec earlier = vec_load(b.max + query), max = largest(earlier, scores, b.keys, b.pitch);
        vec factor = weight_of(earlier - max), sum = weigh(scores, b.keys, b.pitch, max);
        vec_store(b.max + query, max);
        vec_store(b.factor + query, factor);
        vec_store(b.sum + query, vec_fma(vec_load(b.sum + query), factor, sum));
    }
}

KN_INLINE vec largest_lane(vec value) {
    for (int distance = VEC_LANES / 2; distance > 0; distance /= 2)
        value = vec_max(value, vec_permute(value, vec_lane_numbers() ^ distance));
    return value;
}

static void weigh_rows(const kn_score_block *block) {
    const kn_score_block b = *block;
    const int64_t vectors = kn_ceil_div(b.keys, VEC_LANES);
    for (int64_t query = 0; query < b.queries; query++) {
        float *scores = b.scores + query * b.pitch;
        vec seen = vec_splat(b.seen_by_all < b.keys ? b.seen[query] : (float)b.keys);
        for (int key = (int)b.seen_by_all / VEC_LANES * VEC_LANES; key < b.keys; key += VEC_LANES)
            hide_unless(vec_lt(vec_from_ints(vec_lane_numbers() + key), seen), scores + key);
        vec earlier = vec_splat(b.max[query]);
        vec max = largest_lane(largest(earlier, scores, vectors, VEC_LANES));
        b.max[query] = max[0];
        b.factor[query] = weight_of(earlier - max)[0];
        b.sum[query] =
            b.sum[query] * b.factor[query] + vec_sum(weigh(scores, vectors, VEC_LANES, max));
    }
}

static void scale_columns(float *values, int64_t rows, int64_t pitch, const float *factors) {
    for (int64_t column = 0; column < pitch; column += VEC_LANES) {
        const vec factor = vec_load(factors + column);
        for (int64_t at = column; at < rows * pitch; at += pitch)
            vec_store(values + at, vec_load(values + at) * factor);
    }
}

static void scale_rows(float *values, int64_t rows, int64_t pitch, const float *factors) {
    for (int64_t row = 0; row < rows; row++) {
        const vec factor = vec_splat(factors[row]);
        for (int64_t at = row * pitch; at < (row + 1) * pitch; at += VEC_LANES)
            vec_store(values + at, vec_load(values + at) * factor);
    }
}

// Compilers vectorise this loop.
static void mask_from_bools(float *restrict mask, const uint8_t *restrict bools, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        mask[i] = bools[i] ? 0 : -INFINITY;
}

KN_KERNELS(kn_attention) = {weigh_columns, weigh_rows, scale_columns, scale_rows, mask_from_bools};
