// How a window slides over an image, for convolution and pooling alike.
//
// Every problem is seen as having four axes of place (batch, depth, height, width) and then one of
// channels. Missing spatial axes have size 1, and the batch has a kernel of 1.
#ifndef KN_OPS_SHARED_GEOMETRY_H
#define KN_OPS_SHARED_GEOMETRY_H

#include "base/tensor.h"

enum {
    KN_BATCH,
    KN_DEPTH,
    KN_HEIGHT,
    KN_WIDTH,
    KN_CHANNEL,
    KN_IMAGE_AXES
};
enum {
    KN_PLACE_AXES = KN_CHANNEL
};

// Tap t of output o reads input o * stride - before + t * dilation. When transposed, input and
// output change places in that formula.
typedef struct kn_axis {
    int64_t input, output, kernel, stride, dilation, before, after;
} kn_axis;

typedef struct kn_geometry {
    int spatial_rank;
    bool transposed;
    kn_axis axes[KN_PLACE_AXES];
    int64_t groups, in_channels, out_channels; // channels of one group
    int64_t src_strides[KN_IMAGE_AXES], dst_strides[KN_IMAGE_AXES];
} kn_geometry;

// The caller's description of a window. Null lists are left out.
typedef struct kn_window_lists {
    const int64_t *kernel; // one per spatial axis
    const kilnn_list *stride, *padding, *dilation, *output_padding;
    bool stride_defaults_to_kernel, round_up, transposed;
} kn_window_lists;

// For a checked tensor: its rank is 3 to 5.
kilnn_status kn_check_image(const char *operation, const char *name, const kilnn_tensor *src);

// Checks the lists against a checked src, and fills in the axes and src's strides.
kilnn_status kn_geometry_init(kn_geometry *geometry, const char *operation, const kilnn_tensor *src,
                              const kn_window_lists *lists);
// Needs the channels too.
kilnn_status kn_geometry_output(const kn_geometry *geometry, const char *operation,
                                kilnn_list *shape);

// Which of a tensor's axes an image axis is, or -1.
int kn_tensor_axis(const kn_geometry *geometry, int image_axis);
void kn_image_strides(const kn_geometry *geometry, const kilnn_tensor *tensor, int64_t *strides);

// Restates the problem in its simplest form. Returns whether the kernel must now be flipped.
bool kn_geometry_simplify(kn_geometry *geometry);

// Where the kernel is a single point, makes the pixels one long row if their strides allow it.
// Boxes then no longer match the tensors' axes, so this is for kernels that write straight to dst.
void kn_geometry_join_axes(kn_geometry *geometry);

static inline int64_t kn_reach(const kn_axis *axis) {
    return (axis->kernel - 1) * axis->dilation + 1;
}

// Forward: the positions, padding included, that this many adjacent outputs read.
static inline int64_t kn_window_span(const kn_axis *axis, int64_t outputs) {
    return (outputs - 1) * axis->stride + kn_reach(axis);
}

// Whether each output reads just the input at its own position.
static inline bool kn_is_one_to_one(const kn_axis *axis) {
    return axis->kernel == 1 && axis->stride == 1 && axis->before == 0 &&
           axis->input == axis->output;
}

int64_t kn_tap_count(const kn_geometry *geometry);
double kn_input_pixels(const kn_geometry *geometry);
double kn_output_pixels(const kn_geometry *geometry);

// Whether the channels of a pixel are adjacent.
static inline bool kn_is_channels_last(const int64_t *strides) {
    return strides[KN_CHANNEL] == 1;
}

#endif
