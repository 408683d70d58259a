#include "support/runs.h"

#include "support/asserts.h"
#include "support/compare.h"
#include "support/digest.h"
#include "support/failures.h"
#include "support/harness.h"
#include "support/memory.h"
#include "support/random.h"

typedef struct outputs_state {
    int count;
    snapshot saved[MAX_OUTPUTS];
} outputs_state;

static void run_reversed(void *state, int count, void (*task)(void *, int), void *argument) {
    if (state)
        *(int *)state += count;
    for (int i = count - 1; i >= 0; i--)
        task(argument, i);
}

kilnn_thread_pool reversed_pool(int threads, int *tasks) {
    return (kilnn_thread_pool){run_reversed, tasks, threads};
}

void run_with_scratch(const kilnn_plan *plan, int threads, const kilnn_thread_pool *pool) {
    kilnn_plan_run_args run = {.threads = threads, .pool = pool};
    run.scratch_bytes = kilnn_plan_scratch_bytes(plan, threads);
    if (run.scratch_bytes) {
        size_t misalignment = one_in(2) ? 0 : (size_t)random_int(1, 63);
        run.scratch = guarded_memory(run.scratch_bytes + misalignment);
    }
    assert_ok(kilnn_plan_run(plan, &run));
}

static outputs_state save_all(const kilnn_tensor *outputs, int count) {
    assert_in_range(count, 1, MAX_OUTPUTS);
    outputs_state state = {.count = count};
    for (int i = 0; i < count; i++)
        state.saved[i] = take_snapshot(&outputs[i]);
    return state;
}

static void restore_all(const outputs_state *state) {
    for (int i = 0; i < state->count; i++)
        restore(&state->saved[i]);
}

static void assert_all_match(const outputs_state *state, const char *cause) {
    for (int i = 0; i < state->count; i++)
        assert_matches(&state->saved[i], cause);
}

static kilnn_status run_plan(const void *plan) {
    return kilnn_plan_run(plan, NULL);
}

static void run_out_of_memory(kilnn_status (*call)(const void *args), const void *args,
                              const kilnn_tensor *outputs, const outputs_state *before,
                              const outputs_state *after) {
    restore_all(before);
    fail_in_call(call, args, outputs, before->count);
    assert_all_match(after, "an earlier failure");
}

void run_every_way(kilnn_plan *plan, kilnn_status (*call)(const void *args), const void *args,
                   const kilnn_tensor *outputs, int output_count) {
    note_method(plan);
    outputs_state before = save_all(outputs, output_count);
    run_with_scratch(plan, 1, NULL);
    outputs_state after = save_all(outputs, output_count);
    for (int i = 0; i < output_count; i++)
        assert_gaps_untouched(&outputs[i]);

    if (heap_under_test) {
        run_out_of_memory(run_plan, plan, outputs, &before, &after);
        kilnn_plan_destroy(plan);
        run_out_of_memory(call, args, outputs, &before, &after);
        return;
    }
    record_digest(outputs, output_count);

    kilnn_thread_pool pool = reversed_pool((int)random_int(2, 9), NULL);
    restore_all(&before);
    run_with_scratch(plan, pool.threads, &pool);
    assert_all_match(&after, "a reversed pool");
    for (int threads = 2; threads <= 3; threads++) {
        restore_all(&before);
        run_with_scratch(plan, threads, NULL);
        assert_all_match(&after, "the thread count");
    }
    kilnn_plan_destroy(plan);

    restore_all(&before);
    assert_ok(call(args));
    assert_all_match(&after, "calling without a plan");
}
