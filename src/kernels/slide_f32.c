#include "simd/vec.h"

#define SLIDE_TYPE KILNN_F32

KN_INLINE vec add_words(vec sums, vec a, vec b) {
    return vec_fma(a, b, sums);
}

#include "kernels/slide_tiles.h"

KN_INLINE void start_tile(const kn_slide *s, slide_state *state, vec *padding) {
    (void)s, (void)state, (void)padding;
}

KN_INLINE void add_pass(slide_form form, int taps, const char *from, const float *weights,
                        slide_state *state) {
    add_taps(form, taps, from, weights, state);
}

DEFINE_TILE(whole_channels, KN_SLIDE_CHANNELS, false)
DEFINE_TILE(some_channels, KN_SLIDE_CHANNELS, true)
DEFINE_TILE(whole_groups, KN_SLIDE_GROUPS, false)
DEFINE_TILE(some_groups, KN_SLIDE_GROUPS, true)

#ifdef VEC_HAS_ROW_LANES
#define HAS_ROWS true
DEFINE_TILE(inside_row, KN_SLIDE_ROW, false)
DEFINE_TILE(across_row, KN_SLIDE_ROW, true)
DEFINE_TILE(inside_row_by_2, KN_SLIDE_ROW_BY_2, false)
DEFINE_TILE(across_row_by_2, KN_SLIDE_ROW_BY_2, true)

// The tile's first outputs are those of a whole plane.
static void slide_plane(const kn_slide *s, slide_walk *walk, slide_tile tile) {
    const int64_t stride = s->lanes == KN_SLIDE_ROW ? 1 : 2, src = tile.src, dst = tile.dst;
    tile_function *across = stride == 1 ? across_row : across_row_by_2,
                  *inside = WHOLE_OR(stride == 1 ? inside_row : inside_row_by_2, across);
    const int64_t least = s->pass_count ? -s->passes[0].place : 0,
                  most = s->row_size - stride * VEC_LANES -
                         (s->pass_count ? s->passes[s->pass_count - 1].place : 0);
    while (next_tile(s, walk, &tile)) {
        for (int64_t column = 0; column < s->columns; column += VEC_LANES) {
            tile.place = column * stride;
            tile.src = src + tile.first * s->src_step + tile.place;
            tile.dst = dst + tile.first * s->dst_step + column;
            tile.lanes = (int)kn_min(s->columns - column, VEC_LANES);
            const bool is_inside =
                tile.place >= least && tile.place <= most && tile.lanes == VEC_LANES;
            fetch_share(&walk->ahead);
            (is_inside ? inside : across)(s, &tile, NULL);
        }
    }
}

static void slide_rows(const kn_slide *s) {
    slide_walk walk =
        start_walk(s, s->groups * s->lines * s->out_channels * kn_ceil_div(s->columns, VEC_LANES));
    for (int64_t group = 0; group < s->groups; group++) {
        for (int64_t line = 0; line < s->lines; line++) {
            const int64_t src = s->src_origin + line * s->src_line_step +
                                group * s->in_channels * s->src_channel_step,
                          dst = s->dst_origin + line * s->dst_line_step;
            for (int64_t i = 0, channel = group * s->out_channels; i < s->out_channels;
                 i++, channel++)
                slide_plane(s, &walk,
                            (slide_tile){.src = src,
                                         .weights = group * s->group_step + i,
                                         .dst = dst + channel * s->dst_channel_step,
                                         .channel = channel});
        }
    }
}
#else
#define HAS_ROWS false
#define slide_rows(s) (void)(s)
#endif

static void multiply(const kn_slide *s) {
    if (s->lanes == KN_SLIDE_CHANNELS)
        slide_channels(s, false, WHOLE_OR(whole_channels, some_channels), some_channels);
    else if (s->lanes == KN_SLIDE_GROUPS)
        slide_channels(s, true, WHOLE_OR(whole_groups, some_groups), some_groups);
    else
        slide_rows(s);
}

KN_KERNELS(kn_slide_f32) = {SLIDE_OUTPUTS, SLIDE_TAPS, HAS_ROWS, multiply};
