// Products of bytes. Without dot-product instructions, a is s16 and b is widened as it is loaded:
// the instruction that multiplies bytes directly would saturate.
#include "kernels/finish_coded.h"
#include "kernels/gemm_words.h"

#define PADS_COLUMNS 1

#ifdef KN_HAS_DOTS
#define IS_COMPACT 0
#define A_TYPE VEC_QUAD_TYPE
#define ONES 0x01010101
typedef uint8_t a_element;
typedef uint32_t b_word;

KN_INLINE vec load_terms(tile_shape shape, const b_word *b, int v) {
    (void)shape;
    return vec_load_words(b + v * VEC_LANES, VEC_LANES);
}

KN_INLINE vec add_products(vec sums, vec a, vec b) {
    return vec_add_quads(sums, a, b);
}
#else
#define IS_COMPACT (VEC_LANES != 8) // AVX2 is the one common set without dot products
#define A_TYPE KILNN_S16
#define ONES 0x00010001
typedef int16_t a_element;
typedef uint16_t b_word;

KN_INLINE vec load_terms(tile_shape shape, const b_word *b, int v) {
    (void)shape;
    return (vec)vec_load_byte_pairs(b + v * VEC_LANES);
}

KN_INLINE vec add_products(vec sums, vec a, vec b) {
    return vec_held((vec)vec_add_pairs((ivec)sums, (ivec)a, (ivec)b));
}
#endif

enum {
    DEPTH = sizeof(b_word)
};

KN_INLINE vec splat_term(const a_element *a) {
    return vec_splat_word(a);
}

DEFINE_CODED_END(KILNN_U8, true)

#include "kernels/gemm_tiles.h"

static uint32_t row_sum(const kn_product *p, int64_t row) {
    const a_element *a = (const a_element *)p->a_data + kn_row(p->a_rows, row);
    const vec ones = (vec)((ivec){0} + ONES);
    vec sums = vec_zero();
    for (const kn_segment *s = p->segments; s < p->segments + p->segment_count; s++) {
        for (int64_t i = 0; i < s->count; i += VEC_LANES) {
            uint32_t words[VEC_LANES];
            const int count = (int)kn_min(s->count - i, VEC_LANES);
            const void *from = a + s->a + i * DEPTH;
            if (!VEC_PARTS_ARE_FREE && count < VEC_LANES)
                from = memcpy(words, from, (size_t)count * sizeof *words);
            sums = add_products(sums, vec_load_words(from, count), ones);
        }
    }
    uint32_t total = 0;
    FOR_EACH (lane, VEC_LANES)
        total += ((uvec)sums)[lane];
    return total;
}

// The sum of (a - za) * (b - zb) is that of a * b, less za * sum(b), less zb * sum(a - za).
static void start_sums(int32_t *sums, const kn_product *p, const kn_zero_points *z) {
    const int64_t pitch = z->counts_backwards ? -p->b_step : p->b_step;
    for (int64_t column = 0; column < p->columns; column += VEC_LANES) {
        uvec total = {0};
        for (const kn_segment *run = z->runs; run < z->runs + z->run_count; run++)
            for (int64_t i = 0; i < run->count; i++)
                total -= (uvec)vec_load_words(
                    z->column_sums + (run->b + i * z->run_step) * pitch + column, VEC_LANES);
        vec_store_words(sums + column, (vec)(total * (uint32_t)z->a), VEC_LANES);
    }
    // Backwards, since every row is made from the first.
    for (int64_t row = z->b ? p->rows - 1 : -1; row >= 0; row--) {
        const uint32_t sum = row_sum(p, row) - (uint32_t)z->a * (uint32_t)z->terms;
        for (int64_t column = 0; column < p->columns; column += VEC_LANES) {
            const uvec first = (uvec)vec_load_words(sums + column, VEC_LANES);
            const uvec points = (uvec)vec_load_words(z->b + column, VEC_LANES);
            vec_store_words(sums + row * p->b_step + column, (vec)(first - points * sum),
                            VEC_LANES);
        }
    }
}

KN_KERNELS(kn_gemm_int8) = {A_TYPE,   DEPTH,      DEPTH == 4 ? 1 : VEC_PAIR_CYCLES,
                            multiply, start_sums, NULL};
