// Running plans in all the ways that must give the same bits.
#ifndef TESTS_SUPPORT_RUNS_H
#define TESTS_SUPPORT_RUNS_H

#include <kilnn/kilnn.h>

#define MAX_OUTPUTS 40

// A pool that runs its tasks on the calling thread, last first. It adds them to `*tasks`, if given.
kilnn_thread_pool reversed_pool(int threads, int *tasks);

// Runs with exactly as much guarded scratch as the plan asks for. `pool` may be null.
void run_with_scratch(const kilnn_plan *plan, int threads, const kilnn_thread_pool *pool);

// Runs the plan on 1, 2 and 3 threads and on a reversed pool, and then `call(args)`, which is the
// same operation without a plan. Each starts from the outputs' present contents, and must leave
// the same bits and write no gaps. Notes the method, and destroys the plan. In the programs of
// allocation/, it fails each allocation instead of changing the threads.
void run_every_way(kilnn_plan *plan, kilnn_status (*call)(const void *args), const void *args,
                   const kilnn_tensor *outputs, int output_count);

// Defines run_NAME(args, outputs, count), which plans kilnn_NAME and runs it every way.
#define DEFINE_RUN(name)                                                                 \
    static kilnn_status call_##name(const void *args) {                                  \
        return kilnn_##name(args);                                                       \
    }                                                                                    \
    static void run_##name(const kilnn_##name##_args *args, const kilnn_tensor *outputs, \
                           int count) {                                                  \
        kilnn_plan *plan = NULL;                                                         \
        note_tensor("output", outputs);                                                  \
        assert_ok(kilnn_##name##_plan(args, &plan));                                     \
        run_every_way(plan, call_##name, args, outputs, count);                          \
    }

#endif
