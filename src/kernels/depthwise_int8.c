// A word is four lines of bytes, which serves two lines of outputs.
#include "kernels/depthwise_words.h"
#include "kernels/finish_coded.h"

#ifdef KN_HAS_DOTS
#define NARROW_TYPE KILNN_U8

typedef vec column;

typedef struct filter {
    vec taps[2][3], start;
    ivec flip;
} filter;

// What turns src's bytes into the instruction's.
KN_INLINE int32_t flip_of(const kn_depthwise_image *p) {
    return p->src_coding.type == VEC_QUAD_TYPE ? 0 : (int32_t)0x80808080;
}

KN_INLINE int32_t padding_word(const kn_depthwise_image *p) {
    return (int32_t)(0x01010101U * (uint8_t)(int32_t)p->src_coding.zero_point);
}

KN_INLINE filter load_filter(const kn_depthwise_image *p, int64_t channel, int lanes) {
    (void)lanes;
    const uint32_t *words = p->words + channel * KN_DEPTHWISE_WORDS;
    filter f = {.start = vec_load_words(words + 3 * VEC_LANES, VEC_LANES),
                .flip = (ivec){0} + flip_of(p)};
    FOR_EACH (x, 3) {
        f.taps[0][x] = vec_load_words(words + x * VEC_LANES, VEC_LANES);
        f.taps[1][x] = (vec)((uvec)f.taps[0][x] << 8);
    }
    return f;
}

KN_INLINE column load_column(const filter *f, const char *const *rows, int count, int lanes) {
    ivec word = {0};
    FOR_UP_TO (y, count, 4)
        word = vec_insert_bytes(word, y, rows[y], lanes);
    return (vec)(word ^ f->flip);
}

KN_INLINE vec add_column(vec sums, column c, const filter *f, int x, int line) {
    return vec_add_quads(sums, c, f->taps[line][x]);
}

#include "kernels/depthwise_columns.h"

static void prepare(const kn_depthwise_image *p) {
    const vec zero_points = (vec)((ivec){0} + (padding_word(p) ^ flip_of(p)));
    for (int64_t channel = 0; channel < p->channels; channel += VEC_LANES) {
        const int lanes = (int)kn_min(p->channels - channel, VEC_LANES);
        uint32_t *words = p->words + channel * KN_DEPTHWISE_WORDS;
        vec surplus = vec_zero();
        FOR_EACH (x, 3) {
            uvec word = {0};
            FOR_EACH (y, 3) {
                const vec tap =
                    vec_load_words(p->weights + (3 * y + x) * p->tap_step + channel, lanes);
                word |= ((uvec)vec_to_ints(tap) & 0xff) << 8 * y;
            }
            vec_store_words(words + x * VEC_LANES, (vec)word, VEC_LANES);
            surplus = vec_add_quads(surplus, zero_points, (vec)word);
        }
        vec_store_words(words + 3 * VEC_LANES, (vec)(-(ivec)surplus), VEC_LANES);
    }
}

KN_KERNELS(kn_depthwise_int8) = {prepare, multiply};
#else
KN_KERNELS(kn_depthwise_int8) = {NULL, NULL};
#endif
