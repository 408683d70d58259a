// An operation's bias and fused tail, and the way from its results to dst.
//
// Kernels can add a bias and one tensor, and clamp, in registers. If that is the whole tail and
// dst's layout suits them, they write to dst. Otherwise they write to a tile in scratch space, and
// kn_tail_store does the remaining steps on its way to dst.
#ifndef KN_OPS_SHARED_TAIL_H
#define KN_OPS_SHARED_TAIL_H

#include "base/plan.h"
#include "kernels/product.h"
#include "kilnn/post.h"
#include "ops/shared/tiling.h"

#define KN_NO_SLOT (-1)

typedef struct kn_tail_step {
    kilnn_post_kind kind;
    int32_t function;
    float alpha, beta;
    int slot;  // of the operand
    int shift; // the operand's axis i is dst's axis i + shift
} kn_tail_step;

// The stride of a step's operand along one of dst's axes.
static inline int64_t kn_step_stride(const kn_tail_step *step, const kilnn_plan *plan, int axis) {
    const kilnn_tensor *operand = kn_plan_tensor(plan, step->slot);
    axis -= step->shift;
    return axis >= 0 && axis < operand->rank ? operand->strides[axis] : 0;
}

typedef struct kn_tail {
    int dst_slot;
    int count, fused_count;
    bool begins_with_bias;
    bool writes_dst;
    int bias_slot, addend_slot; // of the fused steps
    bool clamps;
    float low, high;
    int64_t spare_offset;
    kn_tail_step steps[KILNN_MAX_POST_STEPS + 1];
} kn_tail;

// Call this first: once it has passed, the plan needs room for post->count more operands.
kilnn_status kn_check_post(const char *operation, const kilnn_post *post,
                           const kilnn_list *dst_shape);

// Adds the operands of a checked tail to the plan. The bias, which may be left out or KN_NO_SLOT,
// begins at dst's axis `bias_shift`.
void kn_tail_init(kn_tail *tail, kilnn_plan *plan, const kilnn_post *post, int dst_slot,
                  int bias_slot, int bias_shift);

// Leaves to the kernels what they can do; without this call, kn_tail_store does every step. They
// take a bias along `bias_axis` alone, which is -1 if dst has no such axis.
void kn_tail_fuse(kn_tail *tail, const kilnn_plan *plan, int bias_axis, bool dst_suits_kernels);

// Reserves what kn_tail_store needs for boxes of up to `elements`, and adds the tail's cycles.
void kn_tail_reserve(kn_tail *tail, kilnn_plan *plan, int64_t elements);

// The fused steps, for results that start at this offset in dst and this index along the bias.
kn_finish kn_tail_finish(const kn_tail *tail, const kn_run *run, int64_t dst_offset,
                         int64_t bias_index);

// Takes the results for a box of dst from `tile`, which it may change. `scratch` is the task's.
void kn_tail_store(const kn_tail *tail, const kn_run *run, const kn_box *box, float *tile,
                   const int64_t *tile_strides, char *scratch);

#endif
