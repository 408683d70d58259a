// Plans: an operation that is checked once and run many times.
//
// A plan copies what it needs from its arguments, the tensors' data pointers included, which may
// be null until it runs. It never changes, so several threads may run it at once.
#ifndef KILNN_PLAN_H
#define KILNN_PLAN_H

#include "runtime.h"

KILNN_BEGIN_C

typedef struct kilnn_plan kilnn_plan;

// New data for one tensor, with the type, shape and strides that it was planned with. The name is
// that of its field in the argument struct: "src", "dst", "weights.scale", "src.zero_point", or
// "post[1]" for the operand of the second step of the tail.
typedef struct kilnn_binding {
    const char *name;
    const void *data;
} kilnn_binding;

typedef struct kilnn_plan_run_args {
    // Tensors that are not named here keep the data that they were planned with.
    const kilnn_binding *bindings;
    int32_t binding_count;
    int threads;                   // default: the pool's count if one is given, or the process's
    const kilnn_thread_pool *pool; // default: the process's
    // Working memory, of any alignment, for this run alone. Given it, the run allocates nothing.
    void *scratch;
    size_t scratch_bytes;
} kilnn_plan_run_args;

// Runs the plan. Null `args` means all the defaults.
KILNN_API kilnn_status kilnn_plan_run(const kilnn_plan *plan, const kilnn_plan_run_args *args);

// The scratch space that is enough for a run on up to `threads` threads; 0 threads means the
// process's default. The result may be 0.
KILNN_API size_t kilnn_plan_scratch_bytes(const kilnn_plan *plan, int threads);

// The name of the method that the plan chose, such as "winograd4", as the log shows it.
KILNN_API const char *kilnn_plan_kernel(const kilnn_plan *plan);

// Null is allowed.
KILNN_API void kilnn_plan_destroy(kilnn_plan *plan);

KILNN_END_C

#endif
