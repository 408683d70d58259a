// The terms of sums that are f32 for floats, and wrapping s32 for integers. For kernel files only.
#ifndef KN_KERNELS_CORRELATE_TERMS_H
#define KN_KERNELS_CORRELATE_TERMS_H

#include "simd/types.h"

KN_INLINE vec add_as(kilnn_type type, vec a, vec b) {
    return kn_is_in(type, KN_FLOATS) ? a + b : (vec)((uvec)a + (uvec)b);
}

KN_INLINE vec load_term(kilnn_type type, const void *data, int64_t at, int lanes) {
    const void *from = kn_element_at(data, type, at);
    return kn_is_in(type, KN_FLOATS) ? vec_load_as(type, from, lanes)
                                     : (vec)vec_load_integers(type, from, lanes);
}

#endif
