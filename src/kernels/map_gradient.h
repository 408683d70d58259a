// Gradients of the elementwise functions. In each map, b is the gradient of the function's result,
// dst has a step of 1, and the inputs have steps of 1 or 0.
#ifndef KN_KERNELS_MAP_GRADIENT_H
#define KN_KERNELS_MAP_GRADIENT_H

#include "kernels/map.h"

typedef struct kn_gradient_kernels_table {
    // a is the function's argument.
    void (*from_src)(kilnn_unary_function function, const kn_map *map);
    // a is its result. Only for the functions that kilnn_unary_backward lists.
    void (*from_dst)(kilnn_unary_function function, const kn_map *map);
    void (*prelu_src)(const kn_map *map, const kn_lines *slopes);
    // The same, unless dst is null; and `terms` gets each element's share of its slope's gradient.
    // One of its two steps may be 0, to sum the shares in that direction.
    void (*prelu_both)(const kn_map *map, const kn_lines *slopes, const kn_lines *terms);
    // Sums a dense array (outer, size, inner) over its middle axis, pairwise and in place.
    void (*fold)(float *values, int64_t outer, int64_t size, int64_t inner);
    void (*accumulate)(double *totals, const float *values, int64_t count);
} kn_gradient_kernels_table;

KN_DECLARE_KERNELS(kn_gradient_kernels)

#endif
