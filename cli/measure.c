#include "measure.h"

#include "check.h"
#include "operation.h"
#include "peer.h"
#include "timing.h"

#include <stdio.h>

static const double planning_seconds = 5e-4;

struct contest {
    struct job job, peer_job;
    kilnn_plan *plan;
    kilnn_run_args run;
    struct peer *peer;
};

static bool run_plan(void *state) {
    const struct contest *contest = state;
    return succeeded(kilnn_run(contest->plan, &contest->run));
}

static bool plan_and_destroy(void *state) {
    const struct job *job = state;
    kilnn_plan *plan = NULL;
    bool ok = succeeded(job->problem->operation->family->plan(job->args, &plan));
    kilnn_plan_destroy(plan);
    return ok;
}

static bool set_up(struct contest *contest, const struct problem *problem) {
    const struct family *family = problem->operation->family;
    struct job *job = &contest->job;
    if (!job_describe(job, problem) || !job_fill(job) || !family->prepare(job) ||
        !succeeded(family->plan(job->args, &contest->plan)))
        return false;
    contest->run.scratch_bytes = kilnn_plan_scratch_bytes(contest->plan, 0);
    contest->run.scratch = job_allocate(job, contest->run.scratch_bytes);
    return contest->run.scratch != NULL;
}

// A peer that refuses the problem is no failure of ours: the problem then runs without it.
static bool set_up_peer(struct contest *contest, const struct problem *problem,
                        struct measurement *result) {
    if (!job_describe(&contest->peer_job, problem) || !job_fill(&contest->peer_job))
        return false;
    contest->peer = peer_create(&contest->peer_job);
    snprintf(result->peer_kernel, sizeof result->peer_kernel, "%s",
             contest->peer ? peer_kernel(contest->peer) : failure());
    return true;
}

static bool compete(struct contest *contest, double seconds, struct measurement *result) {
    struct contender sides[] = {{.run = run_plan, .state = contest},
                                {.run = peer_run, .state = contest->peer}};
    struct contender planner = {.run = plan_and_destroy, .state = &contest->job};
    if (!time_first_call(&sides[0]) || !check_against_naive(&contest->job))
        return false;
    if (contest->peer && !(time_first_call(&sides[1]) && peer_fetch_outputs(contest->peer) &&
                           check_against_peer(&contest->job, &contest->peer_job)))
        return false;
    if (!time_rounds(sides, contest->peer ? 2 : 1, seconds) || !time_first_call(&planner) ||
        !time_rounds(&planner, 1, planning_seconds))
        return false;
    snprintf(result->kernel, sizeof result->kernel, "%s", kilnn_plan_kernel(contest->plan));
    result->seconds = sides[0].best;
    result->peer_seconds = sides[1].best;
    result->plan_seconds = planner.best;
    result->memory_bound = contest->job.memory_bound;
    result->work = result->memory_bound ? job_bytes(&contest->job) : contest->job.flops;
    return true;
}

bool measure(const struct problem *ours, const struct problem *theirs, double seconds,
             struct measurement *result) {
    struct contest contest = {0};
    *result = (struct measurement){0};
    bool ok = set_up(&contest, ours) && (!theirs || set_up_peer(&contest, theirs, result)) &&
              compete(&contest, seconds, result);
    peer_destroy(contest.peer);
    kilnn_plan_destroy(contest.plan);
    job_free(&contest.peer_job);
    job_free(&contest.job);
    return ok;
}
