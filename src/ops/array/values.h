// The values that steer array operations: a scalar to write, and tensors of indices or lengths.
#ifndef KN_OPS_ARRAY_VALUES_H
#define KN_OPS_ARRAY_VALUES_H

#include "base/plan.h"
#include "kilnn/array.h"
#include "ops/shared/integers.h"

#define KN_INDEX_TYPES (KN_TYPE(KILNN_S32) | KN_TYPE(KILNN_S64))

// One element of any type, at the union's start.
typedef union kn_element {
    uint8_t bits8;
    uint16_t bits16;
    uint32_t bits32;
    uint64_t bits64;
    float f32;
} kn_element;

kilnn_status kn_encode_scalar(const char *operation, kilnn_scalar value, kilnn_type type,
                              kn_element *element);

// For check_data: each element of an s32 or s64 operand, which is not empty, is in [low, high].
// The message names the first that is not, and the size of the axis that sets the range.
kilnn_status kn_check_indices(const kn_run *run, int slot, int64_t low, int64_t high, int axis,
                              int64_t axis_size);

#endif
