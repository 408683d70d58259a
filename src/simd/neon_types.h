// NEON, with dot products where the build asks. See types.h for what each name means.
#ifndef KN_SIMD_NEON_TYPES_H
#define KN_SIMD_NEON_TYPES_H

#include "simd/few_bytes.h"

KN_INLINE ivec vec_load_bits(const void *from, int bytes, int count) {
    const uint16x8_t few = (uint16x8_t)load_few(from, bytes, count);
    return (ivec)vmovl_u16(vget_low_u16(bytes == 2 ? few : vmovl_u8((uint8x8_t)vget_low_u16(few))));
}
KN_INLINE ivec vec_load_signed(const void *from, int bytes) {
    const int16x8_t few = (int16x8_t)load_few(from, bytes, VEC_LANES);
    return (ivec)vmovl_s16(vget_low_s16(bytes == 2 ? few : vmovl_s8((int8x8_t)vget_low_s16(few))));
}
KN_INLINE void vec_store_bits(void *to, ivec value, int bytes, int count) {
    const uint16x8_t halves = vuzp1q_u16((uint16x8_t)value, (uint16x8_t)value);
    const uint8x16_t quarters = vuzp1q_u8((uint8x16_t)halves, (uint8x16_t)halves);
    store_few(to, bytes == 2 ? (few_bytes)halves : (few_bytes)quarters, bytes, count);
}
KN_INLINE vec vec_load_f16(const void *from, int count) {
    return vcvt_f32_f16((float16x4_t)vget_low_u16((uint16x8_t)load_few(from, 2, count)));
}
KN_INLINE void vec_store_f16(void *to, vec value, int count) {
    const uint16x4_t halves = (uint16x4_t)vcvt_f16_f32(value);
    store_few(to, (few_bytes)vcombine_u16(halves, halves), 2, count);
}
KN_INLINE ivec vec_to_ints(vec value) {
    return (ivec)vcvtq_s32_f32(value);
}
KN_INLINE ivec vec_add_pairs(ivec sums, ivec a, ivec b) {
    const int16x8_t x = (int16x8_t)a, y = (int16x8_t)b;
    const int32x4_t pairs =
        vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y));
    return (ivec)((uvec)sums + (uvec)pairs);
}
KN_INLINE ivec vec_load_byte_pairs(const void *from) {
    return (ivec)vmovl_s8(vld1_s8(from));
}

#ifdef KN_HAS_DOTS
#define VEC_QUAD_TYPE KILNN_S8
// sdot, by its encoding: assemblers take the name only where the whole file is for Armv8.2.
KN_INLINE vec vec_add_quads(vec sums, vec a, vec b) {
    __asm__(".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,"
            "29,30,31\n\t.set .Lkn_v\\n, \\n\n\t.endr\n\t"
            ".inst 0x4e809400 | .Lkn_%0 | (.Lkn_%1 << 5) | (.Lkn_%2 << 16)"
            : "+w"(sums)
            : "w"(a), "w"(b));
    return sums;
}
#endif

#endif
