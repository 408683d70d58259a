// Any little-endian CPU. See types.h for what each name means.
#ifndef KN_SIMD_PORTABLE_TYPES_H
#define KN_SIMD_PORTABLE_TYPES_H

#include "simd/few_bytes.h"

typedef uint16_t four_halves __attribute__((vector_size(8)));

KN_INLINE ivec vec_load_bits(const void *from, int bytes, int count) {
    const uint64_t few = load_few(from, bytes, count)[0];
    if (bytes == 2)
        return __builtin_convertvector((four_halves)few, ivec);
    const uint32_t word = (uint32_t)few;
    return (ivec)((uvec){word, word >> 8, word >> 16, word >> 24} & 0xff);
}
KN_INLINE ivec vec_load_signed(const void *from, int bytes) {
    const int spare = 32 - 8 * bytes;
    return (ivec)((uvec)vec_load_bits(from, bytes, VEC_LANES) << spare) >> spare;
}
KN_INLINE void vec_store_bits(void *to, ivec value, int bytes, int count) {
    const uvec low = (uvec)value & 0xff;
    const uint64_t few = bytes == 2 ? (uint64_t) __builtin_convertvector(value, four_halves)
                                    : low[0] | low[1] << 8 | low[2] << 16 | low[3] << 24;
    store_few(to, (few_bytes){few, 0}, bytes, count);
}

// No step makes a denormal f32, since the CPU may be flushing those.
static __attribute__((noinline, unused)) vec from_f16(ivec halves) {
    const ivec size = halves & 0x7fff, moved = size << 13;
    const vec small = vec_from_ints(size) * 0x1p-24F, normal = (vec)(moved + (112 << 23));
    const vec special = (vec)(moved | 0x7f800000 | ((size > 0x7c00) & 0x400000));
    const vec result = vec_select(size < 0x400, small, vec_select(size < 0x7c00, normal, special));
    return (vec)((uvec)result | (uvec)(halves & 0x8000) << 16);
}

static __attribute__((noinline, unused)) ivec to_f16(vec value) {
    const ivec size = (ivec)value & INT32_MAX;
    // Adding a half leaves the multiples of 2^-24, rounded, in the low bits.
    const ivec small = (ivec)((uvec)((vec)size + 0.5F) - 0x3f000000);
    const uvec normal = ((uvec)size - (112 << 23) + 0xfff + (uvec)(size >> 13 & 1)) >> 13;
    const ivec special = 0x7c00 | ((size > 0x7f800000) & (0x200 | (size >> 13 & 0x3ff)));
    const vec result = vec_select(size < 113 << 23, (vec)small,
                                  vec_select(size < 143 << 23, (vec)normal, (vec)special));
    return (ivec)result | ((ivec)value >> 16 & 0x8000);
}

KN_INLINE vec vec_load_f16(const void *from, int count) {
    return from_f16(vec_load_bits(from, 2, count));
}
KN_INLINE void vec_store_f16(void *to, vec value, int count) {
    vec_store_bits(to, to_f16(value), 2, count);
}
KN_INLINE ivec vec_to_ints(vec value) {
    return __builtin_convertvector((vec)((ivec)value & vec_eq(value, value)), ivec);
}
KN_INLINE ivec vec_add_pairs(ivec sums, ivec a, ivec b) {
    const ivec low = ((ivec)((uvec)a << 16) >> 16) * ((ivec)((uvec)b << 16) >> 16);
    return (ivec)((uvec)sums + (uvec)low + (uvec)((a >> 16) * (b >> 16)));
}
KN_INLINE ivec vec_load_byte_pairs(const void *from) {
    const ivec both = vec_load_signed(from, 2);
    return (ivec)((uvec)(both >> 8) << 16 | ((uvec)((ivec)((uvec)both << 24) >> 24) & 0xffff));
}

#endif
