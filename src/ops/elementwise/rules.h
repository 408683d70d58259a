// The rules for shapes and types that the elementwise operations share.
#ifndef KN_OPS_ELEMENTWISE_RULES_H
#define KN_OPS_ELEMENTWISE_RULES_H

#include "base/tensor.h"

#define KN_NUMBER_TYPES (KN_ANY_TYPE | KN_SCALED)
// Those that work in f32 may store, and those that have work in integers.
#define KN_REAL_TYPES (KN_FLOATS | KN_INTEGERS | KN_SCALED)
#define KN_WHOLE_TYPES (KN_TYPE(KILNN_S32) | KN_TYPE(KILNN_S64) | KN_TYPE(KILNN_BOOL))

// Checks a tensor, and widens `shape`, which starts empty, to what both broadcast to.
kilnn_status kn_join_shape(const char *operation, const char *name, const kilnn_tensor *tensor,
                           unsigned types, kilnn_list *shape);

// The type to work in for the inputs a and b, which may be the same. It fails if dst cannot hold
// the result.
kilnn_status kn_choose_work_type(const char *operation, const kilnn_tensor *a,
                                 const kilnn_tensor *b, const kilnn_tensor *dst, bool is_predicate,
                                 kilnn_type *work);

#endif
