// A reduction that any operation can embed in its plan. For a bias gradient:
//
//   kn_reduction_prepare(&plan->bias_sum, base, KILNN_REDUCE_SUM, dst_grad, ~KN_AXIS(1),
//                        (int64_t[KILNN_MAX_RANK]){[1] = bias_grad->strides[0]});
//   kn_reduction_run(&plan->bias_sum, run, run->data[BIAS_GRAD], run->data[DST_GRAD]);
#ifndef KN_OPS_REDUCE_REDUCTION_H
#define KN_OPS_REDUCE_REDUCTION_H

#include "base/plan.h"
#include "kilnn/reduce.h"
#include "ops/shared/recode.h"

// A member of a set of axes.
#define KN_AXIS(axis) (1U << (axis))

// Outputs are taken in blocks along the first kept loop. A block's terms are cut into parts, which
// threads share, and a part into chunks along the first reduced loop, which kernels take.
typedef struct kn_reduction {
    // These may be changed after kn_reduction_prepare.
    kilnn_type dst_type;
    float p, epsilon;
    bool last_place;

    kilnn_reduce_kind kind;
    kilnn_type src_type;
    bool is_scaled; // src is
    kn_nest kept, reduced;
    int64_t terms; // of each output
    int64_t block, blocks_per_loop, blocks, parts, chunk;
    bool along_rows, is_staged, is_widened;
    bool joins_rows; // the one output's short rows are run together in the stage
    int64_t work_offset, parts_offset;
} kn_reduction;

// Reduces a checked `src`, whose data is not looked at, over the set `axes`; members past its rank
// are ignored. `dst_strides` go by src's axes, and those of reduced axes are ignored. dst has src's
// type. Any size may be 0. Reserves scratch space in the plan, and adds to its cycles.
void kn_reduction_prepare(kn_reduction *reduction, kilnn_plan *plan, kilnn_reduce_kind kind,
                          const kilnn_tensor *src, unsigned axes, const int64_t *dst_strides);

// Uses the run's threads, so it is called from a plan's run function and not from a task. Both
// pointers are to element (0, 0, ...). Over nothing, a sum is 0, a mean NaN and a maximum -inf.
void kn_reduction_run(const kn_reduction *reduction, const kn_run *run, void *dst, const void *src);

// The same for tensors that may have a scale and a zero point.
void kn_reduction_run_coded(const kn_reduction *reduction, const kn_run *run, kn_coded dst,
                            kn_coded src);

const char *kn_reduction_name(const kn_reduction *reduction);

#endif
