// Convolution and transposed convolution over 1, 2 or 3 spatial axes, and their gradients.
#ifndef KILNN_CONV_H
#define KILNN_CONV_H

#include "plan.h"
#include "post.h"

KILNN_BEGIN_C

typedef enum kilnn_conv_algorithm {
    // Winograd's method where it is faster. Its error is within 2e-5 of the largest output on data
    // of unit scale. A NaN, an infinity or a huge value in src reaches only the outputs whose
    // window holds it, as with the direct method.
    KILNN_CONV_AUTO = 0,
    KILNN_CONV_DIRECT = 1 // plain sums of products
} kilnn_conv_algorithm;

// Shapes are PyTorch's, whatever the order in memory. Along each spatial axis, with
// reach = (kernel - 1) * dilation + 1:
//   output = (input + padding before + padding after - reach) / stride + 1, rounded down; or
//   output = (input - 1) * stride + reach - padding before - padding after + output_padding,
// when transposed. A spatial axis of size 0 gives an output axis of size 0.
//
// A list is empty or has one value per spatial axis, each below 2^31. dst must not overlap src,
// weights or bias. Denormal numbers may be taken as zero.
//
//   src      weights       sums
//   floats   floats        f32
//   bytes    bytes         s32, exact on every CPU
//   s16      s16           s32, wrapping modulo 2^32
//
// The result is sum * (src's scale * weights' scale) + bias, in f32, and then the tail. bias and
// dst may be floats, bytes, s16 or s32. The weights' scale and zero point may vary with the output
// channel, and dst's along any axes. Of src and the weights only bytes may have a zero point, which
// must be a value of their type. Padding stands for zero, not for a stored 0.
//
// An s32 dst gets integer sums without their passing through f32, if no tensor has a scale, dst has
// no zero point, and the bias and the tail do no more than add integers and apply ReLU.
typedef struct kilnn_conv_args {
    kilnn_tensor src; // (batch, in channels, spatial...)
    // (out channels, in channels / groups, kernel...), or when transposed
    // (in channels, out channels / groups, kernel...). Plain or packed.
    kilnn_tensor weights;
    kilnn_tensor bias; // (out channels); optional
    kilnn_tensor dst;  // (batch, out channels, spatial...)
    kilnn_list stride; // default 1
    // Default 0. One value per axis, for both of its ends; or two per axis in ONNX's order: all
    // the beginnings, then all the ends. For "same" padding see names.h.
    kilnn_list padding;
    kilnn_list dilation; // default 1, which is a dense kernel
    int64_t groups;      // default 1; as many as there are in channels makes it depthwise
    bool transposed;
    kilnn_list output_padding; // transposed only; default 0; below the stride or the dilation
    kilnn_conv_algorithm algorithm;
    kilnn_post post;
} kilnn_conv_args;

KILNN_API kilnn_status kilnn_conv(const kilnn_conv_args *args);
KILNN_API kilnn_status kilnn_conv_shape(const kilnn_conv_args *args, kilnn_list *shape);
KILNN_API kilnn_status kilnn_conv_plan(const kilnn_conv_args *args, kilnn_plan **plan);

// Describes the packed form of args->weights, which saves each call from rearranging them. It
// reads no data, ignores bias and post, and takes the order of dst, if that is given, as a hint.
// Give `packed` kilnn_tensor_bytes of memory, fill it with kilnn_reorder, and pass it as the
// weights. kilnn_reorder also unpacks it, exactly.
//
// src's shape is a hint that fixes the algorithm: other batch and image sizes stay right, and an
// image gives the same bits alone as in a batch. src's type, groups, stride, dilation and
// transposed must stay the same. `packed` has the weights' own scale and zero point, which are not
// packed. The bytes may be more than the plain ones. They hold no pointers and may be moved, but
// they are for this process and not for files.
KILNN_API kilnn_status kilnn_conv_packed_layout(const kilnn_conv_args *args, kilnn_tensor *packed);

// The gradient of src. Shapes and the fields from stride to algorithm are those of the forward
// call. Positions that no window reaches get 0. The tail applies to src_grad, so that
// kilnn_post_accumulate adds to it. src_grad must not overlap dst_grad or weights. The types are
// kilnn_conv's, with dst_grad as src and src_grad as dst.
typedef struct kilnn_conv_backward_src_args {
    kilnn_tensor dst_grad;
    kilnn_tensor weights; // plain, or packed by kilnn_conv_backward_src_packed_layout
    kilnn_tensor src_grad;
    kilnn_list stride, padding, dilation;
    int64_t groups;
    bool transposed;
    kilnn_list output_padding;
    kilnn_conv_algorithm algorithm;
    kilnn_post post;
} kilnn_conv_backward_src_args;

KILNN_API kilnn_status kilnn_conv_backward_src(const kilnn_conv_backward_src_args *args);
KILNN_API kilnn_status kilnn_conv_backward_src_plan(const kilnn_conv_backward_src_args *args,
                                                    kilnn_plan **plan);
// As kilnn_conv_packed_layout, whose form does not serve here. It ignores post.
KILNN_API kilnn_status kilnn_conv_backward_src_packed_layout(
    const kilnn_conv_backward_src_args *args, kilnn_tensor *packed);

// The gradients of the weights and the bias, summed over the batch; zeros if it is empty. Shapes
// and the fields from stride on are those of the forward call. Outputs overlap nothing. All four
// tensors are floats; or src and dst_grad are s16, and the outputs are s32 sums modulo 2^32. None
// has a scale or a zero point.
//
// Winograd's error is within 2e-5 of the largest gradient. With any method, a NaN, an infinity or a
// huge value reaches only the gradients whose sums hold it, but padding may count as zeros in them.
typedef struct kilnn_conv_backward_weights_args {
    kilnn_tensor src, dst_grad;
    kilnn_tensor weights_grad; // any strides, but not packed
    kilnn_tensor bias_grad;    // optional
    kilnn_list stride, padding, dilation;
    int64_t groups;
    bool transposed;
    kilnn_list output_padding;
    kilnn_conv_algorithm algorithm;
} kilnn_conv_backward_weights_args;

KILNN_API kilnn_status kilnn_conv_backward_weights(const kilnn_conv_backward_weights_args *args);
KILNN_API kilnn_status
kilnn_conv_backward_weights_plan(const kilnn_conv_backward_weights_args *args, kilnn_plan **plan);
// Describes weights_grad, without data or gaps, with the order of axes that is written fastest.
KILNN_API kilnn_status kilnn_conv_backward_weights_layout(
    const kilnn_conv_backward_weights_args *args, kilnn_tensor *weights_grad);

KILNN_END_C

#endif
