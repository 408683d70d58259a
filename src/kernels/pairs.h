// Twice as many bf16 as a vector has lanes, as two vectors of f32: the even elements and the odd.
// For kernel files only.
#ifndef KN_KERNELS_PAIRS_H
#define KN_KERNELS_PAIRS_H

#include "simd/narrow.h"
#include "simd/types.h"

KN_INLINE void load_pairs(vec halves[2], const void *from) {
    const uvec words = (uvec)vec_held(vec_load_words(from, VEC_LANES));
    halves[0] = (vec)(words << 16);
    halves[1] = (vec)(words & 0xffff0000);
}

// A NaN must have nothing in its low half, as is so when arithmetic began with bf16.
KN_INLINE void store_pairs(void *to, const vec halves[2], bool rounds) {
    const uvec even = (uvec)halves[0], odd = (uvec)halves[1];
    vec_u16 high = (vec_u16)(even >> 16 | (odd & 0xffff0000));
    const vec_u16 low = (vec_u16)((even & 0xffff) | odd << 16);
    if (rounds)
        high -= (vec_u16)((low | (high & 1)) > 0x8000);
    vec_store_words(to, (vec)high, VEC_LANES);
}

// Two vectors of any type, in an order that only store_two undoes.
KN_INLINE void load_two(vec two[2], const char *from, kilnn_type type) {
    if (type == KILNN_BF16) {
        load_pairs(two, from);
        return;
    }
    FOR_EACH (k, 2)
        two[k] = vec_load_as(type, from + k * VEC_LANES * kn_type_bytes(type), VEC_LANES);
}

KN_INLINE void store_two(char *to, const vec two[2], kilnn_type type) {
    if (type == KILNN_BF16) {
        store_pairs(to, two, true);
        return;
    }
    FOR_EACH (k, 2)
        vec_store_as(type, to + k * VEC_LANES * kn_type_bytes(type), two[k], VEC_LANES);
}

#endif
