// Operations that arrange elements without computing. They take every type but the 4-bit ones, and
// keep every bit. Unless the operation says otherwise, dst has src's type and overlaps no input,
// and scales and zero points are refused: leave them out, to move quantised elements as they are.
#ifndef KILNN_ARRAY_H
#define KILNN_ARRAY_H

#include "plan.h"
#include "tensor.h"

KILNN_BEGIN_C

// A value for an element of any type; by default 0. Set one field: `integer` is for the whole
// numbers that a double would round. A floating-point type takes its nearest value, or an infinity
// past its range. An integer type must hold the value exactly. For bool, all but 0 is true.
typedef struct kilnn_scalar {
    double real;
    int64_t integer;
} kilnn_scalar;

// Sets every element of dst. It has no shape function.
typedef struct kilnn_fill_args {
    kilnn_tensor dst;
    kilnn_scalar value;
} kilnn_fill_args;

KILNN_API kilnn_status kilnn_fill(const kilnn_fill_args *args);
KILNN_API kilnn_status kilnn_fill_plan(const kilnn_fill_args *args, kilnn_plan **plan);

// Joins tensors whose shapes differ only along `axis`. Any of them may be empty. One that already
// is its slice of dst, with the same data and strides, is left where it is.
//
// Each tensor has its own type, and an optional scale and zero point. An input is converted, unless
// all three agree with dst's.
typedef struct kilnn_concat_args {
    const kilnn_tensor *src; // a plan names them "src[0]", "src[1]", ...
    int32_t src_count;       // 1 or more
    kilnn_tensor dst;
    int32_t axis; // default 0, as in NumPy
} kilnn_concat_args;

KILNN_API kilnn_status kilnn_concat(const kilnn_concat_args *args);
KILNN_API kilnn_status kilnn_concat_shape(const kilnn_concat_args *args, kilnn_list *shape);
KILNN_API kilnn_status kilnn_concat_plan(const kilnn_concat_args *args, kilnn_plan **plan);

// NumPy's modes, shown on a b c with 3 before and 3 after. Padding may be longer than the axis.
typedef enum kilnn_pad_mode {
    KILNN_PAD_CONSTANT = 0, // v v v a b c v v v
    KILNN_PAD_EDGE,         // a a a a b c c c c
    KILNN_PAD_REFLECT,      // b c b a b c b a b
    KILNN_PAD_WRAP          // a b c a b c a b c
} kilnn_pad_mode;

// Each axis of dst has size before + src's + after. A negative amount crops, and the padding is
// made from what is left: only KILNN_PAD_CONSTANT can pad an axis of which nothing is.
typedef struct kilnn_pad_args {
    kilnn_tensor src;
    kilnn_tensor dst;
    kilnn_list before; // one amount per axis of src; default 0
    kilnn_list after;  // the same
    kilnn_pad_mode mode;
    kilnn_scalar value; // for KILNN_PAD_CONSTANT
} kilnn_pad_args;

KILNN_API kilnn_status kilnn_pad(const kilnn_pad_args *args);
KILNN_API kilnn_status kilnn_pad_shape(const kilnn_pad_args *args, kilnn_list *shape);
KILNN_API kilnn_status kilnn_pad_plan(const kilnn_pad_args *args, kilnn_plan **plan);

// NumPy's take and ONNX's Gather: dst[i..., j..., k...] = src[i..., indices[j...], k...].
// A negative index counts from the end. One that is out of range fails the run before anything is
// written; if dst is empty, the indices are not read.
typedef struct kilnn_gather_args {
    kilnn_tensor src;
    kilnn_tensor indices; // s32 or s64, of any rank
    kilnn_tensor dst;     // src's shape, with that of indices in the place of `axis`
    int32_t axis;         // default 0, as in ONNX
} kilnn_gather_args;

KILNN_API kilnn_status kilnn_gather(const kilnn_gather_args *args);
KILNN_API kilnn_status kilnn_gather_shape(const kilnn_gather_args *args, kilnn_list *shape);
KILNN_API kilnn_status kilnn_gather_plan(const kilnn_gather_args *args, kilnn_plan **plan);

// Channel shuffle: deals out `groups` runs of n channels in turn, so that dst's channel
// i * groups + g is src's channel g * n + i. oneDNN's group size is n.
typedef struct kilnn_shuffle_args {
    kilnn_tensor src;
    kilnn_tensor dst; // src's shape
    kilnn_list axis;  // of the channels: one value; default 1
    int64_t groups;   // 1 or more, and divides the channels
} kilnn_shuffle_args;

KILNN_API kilnn_status kilnn_shuffle(const kilnn_shuffle_args *args);
KILNN_API kilnn_status kilnn_shuffle_shape(const kilnn_shuffle_args *args, kilnn_list *shape);
KILNN_API kilnn_status kilnn_shuffle_plan(const kilnn_shuffle_args *args, kilnn_plan **plan);

// Undoes the shuffle that has the same axis and groups.
typedef struct kilnn_shuffle_backward_args {
    kilnn_tensor dst_grad;
    kilnn_tensor src_grad;
    kilnn_list axis;
    int64_t groups;
} kilnn_shuffle_backward_args;

KILNN_API kilnn_status kilnn_shuffle_backward(const kilnn_shuffle_backward_args *args);
KILNN_API kilnn_status kilnn_shuffle_backward_plan(const kilnn_shuffle_backward_args *args,
                                                   kilnn_plan **plan);

// Copies src, but puts `value` in the steps of sequence b from lengths[b] on. dst may be src
// exactly. A length below 0 or above the number of steps fails the run before anything is written;
// if dst is empty, the lengths are not read.
typedef struct kilnn_sequence_mask_args {
    kilnn_tensor src;
    kilnn_tensor lengths; // (sequences); s32 or s64
    kilnn_tensor dst;     // src's shape
    int32_t axis;         // of the steps
    int32_t batch_axis;   // of the sequences; not the same as `axis`
    kilnn_scalar value;
} kilnn_sequence_mask_args;

KILNN_API kilnn_status kilnn_sequence_mask(const kilnn_sequence_mask_args *args);
KILNN_API kilnn_status kilnn_sequence_mask_shape(const kilnn_sequence_mask_args *args,
                                                 kilnn_list *shape);
KILNN_API kilnn_status kilnn_sequence_mask_plan(const kilnn_sequence_mask_args *args,
                                                kilnn_plan **plan);

KILNN_END_C

#endif
