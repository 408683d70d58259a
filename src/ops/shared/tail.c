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
    KN_TRY(kn_check_tensor(operation, name, step->operand, KN_ANY_TYPE | KN_SCALED));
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

kilnn_status kn_check_varying_dst(const char *operation, const char *name, const kilnn_tensor *dst,
                                  const kilnn_post *post) {
    if (!kn_varies(dst->scale) && !kn_varies(dst->zero_point))
        return KILNN_OK;
    for (int axis = 0; axis < dst->rank; axis++) {
        const int64_t sizes[] = {kn_parameter_size(dst, dst->scale, axis),
                                 kn_parameter_size(dst, dst->zero_point, axis)};
        for (int i = 0; i < 2; i++)
            if (sizes[i] != 1 && sizes[i] != dst->shape[axis])
                return KN_UNSUPPORTED(operation, "%s.%s has groups, but must broadcast to %s", name,
                                      i ? "zero_point" : "scale", kn_shape_text(dst).text);
    }
    for (int i = 0; i < post->count; i++)
        if (post->steps[i].kind == KILNN_POST_ACCUMULATE)
            return KN_UNSUPPORTED(operation,
                                  "post[%d] accumulates, which needs %s to have one scale and one "
                                  "zero point",
                                  i, name);
    return KILNN_OK;
}

static void append_parameter(kn_tail *tail, const kilnn_plan *plan, kilnn_binary_function function,
                             int slot) {
    const int shift = kn_plan_tensor(plan, tail->dst_slot)->rank - kn_plan_tensor(plan, slot)->rank;
    tail->steps[tail->count++] = (kn_tail_step){KILNN_POST_BINARY, function, 0, 0, slot, shift};
}

// A scale or a zero point of dst that varies is one more step.
static void append_varying_coding(kn_tail *tail, const kilnn_plan *plan) {
    const kn_operand *dst = &plan->operands[tail->dst_slot];
    const bool has_zero_points = kn_varies(dst->tensor.zero_point);
    if (kn_varies(dst->tensor.scale) || (dst->tensor.scale && has_zero_points))
        append_parameter(tail, plan, KILNN_DIVIDE, dst->scale_slot);
    if (has_zero_points && !kn_is_in(dst->tensor.type, KN_FLOATS))
        tail->steps[tail->count++] =
            (kn_tail_step){KILNN_POST_UNARY, KILNN_ROUND, 0, 0, KN_NO_SLOT, 0};
    if (has_zero_points)
        append_parameter(tail, plan, KILNN_ADD, dst->zero_point_slot);
}

void kn_tail_init(kn_tail *tail, kilnn_plan *plan, const kilnn_post *post, int dst_slot,
                  int bias_slot, int bias_shift) {
    tail->dst_slot = dst_slot;
    tail->bias_slot = tail->addend_slot = tail->weights_slot = KN_NO_SLOT;
    tail->low = -INFINITY;
    tail->high = INFINITY;
    tail->bias_step =
        bias_slot != KN_NO_SLOT && kn_is_given(kn_plan_tensor(plan, bias_slot)) ? 0 : -1;
    if (tail->bias_step == 0)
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
    append_varying_coding(tail, plan);
}

void kn_tail_prepend(kn_tail *tail, kn_tail_step step) {
    for (int i = tail->count++; i > 0; i--)
        tail->steps[i] = tail->steps[i - 1];
    tail->steps[0] = step;
    tail->bias_step += tail->bias_step >= 0;
}

static bool is_exact_step(const kn_tail_step *step, const kilnn_plan *plan) {
    if (step->kind == KILNN_POST_UNARY)
        return step->function == KILNN_RELU && step->alpha == 0;
    if (step->kind == KILNN_POST_ACCUMULATE)
        return step->alpha == 1;
    const kilnn_tensor *operand = kn_plan_tensor(plan, step->slot);
    return step->function == KILNN_ADD && kn_is_in(operand->type, KN_INTEGERS) &&
           !kn_is_scaled(operand);
}

