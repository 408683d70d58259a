#include "kernels/gemm.h"

#include "kernels/finish.h"

typedef float a_element;
typedef float b_word;
#define PADS_COLUMNS 0
#define IS_COMPACT IS_PORTABLE

KN_INLINE vec splat_term(const a_element *a) {
    return vec_splat(*a);
}

KN_INLINE vec load_terms(tile_shape shape, const b_word *b, int v) {
    return tile_load(shape, b, v);
}

KN_INLINE vec add_products(vec sums, vec a, vec b) {
    return vec_fma(a, b, sums);
}

KN_INLINE void end_tile(const kn_product *p, int64_t row, int64_t column, tile_shape shape,
                        tile_sums sums) {
    finish_tile(p, row, column, shape, sums);
}

#include "kernels/gemm_tiles.h"

static double spin(int64_t rounds, float *sink) {
    enum {
        CHAINS = WIDE_ROWS * WIDE_VECTORS
    };
    vec sums[CHAINS], factor = vec_splat(*sink), total = vec_zero();
    KN_UNROLL
    for (int i = 0; i < CHAINS; i++)
        sums[i] = vec_splat((float)i);
    for (int64_t round = 0; round < rounds; round++) {
        KN_UNROLL
        for (int i = 0; i < CHAINS; i++)
            sums[i] = vec_fma(sums[i], factor, factor);
    }
    KN_UNROLL
    for (int i = 0; i < CHAINS; i++)
        total += sums[i];
    *sink = vec_sum(total);
    return 2.0 * (double)rounds * CHAINS * VEC_LANES;
}

KN_KERNELS(kn_gemm) = {VEC_LANES, PANEL_COLUMNS, WIDE_ROWS, multiply, spin};
