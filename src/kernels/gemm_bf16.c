// Products of bf16, with sums in f32.
#include "kernels/gemm_words.h"
#include "simd/types.h"

#ifdef VEC_HAS_BF16
#define KN_STORES_BF16_DIRECTLY
#include "kernels/finish_coded.h"

typedef uint16_t a_element;
typedef uint32_t b_word;
#define PADS_COLUMNS 1

KN_INLINE vec splat_term(const a_element *a) {
    return vec_splat_word(a);
}

KN_INLINE vec load_terms(tile_shape shape, const b_word *b, int v) {
    (void)shape;
    return vec_load_words(b + v * VEC_LANES, VEC_LANES);
}

KN_INLINE vec add_products(vec sums, vec a, vec b) {
    return vec_add_bf16_pairs(sums, a, b);
}

DEFINE_CODED_END(KILNN_BF16, false)

#include "kernels/gemm_tiles.h"

KN_KERNELS(kn_gemm_bf16) = {KILNN_BF16, 2, 1, multiply, NULL};
#endif
