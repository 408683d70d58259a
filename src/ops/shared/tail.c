// Checking and planning a tail.
#include "ops/shared/tail.h"

#include "ops/shared/functions.h"

#include <math.h>
#include <stdio.h>

// Ready-made, since formatting a name would take longer than the rest of a small plan.
#define STEP_NAMES(tens)                                                                           \
    "post[" tens "0]", "post[" tens "1]", "post[" tens "2]", "post[" tens "3]", "post[" tens "4]", \
        "post[" tens "5]", "post[" tens "6]", "post[" tens "7]", "post[" tens "8]",                \
        "post[" tens "9]"
static const char step_names[][9] = {STEP_NAMES(""), STEP_NAMES("1"), STEP_NAMES("2"),
                                     STEP_NAMES("3")};
_Static_assert(KN_COUNT_OF(step_names) >= KILNN_MAX_POST_STEPS, "every step needs a name");

static kilnn_status check_binary(const char *operation, int index, const kilnn_post_step *step,
                                 const kilnn_list *dst_shape) {
    KN_TRY(kn_check_binary(operation, step_names[index], step->function));
    char name[32];
    (void)snprintf(name, sizeof name, "post[%d]'s operand", index);
    if (!step->operand)
        return KN_INVALID(operation, "%s is null", name);
    KN_TRY(kn_check_tensor(operation, name, step->operand, KN_F32));
    kilnn_tensor view;
    return kn_broadcast(operation, name, step->operand, dst_shape, &view);
}

kilnn_status kn_check_post(const char *operation, const kilnn_post *post,
                           const kilnn_list *dst_shape) {
    if (post->count < 0 || post->count > KILNN_MAX_POST_STEPS)
        return KN_INVALID(operation, "post has %d steps, but must have 0 to %d", post->count,
                          KILNN_MAX_POST_STEPS);
    for (int i = 0; i < post->count; i++) {
        const kilnn_post_step *step = &post->steps[i];
        if (step->kind == KILNN_POST_UNARY)
            KN_TRY(
                kn_check_unary(operation, step_names[i], step->function, step->alpha, step->beta));
        else if (step->kind == KILNN_POST_BINARY)
            KN_TRY(check_binary(operation, i, step, dst_shape));
        else if (step->kind != KILNN_POST_ACCUMULATE)
            return KN_INVALID(operation, "post[%d] has kind %d, which is not a kilnn_post_kind", i,
                              (int)step->kind);
    }
    return KILNN_OK;
}

void kn_tail_init(kn_tail *tail, kilnn_plan *plan, const kilnn_post *post, int dst_slot,
                  int bias_slot, int bias_shift) {
    tail->dst_slot = dst_slot;
    tail->bias_slot = tail->addend_slot = KN_NO_SLOT;
    tail->low = -INFINITY;
    tail->high = INFINITY;
    tail->begins_with_bias =
        bias_slot != KN_NO_SLOT && kn_is_given(kn_plan_tensor(plan, bias_slot));
    if (tail->begins_with_bias)
        tail->steps[tail->count++] =
            (kn_tail_step){KILNN_POST_BINARY, KILNN_ADD, 0, 0, bias_slot, bias_shift};
    for (int i = 0; i < post->count; i++) {
        const kilnn_post_step *given = &post->steps[i];
        kn_tail_step step = {given->kind, given->function, given->alpha,
                             given->beta, KN_NO_SLOT,      0};
        if (step.kind == KILNN_POST_BINARY) {
            step.slot = kn_plan_add_element(plan, "post", i, given->operand, KN_INPUT_IN_PLACE);
            step.shift = kn_plan_tensor(plan, dst_slot)->rank - given->operand->rank;
        } else if (step.kind == KILNN_POST_ACCUMULATE) {
            // As with BLAS's beta, a scale of 0 does not read dst, which may hold NaNs.
            if (step.alpha == 0)
                continue;
            step.slot = dst_slot;
        }
        tail->steps[tail->count++] = step;
    }
}

static bool is_bias_along(const kn_tail *tail, const kilnn_plan *plan, int bias_axis) {
    const kilnn_tensor *dst = kn_plan_tensor(plan, tail->dst_slot);
    for (int axis = 0; axis < dst->rank; axis++)
        if (kn_step_stride(&tail->steps[0], plan, axis) !=
            (axis == bias_axis && dst->shape[axis] > 1))
            return false;
    return true;
}

static bool is_addend(const kn_tail *tail, const kilnn_plan *plan, const kn_tail_step *step) {
    if (step->kind == KILNN_POST_ACCUMULATE)
        return step->alpha == 1;
    if (step->kind != KILNN_POST_BINARY || step->function != KILNN_ADD)
        return false;
    const kilnn_tensor *dst = kn_plan_tensor(plan, tail->dst_slot);
    for (int axis = 0; axis < dst->rank; axis++)
        if (kn_step_stride(step, plan, axis) != dst->strides[axis])
            return false;
    return true;
}

static bool is_clamp(const kn_tail_step *step) {
    return step->kind == KILNN_POST_UNARY &&
           (step->function == KILNN_CLAMP || (step->function == KILNN_RELU && step->alpha == 0));
}

void kn_tail_fuse(kn_tail *tail, const kilnn_plan *plan, int bias_axis, bool dst_suits_kernels) {
    const kn_tail_step *step = tail->steps, *end = step + tail->count;
    tail->addend_slot = KN_NO_SLOT;
    if (tail->begins_with_bias && is_bias_along(tail, plan, bias_axis))
        tail->bias_slot = step++->slot;
    // A kernel reads the addend at dst's offsets, so it can only do so when it writes to dst.
    bool ends_soon = end - step == 1 || (end - step == 2 && is_clamp(step + 1));
    if (dst_suits_kernels && ends_soon && is_addend(tail, plan, step))
        tail->addend_slot = step++->slot;
    tail->clamps = step < end && is_clamp(step);
    if (tail->clamps) {
        tail->low = step->alpha;
        tail->high = step->function == KILNN_CLAMP ? step->beta : INFINITY;
        step++;
    }
    tail->fused_count = (int)(step - tail->steps);
    tail->writes_dst = dst_suits_kernels && step == end;
}

void kn_tail_reserve(kn_tail *tail, kilnn_plan *plan, int64_t elements) {
    bool has_operands = false;
    for (int i = tail->fused_count; i < tail->count; i++)
        has_operands |= tail->steps[i].slot != KN_NO_SLOT;
    if (has_operands)
        tail->spare_offset = kn_reserve(&plan->thread_bytes, elements, sizeof(float));
    int passes = tail->count - tail->fused_count + !tail->writes_dst;
    plan->cycles += 0.25 * passes * (double)kn_element_count(kn_plan_tensor(plan, tail->dst_slot));
}

kn_finish kn_tail_finish(const kn_tail *tail, const kn_run *run, int64_t dst_offset,
                         int64_t bias_index) {
    kn_finish finish = {.clamps = tail->clamps, .low = tail->low, .high = tail->high};
    if (tail->bias_slot != KN_NO_SLOT)
        finish.bias = (const float *)run->data[tail->bias_slot] + bias_index;
    if (tail->addend_slot != KN_NO_SLOT)
        finish.addend = (const float *)run->data[tail->addend_slot] + dst_offset;
    return finish;
}
