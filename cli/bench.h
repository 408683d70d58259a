// kilnn bench.
#ifndef CLI_BENCH_H
#define CLI_BENCH_H

#include "options.h"

enum {
    EXIT_PROBLEM_FAILED = 1,
    EXIT_BAD_INPUT = 2
};

// Returns the exit status. With EXIT_BAD_INPUT the cause is in failure(), not yet printed.
int bench(const struct options *options, const kilnn_info *info);

#endif
