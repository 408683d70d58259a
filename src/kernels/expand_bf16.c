#include "kernels/expand.h"
#include "simd/types.h"

#ifdef VEC_HAS_BF16
static void swap_halves(void *words, int64_t count) {
    for (int64_t i = 0; i < count; i += VEC_LANES) {
        const int lanes = (int)kn_min(count - i, VEC_LANES);
        const uvec word = (uvec)vec_load_words((uint32_t *)words + i, lanes);
        vec_store_words((uint32_t *)words + i, (vec)(word << 16 | word >> 16), lanes);
    }
}

static void join_panel(float *panel, int64_t terms) {
    enum {
        WIDTH = KN_MOST_EXPANDED_COLUMNS
    };
    for (int64_t term = 0; term < terms; term += 2) {
        FOR_EACH (v, WIDTH / VEC_LANES) {
            const float *from = panel + term * WIDTH + v * VEC_LANES;
            const vec second = term + 1 < terms ? vec_load(from + WIDTH) : vec_zero();
            vec_store(panel + term / 2 * WIDTH + v * VEC_LANES,
                      (vec)((uvec)vec_load(from) | (uvec)second >> 16));
        }
    }
}

KN_KERNELS(kn_expand_bf16) = {swap_halves, join_panel};
#endif
