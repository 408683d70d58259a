// Folding the lanes of vectors. For kernel files only.
#ifndef KN_KERNELS_LANE_FOLDS_H
#define KN_KERNELS_LANE_FOLDS_H

#include "simd/vec.h"

typedef vec vec_fold(vec a, vec b);

KN_INLINE vec vec_add(vec a, vec b) {
    return a + b;
}

// The fold of all the lanes, in every lane.
KN_INLINE vec fold_lanes(vec_fold *fold, vec value) {
    KN_UNROLL
    for (int distance = 1; distance < VEC_LANES; distance *= 2)
        value = fold(value, vec_permute(value, vec_lane_numbers() ^ distance));
    return value;
}

// Lane i is the fold of the lanes of rows[i]. One transposition serves them all, and a
// sum has the same bits as from fold_lanes.
KN_INLINE vec fold_each(vec_fold *fold, const vec rows[VEC_LANES]) {
    vec lanes[VEC_LANES];
    FOR_EACH (i, VEC_LANES)
        lanes[i] = rows[i];
    vec_transpose(lanes);
    FOR_EACH (i, VEC_LANES - 1)
        lanes[i] = fold(lanes[2 * i % VEC_LANES], lanes[(2 * i + 1) % VEC_LANES]);
    return lanes[VEC_LANES - 2];
}

#endif
