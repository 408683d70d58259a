// Pooling, checked against the reference.
#ifndef TESTS_SUPPORT_POOL_PROBLEM_H
#define TESTS_SUPPORT_POOL_PROBLEM_H

#include "support/tensors.h"

// Sliding windows of any kind and rank, and a src that is at least this wide.
kilnn_pool_args random_pool(int64_t channels, int64_t width, layout order);
// An unwritten dst for `args`.
kilnn_tensor new_pool_dst(const kilnn_pool_args *args, layout order);
// Runs it every way, and compares.
void check_pool(const kilnn_pool_args *args);

// An unwritten dst, and indices for a maximum.
void add_pool_outputs(kilnn_pool_args *args, layout order);
// With a random dst_grad in the order `from`, and an unwritten src_grad in the order `to`.
kilnn_pool_backward_args pool_backward_of(const kilnn_pool_args *f, layout from, layout to);
// Adds the outputs, and checks both directions.
void check_pool_and_gradient(kilnn_pool_args *args, layout input, layout output);

// For pooling and resampling: a source of any of their types but f32, and a dst that mostly has its
// coding.
kilnn_tensor random_narrow_image(kilnn_list shape, layout order);
kilnn_tensor random_dst_for(const kilnn_tensor *src, kilnn_list shape, layout order);
// Mostly a multiple of 4, which fills words.
int64_t random_narrow_channels(void);

kilnn_type gradient_type(const kilnn_tensor *tensor);
// An element times its scale is rounded to f32.
void allow_for_decoding(ref_array *expected, const kilnn_tensor *src);

#endif
