// The elementwise functions of integers, and conversions to and from the two types that work is
// done in, f32 and s64. All arrays are dense.
#ifndef KN_KERNELS_MAP_INTEGER_H
#define KN_KERNELS_MAP_INTEGER_H

#include "kernels/map.h"
#include "kilnn/functions.h"
#include "kilnn/tensor.h"

// dst may be an input.
typedef struct kn_integer_kernels_table {
    // `low` and `high` are the bounds of KILNN_CLAMP, which also stands for ReLU.
    void (*unary)(kilnn_unary_function function, int64_t *dst, const int64_t *src, int64_t count,
                  int64_t low, int64_t high);
    void (*binary)(kilnn_binary_function function, int64_t *dst, const int64_t *a, const int64_t *b,
                   int64_t count);
    void (*select)(int64_t *dst, const uint8_t *condition, const int64_t *a, const int64_t *b,
                   int64_t count);
    // Any function of two bools: dst = truths[2 * a + b] != 0.
    void (*logic)(const int64_t truths[4], uint8_t *dst, const uint8_t *a, const uint8_t *b,
                  int64_t count);
    // The arrays are apart. Only between s64 and s32, which wraps, and between bool and s64 or f32.
    void (*convert)(void *dst, kilnn_type dst_type, const void *src, kilnn_type src_type,
                    int64_t count);
    // On s32 in the map's floats, with any steps: a + b modulo 2^32, or else ReLU of a.
    void (*add_or_rectify)(const kn_map *map, bool adds);
} kn_integer_kernels_table;

KN_DECLARE_KERNELS(kn_integer_kernels)

#endif
