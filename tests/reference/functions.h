// Elementwise functions, in place. Each carries the errors of its operands along and adds its own.
#ifndef TESTS_REFERENCE_FUNCTIONS_H
#define TESTS_REFERENCE_FUNCTIONS_H

#include "reference/array.h"

// These functions have a bounded slope, so that any chain of them is fair. Near the others' steps
// and poles, a rounding error in the argument could justify any result.
static const kilnn_unary_function ref_gentle_unary[] = {
    KILNN_RELU,    KILNN_CLAMP, KILNN_AFFINE,   KILNN_GELU,         KILNN_GELU_TANH,
    KILNN_SIGMOID, KILNN_TANH,  KILNN_SWISH,    KILNN_HARD_SIGMOID, KILNN_HARD_SWISH,
    KILNN_ELU,     KILNN_SELU,  KILNN_SOFTPLUS, KILNN_SOFTSIGN,     KILNN_MISH,
    KILNN_ERF,     KILNN_SIN,   KILNN_COS,      KILNN_ATAN,         KILNN_ABS,
    KILNN_NEGATE};
static const kilnn_binary_function ref_gentle_binary[] = {
    KILNN_ADD, KILNN_MULTIPLY, KILNN_SUBTRACT, KILNN_MINIMUM, KILNN_MAXIMUM, KILNN_PRELU};

void ref_unary(ref_array *x, kilnn_unary_function function, double alpha, double beta);
// For the gentle functions. `operand` is broadcast to x's shape.
void ref_binary(ref_array *x, kilnn_binary_function function, const ref_array *operand);

#endif
