// Resampling over 1, 2 or 3 spatial axes, up or down, and its gradient.
//
// src and dst are floats, bytes or s32, and may each have one scale and one zero point. If those
// are the same on both sides and there is no tail, NEAREST is exact. The gradients are floats.
//
// Along each axis, output o has a position x among the `in` inputs, which is clamped to
// [0, in - 1]. There is no filter against aliasing.
//
//   oneDNN                   the defaults, and no scales
//   PyTorch "nearest"        ASYMMETRIC, FLOOR, single_precision
//   PyTorch "nearest-exact"  single_precision
//   PyTorch "linear"         single_precision; with align_corners, ALIGN_CORNERS and no scales
//   ONNX Resize              the modes of the same names; round_prefer_floor is HALF_DOWN
//
// PyTorch ignores some scales, so leave these out to match it: for "linear", where out is in; and
// for "nearest", where out is in or 2 * in, in gradients and in forward calls on 2 spatial axes.
#ifndef KILNN_RESAMPLE_H
#define KILNN_RESAMPLE_H

#include "plan.h"
#include "post.h"

KILNN_BEGIN_C

typedef enum kilnn_resample_kind {
    KILNN_RESAMPLE_NEAREST = 1, // the input at x, rounded
    KILNN_RESAMPLE_LINEAR       // between the two inputs around x; at a whole x, that input alone
} kilnn_resample_kind;

// `scale` is the given one, or else out / in.
typedef enum kilnn_coordinates {
    KILNN_HALF_PIXEL = 0,       // x = (o + 0.5) / scale - 0.5
    KILNN_PYTORCH_HALF_PIXEL,   // ONNX's name for the same, but with x = 0 if out is 1
    KILNN_HALF_PIXEL_SYMMETRIC, // x = (o + 0.5 - out / 2) / scale + in / 2 - 0.5
    KILNN_ASYMMETRIC,           // x = o / scale
    KILNN_ALIGN_CORNERS         // x = o * (in - 1) / (in * scale - 1), or 0 if in * scale <= 1
} kilnn_coordinates;

typedef enum kilnn_rounding {
    KILNN_ROUND_HALF_UP = 0,
    KILNN_ROUND_HALF_DOWN,
    KILNN_ROUND_FLOOR,
    KILNN_ROUND_CEIL
} kilnn_rounding;

typedef struct kilnn_resample_grid {
    // One per spatial axis, from the first. 0 leaves one out.
    double scales[3];
    kilnn_coordinates coordinates;
    kilnn_rounding rounding; // for KILNN_RESAMPLE_NEAREST
    // Rounds 1 / scale, and its product with o, to f32 as PyTorch does. That can move a position
    // across a tie. Otherwise positions are found in double precision, and ties are exact.
    bool single_precision;
} kilnn_resample_grid;

// dst must not overlap src.
typedef struct kilnn_resample_args {
    kilnn_resample_kind kind;
    kilnn_tensor src; // (batch, channels, spatial...)
    kilnn_tensor dst; // (batch, channels, spatial...)
    kilnn_list size;  // of dst's spatial axes; default: floor(in * scale)
    kilnn_resample_grid grid;
    kilnn_post post;
} kilnn_resample_args;

KILNN_API kilnn_status kilnn_resample(const kilnn_resample_args *args);
KILNN_API kilnn_status kilnn_resample_shape(const kilnn_resample_args *args, kilnn_list *shape);
KILNN_API kilnn_status kilnn_resample_plan(const kilnn_resample_args *args, kilnn_plan **plan);

// The gradient of kilnn_resample without its tail. The kind and the grid are the forward call's.
typedef struct kilnn_resample_backward_args {
    kilnn_resample_kind kind;
    kilnn_tensor dst_grad;
    kilnn_tensor src_grad; // every element is written; it must not overlap dst_grad
    kilnn_resample_grid grid;
} kilnn_resample_backward_args;

KILNN_API kilnn_status kilnn_resample_backward(const kilnn_resample_backward_args *args);
KILNN_API kilnn_status kilnn_resample_backward_plan(const kilnn_resample_backward_args *args,
                                                    kilnn_plan **plan);

KILNN_END_C

#endif
