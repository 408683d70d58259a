#ifndef TESTS_REFERENCE_SOFTMAX_H
#define TESTS_REFERENCE_SOFTMAX_H

#include "reference/array.h"

// The args' tensors and tail are not read.
ref_array ref_softmax(const kilnn_softmax_args *args, const ref_array *src);
ref_array ref_softmax_backward(const kilnn_softmax_backward_args *args, const ref_array *dst,
                               const ref_array *dst_grad);

#endif
