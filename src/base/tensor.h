// Facts about tensors, and the checks that operations make on them.
#ifndef KN_BASE_TENSOR_H
#define KN_BASE_TENSOR_H

#include "base/common.h"
#include "base/error.h"
#include "kilnn/tensor.h"

// A set of types.
#define KN_TYPE(type) (1U << (type))
#define KN_F32 KN_TYPE(KILNN_F32)
#define KN_ANY_TYPE (KN_TYPE(KILNN_BOOL + 1) - KN_F32)

// Byte offsets from a tensor's data: of its lowest element, and past its highest.
typedef struct kn_extent {
    int64_t low, high;
} kn_extent;

static inline bool kn_is_given(const kilnn_tensor *tensor) {
    return tensor->type != KILNN_NO_TYPE || tensor->data || tensor->rank != 0;
}

static inline int64_t kn_type_bytes(kilnn_type type) {
    return kilnn_type_bits(type) / 8;
}

static inline kn_text kn_shape_text(const kilnn_tensor *tensor) {
    return kn_values_text(tensor->rank, tensor->shape);
}

// The product of sizes that are not negative, saturated.
int64_t kn_volume(int rank, const int64_t *shape);

static inline int64_t kn_element_count(const kilnn_tensor *tensor) {
    return kn_volume(tensor->rank, tensor->shape);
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
// The tensor is given, has one of `types`, and its offsets cannot overflow. Data is not looked at.
kilnn_status kn_check_tensor(const char *operation, const char *name, const kilnn_tensor *tensor,
                             unsigned types);
kilnn_status kn_check_tensor_or_packed(const char *operation, const char *name,
                                       const kilnn_tensor *tensor, unsigned types);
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
