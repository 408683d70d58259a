// Checks and times one problem.
#ifndef CLI_MEASURE_H
#define CLI_MEASURE_H

#include "problem.h"

struct measurement {
    char kernel[64];
    double seconds, plan_seconds;
    double work; // operations, or bytes if memory-bound
    bool memory_bound;
    double peer_seconds;   // 0 without a peer, or if it refused the problem
    char peer_kernel[256]; // or why it refused
};

// `theirs` is the problem as the peer gets it, or null.
bool measure(const struct problem *ours, const struct problem *theirs, double seconds,
             struct measurement *result);

#endif
