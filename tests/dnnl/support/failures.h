// support/failures.h for the drop-in, whose messages go to its log.
#ifndef TESTS_DNNL_FAILURES_H
#define TESTS_DNNL_FAILURES_H

#include "problem.h"
#include "support/failures.h"

// As FAILS and RETRIED.
#define OURS_FAILS(call) (arm_ours(), ours_ran_out_of_memory(call, #call))
#define OURS_RETRIED(call)        \
    do {                          \
        if (OURS_FAILS(call))     \
            assert_success(call); \
    } while (0)

void arm_ours(void);
bool ours_ran_out_of_memory(dnnl_status_t status, const char *call);

// Makes and destroys the descriptor and the primitive of a problem that we take.
void fail_in_creation(const run *r);
// A failed call leaves every argument as it was. They end with the result of one that succeeds.
void fail_in_execution(dnnl_primitive_t primitive, int count, const dnnl_exec_arg_t *args);

#endif
