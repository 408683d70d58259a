// Vectors of 16 bytes, for elements that are not 4 bytes wide. Every instruction set has these
// shuffles as single instructions.
#ifndef KN_SIMD_BYTES16_H
#define KN_SIMD_BYTES16_H

#include "simd/vec.h"

typedef uint8_t bytes16 __attribute__((vector_size(16)));

#ifdef __clang__
#define BYTES16_SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define BYTES16_SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (bytes16){__VA_ARGS__})
#endif

// Takes elements of 1, 2 or 8 bytes from a and b in turn, out of their first halves.
KN_INLINE bytes16 bytes16_zip_low(bytes16 a, bytes16 b, int bytes) {
    if (bytes == 1)
        return BYTES16_SHUFFLE(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    if (bytes == 2)
        return BYTES16_SHUFFLE(a, b, 0, 1, 16, 17, 2, 3, 18, 19, 4, 5, 20, 21, 6, 7, 22, 23);
    return BYTES16_SHUFFLE(a, b, 0, 1, 2, 3, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23);
}

KN_INLINE bytes16 bytes16_zip_high(bytes16 a, bytes16 b, int bytes) {
    if (bytes == 1)
        return BYTES16_SHUFFLE(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
    if (bytes == 2)
        return BYTES16_SHUFFLE(a, b, 8, 9, 24, 25, 10, 11, 26, 27, 12, 13, 28, 29, 14, 15, 30, 31);
    return BYTES16_SHUFFLE(a, b, 8, 9, 10, 11, 12, 13, 14, 15, 24, 25, 26, 27, 28, 29, 30, 31);
}

#endif
