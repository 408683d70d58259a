// Making and describing plans.
#include "base/plan.h"

#include "base/overlap.h"
#include "base/system.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Waking a thread and waiting for it takes about half of this.
#define CYCLES_PER_THREAD 10000.0
#define MAX_SCRATCH_BYTES (INT64_C(1) << 46)

kilnn_status kn_plan_new(const char *operation, size_t bytes, int operands, kilnn_plan **plan) {
    KN_TRY(kn_start(operation));
    double started = kn_process.verbose ? kn_seconds() : 0;
    char *memory = malloc(bytes + 3 * (size_t)operands * sizeof(kn_operand));
    if (!memory)
        return KN_NO_MEMORY(operation, "out of memory for a plan");
    memset(memory, 0, bytes);
    *plan = (kilnn_plan *)memory;
    (*plan)->operation = operation;
    (*plan)->kernel = "none";
    (*plan)->operands = (kn_operand *)(memory + bytes);
    (*plan)->first_parameter = operands;
    (*plan)->started = started;
    return KILNN_OK;
}

static void describe(kn_operand *operand, const char *name, const kilnn_tensor *tensor,
                     kn_use use) {
    size_t length = strnlen(name, sizeof operand->name - 1);
    memcpy(operand->name, name, length);
    operand->name[length] = '\0';
    operand->use = use;
    operand->tensor = *tensor;
    for (int i = 0; i < tensor->rank; i++)
        operand->tensor.strides[i] = kn_stride(tensor, i);
    operand->extent = kn_extent_of(tensor);
}

// Points *parameter at the plan's own copy, and returns its slot.
static int add_parameter(kilnn_plan *plan, const char *owner, const char *field,
                         const kilnn_tensor **parameter) {
    const int slot = plan->first_parameter + plan->parameter_count++;
    describe(&plan->operands[slot], kn_joined_text(owner, field).text, *parameter, KN_INPUT);
    *parameter = kn_plan_tensor(plan, slot);
    return slot;
}

int kn_plan_add(kilnn_plan *plan, const char *name, const kilnn_tensor *tensor, kn_use use) {
    kn_operand *operand = &plan->operands[plan->operand_count];
    describe(operand, name, tensor, use);
    if (tensor->scale)
        operand->scale_slot = add_parameter(plan, name, ".scale", &operand->tensor.scale);
    if (tensor->zero_point)
        operand->zero_point_slot =
            add_parameter(plan, name, ".zero_point", &operand->tensor.zero_point);
    return plan->operand_count++;
}

int kn_plan_add_element(kilnn_plan *plan, const char *name, int index, const kilnn_tensor *tensor,
                        kn_use use) {
    char indexed[sizeof plan->operands->name];
    (void)snprintf(indexed, sizeof indexed, "%s[%d]", name, index);
    return kn_plan_add(plan, indexed, tensor, use);
}

static bool is_written(const kn_operand *operand) {
    return operand->use == KN_OUTPUT && operand->extent.high > 0;
}

bool kn_plan_is_empty(const kilnn_plan *plan) {
    for (int i = 0; i < plan->operand_count; i++)
        if (is_written(&plan->operands[i]))
            return false;
    return true;
}

int64_t kn_reserve(int64_t *bytes, int64_t count, int64_t size) {
    int64_t offset = *bytes;
    int64_t end = kn_saturating_add(offset, kn_saturating_mul(count, size));
    *bytes = kn_round_up(kn_min(end, MAX_SCRATCH_BYTES), KN_CACHE_LINE);
    return offset;
}

static kilnn_status check_plan(const kilnn_plan *plan) {
    for (int i = 0; i < plan->operand_count; i++) {
        const kn_operand *operand = &plan->operands[i];
        const kilnn_tensor *tensor = &operand->tensor;
        if (operand->use == KN_OUTPUT && tensor->zero_point &&
            kn_is_in(tensor->zero_point->type, KN_FLOATS))
            return KN_UNSUPPORTED(plan->operation,
                                  "%s.zero_point has type %s, but an output's must be an integer",
                                  operand->name, kilnn_type_name(tensor->zero_point->type));
        if (is_written(operand) && !kn_elements_are_distinct(tensor))
            return KN_INVALID(plan->operation,
                              "%s has shape %s and strides %s, but an output's "
                              "elements must not overlap or interleave",
                              operand->name, kn_shape_text(tensor).text,
                              kn_values_text(tensor->rank, tensor->strides).text);
    }
    if (kn_max(plan->shared_bytes, plan->thread_bytes) >= MAX_SCRATCH_BYTES)
        return KN_NO_MEMORY(plan->operation, "the scratch space would be past 2^46 bytes");
    return KILNN_OK;
}

kilnn_status kn_plan_finish(kilnn_plan *plan, kilnn_plan **result) {
    while (plan->parameter_count && plan->operand_count < plan->first_parameter)
        kn_plan_add(plan, "", &(kilnn_tensor){0}, KN_INPUT);
    plan->operand_count += plan->parameter_count;
    plan->is_empty = kn_plan_is_empty(plan);
    // It never runs, however long its other axes are.
    if (plan->is_empty)
        plan->shared_bytes = plan->thread_bytes = 0;
    kilnn_status status = check_plan(plan);
    if (status != KILNN_OK) {
        kilnn_plan_destroy(plan);
        return status;
    }
    double threads = plan->cycles / CYCLES_PER_THREAD;
    plan->useful_threads =
        threads < KILNN_MAX_THREADS ? (int)kn_max((int64_t)threads, 1) : KILNN_MAX_THREADS;
    if (kn_process.verbose)
        kn_log(plan, 0, plan->started);
    *result = plan;
    return KILNN_OK;
}

const char *kilnn_plan_kernel(const kilnn_plan *plan) {
    return plan ? plan->kernel : "none";
}

void kilnn_plan_destroy(kilnn_plan *plan) {
    if (plan && plan->release)
        plan->release(plan);
    free(plan);
}
