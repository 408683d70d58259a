// Running a plan: binding and checking its buffers, scratch space, and sharing out the work.
#include "base/overlap.h"
#include "base/plan.h"
#include "base/system.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

// Up to these sizes, the table of data pointers and the scratch space live on the stack.
enum {
    STACK_OPERANDS = 64,
    STACK_SCRATCH_BYTES = 8192
};

static int64_t table_bytes(const kilnn_plan *plan) {
    if (plan->operand_count <= STACK_OPERANDS)
        return 0;
    return kn_round_up(plan->operand_count * (int64_t)sizeof(void *), KN_CACHE_LINE);
}

static size_t scratch_bytes(const kilnn_plan *plan, int threads) {
    int64_t bytes = table_bytes(plan) + plan->shared_bytes +
                    plan->thread_bytes * kn_min(threads, plan->useful_threads);
    return bytes ? (size_t)bytes + KN_CACHE_LINE - 1 : 0;
}

size_t kilnn_plan_scratch_bytes(const kilnn_plan *plan, int threads) {
    return plan ? scratch_bytes(plan, threads > 0 ? threads : kn_choose_team(0, NULL).threads) : 0;
}

static bool same_name(const char *a, const char *b) {
    for (; *a == *b; a++, b++)
        if (!*a)
            return true;
    return false;
}

// The search starts at `first`, since bindings tend to come in the operands' order.
static int find_operand(const kilnn_plan *plan, const char *name, int first) {
    for (int i = 0, slot = first; i < plan->operand_count; i++, slot++) {
        if (slot == plan->operand_count)
            slot = 0;
        if (same_name(name, plan->operands[slot].name))
            return kn_is_given(kn_plan_tensor(plan, slot)) ? slot : -1;
    }
    return -1;
}

static kilnn_status bind(const kilnn_plan *plan, const kilnn_plan_run_args *args, void **data) {
    if (args->binding_count < 0 || (args->binding_count > 0 && !args->bindings))
        return KN_INVALID(plan->operation, "binding_count is %d, but bindings is %s",
                          args->binding_count, args->bindings ? "an array" : "null");
    for (int i = 0; i < plan->operand_count; i++)
        data[i] = plan->operands[i].tensor.data;
    for (int i = 0, slot = -1; i < args->binding_count; i++) {
        const char *name = args->bindings[i].name;
        slot = name ? find_operand(plan, name, slot + 1) : -1;
        if (slot < 0)
            return KN_INVALID(plan->operation,
                              "bindings[%d] names \"%.64s\", but the plan has no "
                              "such tensor",
                              i, name ? name : "(null)");
        data[slot] = (void *)args->bindings[i].data;
    }
    return KILNN_OK;
}

static uintptr_t alignment_of(const kilnn_tensor *tensor) {
    return tensor->packing ? 4 : (uintptr_t)kn_max(kn_type_bytes(tensor->type), 1);
}

static kilnn_status check_pointers(const kilnn_plan *plan, void **data) {
    for (int i = 0; i < plan->operand_count; i++) {
        const kn_operand *operand = &plan->operands[i];
        if (operand->extent.high == 0)
            data[i] = NULL;
        else if (!data[i])
            return KN_INVALID(plan->operation, "%s has shape %s, but its data is null",
                              operand->name, kn_shape_text(&operand->tensor).text);
        else if ((uintptr_t)data[i] & (alignment_of(&operand->tensor) - 1))
            return KN_INVALID(plan->operation, "%s has data at %p, which is not aligned for %s",
                              operand->name, data[i],
                              operand->tensor.packing ? "packed weights, to 4 bytes"
                                                      : kilnn_type_name(operand->tensor.type));
    }
    return KILNN_OK;
}

static bool collide(const kn_operand *output, const void *output_data, const kn_operand *other,
                    const void *other_data) {
    int64_t distance = (int64_t)((uintptr_t)other_data - (uintptr_t)output_data);
    if (distance >= output->extent.high - other->extent.low ||
        distance <= output->extent.low - other->extent.high)
        return false;
    if (other->use == KN_INPUT_IN_PLACE && distance == 0 &&
        kn_same_layout(&output->tensor, &other->tensor))
        return false;
    if (other->use == KN_INPUT_AS_SLICE && distance == other->slice_offset &&
        kn_steps_alike(&other->tensor, &output->tensor))
        return false;
    return !kn_only_interleave(&output->tensor, &other->tensor, distance);
}

static const char *allowed_overlap(kn_use use) {
    if (use == KN_INPUT_AS_SLICE)
        return ", unless the input is exactly its own slice of the output";
    return use == KN_INPUT_IN_PLACE ? " or exactly the same" : "";
}

