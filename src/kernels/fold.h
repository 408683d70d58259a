// Adding up the lanes of several vectors at once. For kernel files only.
#ifndef KN_KERNELS_FOLD_H
#define KN_KERNELS_FOLD_H

#include "simd/vec.h"

KN_INLINE vec add_lanes(vec a, vec b, bool are_integers) {
    return are_integers ? (vec)((uvec)a + (uvec)b) : a + b;
}

// Adds each lane to the one `distance` away, and keeps a's result in one and b's in the other.
KN_INLINE vec fold(vec a, vec b, int distance, bool are_integers) {
    const ivec lanes = vec_lane_numbers();
    const vec_mask is_a = vec_eq(vec_from_ints(lanes & distance), vec_zero());
    return add_lanes(vec_select(is_a, a, b), vec_permute(vec_select(is_a, b, a), lanes ^ distance),
                     are_integers);
}

// Lane i holds a part of the total of vector i mod 4, the others being in the lanes 4, 8, ... away.
KN_INLINE vec fold_four(const vec *four, bool are_integers) {
    return fold(fold(four[0], four[1], 1, are_integers), fold(four[2], four[3], 1, are_integers), 2,
                are_integers);
}

#endif
