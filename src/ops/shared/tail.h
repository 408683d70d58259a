// An operation's scales, bias and fused tail, and the way from its results to dst.
//
// Kernels can scale, add a bias and one tensor, and clamp, in registers; some can end with any
// unary step. If that is the whole tail and dst's layout and type suit them, they write to dst.
// Otherwise they write to a tile in scratch space, and kn_tail_store does the remaining steps on
// its way to dst, which may have any type.
#ifndef KN_OPS_SHARED_TAIL_H
#define KN_OPS_SHARED_TAIL_H

#include "base/plan.h"
#include "kernels/product.h"
#include "kilnn/post.h"
#include "ops/shared/channel_values.h"
#include "ops/shared/tiling.h"

#define KN_NO_SLOT (-1)
#define KN_SCALES_SLOT (-2) // the product's scale for each channel, in scratch space

// Besides the caller's: three for the scales of a product, the bias, and three for dst's.
#define KN_MAX_TAIL_STEPS (KILNN_MAX_POST_STEPS + 7)

typedef struct kn_tail_step {
    kilnn_post_kind kind;
    int32_t function;
    float alpha, beta;
    int slot;  // of the operand
    int shift; // the operand's axis i is dst's axis i + shift
} kn_tail_step;

// The stride of a step's operand along one of dst's axes.
static inline int64_t kn_step_stride(const kn_tail_step *step, const kilnn_plan *plan, int axis) {
    axis -= step->shift;
    if (step->slot == KN_SCALES_SLOT)
        return axis == 0;
    const kilnn_tensor *operand = kn_plan_tensor(plan, step->slot);
    return axis >= 0 && axis < operand->rank ? operand->strides[axis] : 0;
}

// What an operation's kernels can store.
typedef enum kn_kernel_stores {
    KN_STORES_F32,
    KN_STORES_FLOATS, // f32 or bf16; these kernels take no scales
    KN_STORES_BYTES,  // f32 or bytes with a scale; or s32 sums as they are
    KN_STORES_SUMS    // only those, with no step fused
} kn_kernel_stores;

typedef struct kn_tail {
    int dst_slot;
    int count, fused_count;
    kn_kernel_stores stores; // set these two before kn_tail_fuse
    bool kernels_activate;   // they take kn_finish's function
    bool is_exact;           // the results are s32, and so is the work of every step
    bool writes_dst;
    int bias_step;              // or -1
    int bias_slot, addend_slot; // of the fused steps
    bool fuses_scales, clamps, activates;
    float low, high;
    // A product's operands and channels, if it has scales.
    int src_slot, weights_slot;
    kn_channels channels;
    int64_t scales_at, bias_at; // in shared scratch space; a bias only if it must be converted
    int64_t spare_offset, operand_offset;
    kn_tail_step steps[KN_MAX_TAIL_STEPS];
} kn_tail;

// Call this first: once it has passed, the plan needs room for post->count more operands.
kilnn_status kn_check_post(const char *operation, const kilnn_post *post,
                           const kilnn_list *dst_shape);
// For a checked dst, if the operation lets its scale and zero point vary.
kilnn_status kn_check_varying_dst(const char *operation, const char *name, const kilnn_tensor *dst,
                                  const kilnn_post *post);

// Adds the operands of a checked tail to the plan. The bias, which may be left out or KN_NO_SLOT,
// begins at dst's axis `bias_shift`.
void kn_tail_init(kn_tail *tail, kilnn_plan *plan, const kilnn_post *post, int dst_slot,
                  int bias_slot, int bias_shift);

// Makes it the tail of a product, whose output channels run along dst's axis `axis`: scales the
// sums by src's one scale and the weights' for each channel, and decides whether it is exact. It
// takes no scale that varies in another way; put those first with kn_tail_prepend.
void kn_tail_follow_product(kn_tail *tail, kilnn_plan *plan, int src_slot, int weights_slot,
                            kn_channels channels, int axis);
void kn_tail_prepend(kn_tail *tail, kn_tail_step step);
// A product calls this at the start of each run.
void kn_tail_start(const kn_tail *tail, const kn_run *run);

// Leaves to the kernels what they can do; without this call, kn_tail_store does every step. They
// take scales and a bias along `bias_axis` alone, which is -1 if dst has no such axis.
void kn_tail_fuse(kn_tail *tail, const kilnn_plan *plan, int bias_axis, bool dst_suits_kernels);

// Reserves what kn_tail_store needs for boxes of up to `elements`, and adds the tail's cycles.
void kn_tail_reserve(kn_tail *tail, kilnn_plan *plan, int64_t elements);

// The fused steps, for results that start at this offset in dst and this index along the bias.
kn_finish kn_tail_finish(const kn_tail *tail, const kn_run *run, int64_t dst_offset,
                         int64_t bias_index);

// Whether the kernels leave s32 sums, and not f32.
static inline bool kn_tail_takes_sums(const kn_tail *tail) {
    return tail->stores == KN_STORES_SUMS || (tail->stores == KN_STORES_BYTES && tail->is_exact);
}

// Takes the results for a box of dst from `tile`, which it may change. `scratch` is the task's.
void kn_tail_store(const kn_tail *tail, const kn_run *run, const kn_box *box, void *tile,
                   const int64_t *tile_strides, char *scratch);

#endif
