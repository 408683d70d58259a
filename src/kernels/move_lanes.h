// Elements of any size in the lanes of a vector. For kernel files only.
#ifndef KN_KERNELS_MOVE_LANES_H
#define KN_KERNELS_MOVE_LANES_H

#include "simd/level.h"
#include "simd/types.h"

// Calls `body` with the element's size as a constant last argument.
#define WITH_SIZE(bytes, body, ...)        \
    ((bytes) == 4   ? body(__VA_ARGS__, 4) \
     : (bytes) == 1 ? body(__VA_ARGS__, 1) \
     : (bytes) == 2 ? body(__VA_ARGS__, 2) \
                    : body(__VA_ARGS__, 8))

// Elements of 1 or 2 bytes are given a lane each, and then shuffled as those of 4 are.
KN_INLINE vec load_lanes(const char *from, int bytes, int count) {
    return bytes == 4 ? vec_load_words(from, count) : (vec)vec_load_bits(from, bytes, count);
}

KN_INLINE void store_lanes(char *to, vec value, int bytes, int count) {
    if (bytes == 4)
        vec_store_words(to, value, count);
    else
        vec_store_bits(to, (ivec)value, bytes, count);
}

// Every step-th element. The last piece is moved back to end with them, so that it is whole too.
KN_INLINE vec load_spaced_lanes(const char *from, int bytes, int step, int count) {
    const ivec places = vec_lane_numbers() * step;
    const int span = (count - 1) * step + 1, each = span < VEC_LANES ? span : VEC_LANES;
    vec result = vec_permute(load_lanes(from, bytes, each), places);
    FOR_UP_TO (i, step - 1, VEC_NEARBY_STEP - 1) {
        const int wanted = (i + 1) * VEC_LANES, first = wanted < span - each ? wanted : span - each;
        const vec piece = load_lanes(from + first * bytes, bytes, each);
        result = vec_select(vec_le(vec_splat((float)wanted), vec_from_ints(places)),
                            vec_permute(piece, places - first), result);
    }
    return result;
}

#endif
