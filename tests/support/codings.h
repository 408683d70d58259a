// Tensors of narrow types, and their scales and zero points. values_of and assert_close know both.
#ifndef TESTS_SUPPORT_CODINGS_H
#define TESTS_SUPPORT_CODINGS_H

#include "support/tensors.h"

bool is_float_type(kilnn_type type);
// The type's nearest value, with ties to even. Integers saturate, and take a NaN as 0.
double nearest_in(kilnn_type type, double value);

// For the element at a cursor: the value that a number stands for, and the number for a value.
double decoded(const cursor *c, double number);
double encoded(const cursor *c, double value);

// f32, bf16 or f16; and for the second, s8 or u8 too.
kilnn_type random_float_type(void);
kilnn_type random_float_or_byte_type(void);

// A copy that lasts as long as the problem, for a tensor's scale or zero_point.
const kilnn_tensor *kept(kilnn_tensor tensor);
const kilnn_tensor *one_value(kilnn_type type, double value);

// As new_tensor. Bytes get a scale, and often a zero point, with which they span about ±range.
kilnn_tensor new_coded(kilnn_type type, kilnn_list shape, layout order, double range);
// The same, with values in about [-1, 1].
kilnn_tensor random_coded(kilnn_type type, kilnn_list shape, layout order);

#endif
