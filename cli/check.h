// Checks of the outputs of a job->real. A failure names the element and both values.
#ifndef CLI_CHECK_H
#define CLI_CHECK_H

#include "job.h"

// Every element must be finite, and a seeded sample must agree with the family's naive arithmetic.
bool check_against_naive(const struct job *job);

enum verdict {
    BOTH_AGREE,
    KILNN_IS_WRONG,
    PEER_IS_WRONG
};

// Every element must agree. Where they do not, naive arithmetic decides who is wrong.
enum verdict check_against_peer(const struct job *ours, const struct job *peer);

#endif
