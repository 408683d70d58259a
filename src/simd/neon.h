// AArch64 NEON. See vec.h for what each name means.
#ifndef KN_SIMD_NEON_H
#define KN_SIMD_NEON_H

#define PART_FUNCTION KN_INLINE
#include "simd/four_lanes.h"

#include <arm_neon.h>

#define VEC_REGISTERS 32

KN_INLINE vec vec_fma(vec a, vec b, vec c) {
    return vfmaq_f32(c, a, b);
}
KN_INLINE vec vec_min(vec a, vec b) {
    return vminq_f32(a, b);
}
KN_INLINE vec vec_max(vec a, vec b) {
    return vmaxq_f32(a, b);
}
KN_INLINE vec vec_max_nan(vec a, vec b) {
    return vmaxq_f32(a, b);
}
KN_INLINE vec vec_sqrt(vec value) {
    return vsqrtq_f32(value);
}
KN_INLINE vec vec_round(vec value) {
    return vrndnq_f32(value);
}

KN_INLINE vec vec_permute(vec value, ivec lanes) {
    ivec bytes = (lanes & 3) * 0x04040404 + 0x03020100;
    return (vec)vqtbl1q_u8((uint8x16_t)value, (uint8x16_t)bytes);
}

#endif
