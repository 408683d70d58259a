// For a 3x3 kernel, a word is four lines of bytes, which serves two lines of outputs.
#include "kernels/depthwise_words.h"
#include "simd/types.h"

#ifdef KN_HAS_DOTS
#define SLIDE_TYPE KILNN_U8
#define DEPTH 4

KN_INLINE vec add_words(vec sums, vec a, vec b) {
    return vec_add_quads(sums, a, b);
}

#include "kernels/slide_tiles.h"

typedef vec column_words;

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
    filter f = {.flip = (ivec){0} + flip_of(&p->src_coding)};
    FOR_EACH (x, 3) {
        f.taps[0][x] = vec_load_words(p->words + channel * 3 + x * VEC_LANES, VEC_LANES);
        f.taps[1][x] = (vec)((uvec)f.taps[0][x] << 8);
    }
    if (padding_word(&p->src_coding) != f.flip[0]) {
        FOR_EACH (x, 3)
            f.start =
                add_words(f.start, (vec)(f.flip ^ padding_word(&p->src_coding)), f.taps[0][x]);
        f.start = (vec) - (uvec)f.start;
    }
    return f;
}

KN_INLINE column_words load_column(const filter *f, const char *const *rows, int count, int lanes) {
    return (vec)(vec_stack_bytes(rows, count, lanes) ^ f->flip);
}

KN_INLINE vec add_column(vec sums, column_words c, const filter *f, int x, int line) {
    return vec_add_quads(sums, c, f->taps[line][x]);
}

KN_INLINE uvec element_bits(vec weights) {
    return (uvec)vec_to_ints(weights) & 0xff;
}

KN_INLINE void start_tile(const kn_slide *s, slide_state *state, vec *padding) {
    const int32_t word = padding_word(&s->src_coding), flip = flip_of(&s->src_coding);
    *padding = (vec)((ivec){0} + word);
    state->padding = (const char *)padding;
    state->flip += flip;
    state->zero = (vec)((ivec){0} + (word ^ flip));
    state->has_surplus = word != flip;
}

// Four inputs make a word, which meets the weights at each of their shifts.
KN_INLINE void add_joined_taps(int taps, const char *from, const float *weights,
                               slide_state *state) {
    uvec kept[DEPTH - 1 + SLIDE_TAPS], *from_tap = kept + DEPTH - 1;
    FOR_UP_TO (t, taps, SLIDE_TAPS) {
        from_tap[t] = t > 0 && t + DEPTH > taps ? from_tap[t - 1] >> 8
                                                : (uvec)vec_load(weights + t * state->tap_step);
        from_tap[t] &= t == 0 && taps < DEPTH ? (1U << 8 * (taps % DEPTH)) - 1 : ~0U;
        if (t % DEPTH == 0 && state->has_surplus)
            state->surplus = add_words(state->surplus, state->zero, (vec)from_tap[t]);
    }
    FOR_EACH (j, DEPTH - 1)
        from_tap[-1 - j] = from_tap[0] << 8 * (j + 1);
    uint32_t absent = ~state->present, needed = state->needed;
    const int64_t step = state->src_bytes;
    int64_t three_steps = 3 * step;
    KN_OPAQUE(three_steps);
    KN_OPAQUE(absent);
    KN_OPAQUE(needed);
    FOR_UP_TO (w, (SLIDE_OUTPUTS + taps + DEPTH - 2) / DEPTH, SLIDE_INPUTS / DEPTH + 1) {
        const int count = (int)kn_min(SLIDE_OUTPUTS + taps - 1 - w * DEPTH, DEPTH);
        const uint32_t bits = ((1U << count) - 1) << w * DEPTH;
        from += w ? DEPTH * step : 0;
        KN_OPAQUE(from);
        const char *rows[DEPTH] = {from, from + step, from + 2 * step, from + three_steps};
        if (__builtin_expect(absent & bits, 0)) {
            if (needed < 1U << w * DEPTH)
                return;
            if ((absent & bits) == bits && !state->has_surplus)
                continue;
            FOR_UP_TO (j, count, DEPTH)
                rows[j] = absent >> (w * DEPTH + j) & 1 ? state->padding : rows[j];
        }
        const ivec word = vec_stack_bytes(rows, count, VEC_LANES) ^ state->flip;
        FOR_UP_TO (shift, DEPTH - 1 + taps, DEPTH - 1 + SLIDE_TAPS) {
            const int r = w * DEPTH + DEPTH - 1 - shift;
            if (r >= 0 && r < SLIDE_OUTPUTS)
                state->sums[r] = add_words(state->sums[r], (vec)word, (vec)kept[shift]);
        }
    }
}

#include "kernels/depthwise_columns.h"
#include "kernels/slide_words.h"

KN_KERNELS(kn_depthwise_int8) = WORD_DEPTHWISE_KERNELS;
#else
KN_KERNELS(kn_depthwise_int8) = {0};
#endif
