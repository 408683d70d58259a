#ifndef TESTS_REFERENCE_POOL_H
#define TESTS_REFERENCE_POOL_H

#include "reference/array.h"

// All take the kind and the geometry from `args`, and ignore its tensors and its tail.
kilnn_list ref_pool_shape(const kilnn_pool_args *args, kilnn_list src);
ref_array ref_pool(const kilnn_pool_args *args, const ref_array *src);
ref_array ref_pool_indices(const kilnn_pool_args *args, const ref_array *src);
ref_array ref_pool_backward(const kilnn_pool_args *args, const ref_array *src,
                            const ref_array *dst_grad);

#endif
