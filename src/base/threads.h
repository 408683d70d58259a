// The threads that one run may use: OpenMP's, the caller's, or none.
#ifndef KN_BASE_THREADS_H
#define KN_BASE_THREADS_H

#include "kilnn/runtime.h"

typedef struct kn_team {
    const kilnn_thread_pool *pool; // null: OpenMP, if it is built in
    int threads;
} kn_team;

kilnn_status kn_check_team(const char *operation, int threads, const kilnn_thread_pool *pool);

// Fills in the process's defaults for 0 threads and for a null pool.
kn_team kn_choose_team(int threads, const kilnn_thread_pool *pool);

// Whether the team's threads are taken: this is a call from inside an OpenMP parallel region.
bool kn_team_is_busy(const kn_team *team);

// For work that would repay `useful` spinning threads.
int kn_threads_worth_waking(const kn_team *team, int useful);

const char *kn_team_kind(const kn_team *team);

// Calls task(argument, i) for each i below count, which is at most team->threads.
void kn_team_run(const kn_team *team, int count, void (*task)(void *, int), void *argument);

#endif
