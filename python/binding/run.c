// Running a plan without the GIL, on scratch space that is kept from call to call.
#include "binding.h"

// Fresh pages can cost more than the arithmetic, so one block of up to this size is kept.
#define KEPT_BYTES ((size_t)64 << 20)

typedef struct block {
    void *data;
    size_t bytes;
} block;

static block spare; // guarded by the GIL

static block take(size_t bytes) {
    if (bytes == 0)
        return (block){NULL, 0};
    if (bytes > spare.bytes)
        return (block){malloc(bytes), bytes};
    const block taken = spare;
    spare = (block){NULL, 0};
    return taken;
}

static void give_back(block used) {
    if (used.data && used.bytes > spare.bytes && used.bytes <= KEPT_BYTES) {
        free(spare.data);
        spare = used;
    } else {
        free(used.data);
    }
}

static int default_threads(void) {
    kilnn_info info = {.threads = 1};
    kilnn_get_info(&info);
    return info.threads;
}

bool kp_run(kilnn_plan *plan, const kp_host *host) {
    // The count is fixed here, since another thread may change the default during the run.
    const kilnn_thread_pool pool = host ? kp_host_pool(host) : (kilnn_thread_pool){0};
    const int wanted = host ? pool.threads : default_threads();
    const int threads = wanted < KILNN_MAX_THREADS ? wanted : KILNN_MAX_THREADS;
    // If there is no memory, the library tries once more and reports it.
    const block scratch = take(kilnn_plan_scratch_bytes(plan, threads));
    const kilnn_plan_run_args args = {.threads = threads,
                                      .pool = host ? &pool : NULL,
                                      .scratch = scratch.data,
                                      .scratch_bytes = scratch.bytes};
    PyThreadState *state = PyEval_SaveThread();
    const kilnn_status status = kilnn_plan_run(plan, &args);
    kilnn_plan_destroy(plan);
    PyEval_RestoreThread(state);
    give_back(scratch);
    return kp_check(status);
}
