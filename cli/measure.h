// Checks and times one problem.
#ifndef CLI_MEASURE_H
#define CLI_MEASURE_H

#include "problem.h"

struct measurement {
    char kernel[64];
    double seconds, plan_seconds;
    double work; // operations, or bytes if memory-bound
    bool memory_bound;
    double peer_seconds; // 0 without a peer, or if it refused the problem
    char peer_kernel[128];
    bool peer_is_reference; // its fallback of plain loops
    char note[512];         // why the peer refused, or how it is wrong
};

// The peer's time over ours, or 0.
static inline double ratio_of(const struct measurement *result) {
    return result->peer_seconds / result->seconds;
}

enum rival {
    RIVAL_NONE,
    RIVAL_ONEDNN,
    RIVAL_ONEDNN_IF_QUICK, // not on a large problem for which it has only reference code
    RIVAL_SELF
};

// `theirs` is the problem as the rival gets it.
bool measure(const struct problem *ours, const struct problem *theirs, enum rival rival,
             double seconds, struct measurement *result);
// Only runs it once, and checks the result.
bool verify(const struct problem *problem);

#endif
