// Of the three lines that a 3x3 kernel reads, two are a word and the third is a multiply-add.
#include "kernels/depthwise_words.h"
#include "simd/types.h"

#ifdef VEC_HAS_BF16
#define KN_STORES_BF16_DIRECTLY
#include "kernels/finish_coded.h"

#define NARROW_TYPE KILNN_BF16
#define DEPTH 2

// For each line of outputs.
typedef struct inputs {
    vec pair[2], single[2];
} inputs;

typedef struct filter {
    inputs taps[3];
    vec start;
} filter;

#define padding_word(coding) 0
#define flip_of(coding) ((void)(coding), 0)

KN_INLINE filter load_filter(const kn_depthwise_image *p, int64_t channel, int lanes) {
    filter f = {.start = vec_zero()};
    FOR_EACH (x, 3) {
        uvec taps[3];
        FOR_EACH (y, 3)
            taps[y] = (uvec)vec_load_words(p->weights + (3 * y + x) * p->tap_step + channel, lanes);
        f.taps[x] = (inputs){{(vec)(taps[0] >> 16 | taps[1]), (vec)(taps[1] >> 16 | taps[2])},
                             {(vec)taps[2], (vec)taps[0]}};
    }
    return f;
}

KN_INLINE inputs load_column(const filter *f, const char *const *rows, int count, int lanes) {
    (void)f;
    const vec upper = vec_zip_halves(rows[0], rows[1], lanes);
    if (count == 3)
        return (inputs){{upper}, {vec_load_as(KILNN_BF16, rows[2], lanes)}};
    const vec lower = vec_zip_halves(rows[2], rows[3], lanes);
    return (inputs){{upper, lower}, {(vec)((uvec)lower << 16), (vec)((uvec)upper & 0xffff0000)}};
}

KN_INLINE vec add_column(vec sums, inputs c, const filter *f, int x, int line) {
    return vec_add_bf16_pairs(vec_fma(c.single[line], f->taps[x].single[line], sums), c.pair[line],
                              f->taps[x].pair[line]);
}

KN_INLINE uvec element_bits(vec weights) {
    return (uvec)weights >> 16;
}

KN_INLINE vec load_stack(const char *src, int64_t step) {
    return vec_zip_halves(src, src + step, VEC_LANES);
}

KN_INLINE vec add_words(vec sums, vec a, vec b) {
    return vec_add_bf16_pairs(sums, a, b);
}

#include "kernels/depthwise_columns.h"
#include "kernels/depthwise_stacks.h"

KN_KERNELS(kn_depthwise_bf16) = {DEPTH, prepare, multiply_3x3, stack, deal, multiply};
#endif
