// For kernel files only.
#ifndef KN_KERNELS_BYTE_SUMS_H
#define KN_KERNELS_BYTE_SUMS_H

#include "simd/types.h"

// The sum of each word's four bytes, as s8.
KN_INLINE uvec vec_byte_sums(uvec words) {
    const uvec raised = words ^ 0x80808080;
    const uvec pairs = (raised & 0x00ff00ff) + (raised >> 8 & 0x00ff00ff);
    return (pairs & 0xffff) + (pairs >> 16) - 4 * 0x80;
}

#endif
