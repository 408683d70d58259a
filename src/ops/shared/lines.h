// The lines of several tensors along one axis.
#ifndef KN_OPS_SHARED_LINES_H
#define KN_OPS_SHARED_LINES_H

#include "base/plan.h"
#include "ops/shared/nest.h"

// Loops over every axis but `axis`, for the operands in slots 0 to count - 1. They have one shape
// along those, which is not empty, or are left out.
static inline void kn_nest_lines(kn_nest *nest, const kilnn_plan *plan, int count, int axis) {
    const kilnn_tensor *first = kn_plan_tensor(plan, 0);
    kn_nest_clear(nest);
    for (int i = first->rank - 1; i >= 0; i--) {
        kn_loop loop = {first->shape[i], {0}};
        for (int slot = 0; slot < count; slot++)
            loop.stride[slot] =
                kn_plan_tensor(plan, slot)->rank ? kn_plan_tensor(plan, slot)->strides[i] : 0;
        if (i != axis)
            kn_nest_add(nest, loop);
    }
    kn_nest_simplify(nest);
}

#endif
