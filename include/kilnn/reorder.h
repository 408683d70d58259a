// Copies between layouts and types.
#ifndef KILNN_REORDER_H
#define KILNN_REORDER_H

#include "plan.h"
#include "tensor.h"

KILNN_BEGIN_C

// Copies src to dst. They have the same shape, any types and any strides. They must not overlap,
// unless they lie in exactly the same place, with elements of one width.
//
// With one type and no scales or zero points, the copy is bit for bit. Otherwise dst gets the
// values that src stands for. Integers without scales convert exactly or saturate, and a bool is 1
// for all but zero. Scales and zero points may vary along any axes, in groups too. Unlike other
// operations this one divides by dst's scale, as ONNX's QuantizeLinear does. Writing a 4-bit
// element keeps the other half of its byte.
//
// One of the two may be packed weights. If both have the same type, and the very same scale and
// zero_point pointers, the elements are copied as they are. Otherwise a plain copy of the
// weights passes through scratch space.
typedef struct kilnn_reorder_args {
    kilnn_tensor src;
    kilnn_tensor dst;
} kilnn_reorder_args;

KILNN_API kilnn_status kilnn_reorder(const kilnn_reorder_args *args);
KILNN_API kilnn_status kilnn_reorder_shape(const kilnn_reorder_args *args, kilnn_list *shape);
KILNN_API kilnn_status kilnn_reorder_plan(const kilnn_reorder_args *args, kilnn_plan **plan);

KILNN_END_C

#endif
