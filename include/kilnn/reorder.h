// Copies between layouts.
#ifndef KILNN_REORDER_H
#define KILNN_REORDER_H

#include "plan.h"
#include "tensor.h"

KILNN_BEGIN_C

// Copies src to dst bit for bit. They have the same shape and type, which may be any, and any
// strides. One of them may be packed weights. They must not overlap, unless they are the same.
typedef struct kilnn_reorder_args {
    kilnn_tensor src;
    kilnn_tensor dst;
} kilnn_reorder_args;

KILNN_API kilnn_status kilnn_reorder(const kilnn_reorder_args *args);
KILNN_API kilnn_status kilnn_reorder_shape(const kilnn_reorder_args *args, kilnn_list *shape);
KILNN_API kilnn_status kilnn_reorder_plan(const kilnn_reorder_args *args, kilnn_plan **plan);

KILNN_END_C

#endif
