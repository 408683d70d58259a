// Elementwise functions, in place. Each carries the errors of its operands along and adds its own.
#ifndef TESTS_REFERENCE_FUNCTIONS_H
#define TESTS_REFERENCE_FUNCTIONS_H

#include "reference/array.h"

// Up to these the functions are continuous and bounded in growth, so that any chain of them is
// fair.
#define REF_LAST_UNARY KILNN_ELU
#define REF_LAST_BINARY KILNN_MULTIPLY

void ref_unary(ref_array *x, kilnn_unary_function function, double alpha, double beta);
// `operand` is broadcast to x's shape.
void ref_binary(ref_array *x, kilnn_binary_function function, const ref_array *operand);

#endif
