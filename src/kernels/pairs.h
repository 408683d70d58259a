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

#endif
