// Windows are summed one axis at a time. The first is summed straight from the operands, with fewer
// taps near its ends, or with masks if it is the innermost axis and the kernels allow that. Any
// others are padded: a tile's sums go into a frame that has room for their windows, and zeros
// outside src.
//
// The gradient is a second pass of the same form, over the mirrored window:
//   src_grad = dst_grad * factor - 2 * alpha * beta / n * src * (the sum of dst_grad * ratio).
// If factor and ratio were not saved, a forward pass over a wider tile comes first.
#ifndef KN_OPS_LRN_ENGINE_H
#define KN_OPS_LRN_ENGINE_H

#include "base/plan.h"
#include "kernels/lrn.h"
#include "ops/shared/tiling.h"

// An array in a thread's scratch space.
typedef struct kn_lrn_buffer {
    int64_t offset, volume, strides[KILNN_MAX_RANK];
} kn_lrn_buffer;

typedef struct kn_lrn_pass {
    int64_t before[KILNN_MAX_RANK], after[KILNN_MAX_RANK]; // a window's reach
    kn_lrn_buffer frame;
    kn_lrn_rows constants;
} kn_lrn_pass;

// Axes are in the order of src's memory, the innermost last. Slots are kn_lrn_array's.
typedef struct kn_lrn_plan {
    kilnn_plan base;
    bool is_backward, recomputes;
    int rank, direct_axis, last_padded_axis; // -1 for no such axis
    int64_t shape[KILNN_MAX_RANK], strides[KN_LRN_OPERANDS][KILNN_MAX_RANK];
    // Kernels take a tile's copy of an operand that is not f32, or whose innermost axis is not
    // src's.
    bool is_buffered[KN_LRN_OPERANDS];
    kn_lrn_buffer buffers[KN_LRN_OPERANDS];
    kn_lrn_pass forward, backward;
    kn_tiling tiling;
} kn_lrn_plan;

static inline int64_t kn_lrn_reach(const kn_lrn_plan *plan, int axis) {
    return plan->forward.before[axis] + plan->forward.after[axis];
}

static inline int64_t kn_lrn_padding(const kn_lrn_plan *plan, int axis) {
    return axis == plan->direct_axis ? 0 : kn_lrn_reach(plan, axis);
}

void kn_lrn_run(const kn_run *run);

#endif
