// What the command needs to know of an operation. See ops/table.h, and ops/matmul.c for a sample.
#ifndef CLI_OPERATION_H
#define CLI_OPERATION_H

#include "job.h"

struct family {
    const struct key *keys; // its own, up to one without a name; problem.c has those common to all
    size_t args_bytes;      // of job->args, which starts as zeros
    // Adds the operands and counts the work. It runs for every line before anything is timed, so
    // it touches no data.
    bool (*describe)(struct job *job);
    // Completes job->args once the operands hold their values, and does what is not timed:
    // packing weights, or the forward pass before a backward one. It is also called for job->real.
    bool (*prepare)(struct job *job);
    kilnn_status (*plan)(const void *args, kilnn_plan **plan);
    // One element of an output, by naive arithmetic. It is given job->real.
    double (*expect)(const struct job *job, const struct operand *output, const int64_t *index);
};

struct operation {
    const char *name;
    const char *direction;
    const struct family *family;
};

extern const struct operation operations[];

bool is_operation(const char *name);
// Null if there is none, with the cause.
const struct operation *find_operation(const char *name, const char *direction);

#endif
