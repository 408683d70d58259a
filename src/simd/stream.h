// Stores that go past the caches, where the instruction set has them.
#ifndef KN_SIMD_STREAM_H
#define KN_SIMD_STREAM_H

#include "simd/vec.h"

// To an aligned address.
KN_INLINE void vec_stream(void *to, vec value) {
#if VEC_LANES == 16
    _mm512_stream_ps(to, value);
#elif VEC_LANES == 8
    _mm256_stream_ps(to, value);
#else
    memcpy(to, &value, sizeof value);
#endif
}

// Orders those before any later store.
KN_INLINE void vec_end_streams(void) {
#if VEC_LANES > 4
    _mm_sfence();
#endif
}

#endif
