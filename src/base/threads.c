#include "base/threads.h"

#include "base/common.h"
#include "base/error.h"
#include "base/runtime.h"
#include "base/system.h"

#include <stdatomic.h>

#ifdef _OPENMP
#include <omp.h>
#endif

// How much longer a sleeping thread takes to join in than a spinning one.
#define WAKING_FACTOR 12

static atomic_int default_threads;
static _Atomic(const kilnn_thread_pool *) default_pool;

#ifdef _OPENMP

#ifndef KMP_VERSION_MAJOR // LLVM's runtime sees to forks itself
// A forked child inherits GNU OpenMP's record of its threads but not the threads, and would wait
// for them forever. Once they are released, each side of the fork starts new ones on demand.
static void release_openmp_threads(void) {
    if (!omp_in_parallel())
        omp_pause_resource_all(omp_pause_soft);
}

__attribute__((constructor)) static void watch_for_forks(void) {
    kn_before_each_fork(release_openmp_threads);
}
#endif

static const char own_kind[] = "openmp";

static int own_threads(int wanted) {
    return wanted ? wanted : omp_get_max_threads();
}

bool kn_team_is_busy(const kn_team *team) {
    return !team->pool && omp_in_parallel();
}

// The region always has the whole team: GNU OpenMP ends the threads that a smaller region leaves
// out, and would start them again for the next large one.
static void run_on_own_threads(int threads, int count, void (*task)(void *, int), void *argument) {
#pragma omp parallel num_threads(threads)
    for (int i = omp_get_thread_num(); i < count; i += omp_get_num_threads())
        task(argument, i);
}

#else

static const char own_kind[] = "none";

static int own_threads(int wanted) {
    (void)wanted;
    return 1;
}

bool kn_team_is_busy(const kn_team *team) {
    (void)team;
    return false;
}

static void run_on_own_threads(int threads, int count, void (*task)(void *, int), void *argument) {
    (void)threads;
    for (int i = 0; i < count; i++)
        task(argument, i);
}

#endif

kilnn_status kn_check_team(const char *operation, int threads, const kilnn_thread_pool *pool) {
    if (threads < 0 || threads > KILNN_MAX_THREADS)
        return KN_INVALID(operation, "threads is %d, but must be from 0 to %d", threads,
                          KILNN_MAX_THREADS);
    if (pool && !pool->parallel_for)
        return KN_INVALID(operation, "pool's parallel_for is null");
    if (pool && pool->threads < 1)
        return KN_INVALID(operation, "pool's threads is %d, but must be 1 or more", pool->threads);
    return KILNN_OK;
}

kilnn_status kilnn_set_threads(int threads) {
    KN_TRY(kn_check_team("set_threads", threads, NULL));
    atomic_store(&default_threads, threads);
    return KILNN_OK;
}

kilnn_status kilnn_set_thread_pool(const kilnn_thread_pool *pool) {
    KN_TRY(kn_check_team("set_thread_pool", 0, pool));
    atomic_store(&default_pool, pool);
    return KILNN_OK;
}

kn_team kn_choose_team(int threads, const kilnn_thread_pool *pool) {
    if (!pool) {
        pool = atomic_load(&default_pool);
        threads = threads ? threads : atomic_load(&default_threads);
    }
    if (!pool)
        threads = own_threads(threads);
    else if (!threads)
        threads = pool->threads;
    return (kn_team){pool, (int)kn_min(threads, KILNN_MAX_THREADS)};
}

int kn_threads_worth_waking(const kn_team *team, int useful) {
    const bool are_asleep = !team->pool && kn_process.idle_threads_sleep;
    // Plans count no further than the limit, so there the work may be of any size.
    if (are_asleep && useful < KILNN_MAX_THREADS)
        useful /= WAKING_FACTOR;
    return (int)kn_clamp(useful, 1, kn_max(team->threads, 1));
}

const char *kn_team_kind(const kn_team *team) {
    return team->pool ? "caller" : own_kind;
}

void kn_team_run(const kn_team *team, int count, void (*task)(void *, int), void *argument) {
    if (team->pool)
        team->pool->parallel_for(team->pool->state, count, task, argument);
    else
        run_on_own_threads(team->threads, count, task, argument);
}
