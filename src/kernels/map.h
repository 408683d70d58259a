// Functions applied to each element of some rows. Steps count floats.
#ifndef KN_KERNELS_MAP_H
#define KN_KERNELS_MAP_H

#include "kernels/table.h"
#include "kilnn/functions.h"

// Element i of row r is at data[r * row_step + i * step].
typedef struct kn_lines {
    float *data;
    int64_t row_step, step;
} kn_lines;

// dst may be a or b.
typedef struct kn_map {
    int64_t rows, count;
    kn_lines dst, a, b;
    float alpha, beta;
} kn_map;

typedef struct kn_map_kernels_table {
    // dst = function(a; alpha, beta)
    void (*unary)(kilnn_unary_function function, const kn_map *map);
    // dst = function(a, b)
    void (*binary)(kilnn_binary_function function, const kn_map *map);
    // dst = a + alpha * b
    void (*add_scaled)(const kn_map *map);
    // dst = alpha * a + beta * b
    void (*add_both_scaled)(const kn_map *map);
    // dst = clamp(a + b, alpha, beta)
    void (*add_clamped)(const kn_map *map);
    // dst = condition != 0 ? a : b. Here dst has a step of 1, and the inputs of 1 or 0.
    void (*select)(const kn_map *map, const uint8_t *condition, int64_t row_step, int64_t step);
} kn_map_kernels_table;

KN_DECLARE_KERNELS(kn_map_kernels)

#endif
