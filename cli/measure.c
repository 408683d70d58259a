#include "measure.h"

#include "check.h"
#include "operation.h"
#include "peer.h"
#include "timing.h"
#include "values.h"

#include <stdio.h>
#include <string.h>

static const double planning_seconds = 5e-4;
// Past these, a call of oneDNN's reference code takes from a tenth of a second to a minute.
static const double quick_flops = 2e7, quick_bytes = 4e6;

// A problem as kilnn runs it, or as oneDNN does if there is a `peer`.
struct side {
    struct job job;
    kilnn_plan *plan;
    kilnn_plan_run_args run;
    struct peer *peer;
};

static bool run_plan(void *state) {
    const struct side *side = state;
    return succeeded(kilnn_plan_run(side->plan, &side->run));
}

static bool plan_and_destroy(void *state) {
    const struct job *job = state;
    kilnn_plan *plan = NULL;
    bool ok = succeeded(job->problem->operation->family->plan(job->args, &plan));
    kilnn_plan_destroy(plan);
    return ok;
}

static bool set_up_kilnn(struct side *side, const struct problem *problem) {
    const struct family *family = problem->operation->family;
    struct job *job = &side->job;
    if (!job_describe(job, problem))
        return false;
    if (job->lacks_type)
        return fail_as_unsupported("this operation is not timed with type=int8");
    if (!job_fill(job) || !family->prepare(job) ||
        (job->real != job && !family->prepare(job->real)) ||
        !succeeded(family->plan(job->args, &side->plan)))
        return false;
    side->run.scratch_bytes = kilnn_plan_scratch_bytes(side->plan, 0);
    side->run.scratch = job_allocate(job, side->run.scratch_bytes);
    return side->run.scratch != NULL;
}

static bool start_kilnn(struct side *side, const struct problem *problem, struct contender *timed) {
    *timed = (struct contender){.run = run_plan, .state = side};
    return set_up_kilnn(side, problem) && time_first_call(timed) && job_decode(&side->job) &&
           check_against_naive(side->job.real);
}

static void note(struct measurement *result, const char *what) {
    snprintf(result->note, sizeof result->note, "%s: %s", what, failure());
}

static bool start_self(struct side *side, const struct problem *problem, struct contender *timed,
                       struct measurement *result) {
    if (!start_kilnn(side, problem, timed))
        return fail("as its own peer: %s", failure());
    snprintf(result->peer_kernel, sizeof result->peer_kernel, "%s", kilnn_plan_kernel(side->plan));
    return true;
}

// As "ref:any" or "ref_int8:any". Its recurrent layers are called "ref" too, but are optimised.
static bool is_reference_code(const char *kernel) {
    const char *name = strstr(kernel, "ref");
    return name && strstr(name, ":any");
}

// A peer that refuses the problem or is wrong is no failure of ours, and gets a note.
static bool start_peer(struct side *side, const struct problem *problem, const struct job *ours,
                       enum rival rival, struct contender *timed, struct measurement *result) {
    if (!job_describe(&side->job, problem) || !job_fill(&side->job))
        return false;
    side->peer = peer_create(&side->job);
    if (!side->peer) {
        note(result, "not compared");
        return true;
    }
    snprintf(result->peer_kernel, sizeof result->peer_kernel, "%s", peer_kernel(side->peer));
    result->peer_is_reference = is_reference_code(result->peer_kernel);
    if (rival == RIVAL_ONEDNN_IF_QUICK && result->peer_is_reference &&
        (ours->flops > quick_flops || job_bytes(ours) > quick_bytes)) {
        fail("oneDNN has only reference code for it, which takes too long");
        note(result, "not compared");
        return true;
    }
    *timed = (struct contender){.run = peer_run, .state = side->peer};
    if (!time_first_call(timed) || !peer_fetch_outputs(side->peer) || !job_decode(&side->job))
        return false;
    if (!same_types(ours, &side->job))
        return true;
    const enum verdict verdict = check_against_peer(ours->real, side->job.real);
    if (verdict == PEER_IS_WRONG)
        note(result, "timed, although the peer is wrong");
    return verdict != KILNN_IS_WRONG;
}

static bool compete(struct side *ours, struct contender *timed, double seconds,
                    struct measurement *result) {
    struct contender planner = {.run = plan_and_destroy, .state = &ours->job};
    if (!time_rounds(timed, timed[1].run ? 2 : 1, seconds) || !time_first_call(&planner) ||
        !time_rounds(&planner, 1, planning_seconds))
        return false;
    snprintf(result->kernel, sizeof result->kernel, "%s", kilnn_plan_kernel(ours->plan));
    result->seconds = timed[0].best;
    result->peer_seconds = timed[1].best;
    result->plan_seconds = planner.best;
    result->memory_bound = ours->job.memory_bound;
    result->work = result->memory_bound ? job_bytes(&ours->job) : ours->job.flops;
    return true;
}

static void end_side(struct side *side) {
    peer_destroy(side->peer);
    kilnn_plan_destroy(side->plan);
    job_free(&side->job);
}

bool measure(const struct problem *ours, const struct problem *theirs, enum rival rival,
             double seconds, struct measurement *result) {
    struct side sides[2] = {0};
    struct contender timed[2] = {0};
    *result = (struct measurement){0};
    bool ok = start_kilnn(&sides[0], ours, &timed[0]);
    if (ok && rival == RIVAL_SELF)
        ok = start_self(&sides[1], theirs, &timed[1], result);
    else if (ok && rival != RIVAL_NONE)
        ok = start_peer(&sides[1], theirs, &sides[0].job, rival, &timed[1], result);
    ok = ok && compete(&sides[0], timed, seconds, result);
    end_side(&sides[0]);
    end_side(&sides[1]);
    return ok;
}

bool verify(const struct problem *problem) {
    struct side side = {0};
    const bool ok = start_kilnn(&side, problem, &(struct contender){0});
    end_side(&side);
    return ok;
}
