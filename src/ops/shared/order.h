// The order of a tensor's axes in memory.
#ifndef KN_OPS_SHARED_ORDER_H
#define KN_OPS_SHARED_ORDER_H

#include "base/common.h"
#include "kilnn/tensor.h"

// Lists all the axes, outermost first. Those with equal strides keep their order.
static inline void kn_order_axes(const kilnn_tensor *tensor, int *axes) {
    const int64_t *strides = tensor->strides;
    for (int axis = 0; axis < tensor->rank; axis++) {
        int place = axis;
        for (; place > 0 && kn_abs(strides[axes[place - 1]]) < kn_abs(strides[axis]); place--)
            axes[place] = axes[place - 1];
        axes[place] = axis;
    }
}

#endif
