// Checks of a job's outputs. A failure names the element and both values.
#ifndef CLI_CHECK_H
#define CLI_CHECK_H

#include "job.h"

// Every element must be finite, and a seeded sample must agree with the family's naive arithmetic.
bool check_against_naive(const struct job *job);
// Every element must agree.
bool check_against_peer(const struct job *ours, const struct job *peer);

#endif
