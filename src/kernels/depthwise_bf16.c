// Of the three lines that a 3x3 kernel reads, two are a word and the third is a multiply-add.
#include "kernels/depthwise_words.h"
#include "simd/types.h"

#ifdef VEC_HAS_BF16
#define KN_STORES_BF16_DIRECTLY
#define SLIDE_TYPE KILNN_BF16
#define DEPTH 2

KN_INLINE vec add_words(vec sums, vec a, vec b) {
    return vec_add_bf16_pairs(sums, a, b);
}

#include "kernels/slide_tiles.h"

// For each line of outputs. Both add in the same order, since threads may cut between any lines.
typedef struct column_words {
    vec pair[2], single[2];
} column_words;

typedef struct filter {
    vec pair[3], single[3];
    vec start;
} filter;

#define padding_word(coding) 0

KN_INLINE filter load_filter(const kn_depthwise_image *p, int64_t channel, int lanes) {
    filter f = {.start = vec_zero()};
    FOR_EACH (x, 3) {
        uvec taps[3];
        FOR_EACH (y, 3)
            taps[y] = (uvec)vec_load_words(p->weights + (3 * y + x) * p->tap_step + channel, lanes);
        f.pair[x] = (vec)(taps[0] >> 16 | taps[1]);
        f.single[x] = (vec)taps[2];
    }
    return f;
}

KN_INLINE column_words load_column(const filter *f, const char *const *rows, int count, int lanes) {
    (void)f;
    const vec upper = vec_zip_halves(rows[0], rows[1], lanes);
    if (count == 3)
        return (column_words){{upper}, {vec_load_as(KILNN_BF16, rows[2], lanes)}};
    const uvec lower = (uvec)vec_zip_halves(rows[2], rows[3], lanes), third = lower << 16;
    return (column_words){{upper, (vec)((uvec)upper >> 16 | third)},
                          {(vec)third, (vec)(lower & 0xffff0000)}};
}

KN_INLINE vec add_column(vec sums, column_words c, const filter *f, int x, int line) {
    return vec_add_bf16_pairs(vec_fma(c.single[line], f->single[x], sums), c.pair[line],
                              f->pair[x]);
}

KN_INLINE uvec element_bits(vec weights) {
    return (uvec)weights >> 16;
}

KN_INLINE void start_tile(const kn_slide *s, slide_state *state, vec *padding) {
    (void)s, (void)state, (void)padding;
}

// Each input makes a word with the one before it. An odd last tap is a multiply-add, since a weight
// of zero would turn an infinite input into NaN.
KN_INLINE void add_joined_taps(int taps, const char *from, const float *weights,
                               slide_state *state) {
    vec kept[SLIDE_TAPS];
    FOR_UP_TO (t, taps, SLIDE_TAPS)
        if (t % 2 == 0)
            kept[t] = (vec)((uvec)vec_load(weights + t * state->tap_step) << 16 * (t == taps - 1));
    uint32_t present = state->present;
    KN_OPAQUE(present);
    uvec last = {0};
    FOR_UP_TO (i, SLIDE_OUTPUTS + taps - 1, SLIDE_INPUTS) {
        from += i ? state->src_bytes : 0;
        KN_OPAQUE(from);
        uvec bits = {0};
        if (__builtin_expect(present >> i & 1, 1))
            bits = (uvec)vec_load_bits(from, 2, VEC_LANES);
        else if (2 * present < 1U << i)
            return;
        else if (!(2 * present >> i & 1))
            continue;
        const vec single = (vec)(bits << 16), pair = (vec)((uvec)single | last);
        FOR_UP_TO (t, taps, SLIDE_TAPS) {
            const bool is_single = t % 2 == 0 && t == taps - 1;
            if (i >= t && i - t < SLIDE_OUTPUTS && (t % 2 == 1 || is_single))
                state->sums[i - t] = is_single ? vec_fma(single, kept[t], state->sums[i - t])
                                               : add_words(state->sums[i - t], pair, kept[t & ~1]);
        }
        last = bits;
    }
}

#include "kernels/depthwise_columns.h"
#include "kernels/slide_words.h"

KN_KERNELS(kn_depthwise_bf16) = WORD_DEPTHWISE_KERNELS;
#endif
