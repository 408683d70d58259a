// The checks that a convolution and its gradients share.
#ifndef KN_OPS_CONV_PROBLEM_H
#define KN_OPS_CONV_PROBLEM_H

#include "kilnn/conv.h"
#include "ops/shared/geometry.h"

// A forward call, in which a gradient may stand for its tensor, and the names for messages.
typedef struct kn_conv_problem {
    const char *operation, *src_name, *weights_name;
    const kilnn_tensor *src, *weights;
    const kilnn_list *stride, *padding, *dilation, *output_padding;
    int64_t groups;
    bool transposed;
    kilnn_conv_algorithm algorithm;
} kn_conv_problem;

// For any of the three argument structs, given the fields that have src's and the weights' shapes.
#define KN_CONV_PROBLEM(args, suffix, src, weights)                                        \
    ((kn_conv_problem){(args)->transposed ? "conv_transpose" suffix : "conv" suffix, #src, \
                       #weights, &(args)->src, &(args)->weights, &(args)->stride,          \
                       &(args)->padding, &(args)->dilation, &(args)->output_padding,       \
                       (args)->groups, (args)->transposed, (args)->algorithm})

// Checks everything that decides dst's shape, and leaves the weights' type to the caller. The
// geometry lacks only dst's strides.
kilnn_status kn_check_conv(const kn_conv_problem *problem, unsigned src_types,
                           kn_geometry *geometry, kilnn_list *dst_shape);

// Makes src and dst change places, which gives the operation that carries gradients back.
void kn_reverse_conv(kn_geometry *geometry);

#endif
