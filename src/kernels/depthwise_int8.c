// For a 3x3 kernel, a word is four lines of bytes, which serves two lines of outputs.
#include "kernels/depthwise_words.h"
#include "kernels/finish_coded.h"

#ifdef KN_HAS_DOTS
#define NARROW_TYPE KILNN_U8
#define DEPTH 4

typedef vec inputs;

typedef struct filter {
    vec taps[2][3], start;
    ivec flip;
} filter;

// What turns src's bytes into the instruction's.
KN_INLINE int32_t flip_of(const kn_coding *coding) {
    return coding->type == VEC_QUAD_TYPE ? 0 : (int32_t)0x80808080;
}

KN_INLINE int32_t padding_word(const kn_coding *coding) {
    return (int32_t)(0x01010101U * (uint8_t)(int32_t)coding->zero_point);
}

KN_INLINE filter load_filter(const kn_depthwise_image *p, int64_t channel, int lanes) {
    (void)lanes;
    const uint32_t *words = p->words + channel * 4;
    filter f = {.start = vec_load_words(words + 3 * VEC_LANES, VEC_LANES),
                .flip = (ivec){0} + flip_of(&p->src_coding)};
    FOR_EACH (x, 3) {
        f.taps[0][x] = vec_load_words(words + x * VEC_LANES, VEC_LANES);
        f.taps[1][x] = (vec)((uvec)f.taps[0][x] << 8);
    }
    return f;
}

KN_INLINE inputs load_column(const filter *f, const char *const *rows, int count, int lanes) {
    ivec word = {0};
    FOR_UP_TO (y, count, 4)
        word = vec_insert_bytes(word, y, rows[y], lanes);
    return (vec)(word ^ f->flip);
}

KN_INLINE vec add_column(vec sums, inputs c, const filter *f, int x, int line) {
    return vec_add_quads(sums, c, f->taps[line][x]);
}

KN_INLINE uvec element_bits(vec weights) {
    return (uvec)vec_to_ints(weights) & 0xff;
}

KN_INLINE vec load_stack(const char *src, int64_t step) {
    ivec word = {0};
    FOR_EACH (j, DEPTH)
        word = vec_insert_bytes(word, j, src + j * step, VEC_LANES);
    return (vec)word;
}

KN_INLINE vec add_words(vec sums, vec a, vec b) {
    return vec_add_quads(sums, a, b);
}

#include "kernels/depthwise_columns.h"
#include "kernels/depthwise_stacks.h"

KN_KERNELS(kn_depthwise_int8) = {DEPTH, prepare, multiply_3x3, stack, deal, multiply};
#else
KN_KERNELS(kn_depthwise_int8) = {0};
#endif
