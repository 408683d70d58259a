// One recurrent layer in doubles. An output depends on all the steps before it, so the steps are
// taken once, ahead of the checks.
#ifndef CLI_OPS_RNN_NAIVE_H
#define CLI_OPS_RNN_NAIVE_H

#include "job.h"

struct naive_rnn {
    kilnn_rnn_cell cell;
    int64_t gates, steps, batch, inputs, units;
    // Set by naive_rnn_run.
    const float *src, *src_weights, *state_weights, *bias;
    double *rows;
};

// Also goes backward if the job has dst_grad.
bool naive_rnn_run(struct naive_rnn *rnn, struct job *job);
double naive_rnn_output(const struct naive_rnn *rnn, const char *name, const int64_t *index);

#endif