static kilnn_status check_overlaps(const kilnn_plan *plan, void *const *data) {
    for (int i = 0; i < plan->operand_count; i++) {
        const kn_operand *output = &plan->operands[i];
        if (output->use != KN_OUTPUT || !data[i])
            continue;
        for (int j = 0; j < plan->operand_count; j++) {
            const kn_operand *other = &plan->operands[j];
            if (j != i && data[j] && collide(output, data[i], other, data[j]))
                return KN_INVALID(plan->operation, "%s overlaps %s, but they must be apart%s",
                                  output->name, other->name, allowed_overlap(other->use));
        }
    }
    return KILNN_OK;
}

static kilnn_status run_in(kn_run *run, const kilnn_plan_run_args *args, char *scratch) {
    const kilnn_plan *plan = run->plan;
    double started = kn_process.verbose ? kn_seconds() : 0;
    scratch += -(uintptr_t)scratch % KN_CACHE_LINE;
    void *stack_table[STACK_OPERANDS];
    void **data = table_bytes(plan) ? (void **)scratch : stack_table;
    KN_TRY(bind(plan, args, data));
    if (!plan->is_empty) {
        KN_TRY(check_pointers(plan, data));
        KN_TRY(check_overlaps(plan, data));
        kn_run bound = *run;
        bound.data = data;
        bound.shared = scratch + table_bytes(plan);
        bound.per_thread = bound.shared + plan->shared_bytes;
        if (plan->check_data)
            KN_TRY(plan->check_data(&bound));
        bound.callers_float_mode = kn_enter_float_mode(plan->flushes_denormals);
        plan->run(&bound);
        kn_leave_float_mode(bound.callers_float_mode);
    }
    if (kn_process.verbose)
        kn_log(plan, run->threads, started);
    return KILNN_OK;
}

kilnn_status kilnn_plan_run(const kilnn_plan *plan, const kilnn_plan_run_args *args) {
    static const kilnn_plan_run_args defaults;
    KN_REQUIRE_POINTER("run", plan);
    args = args ? args : &defaults;
    KN_TRY(kn_check_team(plan->operation, args->threads, args->pool));
    kn_run run = {.plan = plan, .threads = 1};
    if (plan->useful_threads > 1) {
        run.team = kn_choose_team(args->threads, args->pool);
        if (!kn_team_is_busy(&run.team))
            run.threads = kn_threads_worth_waking(&run.team, plan->useful_threads);
    }

    size_t needed = scratch_bytes(plan, run.threads);
    if (args->scratch && args->scratch_bytes < needed)
        return KN_INVALID(plan->operation, "scratch_bytes is %zu, but a run on %d %s needs %zu",
                          args->scratch_bytes, run.threads,
                          kn_plural(run.threads, "thread", "threads"), needed);
    if (args->scratch && needed)
        return run_in(&run, args, args->scratch);
    if (needed <= STACK_SCRATCH_BYTES) {
        _Alignas(KN_CACHE_LINE) char scratch[STACK_SCRATCH_BYTES];
        return run_in(&run, args, scratch);
    }
    char *scratch = malloc(needed);
    if (!scratch)
        return KN_NO_MEMORY(plan->operation, "out of memory for %zu bytes of scratch", needed);
    kilnn_status status = run_in(&run, args, scratch);
    free(scratch);
    return status;
}

kilnn_status kn_run_once(kilnn_plan *plan) {
    kilnn_status status = kilnn_plan_run(plan, NULL);
    kilnn_plan_destroy(plan);
    return status;
}

typedef struct shared_work {
    const kn_run *run;
    kn_task *task;
    const void *context;
    int64_t count;
    int parts;
} shared_work;

static void run_part(void *argument, int part) {
    const shared_work *work = argument;
    const kn_run *run = work->run;
    uint64_t mode = kn_enter_float_mode(run->plan->flushes_denormals);
    kn_task_range range = {run, kn_split(work->count, work->parts, part),
                           kn_split(work->count, work->parts, part + 1),
                           run->per_thread + part * run->plan->thread_bytes};
    work->task(&range, work->context);
    kn_leave_float_mode(mode);
}

void kn_parallel(const kn_run *run, int64_t count, kn_task *task, const void *context) {
    shared_work work = {run, task, context, count, (int)kn_min(count, run->threads)};
    if (work.parts == 1)
        task(&(kn_task_range){run, 0, count, run->per_thread}, context);
    if (work.parts <= 1)
        return;
    // Threads that the pool starts now inherit this thread's mode, and keep it for the host's work.
    kn_leave_float_mode(run->callers_float_mode);
    kn_team_run(&run->team, work.parts, run_part, &work);
    kn_enter_float_mode(run->plan->flushes_denormals);
}
