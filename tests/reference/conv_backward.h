#ifndef TESTS_REFERENCE_CONV_BACKWARD_H
#define TESTS_REFERENCE_CONV_BACKWARD_H

#include "reference/array.h"

typedef struct ref_conv_gradients {
    ref_array src, weights, bias;
} ref_conv_gradients;

// Takes the geometry from the forward call's `args`, and ignores its tensors and its tail.
ref_conv_gradients ref_conv_backward(const kilnn_conv_args *args, const ref_array *src,
                                     const ref_array *weights, const ref_array *dst_grad);

#endif
