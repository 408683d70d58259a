// Local response normalisation and its gradient, for floats:
//
//   dst = src * base^-beta, where base = k + alpha / n * (the sum of src^2 over a window)
//
// The window is `size` long on each of its axes, n is size to the power of their number, and what
// lies outside src counts as 0. Results are right to a few millionths for a beta near 1.
#ifndef KILNN_LRN_H
#define KILNN_LRN_H

#include "plan.h"
#include "tensor.h"

KILNN_BEGIN_C

// A window reaches (size - 1) / 2 both ways. This says where an even size puts its last element.
typedef enum kilnn_lrn_extra {
    KILNN_LRN_EXTRA_AFTER = 0, // as in ONNX
    KILNN_LRN_EXTRA_BEFORE,    // as in PyTorch
    KILNN_LRN_EXTRA_NOWHERE    // as in oneDNN; n is unchanged
} kilnn_lrn_extra;

// size, alpha, beta and k have no defaults; AlexNet has 5, 5e-4, 0.75 and 2.
typedef struct kilnn_lrn_window {
    int64_t size;
    float alpha, beta, k;
    bool within_channel; // over all the spatial axes, and not across channels
    kilnn_lrn_extra extra;
} kilnn_lrn_window;

// No output may overlap another operand.
typedef struct kilnn_lrn_args {
    kilnn_tensor src, dst; // (batch, channels, spatial...), with any number of spatial axes
    kilnn_lrn_window window;
    // Optional outputs for the gradient, both or neither, shaped as src: base^-beta and dst / base.
    kilnn_tensor factor, ratio;
} kilnn_lrn_args;

// src_grad must not overlap the others.
typedef struct kilnn_lrn_backward_args {
    kilnn_tensor src, dst_grad, src_grad;
    kilnn_lrn_window window;
    kilnn_tensor factor, ratio; // from kilnn_lrn; if both are left out, they are computed again
} kilnn_lrn_backward_args;

KILNN_API kilnn_status kilnn_lrn(const kilnn_lrn_args *args);
KILNN_API kilnn_status kilnn_lrn_shape(const kilnn_lrn_args *args, kilnn_list *shape);
KILNN_API kilnn_status kilnn_lrn_plan(const kilnn_lrn_args *args, kilnn_plan **plan);

KILNN_API kilnn_status kilnn_lrn_backward(const kilnn_lrn_backward_args *args);
KILNN_API kilnn_status kilnn_lrn_backward_plan(const kilnn_lrn_backward_args *args,
                                               kilnn_plan **plan);

KILNN_END_C

#endif
