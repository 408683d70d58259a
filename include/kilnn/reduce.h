// Reductions over any set of axes.
#ifndef KILNN_REDUCE_H
#define KILNN_REDUCE_H

#include "plan.h"

KILNN_BEGIN_C

// A NaN among the terms gives NaN, or for ARGMIN and ARGMAX the place of a NaN.
typedef enum kilnn_reduce_kind {
    KILNN_REDUCE_SUM = 1, // over nothing, 0
    KILNN_REDUCE_MEAN,    // over nothing, NaN
    KILNN_REDUCE_PRODUCT, // over nothing, 1
    KILNN_REDUCE_MIN,     // of bools, "all"
    KILNN_REDUCE_MAX,     // of bools, "any"
    // The first place of the extreme, counted in row-major order over the reduced axes.
    KILNN_REDUCE_ARGMIN,
    KILNN_REDUCE_ARGMAX,
    // With s = sum(|x|^p). For an infinite p, s = max(|x|) and no root is taken.
    KILNN_REDUCE_NORM,              // (s + epsilon)^(1/p)
    KILNN_REDUCE_NORM_FLOORED,      // max(s, epsilon)^(1/p)
    KILNN_REDUCE_POWER_SUM,         // s + epsilon
    KILNN_REDUCE_POWER_SUM_FLOORED, // max(s, epsilon)
} kilnn_reduce_kind;

// dst must not overlap src. For ARGMIN and ARGMAX it is s64, or s32 if every place fits. Otherwise:
// - src is a float or bytes, and so is dst, each with an optional scale and zero point. For bytes
//   dst may also be s32, which saturates; without scales and zero points their sum is then exact.
// - Or src is s32, s64 or bool. For SUM and PRODUCT dst is s64 or s32, which wrap around, and for
//   MIN and MAX it has src's type. The others round the terms to f32, and have a dst as above.
//
// Short runs of terms are added in f32, and their totals in f64. However many terms there are, a
// sum is off by under 1e-5 of the sum of their magnitudes, and typically by 1e-7. Powers and runs
// of products are in f32 too, and may overflow or underflow though the result would not: as in
// NumPy, the 2-norm of 1e20 is infinite.
typedef struct kilnn_reduce_args {
    kilnn_reduce_kind kind;
    kilnn_tensor src;
    kilnn_tensor dst; // src's shape without the reduced axes
    kilnn_list axes;  // distinct, in any order; default: all of them
    bool keep_axes;   // dst has the reduced axes too, with size 1
    // An empty `axes` means none instead of all: each element is reduced by itself.
    bool exact_axes;
    // MIN and MAX over nothing give the type's highest and lowest value, which for floats are the
    // infinities. By default that is an error, as it always is for ARGMIN and ARGMAX.
    bool empty_gives_identity;
    bool last_place; // ARGMIN and ARGMAX take the last of equal extremes
    float p;         // of the norms and power sums: above 0, and may be infinite
    float epsilon;   // of the same: 0 or more
} kilnn_reduce_args;

KILNN_API kilnn_status kilnn_reduce(const kilnn_reduce_args *args);
KILNN_API kilnn_status kilnn_reduce_shape(const kilnn_reduce_args *args, kilnn_list *shape);
KILNN_API kilnn_status kilnn_reduce_plan(const kilnn_reduce_args *args, kilnn_plan **plan);

KILNN_END_C

#endif
