// A vector of coded bytes as four vectors of f32, in order. For kernel files only.
#ifndef KN_KERNELS_QUADS_H
#define KN_KERNELS_QUADS_H

#include "kernels/coding.h"
#include "simd/pack.h"

// A coding as the loops take it. They skip each step that would change nothing.
typedef struct byte_coding {
    bool is_signed, has_zero, has_factor;
    float zero, factor;
} byte_coding;

// The factor is the coding's scale for loads, and its inverse for stores.
KN_INLINE byte_coding byte_coding_of(const kn_coding *coding, float factor) {
    return (byte_coding){coding->type == KILNN_S8, coding->zero_point != 0, factor != 1,
                         coding->zero_point, factor};
}

KN_INLINE void load_quad(vec values[4], const char *from, const byte_coding *coding) {
    if (coding->is_signed) {
        FOR_EACH (k, 4)
            values[k] = vec_load_as(KILNN_S8, from + k * VEC_LANES, VEC_LANES);
    } else {
        FOR_EACH (k, 4)
            values[k] = vec_load_as(KILNN_U8, from + k * VEC_LANES, VEC_LANES);
    }
    if (coding->has_zero) {
        FOR_EACH (k, 4)
            values[k] -= coding->zero;
    }
    if (coding->has_factor) {
        FOR_EACH (k, 4)
            values[k] *= coding->factor;
    }
}

// The zero point is whole.
KN_INLINE void store_quad(char *to, const vec given[4], const byte_coding *coding) {
    vec values[4] = {given[0], given[1], given[2], given[3]};
    if (coding->has_factor) {
        FOR_EACH (k, 4)
            values[k] *= coding->factor;
    }
    if (coding->has_zero) {
        FOR_EACH (k, 4)
            values[k] = vec_round(values[k]) + coding->zero;
    }
    if (coding->is_signed)
        vec_store_packed(KILNN_S8, to, values, true);
    else
        vec_store_packed(KILNN_U8, to, values, true);
}

#endif
