#ifndef TESTS_REFERENCE_MATMUL_H
#define TESTS_REFERENCE_MATMUL_H

#include "reference/array.h"

kilnn_list ref_matmul_shape(kilnn_list src, kilnn_list weights);
// `bias` may be null.
ref_array ref_matmul(const ref_array *src, const ref_array *weights, const ref_array *bias);

#endif
