// Reading indices, lengths and zero points, whose type is known only when the plan is made.
#ifndef KN_OPS_SHARED_INTEGERS_H
#define KN_OPS_SHARED_INTEGERS_H

#include "base/tensor.h"

static inline int64_t kn_load_integer(const void *data, kilnn_type type, int64_t offset) {
    return type == KILNN_S64   ? ((const int64_t *)data)[offset]
           : type == KILNN_S32 ? ((const int32_t *)data)[offset]
           : type == KILNN_S16 ? ((const int16_t *)data)[offset]
           : type == KILNN_S8  ? ((const int8_t *)data)[offset]
                               : ((const uint8_t *)data)[offset];
}

#endif
