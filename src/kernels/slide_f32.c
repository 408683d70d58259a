#include "simd/vec.h"

#define SLIDE_TYPE KILNN_F32

KN_INLINE vec add_words(vec sums, vec a, vec b) {
    return vec_fma(a, b, sums);
}

#include "kernels/slide_tiles.h"

KN_INLINE void start_tile(const kn_slide *s, slide_state *state, vec *padding) {
    (void)s, (void)state, (void)padding;
}

KN_INLINE void add_pass(slide_form form, int taps, const char *from, const float *weights,
                        slide_state *state) {
    add_taps(form, taps, from, weights, state);
}

#include "kernels/slide_walks.h"

KN_KERNELS(kn_slide_f32) = SLIDE_KERNEL;
