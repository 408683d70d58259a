// Inner products and their gradients.
#ifndef TESTS_REFERENCE_LINEAR_H
#define TESTS_REFERENCE_LINEAR_H

#include "reference/array.h"

typedef struct ref_linear_grads {
    ref_array src, weights, bias;
} ref_linear_grads;

// `bias` may be null.
ref_array ref_linear(const ref_array *src, const ref_array *weights, const ref_array *bias);
ref_linear_grads ref_linear_backward(const ref_array *src, const ref_array *weights,
                                     const ref_array *dst_grad);

#endif
