// Batch, layer, RMS, group and instance normalisation, and their gradients:
//
//   dst = (src - mean) * inverse_deviation * scale + shift
//   inverse_deviation = 1 / sqrt(variance + epsilon)
//
// The variance is the biased one. It is right to a few millionths of itself however large the mean,
// and values that are all equal give exactly the shift if epsilon is positive. The statistics of no
// values are NaN.
//
// Every tensor is a float. The forward src and dst may also be bytes, and may each have one scale
// and one zero point; the statistics are those of the values that src stands for. A denormal result
// in bf16 may be stored as zero.
#ifndef KILNN_NORM_H
#define KILNN_NORM_H

#include "plan.h"
#include "post.h"

KILNN_BEGIN_C

//             src                  scale and shift   statistics
// BATCH       (batch, C, any...)   (C)               (C)
// INSTANCE    (batch, C, any...)   (C)               (batch, C)
// GROUP       (batch, C, any...)   (C)               (batch, groups)
// LAYER, RMS  (outer..., inner...) (inner...)        (outer...)
typedef enum kilnn_norm_kind {
    KILNN_NORM_BATCH = 1,
    KILNN_NORM_INSTANCE,
    KILNN_NORM_GROUP,
    KILNN_NORM_LAYER,
    KILNN_NORM_RMS // the mean counts as 0 and is left out, so the variance is the mean square
} kilnn_norm_kind;

// Only src and dst are required. dst may be src; no other output may overlap anything.
typedef struct kilnn_norm_args {
    kilnn_norm_kind kind;
    int32_t inner_axes; // LAYER and RMS: how many of the last axes are normalised; default 1
    int64_t groups;     // GROUP: divides C
    float epsilon;      // not negative; it has no default, and 1e-5 is usual
    kilnn_tensor src, dst;
    kilnn_tensor scale, shift;
    // The statistics are outputs, or with uses_given_statistics inputs: then give the mean and
    // either the variance or the inverse deviation. That is how batch norm does inference.
    bool uses_given_statistics;
    kilnn_tensor mean, variance, inverse_deviation;
    // BATCH, when it computes its statistics: (C), each updated as in PyTorch to
    // (1 - momentum) * itself + momentum * the mean, or the unbiased variance. An empty src leaves
    // them as they are.
    kilnn_tensor running_mean, running_variance;
    float momentum; // required with them, and not 0; 0.1 is usual
    kilnn_post post;
} kilnn_norm_args;

// Each gradient but dst_grad is an optional output. src_grad and addend_grad may each be one of
// src, relu_dst and dst_grad.
typedef struct kilnn_norm_backward_args {
    kilnn_norm_kind kind;
    int32_t inner_axes;
    int64_t groups;
    float epsilon; // used with `variance` only
    kilnn_tensor src, dst_grad;
    kilnn_tensor scale; // optional
    // As in the forward pass. If set, the statistics are constants and not functions of src.
    bool uses_given_statistics;
    // Those of the forward pass: the mean, and either the variance or the inverse deviation.
    kilnn_tensor mean, variance, inverse_deviation;
    // Give the forward result if and only if its tail was a ReLU, or an addition and then a ReLU:
    // dst_grad then counts as 0 wherever it is 0 or less.
    kilnn_tensor relu_dst;
    kilnn_tensor src_grad, scale_grad, shift_grad;
    kilnn_tensor addend_grad; // of the tensor that the tail added; shaped as src
} kilnn_norm_backward_args;

KILNN_API kilnn_status kilnn_norm(const kilnn_norm_args *args);
KILNN_API kilnn_status kilnn_norm_shape(const kilnn_norm_args *args, kilnn_list *shape);
KILNN_API kilnn_status kilnn_norm_statistics_shape(const kilnn_norm_args *args, kilnn_list *shape);
KILNN_API kilnn_status kilnn_norm_plan(const kilnn_norm_args *args, kilnn_plan **plan);

KILNN_API kilnn_status kilnn_norm_backward(const kilnn_norm_backward_args *args);
KILNN_API kilnn_status kilnn_norm_backward_plan(const kilnn_norm_backward_args *args,
                                                kilnn_plan **plan);

KILNN_END_C

#endif
