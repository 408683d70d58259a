// How the GEMMs on pairs of 16-bit elements load their terms. See gemm_tiles.h.
#ifndef KN_KERNELS_GEMM_HALVES_H
#define KN_KERNELS_GEMM_HALVES_H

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

#endif
