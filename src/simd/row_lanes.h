// For vectors that run along a row and may overhang either end. Only the sets with masked loads
// have these, and define VEC_HAS_ROW_LANES:
//
//   vec_inside(places, size)   as a vec_part, the lanes whose place is in [0, size)
//   vec_evens(low, high)       every second lane of the two, from the first
#ifndef KN_SIMD_ROW_LANES_H
#define KN_SIMD_ROW_LANES_H

#include "simd/vec.h"

#if VEC_LANES == 16
#define VEC_HAS_ROW_LANES
KN_INLINE vec_part vec_inside(ivec places, int32_t size) {
    return _mm512_cmplt_epu32_mask((__m512i)places, _mm512_set1_epi32(size));
}
KN_INLINE vec vec_evens(vec low, vec high) {
    return _mm512_permutex2var_ps(low, (__m512i)(vec_lane_numbers() * 2), high);
}
#elif VEC_LANES == 8
#define VEC_HAS_ROW_LANES
KN_INLINE vec_part vec_inside(ivec places, int32_t size) {
    return (vec_part)((uvec)places < (uint32_t)size);
}
KN_INLINE vec vec_evens(vec low, vec high) {
    return (vec)_mm256_permute4x64_pd((__m256d)_mm256_shuffle_ps(low, high, 0x88), 0xd8);
}
#endif

#endif
