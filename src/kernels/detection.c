#include "kernels/detection.h"

#include "kernels/vecmath_elementary.h"
#include "simd/types.h"

static int64_t skip_losers(const float *values, int64_t count, float bar, bool below) {
    enum {
        STEP = 2 * VEC_LANES
    };
    const float sign = below ? -1.0F : 1.0F;
    int64_t i = 0;
    for (; i + STEP <= count; i += STEP) {
        const vec best =
            vec_max_nan(vec_load(values + i) * sign, vec_load(values + i + VEC_LANES) * sign);
        if (vec_sum(vec_truth(vec_le(best, vec_splat(bar * sign)))) != VEC_LANES)
            break;
    }
    while (i < count && values[i] * sign <= bar * sign)
        i++;
    return i;
}

static bool is_suppressed(const float *box, const float *others, int64_t pitch, int64_t count,
                          float threshold) {
    for (int64_t i = 0; i < count; i += VEC_LANES) {
        const vec_part part = vec_first((int)kn_min(count - i, VEC_LANES));
        vec shared = vec_splat(1);
        FOR_EACH (axis, 2) {
            const vec low = vec_max_nan(vec_splat(box[KN_LOW + axis]),
                                        vec_load_part(others + (KN_LOW + axis) * pitch + i, part));
            const vec high =
                -vec_max_nan(vec_splat(-box[KN_HIGH + axis]),
                             -vec_load_part(others + (KN_HIGH + axis) * pitch + i, part));
            shared *= vec_max(vec_zero(), high - low);
        }
        const vec united =
            box[KN_AREA] + vec_load_part(others + KN_AREA * pitch + i, part) - shared;
        if (vec_sum(vec_truth(vec_both(vec_lt(vec_splat(threshold), shared / united),
                                       vec_lt(vec_zero(), shared)))) != 0)
            return true;
    }
    return false;
}

static __attribute__((noinline)) vec load_pixel(const void *from, kilnn_type type, int64_t step,
                                                int lanes) {
    if (type == KILNN_F32)
        return vec_load_strided(from, step, lanes);
    uint16_t halves[VEC_LANES] = {0};
    for (int i = 0; step != 1 && i < lanes; i++)
        halves[i] = ((const uint16_t *)from)[i * step];
    from = step == 1 ? from : halves;
    return type == KILNN_BF16 ? vec_load_as(KILNN_BF16, from, lanes)
                              : vec_load_as(KILNN_F16, from, lanes);
}

static void add_pixels(float *results, int64_t channels, const void *src, kilnn_type type,
                       int64_t channel_step, const kn_weighted *pixels, int64_t count,
                       bool takes_maximum) {
    int64_t c = 0;
    for (;
         type == KILNN_F32 && channel_step == 1 && !takes_maximum && c + 4 * VEC_LANES <= channels;
         c += 4 * VEC_LANES) {
        vec sums[4];
        FOR_EACH (v, 4)
            sums[v] = vec_load(results + c + v * VEC_LANES);
        for (const kn_weighted *p = pixels; p < pixels + count; p++)
            FOR_EACH (v, 4)
                sums[v] = vec_fma(vec_load((const float *)src + p->offset + c + v * VEC_LANES),
                                  vec_splat(p->weight), sums[v]);
        FOR_EACH (v, 4)
            vec_store(results + c + v * VEC_LANES, sums[v]);
    }
    for (; c < channels; c += VEC_LANES) {
        const int lanes = (int)kn_min(channels - c, VEC_LANES);
        vec result = vec_load_words(results + c, lanes);
        for (const kn_weighted *p = pixels; p < pixels + count; p++) {
            const vec value = load_pixel(kn_element_at(src, type, p->offset + c * channel_step),
                                         type, channel_step, lanes);
            result = takes_maximum ? vec_max_nan(result, value * p->weight)
                                   : vec_fma(value, vec_splat(p->weight), result);
        }
        vec_store_words(results + c, result, lanes);
    }
}

KN_KERNELS(kn_detection) = {skip_losers, is_suppressed, add_pixels};
