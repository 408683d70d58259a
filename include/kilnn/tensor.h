// Tensors and their views. A tensor describes memory that the caller owns.
#ifndef KILNN_TENSOR_H
#define KILNN_TENSOR_H

#include "status.h"

#define KILNN_MAX_RANK 12
// The most elements in a tensor, and the furthest in elements that its strides may reach.
#define KILNN_MAX_ELEMENTS (INT64_C(1) << 56)

KILNN_BEGIN_C

// Each operation lists the types that it takes. "Floats" are f32, bf16 and f16, and "bytes" are s8
// and u8. Unless an operation says otherwise, each of its tensors has a type of its own, arithmetic
// is in f32, and a result is rounded once, to the nearest even value, when it is stored. Integers
// saturate, and store a NaN as 0.
typedef enum kilnn_type {
    KILNN_NO_TYPE = 0, // marks an optional tensor as left out
    KILNN_F32 = 1,
    KILNN_F16 = 2,
    KILNN_BF16 = 3,
    KILNN_S8 = 4,
    KILNN_U8 = 5,
    KILNN_S16 = 6,
    KILNN_S32 = 7,
    KILNN_S64 = 8,
    KILNN_BOOL = 9, // one byte, 0 or 1
    // Two to a byte, with the element at an even offset in the low half. Only kilnn_reorder and the
    // weights of matrix products take these.
    KILNN_S4 = 10,
    KILNN_U4 = 11
} kilnn_type;

// Integers with their count: a shape, a set of axes, a stride per axis. See KILNN_LIST.
typedef struct kilnn_list {
    int32_t count;
    int64_t values[KILNN_MAX_RANK];
} kilnn_list;

// Element (i, j, ...) is at data + i * strides[0] + j * strides[1] + ..., counted in elements.
// An input's strides may be anything, negative and zero included. An output's elements must be
// distinct. A tensor with an axis of size 0 is empty, and its data may be null.
typedef struct kilnn_tensor {
    void *data; // aligned for its type; 64-byte alignment is fastest
    kilnn_type type;
    int32_t rank;
    int64_t shape[KILNN_MAX_RANK];
    int64_t strides[KILNN_MAX_RANK];
    // Zero, except in packed weights, whose strides mean nothing. See kilnn_conv_packed_layout.
    uint64_t packing;
    // Optional, where an operation says so: an element q stands for (q - zero_point) * scale. A
    // result x is stored as x / scale, rounded if the type is an integer, plus zero_point. Except
    // in kilnn_reorder, the quotient may be x * (1 / scale), whose last bit can differ.
    //
    // The scale is a finite float, and the zero point an integer of up to 32 bits or, in an input,
    // a float. Each has one element, unless the operation allows more. Their last axes then line up
    // with this tensor's, and each size divides the one that it meets: weights (64, 32, 3, 3) have
    // a scale per output channel with (64, 1, 1, 1), and a matrix (4096, 512) has one per 32 rows
    // of each column with (128, 512). The structs are read when the operation is called or planned,
    // and their data when it runs.
    const struct kilnn_tensor *scale, *zero_point;
} kilnn_tensor;

// "f32", "s8" and so on; "none" or "unknown" for anything that is not a type.
KILNN_API const char *kilnn_type_name(kilnn_type type);
// The width of one element; 0 for anything that is not a type.
KILNN_API int kilnn_type_bits(kilnn_type type);

// These three only describe. A bad shape is reported by the call that is given the tensor.
// Row-major order, as in C and NumPy.
KILNN_API kilnn_tensor kilnn_dense(const void *data, kilnn_type type, kilnn_list shape);
// The shape is still (batch, channels, ...), but in memory the channels come last (NHWC).
// Convolution and pooling are fastest in this order.
KILNN_API kilnn_tensor kilnn_channels_last(const void *data, kilnn_type type, kilnn_list shape);
KILNN_API kilnn_tensor kilnn_strided(const void *data, kilnn_type type, kilnn_list shape,
                                     kilnn_list strides);

// The bytes from the tensor's lowest element to the end of its highest: what to allocate for it.
KILNN_API kilnn_status kilnn_tensor_bytes(const kilnn_tensor *tensor, size_t *bytes);

// Views share the memory of `src`, and `view` may be `src` itself. A negative axis counts from
// the end. A view of a tensor whose data is null has null data. A view keeps a scale and a zero
// point, which must have one element. A slice of 4-bit elements must begin on a whole byte.

// src[start:stop:step] along one axis, as in Python: negative bounds count from the end and bounds
// out of range are clipped, so INT64_MAX and INT64_MIN stand for the two ends.
KILNN_API kilnn_status kilnn_slice(const kilnn_tensor *src, int axis, int64_t start, int64_t stop,
                                   int64_t step, kilnn_tensor *view);
// Axis i of the view is axis axes[i] of src.
KILNN_API kilnn_status kilnn_permute(const kilnn_tensor *src, kilnn_list axes, kilnn_tensor *view);
// Stretches src to `shape` by NumPy's rule.
KILNN_API kilnn_status kilnn_broadcast(const kilnn_tensor *src, kilnn_list shape,
                                       kilnn_tensor *view);
// The same elements in row-major order, in a new shape; one size may be -1. If no strides can
// express that, it fails and says so: reorder into a dense tensor first.
KILNN_API kilnn_status kilnn_reshape(const kilnn_tensor *src, kilnn_list shape, kilnn_tensor *view);

KILNN_END_C

// KILNN_LIST(2, 2) is a kilnn_list of one or more values. KILNN_EMPTY_LIST is a scalar's shape.
#ifdef __cplusplus
extern "C++" {
template <typename... Values> constexpr kilnn_list kilnn_list_of(Values... values) {
    return kilnn_list{static_cast<int32_t>(sizeof...(values)), {static_cast<int64_t>(values)...}};
}
}
#define KILNN_LIST(...) kilnn_list_of(__VA_ARGS__)
#define KILNN_EMPTY_LIST kilnn_list_of()
#else
#define KILNN_LIST(...) \
    ((kilnn_list){(int32_t)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), {__VA_ARGS__}})
#define KILNN_EMPTY_LIST ((kilnn_list){0, {0}})
#endif

#endif
