// Small integer helpers that every layer uses.
#ifndef KN_BASE_COMMON_H
#define KN_BASE_COMMON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define KN_CACHE_LINE 64
#define KN_COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

static inline int64_t kn_min(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t kn_max(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static inline int64_t kn_clamp(int64_t value, int64_t low, int64_t high) {
    return kn_max(low, kn_min(value, high));
}

static inline int64_t kn_abs(int64_t a) {
    return a < 0 ? -a : a;
}

// Both take any sign of a, and b > 0.
static inline int64_t kn_floor_div(int64_t a, int64_t b) {
    return a / b - (a % b < 0);
}

static inline int64_t kn_ceil_div(int64_t a, int64_t b) {
    return a / b + (a % b > 0);
}

static inline int64_t kn_round_up(int64_t a, int64_t multiple) {
    return kn_ceil_div(a, multiple) * multiple;
}

static inline int64_t kn_gcd(int64_t a, int64_t b) {
    while (b) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

// Room for a row or a plane: an odd number of cache lines, so that several do not share cache sets.
static inline int64_t kn_odd_pitch(int64_t floats) {
    return kn_round_up(floats, 16) | 16;
}

// For sizes, which are never negative: an overflow sticks at INT64_MAX, past every limit.
static inline int64_t kn_saturating_mul(int64_t a, int64_t b) {
    int64_t product;
    return __builtin_mul_overflow(a, b, &product) ? INT64_MAX : product;
}

static inline int64_t kn_saturating_add(int64_t a, int64_t b) {
    int64_t sum;
    return __builtin_add_overflow(a, b, &sum) ? INT64_MAX : sum;
}

// Where part `index` begins when `total` items are cut into `parts` parts of near-equal size.
static inline int64_t kn_split(int64_t total, int64_t parts, int64_t index) {
    return total / parts * index + total % parts * index / parts;
}

#endif
