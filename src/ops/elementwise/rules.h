// The rules for shapes and types that the elementwise operations share.
#ifndef KN_OPS_ELEMENTWISE_RULES_H
#define KN_OPS_ELEMENTWISE_RULES_H

#include "base/tensor.h"

// Checks a tensor, and widens `shape`, which starts empty, to what both broadcast to.
kilnn_status kn_join_shape(const char *operation, const char *name, const kilnn_tensor *tensor,
                           unsigned types, kilnn_list *shape);

// The type to work in, given the set of the inputs' types. It fails if dst cannot hold the result.
kilnn_status kn_choose_work_type(const char *operation, unsigned inputs, kilnn_type dst,
                                 bool is_predicate, kilnn_type *work);

#endif
