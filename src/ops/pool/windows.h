// The windows of a pooling, which both directions share.
#ifndef KN_OPS_POOL_WINDOWS_H
#define KN_OPS_POOL_WINDOWS_H

#include "kilnn/pool.h"
#include "ops/taps/taps.h"

#define KN_INDEX_TYPES (KN_TYPE(KILNN_S32) | KN_TYPE(KILNN_S64))

typedef struct kn_pool_windows {
    const char *operation;
    kilnn_pool_kind kind;
    const kilnn_list *kernel, *stride, *padding, *dilation, *output_size;
    bool round_up, global;
    int64_t divisor;
    // Set by kn_check_windows.
    kn_geometry geometry;
    kilnn_list dst_shape;
} kn_pool_windows;

// From the arguments of either direction.
#define KN_POOL_WINDOWS(name, args)                         \
    ((kn_pool_windows){.operation = (name),                 \
                       .kind = (args)->kind,                \
                       .kernel = &(args)->kernel,           \
                       .stride = &(args)->stride,           \
                       .padding = &(args)->padding,         \
                       .dilation = &(args)->dilation,       \
                       .output_size = &(args)->output_size, \
                       .round_up = (args)->round_up,        \
                       .global = (args)->global,            \
                       .divisor = (args)->divisor})

// `src` is the forward source or its gradient, and is called `name`.
kilnn_status kn_check_windows(kn_pool_windows *windows, const char *name, const kilnn_tensor *src,
                              unsigned types);
kilnn_status kn_check_pool_indices(const kn_pool_windows *windows, const kilnn_tensor *indices);

// Whether there is one window, which holds exactly the whole channel.
bool kn_pool_is_global(const kn_pool_windows *windows);
// The problem, without its kind and its tensors.
kn_tap_problem kn_pool_taps(const kn_pool_windows *windows);

// Global pooling without a tail, indices or a divisor.
kilnn_status kn_pool_reduction_plan(const kilnn_pool_args *args, kilnn_plan **result);
// The gradient of max pooling in any layouts, one output at a time.
kilnn_status kn_pool_scatter_plan(const kilnn_pool_backward_args *args, const kn_geometry *geometry,
                                  kilnn_plan **result);

#endif
