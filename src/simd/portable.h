// Any CPU: the compiler maps these to its baseline, such as SSE2. See vec.h for what each means.
#ifndef KN_SIMD_PORTABLE_H
#define KN_SIMD_PORTABLE_H

// Inlined, the partial loads and stores would be a third of this set's code.
#define PART_FUNCTION static __attribute__((noinline, unused))
#include "simd/four_lanes.h"

#include <math.h>

#define VEC_REGISTERS 16

KN_INLINE vec vec_fma(vec a, vec b, vec c) {
    return a * b + c;
}
KN_INLINE vec vec_min(vec a, vec b) {
    return vec_select(a < b, a, b);
}
KN_INLINE vec vec_max(vec a, vec b) {
    return vec_select(b < a, a, b);
}
KN_INLINE vec vec_max_nan(vec a, vec b) {
    return vec_select(vec_eq(a, a), vec_max(a, b), a);
}
KN_INLINE vec vec_sqrt(vec value) {
    return (vec){sqrtf(value[0]), sqrtf(value[1]), sqrtf(value[2]), sqrtf(value[3])};
}

// From 2^23 up a float has no fraction, so adding that much rounds the fraction away.
KN_INLINE vec vec_round(vec value) {
    ivec sign = (ivec)value & INT32_MIN;
    vec size = (vec)((ivec)value ^ sign), whole = vec_splat(0x1p23F);
    return (vec)((ivec)vec_select(size < whole, (size + whole) - whole, size) | sign);
}

KN_INLINE vec vec_permute(vec value, ivec lanes) {
    lanes &= 3;
    return (vec){value[lanes[0]], value[lanes[1]], value[lanes[2]], value[lanes[3]]};
}

#endif
