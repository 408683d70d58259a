// Products of bf16, with sums in f32.
#include "kernels/gemm_words.h"
#include "simd/types.h"

#ifdef VEC_HAS_BF16
#define KN_STORES_BF16_DIRECTLY
#include "kernels/gemm_halves.h"

#define IS_COMPACT 0

KN_INLINE vec add_products(vec sums, vec a, vec b) {
    return vec_add_bf16_pairs(sums, a, b);
}

DEFINE_CODED_END(KILNN_BF16, false)

#include "kernels/gemm_tiles.h"

enum {
    HALVES = 2 * VEC_LANES,
    NOTHING = HALVES - 1 // a place that is never read
};

static void spread_long_rows(uint16_t *dst, const uint16_t *src, const kn_spreading *s) {
    for (int64_t r = 0; r < s->rows; r++, dst += s->dst_step, src += s->src_step) {
        memcpy(dst, src, (size_t)s->count * sizeof *dst);
        memset(dst + s->count, 0, (size_t)(s->dst_step - s->count) * sizeof *dst);
    }
}

// Short rows go several to a vector.
static void spread(void *dst, const void *src, const kn_spreading *given) {
    const kn_spreading s = *given;
    const int64_t together = kn_min(HALVES / s.dst_step, (NOTHING - s.count) / s.src_step + 1);
    uint16_t list[HALVES];
    for (int64_t i = 0, row = 0, at = 0; i < HALVES;
         i++, row += ++at == s.dst_step, at *= at != s.dst_step)
        list[i] = (uint16_t)(at < s.count ? row * s.src_step + at : NOTHING);
    const ivec places = (ivec)vec_load_words(list, VEC_LANES);
    for (int64_t line = 0; line < s.lines; line++) {
        uint16_t *to = (uint16_t *)dst + line * s.dst_line;
        const uint16_t *from = (const uint16_t *)src + line * s.src_line;
        if (s.dst_step > HALVES) {
            spread_long_rows(to, from, &s);
            continue;
        }
        int64_t r = 0;
        for (; r + together <= s.rows; r += together)
            vec_pick_halves(to + r * s.dst_step, (int)(together * s.dst_step),
                            from + r * s.src_step, (int)((together - 1) * s.src_step + s.count),
                            places);
        if (r < s.rows)
            vec_pick_halves(to + r * s.dst_step, (int)((s.rows - r) * s.dst_step),
                            from + r * s.src_step, (int)((s.rows - r - 1) * s.src_step + s.count),
                            places);
    }
}

KN_KERNELS(kn_gemm_bf16) = {KILNN_BF16, 2, 1, multiply, NULL, spread};
#endif
