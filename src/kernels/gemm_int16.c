// Products of s16, whose sums are stored as they are.
#include "kernels/gemm_halves.h"
#include "kernels/gemm_words.h"

#define IS_COMPACT 1

KN_INLINE vec add_products(vec sums, vec a, vec b) {
    return vec_held((vec)vec_add_pairs((ivec)sums, (ivec)a, (ivec)b));
}

KN_INLINE void end_tile(const kn_product *p, int64_t row, int64_t column, tile_shape shape,
                        tile_sums sums) {
    const int64_t lanes = kn_min(p->columns - column - (shape.vectors - 1) * VEC_LANES, VEC_LANES);
    store_coded(p, row, column, (coded_tile){shape, (int)lanes, KILNN_F32, true}, KILNN_F32, sums);
}

#include "kernels/gemm_tiles.h"

KN_KERNELS(kn_gemm_int16) = {KILNN_S16, 2, VEC_PAIR_CYCLES, multiply, NULL, NULL};
