// The values of a job's operands, in their own types and in f32.
#ifndef CLI_VALUES_H
#define CLI_VALUES_H

#include "job.h"

// Allocates the operands and sets job->real. An input's values depend on its name, shape and type,
// not on its layout; integers take their type's whole range. Outputs start as NaN, so that an
// element that is never written shows.
bool job_fill(struct job *job);
// Gives job->real the values that the job's operands stand for now.
bool job_decode(const struct job *job);

#endif
