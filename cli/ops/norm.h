// The constants of the normalisations, for both libraries.
#ifndef CLI_OPS_NORM_H
#define CLI_OPS_NORM_H

#include "problem.h"

#define NORM_EPSILON 1e-5F

// An alpha this large lets a wrong window show in the result.
static inline kilnn_lrn_window lrn_window(const struct problem *problem) {
    return (kilnn_lrn_window){.size = problem_number(problem, "k"),
                              .alpha = 1,
                              .beta = 0.75F,
                              .k = 1,
                              .within_channel = problem_has(problem, "over", "space"),
                              .extra = KILNN_LRN_EXTRA_NOWHERE};
}

#endif