void kn_tail_follow_product(kn_tail *tail, kilnn_plan *plan, int src_slot, int weights_slot,
                            kn_channels channels, int axis) {
    const kilnn_tensor *src = kn_plan_tensor(plan, src_slot),
                       *weights = kn_plan_tensor(plan, weights_slot),
                       *dst = kn_plan_tensor(plan, tail->dst_slot);
    tail->is_exact = kn_is_in(src->type, KN_INTEGERS) && dst->type == KILNN_S32 && !src->scale &&
                     !weights->scale && !kn_is_scaled(dst);
    for (int i = 0; i < tail->count && tail->is_exact; i++)
        tail->is_exact = is_exact_step(&tail->steps[i], plan);
    tail->channels = channels;
    const int64_t count = kn_channel_count(&channels);
    if (tail->bias_step >= 0 &&
        !kn_is_plain_f32(kn_plan_tensor(plan, tail->steps[tail->bias_step].slot)))
        tail->bias_at = kn_reserve(&plan->shared_bytes, count, sizeof(float));
    if ((!src->scale || kn_varies(src->scale)) &&
        (!weights->scale || !kn_is_by_channel(weights, weights->scale, &channels)))
        return;
    tail->src_slot = src_slot;
    tail->weights_slot = weights_slot;
    tail->scales_at = kn_reserve(&plan->shared_bytes, count, sizeof(float));
    kn_tail_prepend(tail, (kn_tail_step){KILNN_POST_BINARY, KILNN_MULTIPLY, 0, 0, KN_SCALES_SLOT,
                                         axis < 0 ? KILNN_MAX_RANK : axis});
}

static bool converts_bias(const kn_tail *tail, const kilnn_plan *plan) {
    return tail->bias_slot != KN_NO_SLOT && !kn_is_plain_f32(kn_plan_tensor(plan, tail->bias_slot));
}

void kn_tail_start(const kn_tail *tail, const kn_run *run) {
    if (converts_bias(tail, run->plan))
        kn_recode_run(kn_plain(run->shared + tail->bias_at, KILNN_F32),
                      kn_coded_operand(run, tail->bias_slot), kn_channel_count(&tail->channels));
    if (tail->weights_slot == KN_NO_SLOT)
        return;
    const kn_operand *weights = &run->plan->operands[tail->weights_slot];
    const kilnn_tensor *scale = weights->tensor.scale;
    if (!kn_is_by_channel(&weights->tensor, scale, &tail->channels))
        scale = NULL;
    const float one = 1;
    const kn_coded values = {scale ? run->data[weights->scale_slot] : (void *)&one,
                             kn_scaled_coding(scale ? scale->type : KILNN_F32,
                                              kn_coding_of(run, tail->src_slot).scale, 0)};
    kn_list_by_channel(kn_plain(run->shared + tail->scales_at, KILNN_F32), values, &weights->tensor,
                       scale, &tail->channels);
}

// Whether the step's operand has one value for each index of this axis, side by side.
static bool runs_along(const kn_tail *tail, const kilnn_plan *plan, const kn_tail_step *step,
                       int along) {
    const kilnn_tensor *dst = kn_plan_tensor(plan, tail->dst_slot);
    for (int axis = 0; axis < dst->rank; axis++)
        if (dst->shape[axis] > 1 && kn_step_stride(step, plan, axis) != (axis == along))
            return false;
    return true;
}

static bool is_bias_along(const kn_tail *tail, const kilnn_plan *plan, const kn_tail_step *step,
                          int axis) {
    if (step - tail->steps != tail->bias_step || !runs_along(tail, plan, step, axis))
        return false;
    const kilnn_tensor *bias = kn_plan_tensor(plan, step->slot);
    return kn_is_plain_f32(bias) || kn_element_count(bias) == kn_channel_count(&tail->channels);
}

static bool kernels_take(const kn_tail *tail, const kilnn_tensor *tensor) {
    if (tail->stores == KN_STORES_BYTES && kn_is_in(tensor->type, KN_BYTES))
        return !kn_varies(tensor->scale) && !kn_varies(tensor->zero_point);
    return kn_is_plain_f32(tensor) || (tail->stores == KN_STORES_FLOATS &&
                                       tensor->type == KILNN_BF16 && !kn_is_scaled(tensor));
}

static bool is_addend(const kn_tail *tail, const kilnn_plan *plan, const kn_tail_step *step) {
    if (step->kind == KILNN_POST_ACCUMULATE)
        return step->alpha == 1;
    if (step->kind != KILNN_POST_BINARY || step->function != KILNN_ADD)
        return false;
    const kilnn_tensor *dst = kn_plan_tensor(plan, tail->dst_slot),
                       *addend = kn_plan_tensor(plan, step->slot);
    for (int axis = 0; axis < dst->rank; axis++)
        if (kn_step_stride(step, plan, axis) != dst->strides[axis])
            return false;
    return kernels_take(tail, addend) && kn_type_bytes(addend->type) == kn_type_bytes(dst->type);
}

