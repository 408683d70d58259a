#include "kernels/norm.h"

#include "simd/vec.h"

#include <math.h>

typedef float element;

KN_INLINE float value_of(element stored) {
    return stored;
}

KN_INLINE vec load_elements(bool partial, const element *from, int lanes) {
    return vec_load_if(partial, from, vec_first(lanes));
}

KN_INLINE void store_elements(bool partial, element *to, vec value, int lanes) {
    vec_store_if(partial, to, value, vec_first(lanes));
}

#include "kernels/norm_maps.h"
#include "kernels/norm_sums.h"

static void settle_moments(const kn_norm_channels *channels, int64_t values) {
    const kn_norm_channels ch = *channels;
    const double each = 1 / (double)values;
    for (int64_t c = 0; c < ch.count; c++) {
        float centre = (float)ch.first[c], variance = (float)(ch.second[c] * each);
        ch.centre[c] = centre;
        ch.offset[c] = (float)(centre - ch.first[c]);
        ch.variance[c] = variance < 0 ? 0 : variance;
    }
}

static void invert_deviation(const kn_norm_channels *channels, float epsilon) {
    const kn_norm_channels ch = *channels;
    for (int64_t c = 0; c < ch.count; c++)
        ch.inverse_deviation[c] = 1 / sqrtf(ch.variance[c] + epsilon);
}

static void settle_map(const kn_norm_channels *channels, const float *scale, const float *shift) {
    const kn_norm_channels ch = *channels;
    for (int64_t c = 0; c < ch.count; c++) {
        float gain = ch.inverse_deviation[c] * (scale ? scale[c] : 1);
        ch.gain[c] = gain;
        ch.offset[c] = ch.offset[c] * gain + (shift ? shift[c] : 0);
    }
}

static void settle_gradient(const kn_norm_channels *channels, bool centred, int64_t values) {
    const kn_norm_channels ch = *channels;
    const double each = -1 / (double)values, each_if_centred = centred ? each : 0;
    for (int64_t c = 0; c < ch.count; c++) {
        double inverse = ch.inverse_deviation[c];
        ch.offset[c] = (float)(ch.first[c] * each_if_centred * inverse);
        ch.slope[c] = (float)(ch.second[c] * each * inverse * inverse * inverse);
    }
}

KN_KERNELS(kn_norm_kernels) = {
    {add_moments, add_channel_sums, add_position_sums, normalize, backpropagate, gate},
    64 * CHAINS *VEC_LANES,
    settle_moments,
    invert_deviation,
    settle_map,
    settle_gradient};
