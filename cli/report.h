// Prints a suite's rows as they come, and its summary.
#ifndef CLI_REPORT_H
#define CLI_REPORT_H

#include "measure.h"

// One figure over the rows that have it.
struct tally {
    int count;
    double log_sum, worst;
    char worst_problem[MAX_LINE];
    double seconds, peer_seconds; // weighted by the problems' `count`
};

struct report {
    bool csv, with_peer;
    double peak; // GFLOP/s
    const char *suite;
    int width; // of the longest problem
    int failures, skips;
    int level; // rows whose ratio is near 1, or better
    struct tally ratio, flops, bytes;
    struct tally optimised; // the ratios where the peer does not run its reference code
};

void report_csv_header(void);
void report_start(const struct report *report);
void report_row(struct report *report, long line, const struct problem *problem,
                const struct measurement *result);
// Prints failure() for this problem, which is only skipped if the library lacks its type.
void report_failure(struct report *report, long line, const struct problem *problem);
void report_summary(const struct report *report);

#endif
