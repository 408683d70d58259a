#ifndef TESTS_REFERENCE_CONV_H
#define TESTS_REFERENCE_CONV_H

#include "reference/array.h"

// Both take the geometry from `args`, and ignore its tensors and its tail. `bias` may be null.
kilnn_list ref_conv_shape(const kilnn_conv_args *args, kilnn_list src, kilnn_list weights);
ref_array ref_conv(const kilnn_conv_args *args, const ref_array *src, const ref_array *weights,
                   const ref_array *bias);

#endif
