// Fused tails.
#ifndef TESTS_SUPPORT_TAILS_H
#define TESTS_SUPPORT_TAILS_H

#include "reference/array.h"

// One or more steps for `dst`, which is given values if a step reads it.
kilnn_post random_tail(const kilnn_tensor *dst);
// Applies the tail to the expected result, and notes it. Call this before dst is written.
void expect_tail(ref_array *expected, const kilnn_post *post, const kilnn_tensor *dst);

#endif
