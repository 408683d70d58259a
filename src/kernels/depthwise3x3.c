#include "kernels/depthwise3x3.h"

#include "kernels/depthwise_ahead.h"
#include "kernels/finish.h"

// A tile is two lines of pixels, so that each input line is read half as often. In its tile_shape
// and its sums, the `rows` are the pixels of a line.
enum {
    TAPS = 3,
    LINES = 2,
    MOST_PIXELS = VEC_REGISTERS > 16 ? 7 : 4
};

// The output that reads input i with tap t, if it is below `count`; or -1.
KN_INLINE int reader(int i, int t, int stride, int count) {
    int output = stride == KN_UPSAMPLES  ? 2 * i + t - 1
                 : (i - t) % stride == 0 ? (i - t) / stride
                                         : -1;
    return output >= 0 && output < count ? output : -1;
}

KN_INLINE int last_input(int stride, int outputs) {
    return stride == KN_UPSAMPLES ? outputs / 2 : (outputs - 1) * stride + TAPS - 1;
}

// Takes input line y, if the tile reads it.
KN_INLINE void take_line(const kn_depthwise_image *p, int64_t channel, int y, int stride, int lines,
                         const vec *weights, tile_shape shape, tile_sums sums[LINES]) {
    const int last_line = last_input(stride, lines), last = last_input(stride, shape.rows);
    if (y > last_line || (y == 0 && p->lacks_first[0]) || (y == last_line && p->lacks_last[0]))
        return;
    int64_t at = p->src_origin + y * p->src_step[0] + channel;
    FOR_UP_TO (x, last + 1, 2 * MOST_PIXELS + 1) {
        if (!(x == 0 && p->lacks_first[1]) && !(x == last && p->lacks_last[1])) {
            vec value = vec_held(tile_load(shape, p->src + at, 0));
            KN_UNROLL
            for (int tap = 0; tap < TAPS * TAPS; tap++) {
                int line = reader(y, tap / TAPS, stride, lines);
                int pixel = reader(x, tap % TAPS, stride, shape.rows);
                if (line >= 0 && pixel >= 0)
                    sums[line][pixel][0] = vec_fma(value, weights[tap], sums[line][pixel][0]);
            }
        }
        at += p->src_step[1];
        KN_OPAQUE(at);
    }
}

KN_INLINE void multiply_vector(const kn_depthwise_image *p, int64_t channel, int stride, int lines,
                               tile_shape shape) {
    vec weights[TAPS * TAPS];
    int64_t at = channel;
    KN_UNROLL
    for (int tap = 0; tap < TAPS * TAPS; tap++) {
        weights[tap] = tile_load(shape, p->weights + at, 0);
        at += p->tap_step;
        KN_OPAQUE(at);
    }
    tile_sums sums[LINES];
    FOR_ROWS (r, shape)
        sums[0][r][0] = sums[1][r][0] = vec_zero();
    // Written out, since a loop over these is more than clang will unroll.
    take_line(p, channel, 0, stride, lines, weights, shape, sums);
    take_line(p, channel, 1, stride, lines, weights, shape, sums);
    take_line(p, channel, 2, stride, lines, weights, shape, sums);
    take_line(p, channel, 3, stride, lines, weights, shape, sums);
    take_line(p, channel, 4, stride, lines, weights, shape, sums);
    FOR_UP_TO (line, lines, LINES) {
        kn_product out = {.c = p->dst + line * p->dst_step[0],
                          .c_rows = {NULL, p->dst_step[1]},
                          .finish = p->finish};
        out.finish.is_per_row = false;
        if (out.finish.addend)
            out.finish.addend += line * p->dst_step[0];
        finish_tile(&out, 0, channel, shape, sums[line]);
    }
}

KN_INLINE void multiply_tile(const kn_depthwise_image *tile, stream *ahead, int stride, int lines,
                             int pixels) {
    if (pixels > MOST_PIXELS)
        return;
    const kn_depthwise_image p = *tile;
    for (int64_t channel = 0; channel < p.channels; channel += VEC_LANES) {
        if (p.prefetches)
            fetch_shares(ahead, 1);
        multiply_vector(&p, channel, stride, lines, (tile_shape){pixels, 1, false, vec_first(0)});
    }
}

#define FOR_PIXELS(X, s, l) \
    X(s, l, 1) X(s, l, 2) X(s, l, 3) X(s, l, 4) X(s, l, 5) X(s, l, 6) X(s, l, 7)
#define FOR_SIZES(X)                     \
    FOR_PIXELS (X, 1, 1)                 \
        FOR_PIXELS (X, 1, 2)             \
            FOR_PIXELS (X, 2, 1)         \
                FOR_PIXELS (X, 2, 2)     \
                    FOR_PIXELS (X, 3, 1) \
                        FOR_PIXELS (X, 3, 2)
#define DEFINE_SIZE(stride, lines, pixels)                                             \
    static void multiply_##stride##_##lines##_##pixels(const kn_depthwise_image *tile, \
                                                       stream *ahead) {                \
        multiply_tile(tile, ahead, stride, lines, pixels);                             \
    }
#define NAME_SIZE(stride, lines, pixels) multiply_##stride##_##lines##_##pixels,

FOR_SIZES(DEFINE_SIZE)
static void (*const by_size[])(const kn_depthwise_image *, stream *) = {FOR_SIZES(NAME_SIZE)};
enum {
    SIZES_PER_HEIGHT = KN_COUNT_OF(by_size) / (KN_UPSAMPLES * LINES)
};

static void multiply(const kn_depthwise_image *image) {
    const int64_t height = image->outputs[0], width = image->outputs[1];
    // When upsampling, a tile begins on an input.
    const int64_t granule = image->stride == KN_UPSAMPLES ? 2 : 1,
                  granules = kn_ceil_div(width, granule);
    const int64_t tiles = kn_ceil_div(granules, MOST_PIXELS / granule), narrow = granules / tiles,
                  wider = granules % tiles;
    kn_depthwise_image tile = *image;
    stream ahead = lines_ahead(image, sizeof(float), LINES, tiles * image->channels / VEC_LANES);
    for (int64_t y = 0; y < height; y += LINES) {
        int64_t lines = kn_min(LINES, height - y);
        tile.lacks_first[0] = image->lacks_first[0] && y == 0;
        tile.lacks_last[0] = image->lacks_last[0] && y + lines == height;
        for (int64_t i = 0, x = 0; i < tiles; i++) {
            int64_t pixels = kn_min((narrow + (i < wider)) * granule, width - x),
                    at = y * image->dst_step[0] + x * image->dst_step[1];
            tile.lacks_first[1] = image->lacks_first[1] && i == 0;
            tile.lacks_last[1] = image->lacks_last[1] && i == tiles - 1;
            int64_t moved = y * image->src_step[0] + x * image->src_step[1];
            tile.src_origin =
                image->src_origin + (granule == 2 ? moved / 2 : moved * image->stride);
            tile.dst = image->dst + at;
            tile.finish.addend = image->finish.addend ? image->finish.addend + at : NULL;
            by_size[((image->stride - 1) * LINES + lines - 1) * SIZES_PER_HEIGHT + pixels - 1](
                &tile, &ahead);
            x += pixels;
        }
    }
}

KN_KERNELS(kn_depthwise3x3) = {VEC_IS_PORTABLE ? NULL : multiply};
