// What every operation's plan has in common: its operands, scratch space and threads.
//
// An operation's plan is a struct that begins with a kilnn_plan. Its planner checks the arguments,
// calls kn_plan_new, adds the operands, reserves scratch space, and ends with kn_plan_finish.
#ifndef KN_BASE_PLAN_H
#define KN_BASE_PLAN_H

#include "base/runtime.h"
#include "base/tensor.h"
#include "base/threads.h"
#include "kilnn/plan.h"

typedef enum kn_use {
    KN_INPUT,          // overlaps no output
    KN_INPUT_IN_PLACE, // or is an output exactly: the same data and layout
    KN_INPUT_AS_SLICE, // or is the slice of an output that starts at the operand's slice_offset
    KN_OUTPUT
} kn_use;

typedef struct kn_operand {
    char name[44];
    kn_use use;
    // Unused strides are 0. The type is KILNN_NO_TYPE if the operand was left out.
    kilnn_tensor tensor;
    kn_extent extent;
    int scale_slot, zero_point_slot; // where the tensor has them
    int64_t slice_offset;            // in bytes; set by the planner, for KN_INPUT_AS_SLICE only
} kn_operand;

// One run of a plan.
typedef struct kn_run {
    const kilnn_plan *plan;
    void *const *data; // by operand; null for one that is empty or was left out
    char *shared;      // scratch space for all threads
    char *per_thread;
    int threads;
    kn_team team;
    uint64_t callers_float_mode;
} kn_run;

struct kilnn_plan {
    const char *operation;
    const char *kernel;
    // Cannot fail. It is not called if every output is empty.
    void (*run)(const kn_run *run);
    // Optional: refuses values that `run` cannot take, such as an index out of range. It comes just
    // before `run`, after the checks of pointers and overlaps, and writes to no operand.
    kilnn_status (*check_data)(const kn_run *run);
    // Optional: frees what the plan owns besides itself.
    void (*release)(kilnn_plan *plan);
    bool flushes_denormals;
    // A rough time on one thread, which decides how many are worth waking.
    double cycles;
    int64_t shared_bytes, thread_bytes;
    int operand_count;
    kn_operand *operands;
    // Scales and zero points are operands too, from `first_parameter` on.
    int first_parameter, parameter_count;
    // Set by kn_plan_finish.
    int useful_threads;
    bool is_empty;
    double started;
};

// Allocates a zeroed plan of `bytes` bytes, with room for `operands` operands.
kilnn_status kn_plan_new(const char *operation, size_t bytes, int operands, kilnn_plan **plan);

// Adds a checked or left-out tensor, with its scale and zero point, and returns its slot. Slots
// count from 0.
int kn_plan_add(kilnn_plan *plan, const char *name, const kilnn_tensor *tensor, kn_use use);
// The same for an element of an array, which is named "name[index]".
int kn_plan_add_element(kilnn_plan *plan, const char *name, int index, const kilnn_tensor *tensor,
                        kn_use use);

static inline const kilnn_tensor *kn_plan_tensor(const kilnn_plan *plan, int slot) {
    return &plan->operands[slot].tensor;
}

// Whether the outputs added so far are all empty, so that there is nothing more to plan.
bool kn_plan_is_empty(const kilnn_plan *plan);

// Reserves `count` items of `size` bytes in shared_bytes or thread_bytes, and returns their offset,
// which is a multiple of a cache line.
int64_t kn_reserve(int64_t *bytes, int64_t count, int64_t size);

// Makes the last checks and hands the plan over, or destroys it.
kilnn_status kn_plan_finish(kilnn_plan *plan, kilnn_plan **result);

// Runs the plan with the defaults and destroys it.
kilnn_status kn_run_once(kilnn_plan *plan);

// Defines kilnn_NAME on kilnn_NAME_plan.
#define KN_DEFINE_CALL(name)                                     \
    kilnn_status kilnn_##name(const kilnn_##name##_args *args) { \
        kilnn_plan *plan = NULL;                                 \
        KN_TRY(kilnn_##name##_plan(args, &plan));                \
        return kn_run_once(plan);                                \
    }

// One thread's share: items [begin, end), and thread_bytes of scratch space for it alone.
typedef struct kn_task_range {
    const kn_run *run;
    int64_t begin, end;
    char *scratch;
} kn_task_range;

typedef void kn_task(const kn_task_range *range, const void *context);

// Gives each thread one range of `count` items. For the same bits on any number of threads, an
// item's result must not depend on the range that holds it.
void kn_parallel(const kn_run *run, int64_t count, kn_task *task, const void *context);

// Writes the log's line for a plan (with 0 threads) or a run.
void kn_log(const kilnn_plan *plan, int threads, double started);

#endif
