// Four vectors as one of bytes.
#ifndef KN_SIMD_PACK_H
#define KN_SIMD_PACK_H

#include "simd/types.h"

// Whether that is quicker than storing each.
#define VEC_PACKS_BYTES (VEC_LANES >= 8)

#if VEC_LANES == 16
typedef __m512i packed_ints;
#define PACK(name, ...) _mm512_##name(__VA_ARGS__)
#elif VEC_LANES == 8
typedef __m256i packed_ints;
#define PACK(name, ...) _mm256_##name(__VA_ARGS__)
#endif

// As vec_store_as, for s8 or u8; but if it `rounds`, the values need not be whole.
KN_INLINE void vec_store_packed(kilnn_type type, char *to, const vec values[4], bool rounds) {
#if VEC_PACKS_BYTES
    // Packing saturates. A NaN converts to the lowest integer, as too large a number would.
    ivec w[4];
    FOR_EACH (k, 4) {
        const vec value = type == KILNN_U8
                              ? values[k]
                              : vec_select(vec_eq(values[k], values[k]), values[k], vec_zero());
        const vec bounded = vec_min(vec_splat(255), value);
        w[k] = rounds ? (ivec)PACK(cvtps_epi32, bounded) : vec_to_ints(bounded);
    }
    const packed_ints low = PACK(packs_epi32, (packed_ints)w[0], (packed_ints)w[1]),
                      high = PACK(packs_epi32, (packed_ints)w[2], (packed_ints)w[3]);
    const vec packed =
        (vec)(type == KILNN_U8 ? PACK(packus_epi16, low, high) : PACK(packs_epi16, low, high));
    const ivec lanes = vec_lane_numbers();
    vec_store_words(to, vec_permute(packed, lanes % (VEC_LANES / 4) * 4 + lanes / (VEC_LANES / 4)),
                    VEC_LANES);
#else
    FOR_EACH (k, 4)
        vec_store_as(type, to + k * VEC_LANES, rounds ? vec_round(values[k]) : values[k],
                     VEC_LANES);
#endif
}

#endif
