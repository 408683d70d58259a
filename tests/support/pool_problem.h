// Pooling, checked against the reference.
#ifndef TESTS_SUPPORT_POOL_PROBLEM_H
#define TESTS_SUPPORT_POOL_PROBLEM_H

#include "support/tensors.h"

// An unwritten dst for `args`.
kilnn_tensor new_pool_dst(const kilnn_pool_args *args, layout order);
// Runs it every way, and compares.
void check_pool(const kilnn_pool_args *args);

#endif
