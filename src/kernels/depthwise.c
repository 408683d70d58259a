#include "kernels/depthwise.h"

#include "kernels/finish.h"

enum {
    TAPS = KN_DEPTHWISE_TAPS,
    VECTORS = VEC_REGISTERS / 16,
    MOST_PIXELS = IS_PORTABLE ? 4 : MAX_TILE_ROWS,
    STRIP_FLOATS = 2048
};

// Takes `taps` adjacent taps for a tile of pixels, loading each input once.
KN_INLINE void take_taps(int taps, int stride, const float *a, int64_t a_step, const float *b,
                         int64_t b_step, tile_shape shape, tile_sums sums) {
    vec weights[TAPS][VECTORS];
    KN_UNROLL
    for (int t = 0; t < taps; t++)
        FOR_VECTORS (v, shape)
            weights[t][v] = tile_load(shape, b + t * b_step, v);
    KN_UNROLL
    for (int i = 0; i < (shape.rows - 1) * stride + taps; i++) {
        a += i ? a_step : 0;
        KN_OPAQUE(a);
        FOR_VECTORS (v, shape) {
            vec value = vec_held(tile_load(shape, a, v));
            KN_UNROLL
            for (int t = 0; t < taps; t++) {
                int r = (i - t) / stride;
                if (i >= t && r * stride == i - t && r < shape.rows)
                    sums[r][v] = vec_fma(value, weights[t][v], sums[r][v]);
            }
        }
    }
}

// `p` is the product of this tile's pixels alone.
KN_INLINE void slide_tile(const kn_product *p, int stride, int64_t column, tile_shape shape) {
    tile_sums sums;
    FOR_ROWS (r, shape)
        FOR_VECTORS (v, shape)
            sums[r][v] = vec_zero();
    const int64_t taps = p->segments->count;
    const kn_segment *s = p->segments, *end = s + p->segment_count;
    if (taps == TAPS) {
        do
            take_taps(TAPS, stride, p->a + s->a + column, p->a_step, p->b + s->b + column,
                      p->b_step, shape, sums);
        while (++s < end);
    }
    for (; s < end; s++) {
        const float *a = p->a + s->a + column, *b = p->b + s->b + column;
        int64_t t = 0;
        for (; t + TAPS <= taps; t += TAPS)
            take_taps(TAPS, stride, a + t * p->a_step, p->a_step, b + t * p->b_step, p->b_step,
                      shape, sums);
        for (; t < taps; t++)
            take_taps(1, 1, a + t * p->a_step, stride * p->a_step, b + t * p->b_step, p->b_step,
                      shape, sums);
    }
    finish_tile(p, 0, column, shape, sums);
}

KN_INLINE void slide_pixels(const kn_product *whole, int64_t row, int stride, int rows) {
    if (rows > MOST_PIXELS)
        return;
    const int64_t *c_rows = whole->c_rows.offsets + row;
    kn_product p = *whole;
    p.a += whole->a_rows.offsets[row];
    p.c += c_rows[0];
    p.c_rows = (kn_rows){NULL, c_rows[1] - c_rows[0]};
    p.finish.is_per_row = false;
    if (p.finish.addend)
        p.finish.addend += c_rows[0];
    int64_t column = 0;
    for (; column + VECTORS * VEC_LANES <= p.columns; column += VECTORS * VEC_LANES)
        slide_tile(&p, stride, column, (tile_shape){rows, VECTORS, false, vec_first(0)});
    for (; column < p.columns; column += VEC_LANES)
        slide_tile(
            &p, stride, column,
            (tile_shape){rows, 1, true, vec_first((int)kn_min(p.columns - column, VEC_LANES))});
}

#define FOR_WIDTHS(X, s) X(s, 2) X(s, 3) X(s, 4) X(s, 5) X(s, 6) X(s, 7) X(s, 8)
#define DEFINE_WIDTH(stride, rows)                                             \
    static void slide_##rows##_by_##stride(const kn_product *p, int64_t row) { \
        slide_pixels(p, row, stride, rows);                                    \
    }
#define NAME_WIDTH(stride, rows) slide_##rows##_by_##stride,

FOR_WIDTHS(DEFINE_WIDTH, 1)
FOR_WIDTHS(DEFINE_WIDTH, 2)

static void (*const by_size[2][MAX_TILE_ROWS - 1])(const kn_product *, int64_t) = {
    {FOR_WIDTHS(NAME_WIDTH, 1)}, {FOR_WIDTHS(NAME_WIDTH, 2)}};

// The runs are walked in strips, so that the rows that they share stay in the first cache.
static void multiply(const kn_product *p, int64_t run, int stride) {
    const int64_t tiles = kn_ceil_div(run, MOST_PIXELS), narrow = run / tiles, wider = run % tiles;
    const int64_t strip = kn_max(STRIP_FLOATS / (p->columns * stride * MOST_PIXELS), 1);
    for (int64_t first = 0; first < tiles; first += strip)
        for (int64_t row = 0; row < p->rows; row += run)
            for (int64_t tile = first; tile < kn_min(first + strip, tiles); tile++)
                by_size[stride - 1][narrow + (tile < wider) - 2](p, row + tile * narrow +
                                                                        kn_min(tile, wider));
}

KN_KERNELS(kn_depthwise) = {multiply};
