// What the three directions of conv and deconv share.
#ifndef CLI_OPS_CONV_H
#define CLI_OPS_CONV_H

#include "job.h"

extern const struct key conv_keys[];

// The forward call, without data, bias or tail. Counts the job's work.
bool read_conv(struct job *job, kilnn_conv_args *args);

// One element of `to`, which is `from` convolved with the job's weights.
double conv_sum(const struct job *job, const kilnn_tensor *from, bool transposed,
                const kilnn_tensor *to, const int64_t *index);

#endif
