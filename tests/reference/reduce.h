#ifndef TESTS_REFERENCE_REDUCE_H
#define TESTS_REFERENCE_REDUCE_H

#include "reference/array.h"

// The args' tensors are not read. Integer results must be exact in a double.
ref_array ref_reduce(const kilnn_reduce_args *args, const ref_array *src);

#endif
