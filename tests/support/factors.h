// The two factors of a matrix product or an inner product, in any supported pair of types.
#ifndef TESTS_SUPPORT_FACTORS_H
#define TESTS_SUPPORT_FACTORS_H

#include "support/tensors.h"

typedef enum factor_family {
    FLOAT_FACTORS,
    BYTE_FACTORS,
    S16_FACTORS,
    QUANTISED_WEIGHTS // with floats as src
} factor_family;

// The axes along which the weights' scale and zero point may vary, as sets of bits.
typedef struct factor_shapes {
    kilnn_list src, weights;
    layout src_order, weights_order;
    unsigned src_rows, weights_columns, weights_batch, weights_groups;
} factor_shapes;

typedef struct factors {
    kilnn_tensor src, weights;
    kilnn_tensor readable; // the weights, with bytes in the place of any 4-bit elements
} factors;

// Their values are about 1 in size. Unless `are_scaled`, integers span their whole range instead.
factors random_factors(factor_family family, const factor_shapes *shapes, bool are_scaled);

// A bias, or a dst that spans about ±range, of any type that products take.
kilnn_tensor random_bias(kilnn_list shape);
kilnn_tensor new_result(kilnn_list shape, layout order, double range);

// The elements of a tensor of bytes, which fit in 4 bits, at the same offsets in s4 or u4.
kilnn_tensor as_nibbles(const kilnn_tensor *bytes);

// Takes exact sums modulo 2^32.
void wrap_to_s32(ref_array *expected);

#endif
