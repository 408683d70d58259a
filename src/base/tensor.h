// Facts about tensors, and the checks that operations make on them.
#ifndef KN_BASE_TENSOR_H
#define KN_BASE_TENSOR_H

#include "base/common.h"
#include "base/error.h"
#include "kilnn/tensor.h"

// A set of types.
#define KN_TYPE(type) (1U << (type))
#define KN_F32 KN_TYPE(KILNN_F32)
#define KN_FLOATS (KN_F32 | KN_TYPE(KILNN_BF16) | KN_TYPE(KILNN_F16))
#define KN_BYTES (KN_TYPE(KILNN_S8) | KN_TYPE(KILNN_U8))
#define KN_NIBBLES (KN_TYPE(KILNN_S4) | KN_TYPE(KILNN_U4))
#define KN_INTEGERS (KN_BYTES | KN_TYPE(KILNN_S16) | KN_TYPE(KILNN_S32)) // of up to 32 bits
#define KN_ANY_TYPE (KN_TYPE(KILNN_BOOL + 1) - KN_F32)                   // but the 4-bit ones
// A set may also allow a scale and a zero point: of one element, or of any shape that fits.
#define KN_SCALED (1U << 30)
#define KN_SCALED_BY_AXIS (1U << 31 | KN_SCALED)

static inline bool kn_is_in(kilnn_type type, unsigned types) {
    return (KN_TYPE(type) & types) != 0;
}

// Byte offsets from a tensor's data: of its lowest element, and past its highest.
typedef struct kn_extent {
    int64_t low, high;
} kn_extent;

static inline bool kn_is_given(const kilnn_tensor *tensor) {
    return tensor->type != KILNN_NO_TYPE || tensor->data || tensor->rank != 0 || tensor->scale ||
           tensor->zero_point;
}

// For a checked type. It is 0 for the 4-bit ones.
static inline int64_t kn_type_bytes(kilnn_type type) {
    return type == KILNN_F32 || type == KILNN_S32                         ? 4
           : type == KILNN_F16 || type == KILNN_BF16 || type == KILNN_S16 ? 2
           : type == KILNN_S8 || type == KILNN_U8 || type == KILNN_BOOL   ? 1
           : type == KILNN_S64                                            ? 8
                                                                          : 0;
}

// The address `offset` elements on.
static inline void *kn_element_at(const void *data, kilnn_type type, int64_t offset) {
    return (char *)data + offset * kn_type_bytes(type);
}

static inline bool kn_is_scaled(const kilnn_tensor *tensor) {
    return tensor->scale || tensor->zero_point;
}

// Whether kernels that know only f32 can use the elements as they are.
static inline bool kn_is_plain_f32(const kilnn_tensor *tensor) {
    return tensor->type == KILNN_F32 && !kn_is_scaled(tensor);
}

static inline kn_text kn_shape_text(const kilnn_tensor *tensor) {
    return kn_values_text(tensor->rank, tensor->shape);
}

// The product of sizes that are not negative, saturated.
int64_t kn_volume(int rank, const int64_t *shape);

static inline int64_t kn_element_count(const kilnn_tensor *tensor) {
    return kn_volume(tensor->rank, tensor->shape);
}

// Whether a scale or a zero point, which may be null, has more than one element.
static inline bool kn_varies(const kilnn_tensor *parameter) {
    return parameter && kn_element_count(parameter) != 1;
}

// The size of a scale or a zero point, which may be null, along an axis of its tensor.
static inline int64_t kn_parameter_size(const kilnn_tensor *tensor, const kilnn_tensor *parameter,
                                        int axis) {
    axis -= parameter ? tensor->rank - parameter->rank : 0;
    return parameter && axis >= 0 ? parameter->shape[axis] : 1;
}

kilnn_list kn_shape_of(const kilnn_tensor *tensor);
kn_extent kn_extent_of(const kilnn_tensor *tensor);

// The stride, or 0 where it is never used and so may be anything.
static inline int64_t kn_stride(const kilnn_tensor *tensor, int axis) {
    return tensor->shape[axis] > 1 ? tensor->strides[axis] : 0;
}

// Sizes are not negative, and their product (leaving out zeros) is within KILNN_MAX_ELEMENTS.
kilnn_status kn_check_sizes(const char *operation, const char *name, int rank,
                            const int64_t *shape);
// The tensor is given, has one of `types`, and its offsets cannot overflow. Its scale and zero
// point are allowed and fit it. Data is not looked at.
kilnn_status kn_check_tensor(const char *operation, const char *name, const kilnn_tensor *tensor,
                             unsigned types);
kilnn_status kn_check_tensor_or_packed(const char *operation, const char *name,
                                       const kilnn_tensor *tensor, unsigned types);
// For a checked tensor: `parameter`, its scale or zero point, varies only along `axes`, a
// set of bits. `allowed` describes them for the message.
kilnn_status kn_check_varies_along(const char *operation, const char *name,
                                   const kilnn_tensor *tensor, const kilnn_tensor *parameter,
                                   unsigned axes, const char *allowed);
// kn_check_tensor, and the tensor has exactly this shape.
kilnn_status kn_check_shaped(const char *operation, const char *name, const kilnn_tensor *tensor,
                             unsigned types, const kilnn_list *shape);
// Turns an axis that may count from the end into one in [0, rank).
kilnn_status kn_check_axis(const char *operation, const char *name, int64_t axis, int rank,
                           int *normalized);

// The same for a list of one axis, which may be left out.
kilnn_status kn_check_one_axis(const char *operation, const kilnn_list *axis, int otherwise,
                               int rank, int *normalized);

// Stretches a checked tensor to `shape` by NumPy's rule. Unused strides become 0.
kilnn_status kn_broadcast(const char *operation, const char *name, const kilnn_tensor *tensor,
                          const kilnn_list *shape, kilnn_tensor *view);
// The shape that a and b both stretch to; false if there is none.
bool kn_broadcast_shapes(const kilnn_list *a, const kilnn_list *b, kilnn_list *shape);

#endif
