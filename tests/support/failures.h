// Failing each of the library's allocations in turn. Only the programs of allocation/ can: they
// link a copy of the library whose allocator is allocation/heap.c.
#ifndef TESTS_SUPPORT_FAILURES_H
#define TESTS_SUPPORT_FAILURES_H

#include <kilnn/kilnn.h>

#include <stdatomic.h>

typedef struct failing_heap {
    atomic_bool is_armed, stays_exhausted;
    atomic_long granted_first; // how many more armed requests succeed before one fails
    atomic_long refusals, blocks;
} failing_heap;

// Null in all other programs.
extern failing_heap *heap_under_test;

typedef struct failure {
    long round, blocks, refusals;
    bool is_over;
} failure;

// Runs the body with the first allocation in its FAILS failing, then with all from that one on,
// then with the second, and so on until none fails. Each round must free what it has allocated.
#define FOR_EACH_FAILURE(f) for (failure f = first_failure(); !f.is_over; next_failure(&f))
// Whether an allocation failed in the call, which must then say so, and must otherwise succeed.
#define FAILS(call) (arm_heap(), ran_out_of_memory(call, __FILE__, __LINE__))
// If the call fails, it works the next time.
#define RETRIED(call)        \
    do {                     \
        if (FAILS(call))     \
            assert_ok(call); \
    } while (0)

failure first_failure(void);
void next_failure(failure *f);
void arm_heap(void);
// Whether it has refused a request since it was armed.
bool disarm_heap(void);
bool ran_out_of_memory(kilnn_status status, const char *file, int line);

// A failed call leaves the outputs as they were. They end with the result of one that succeeds.
void fail_in_call(kilnn_status (*call)(const void *args), const void *args,
                  const kilnn_tensor *outputs, int output_count);

typedef struct model_problem {
    // The same model each time, given the same random seed. It asserts nothing.
    kilnn_status (*make)(const void *recipe, kilnn_model **model);
    const void *recipe;
    kilnn_session_options options;
    const kilnn_feed *feeds; // those of the first run, then of the second...
    int feed_count, run_count;
} model_problem;

// Fails in making the model and its session, and in the runs. Each step is then taken again, on
// the same objects, and each run must give the bits that it gives without failures.
void fail_in_model(const model_problem *problem);

#endif
