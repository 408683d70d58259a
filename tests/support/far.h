// Small tensors whose strides reach past 2^32 elements. Only the islands of memory that hold their
// elements are touched.
#ifndef TESTS_SUPPORT_FAR_H
#define TESTS_SUPPORT_FAR_H

#include "support/tensors.h"

// Either 32 bits hold the stride but not its multiples, or it wraps around to a small one. `power`
// is that of the two that `size` elements must reach past.
int64_t far_stride(int64_t size, int power, bool wraps);
// As new_tensor, but `axis` is the outermost and has this stride.
kilnn_tensor new_far_tensor(kilnn_type type, kilnn_list shape, layout order, int axis,
                            int64_t stride);

// With KILNN_TEST_FAR=1, new_tensor tries this for the tensors of random problems. It makes a
// random axis far, or returns false.
bool make_far_at_random(kilnn_tensor *tensor, layout order);
// No more tensors of this problem are far: it goes through all of their spans.
void keep_near(void);
// The harness starts and ends each random problem with this.
void allow_far(bool is_allowed);

// The first element of each island, and the tensor's elements in one. A tensor without far strides
// has one island.
kilnn_tensor islands_of(const kilnn_tensor *tensor);
kilnn_tensor island_at(const kilnn_tensor *tensor, void *first);

#endif