static bool is_clamp(const kn_tail_step *step) {
    return step->kind == KILNN_POST_UNARY &&
           (step->function == KILNN_CLAMP || (step->function == KILNN_RELU && step->alpha == 0));
}

// For the last step.
static bool is_activation(const kn_tail *tail, const kilnn_plan *plan, const kn_tail_step *step) {
    return tail->kernels_activate && step->kind == KILNN_POST_UNARY &&
           kn_is_plain_f32(kn_plan_tensor(plan, tail->dst_slot));
}

void kn_tail_fuse(kn_tail *tail, const kilnn_plan *plan, int bias_axis, bool dst_suits_kernels) {
    const kn_tail_step *step = tail->steps, *end = step + tail->count;
    tail->addend_slot = KN_NO_SLOT;
    if (tail->is_exact || tail->stores == KN_STORES_SUMS) {
        tail->writes_dst =
            dst_suits_kernels && tail->is_exact && kn_tail_takes_sums(tail) && step == end;
        return;
    }
    dst_suits_kernels &= kernels_take(tail, kn_plan_tensor(plan, tail->dst_slot));
    tail->fuses_scales = step < end && tail->stores != KN_STORES_FLOATS &&
                         step->slot == KN_SCALES_SLOT && runs_along(tail, plan, step, bias_axis);
    step += tail->fuses_scales;
    if (step < end && is_bias_along(tail, plan, step, bias_axis))
        tail->bias_slot = step++->slot;
    // A kernel reads the addend at dst's offsets, so it can only do so when it writes to dst.
    const bool ends_soon =
        end - step == 1 ||
        (end - step == 2 && (is_clamp(step + 1) || is_activation(tail, plan, step + 1)));
    if (dst_suits_kernels && ends_soon && is_addend(tail, plan, step))
        tail->addend_slot = step++->slot;
    tail->clamps = step < end && is_clamp(step);
    if (tail->clamps) {
        tail->low = step->alpha;
        tail->high = step->function == KILNN_CLAMP ? step->beta : INFINITY;
        step++;
    }
    tail->activates = dst_suits_kernels && end - step == 1 && is_activation(tail, plan, step);
    step += tail->activates;
    tail->fused_count = (int)(step - tail->steps);
    tail->writes_dst = dst_suits_kernels && step == end;
}

void kn_tail_reserve(kn_tail *tail, kilnn_plan *plan, int64_t elements) {
    bool has_operands = false, converts_operands = false;
    for (int i = tail->fused_count; i < tail->count; i++) {
        const int slot = tail->steps[i].slot;
        has_operands |= slot != KN_NO_SLOT;
        converts_operands |= slot >= 0 && !kn_is_plain_f32(kn_plan_tensor(plan, slot));
    }
    if (has_operands)
        tail->spare_offset = kn_reserve(&plan->thread_bytes, elements, sizeof(float));
    if (converts_operands)
        tail->operand_offset = kn_reserve(&plan->thread_bytes, elements, sizeof(float));
    int passes = tail->count - tail->fused_count + !tail->writes_dst;
    plan->cycles += 0.25 * passes * (double)kn_element_count(kn_plan_tensor(plan, tail->dst_slot));
}

kn_finish kn_tail_finish(const kn_tail *tail, const kn_run *run, int64_t dst_offset,
                         int64_t bias_index) {
    kn_finish finish = {.clamps = tail->clamps, .low = tail->low, .high = tail->high};
    if (tail->activates) {
        const kn_tail_step *last = &tail->steps[tail->count - 1];
        finish.function = last->function;
        finish.alpha = last->alpha;
        finish.beta = last->beta;
    }
    if (tail->fuses_scales)
        finish.scales = (const float *)(run->shared + tail->scales_at) + bias_index;
    if (converts_bias(tail, run->plan))
        finish.bias = (const float *)(run->shared + tail->bias_at) + bias_index;
    else if (tail->bias_slot != KN_NO_SLOT)
        finish.bias = (const float *)run->data[tail->bias_slot] + bias_index;
    if (tail->addend_slot != KN_NO_SLOT) {
        finish.addend_coding = kn_coding_of(run, tail->addend_slot);
        finish.addend_data =
            kn_element_at(run->data[tail->addend_slot], finish.addend_coding.type, dst_offset);
    }
    if (tail->stores != KN_STORES_F32 && !kn_tail_takes_sums(tail))
        finish.coding =
            tail->writes_dst ? kn_coding_of(run, tail->dst_slot) : kn_plain_coding(KILNN_F32);
    return finish;
}
