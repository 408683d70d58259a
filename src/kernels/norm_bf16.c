// A normalisation's tiles in bf16, for CPUs that round to it in one instruction.
#include "kernels/norm.h"
#include "simd/types.h"

#ifdef VEC_HAS_BF16
typedef uint16_t element;

KN_INLINE float value_of(element stored) {
    const uint32_t bits = (uint32_t)stored << 16;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

KN_INLINE vec load_elements(bool partial, const element *from, int lanes) {
    return vec_load_as(KILNN_BF16, from, partial ? lanes : VEC_LANES);
}

KN_INLINE void store_elements(bool partial, element *to, vec value, int lanes) {
    vec_store_bf16_flushed(to, value, partial ? lanes : VEC_LANES);
}

#include "kernels/norm_maps.h"
#include "kernels/norm_sums.h"

KN_KERNELS(kn_norm_bf16) = {add_moments, add_channel_sums, add_position_sums,
                            normalize,   backpropagate,    gate};
#endif
