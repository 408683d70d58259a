// Max and average pooling over 1, 2 or 3 spatial axes, and its gradient.
//
// src and dst are floats, bytes or s32, and may each have one scale and one zero point. Padding
// stands for a real zero. With the same type, scale and zero point on both sides and no tail, a
// maximum is exact, and an average of bytes rounds its exact value, for windows of up to 32,768
// elements. The gradients are floats.
#ifndef KILNN_POOL_H
#define KILNN_POOL_H

#include "plan.h"
#include "post.h"

KILNN_BEGIN_C

typedef enum kilnn_pool_kind {
    KILNN_POOL_MAX = 1,       // a NaN in the window gives NaN; a window of padding alone, -inf
    KILNN_POOL_AVERAGE,       // over the window's real elements; a window of padding alone gives 0
    KILNN_POOL_AVERAGE_PADDED // padding counts as zeros, as with PyTorch's count_include_pad
} kilnn_pool_kind;

// The windows are given in exactly one of three ways:
//   kernel       they slide. The output's size and the lists are as for kilnn_conv_args.
//   output_size  adaptive pooling, with one size per spatial axis. Of `out` windows over `in`
//                elements, window o is from floor(o * in / out) up to ceil((o + 1) * in / out).
//   global       one window holds everything, and dst's spatial axes have size 1.
// stride, padding, dilation and round_up go with a kernel alone. No output may overlap anything.
typedef struct kilnn_pool_args {
    kilnn_pool_kind kind;
    kilnn_tensor src; // (batch, channels, spatial...)
    kilnn_tensor dst; // (batch, channels, spatial...)
    // An optional output of max pooling: s64 or s32, in dst's shape. As in PyTorch, it holds where
    // each maximum is among the spatial elements of its channel, counted in row-major order: the
    // first of equal maxima, or the last NaN. A window of padding alone gives -1. A channel may
    // then have at most 2^31 - 1 elements.
    kilnn_tensor indices;
    kilnn_list kernel;
    kilnn_list stride; // default: the kernel's size
    kilnn_list padding;
    kilnn_list dilation;
    // Rounds the output's size up, but starts no window in the padding at the end. What the last
    // window covers beyond that padding never counts in an average.
    bool round_up;
    kilnn_list output_size;
    bool global;
    int64_t divisor; // of an average's sum; default: the window's count
    kilnn_post post;
} kilnn_pool_args;

KILNN_API kilnn_status kilnn_pool(const kilnn_pool_args *args);
KILNN_API kilnn_status kilnn_pool_shape(const kilnn_pool_args *args, kilnn_list *shape);
KILNN_API kilnn_status kilnn_pool_plan(const kilnn_pool_args *args, kilnn_plan **plan);

// The gradient of kilnn_pool without its tail. The kind and the windows are the forward call's.
typedef struct kilnn_pool_backward_args {
    kilnn_pool_kind kind;
    kilnn_tensor dst_grad;
    // For max pooling: what the forward call wrote. An index outside the channel is ignored, and
    // one that is inside it but outside its window may be.
    kilnn_tensor indices;
    kilnn_tensor src_grad; // every element is written; it must not overlap the inputs
    kilnn_list kernel, stride, padding, dilation;
    bool round_up;
    kilnn_list output_size;
    bool global;
    int64_t divisor;
} kilnn_pool_backward_args;

KILNN_API kilnn_status kilnn_pool_backward(const kilnn_pool_backward_args *args);
KILNN_API kilnn_status kilnn_pool_backward_plan(const kilnn_pool_backward_args *args,
                                                kilnn_plan **plan);

KILNN_END_C

#endif
