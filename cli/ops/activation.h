// The key `act`: an activation fused into the operation.
#ifndef CLI_OPS_ACTIVATION_H
#define CLI_OPS_ACTIVATION_H

#include "problem.h"

#include <math.h>

#define ACTIVATION_KEY \
    { "act", KEY_WORD, "none", 0, "relu|gelu|none" }

static inline kilnn_post activation_post(const struct problem *problem) {
    if (problem_has(problem, "act", "none"))
        return (kilnn_post){0};
    return KILNN_POST(problem_has(problem, "act", "relu") ? kilnn_post_relu() : kilnn_post_gelu());
}

static inline double activate(const struct problem *problem, double x) {
    if (problem_has(problem, "act", "gelu"))
        return x / 2 * (1 + erf(x / sqrt(2)));
    return problem_has(problem, "act", "relu") ? fmax(x, 0) : x;
}

#endif
