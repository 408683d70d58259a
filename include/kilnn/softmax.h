// Softmax and log-softmax along one axis.
#ifndef KILNN_SOFTMAX_H
#define KILNN_SOFTMAX_H

#include "plan.h"
#include "post.h"

KILNN_BEGIN_C

// Along each line, dst = exp(src - m) / sum(exp(src - m)), where m is the line's maximum. With
// `log`, dst = src - m - log(sum(exp(src - m))). A line that holds a NaN or +inf becomes NaN.
//
// Whatever the line's length, the error is within 1e-5 + 2e-7 * (m - src), and typically near 2e-7:
// relative for softmax, unless the result is denormal, and absolute for log-softmax.
//
// src and dst are floats or bytes, each with an optional scale and zero point. dst may lie exactly
// where src does, but must not otherwise overlap it.
typedef struct kilnn_softmax_args {
    kilnn_tensor src; // of rank 1 or more
    kilnn_tensor dst; // src's shape
    kilnn_list axis;  // one value; default: the last axis
    bool log;
    // A line of -inf alone gives zeros, or with `log` their logarithm, -inf. By default it is NaN.
    bool masked_gives_zeros;
    kilnn_post post;
} kilnn_softmax_args;

KILNN_API kilnn_status kilnn_softmax(const kilnn_softmax_args *args);
KILNN_API kilnn_status kilnn_softmax_shape(const kilnn_softmax_args *args, kilnn_list *shape);
KILNN_API kilnn_status kilnn_softmax_plan(const kilnn_softmax_args *args, kilnn_plan **plan);

// src_grad = dst * (dst_grad - sum(dst * dst_grad)), or with `log`,
// src_grad = dst_grad - exp(dst) * sum(dst_grad).
//
// All three are floats, of one shape. src_grad may lie exactly where either input does, but must
// not otherwise overlap it.
typedef struct kilnn_softmax_backward_args {
    kilnn_tensor dst; // the forward result, without a tail
    kilnn_tensor dst_grad;
    kilnn_tensor src_grad;
    kilnn_list axis; // one value; default: the last axis
    bool log;
} kilnn_softmax_backward_args;

KILNN_API kilnn_status kilnn_softmax_backward(const kilnn_softmax_backward_args *args);
KILNN_API kilnn_status kilnn_softmax_backward_plan(const kilnn_softmax_backward_args *args,
                                                   kilnn_plan **plan);

KILNN_END_C

#endif
