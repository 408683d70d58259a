// What must hold for any arguments of any operation:
// - a refusal has a message of its own, and writes nothing;
// - a run writes each element of its outputs, and nothing else;
// - a call on one thread, and its plan with bindings on three, give the same bits;
// - so do dense, plain and separate tensors, or close values where sums may be reordered.
// Problems that are too large to run are only planned.
#ifndef TESTS_FUZZ_OPS_TRIAL_H
#define TESTS_FUZZ_OPS_TRIAL_H

#include "ops/elements.h"

typedef struct operation {
    kilnn_status (*call)(const void *args);
    kilnn_status (*plan)(const void *args, kilnn_plan **plan);
    kilnn_status (*shape)(const void *args, kilnn_list *shape); // optional
} operation;

void try_operation(const operation *calls, const void *args);

// Whether the call succeeded. If not, it must have left a message.
bool accepted(kilnn_status status);
// What the shape function gives, or a scalar's shape if it refuses.
kilnn_list result_shape(const operation *calls, const void *args);
void show_tensor(const char *label, const kilnn_tensor *tensor);
bool is_verbose(void);

// Runs three tasks one after another, the last first.
extern const kilnn_thread_pool serial_pool;

#define DEFINE_CALLS(name, shape)                                          \
    static kilnn_status call_##name(const void *args) {                    \
        return kilnn_##name(args);                                         \
    }                                                                      \
    static kilnn_status plan_##name(const void *args, kilnn_plan **plan) { \
        return kilnn_##name##_plan(args, plan);                            \
    }                                                                      \
    static const operation name##_calls = {call_##name, plan_##name, shape}

// These define NAME_calls.
#define OPERATION(name) DEFINE_CALLS(name, NULL)
#define SHAPED_OPERATION(name)                                              \
    static kilnn_status shape_##name(const void *args, kilnn_list *shape) { \
        return kilnn_##name##_shape(args, shape);                           \
    }                                                                       \
    DEFINE_CALLS(name, shape_##name)

#endif
