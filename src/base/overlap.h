// Whether tensors share memory. The tensors are checked and not empty.
#ifndef KN_BASE_OVERLAP_H
#define KN_BASE_OVERLAP_H

#include "base/tensor.h"

// True if each stride steps past all the smaller ones, which shows that no two elements coincide.
bool kn_elements_are_distinct(const kilnn_tensor *tensor);

// The same elements at the same offsets.
bool kn_same_layout(const kilnn_tensor *a, const kilnn_tensor *b);

// `part` has the strides of `whole`, whose rank is the same, wherever it uses one.
bool kn_steps_alike(const kilnn_tensor *part, const kilnn_tensor *whole);

// For tensors whose extents meet: true if they only interleave, as two slices of a buffer's
// channels do. b's data is `distance` bytes after a's.
bool kn_only_interleave(const kilnn_tensor *a, const kilnn_tensor *b, int64_t distance);

#endif
