// Max and average pooling over 1, 2 or 3 spatial axes, in f32.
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

// The output's size and the lists are as for kilnn_conv_args. dst must not overlap src.
typedef struct kilnn_pool_args {
    kilnn_pool_kind kind;
    kilnn_tensor src; // (batch, channels, spatial...)
    kilnn_tensor dst; // (batch, channels, spatial...)
    kilnn_list kernel;
    kilnn_list stride; // default: the kernel's size
    kilnn_list padding;
    kilnn_list dilation;
    // Rounds the output's size up, but starts no window in the padding at the end. What the last
    // window covers beyond that padding never counts in an average.
    bool round_up;
    kilnn_post post;
} kilnn_pool_args;

KILNN_API kilnn_status kilnn_pool(const kilnn_pool_args *args);
KILNN_API kilnn_status kilnn_pool_shape(const kilnn_pool_args *args, kilnn_list *shape);
KILNN_API kilnn_status kilnn_pool_plan(const kilnn_pool_args *args, kilnn_plan **plan);

KILNN_END_C

#endif
