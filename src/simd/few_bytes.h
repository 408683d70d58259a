// Part of a 16-byte vector, for instruction sets that cannot mask single bytes.
#ifndef KN_SIMD_FEW_BYTES_H
#define KN_SIMD_FEW_BYTES_H

#include "simd/vec.h"

typedef uint64_t few_bytes __attribute__((vector_size(16)));

// From 1 to 8 bytes, as two pieces that may overlap. The order is little-endian.
KN_INLINE uint64_t load_up_to_8(const uint8_t *from, int count) {
    if (count >= 4) {
        uint32_t first, last;
        memcpy(&first, from, 4);
        memcpy(&last, from + count - 4, 4);
        return first | (uint64_t)last << 8 * (count - 4);
    }
    return from[0] | (uint64_t)from[count / 2] << 8 * (count / 2) |
           (uint64_t)from[count - 1] << 8 * (count - 1);
}

KN_INLINE void store_up_to_8(uint8_t *to, uint64_t value, int count) {
    if (count >= 4) {
        const uint32_t first = (uint32_t)value, last = (uint32_t)(value >> 8 * (count - 4));
        memcpy(to, &first, 4);
        memcpy(to + count - 4, &last, 4);
        return;
    }
    to[0] = (uint8_t)value;
    to[count / 2] = (uint8_t)(value >> 8 * (count / 2));
    to[count - 1] = (uint8_t)(value >> 8 * (count - 1));
}

// Out of line, since they would otherwise be most of every kernel that uses them.
static __attribute__((noinline, unused)) few_bytes load_some_bytes(const uint8_t *from, int count) {
    if (count <= 8)
        return (few_bytes){load_up_to_8(from, count), 0};
    return (few_bytes){load_up_to_8(from, 8), load_up_to_8(from + 8, count - 8)};
}

static __attribute__((noinline, unused)) void store_some_bytes(uint8_t *to, few_bytes value,
                                                               int count) {
    store_up_to_8(to, value[0], count < 8 ? count : 8);
    if (count > 8)
        store_up_to_8(to + 8, value[1], count - 8);
}

// `count` elements of `bytes` bytes.
KN_INLINE few_bytes load_few(const void *from, int bytes, int count) {
    if (count != VEC_LANES)
        return load_some_bytes(from, bytes * count);
    few_bytes value;
    uint64_t low = 0;
    if (bytes * VEC_LANES == 16) {
        memcpy(&value, from, 16);
        return value;
    }
    memcpy(&low, from, bytes * VEC_LANES < 8 ? 4 : 8);
    return (few_bytes){low, 0};
}

KN_INLINE void store_few(void *to, few_bytes value, int bytes, int count) {
    const uint64_t low = value[0];
    if (count != VEC_LANES)
        store_some_bytes(to, value, bytes * count);
    else if (bytes * VEC_LANES == 16)
        memcpy(to, &value, 16);
    else
        memcpy(to, &low, bytes * VEC_LANES < 8 ? 4 : 8);
}

#endif
