// Of the three lines that an output reads, two are a word and the third is a multiply-add.
#include "kernels/depthwise_words.h"
#include "simd/types.h"

#ifdef VEC_HAS_BF16
#define KN_STORES_BF16_DIRECTLY
#include "kernels/finish_coded.h"

#define NARROW_TYPE KILNN_BF16

// For each line of outputs.
typedef struct column {
    vec pair[2], single[2];
} column;

typedef struct filter {
    column taps[3];
    vec start;
} filter;

KN_INLINE int32_t padding_word(const kn_depthwise_image *p) {
    (void)p;
    return 0;
}

KN_INLINE filter load_filter(const kn_depthwise_image *p, int64_t channel, int lanes) {
    filter f = {.start = vec_zero()};
    FOR_EACH (x, 3) {
        uvec taps[3];
        FOR_EACH (y, 3)
            taps[y] = (uvec)vec_load_words(p->weights + (3 * y + x) * p->tap_step + channel, lanes);
        f.taps[x] = (column){{(vec)(taps[0] >> 16 | taps[1]), (vec)(taps[1] >> 16 | taps[2])},
                             {(vec)taps[2], (vec)taps[0]}};
    }
    return f;
}

KN_INLINE column load_column(const filter *f, const char *const *rows, int count, int lanes) {
    (void)f;
    const vec upper = vec_zip_halves(rows[0], rows[1], lanes);
    if (count == 3)
        return (column){{upper}, {vec_load_as(KILNN_BF16, rows[2], lanes)}};
    const vec lower = vec_zip_halves(rows[2], rows[3], lanes);
    return (column){{upper, lower}, {(vec)((uvec)lower << 16), (vec)((uvec)upper & 0xffff0000)}};
}

KN_INLINE vec add_column(vec sums, column c, const filter *f, int x, int line) {
    return vec_add_bf16_pairs(vec_fma(c.single[line], f->taps[x].single[line], sums), c.pair[line],
                              f->taps[x].pair[line]);
}

#include "kernels/depthwise_columns.h"

KN_KERNELS(kn_depthwise_bf16) = {NULL, multiply};
#endif
