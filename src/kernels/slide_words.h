// The sliding kernel of depthwise_words.h, in a kernel file that has included slide_tiles.h and
// then defined:
//
//   DEPTH
//   element_bits(weights)   from a vector of f32, in the low bits of each lane
//   add_joined_taps(...)    as add_taps, for a depthwise layer
#ifndef KN_KERNELS_SLIDE_WORDS_H
#define KN_KERNELS_SLIDE_WORDS_H

static void prepare(const kn_word_filter *given) {
    const kn_word_filter f = *given;
    const int64_t apart = f.jump * f.inner * f.tap_step;
    for (int64_t tap = 0; tap < f.taps; tap++) {
        const int64_t place = tap / f.inner % f.size,
                      count = (f.jump > 0 ? f.size - 1 - place : -place) / f.jump + 1;
        const float *from = (const float *)f.weights + tap * f.tap_step;
        for (int64_t channel = 0; channel < f.channels; channel += VEC_LANES) {
            const int64_t first =
                f.overlaps ? kn_clamp(f.channels - VEC_LANES, 0, channel) : channel;
            const int lanes = (int)kn_min(f.channels - first, VEC_LANES);
            uvec word = {0};
            FOR_UP_TO (j, count, DEPTH) {
                const vec value = vec_load_words(from + j * apart + first, lanes);
                word |= element_bits(f.stored == KILNN_S32 ? vec_from_ints((ivec)value) : value)
                        << 32 / DEPTH * j;
            }
            vec_store_words(f.words + channel * f.taps + tap * VEC_LANES, (vec)word, VEC_LANES);
        }
    }
}

KN_INLINE void add_pass(slide_form form, int taps, const char *from, const float *weights,
                        slide_state *state) {
    if (form.lanes == KN_SLIDE_CHANNELS)
        add_joined_taps(taps, from, weights, state);
    else
        add_taps(form, taps, from, weights, state);
}

#include "kernels/slide_walks.h"

#define WORD_DEPTHWISE_KERNELS \
    { DEPTH, prepare, multiply_3x3, SLIDE_KERNEL }

#endif
