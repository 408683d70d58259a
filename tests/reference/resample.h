#ifndef TESTS_REFERENCE_RESAMPLE_H
#define TESTS_REFERENCE_RESAMPLE_H

#include "reference/array.h"

// Both take the kind and the grid from `args`, whose single_precision they ignore, and the shapes
// from its tensors.
ref_array ref_resample(const kilnn_resample_args *args, const ref_array *src);
ref_array ref_resample_backward(const kilnn_resample_args *args, const ref_array *dst_grad);

#endif
