// Loads and stores through a coding. For kernel files only.
#ifndef KN_KERNELS_CODED_H
#define KN_KERNELS_CODED_H

#include "kernels/coding.h"
#include "simd/types.h"

// Calls `body` with a constant last argument: a float, or an integer type of 8 to 32 bits.
#define WITH_TYPE(type, body, ...)                          \
    ((type) == KILNN_F32    ? body(__VA_ARGS__, KILNN_F32)  \
     : (type) == KILNN_BF16 ? body(__VA_ARGS__, KILNN_BF16) \
     : (type) == KILNN_F16  ? body(__VA_ARGS__, KILNN_F16)  \
     : (type) == KILNN_U8   ? body(__VA_ARGS__, KILNN_U8)   \
     : (type) == KILNN_S8   ? body(__VA_ARGS__, KILNN_S8)   \
     : (type) == KILNN_S16  ? body(__VA_ARGS__, KILNN_S16)  \
                            : body(__VA_ARGS__, KILNN_S32))

// From an element's number to the value that it stands for.
KN_INLINE vec vec_decode(const kn_coding *coding, vec stored) {
    return coding->is_scaled ? (stored - coding->zero_point) * coding->scale : stored;
}

// The other way, for vec_store_as. Subtracting keeps the sign of a zero.
KN_INLINE vec vec_encode(const kn_coding *coding, bool is_integer, vec value) {
    if (!coding->is_scaled)
        return is_integer ? vec_round(value) : value;
    value = coding->divides ? value / coding->scale : value * coding->inverse;
    return (is_integer ? vec_round(value) : value) - (0 - coding->zero_point);
}

#endif
