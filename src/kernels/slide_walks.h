// The order of slide.h's tiles, in a kernel file that has included slide_tiles.h and defined what
// that asks for.
#ifndef KN_KERNELS_SLIDE_WALKS_H
#define KN_KERNELS_SLIDE_WALKS_H

#include "kernels/prefetch.h"

typedef void tile_function(const kn_slide *, const slide_tile *, const ivec *);

// Where masks cost nothing, the partial form serves for the whole one.
#define WHOLE_OR(whole, partial) (VEC_PARTS_ARE_FREE ? (partial) : (whole))

#define DEFINE_TILE(name, lanes, partial)                                                 \
    static __attribute__((noinline)) void name(const kn_slide *s, const slide_tile *tile, \
                                               const ivec *places) {                      \
        multiply_tile(s, tile, (slide_form){lanes, partial}, places);                     \
    }

// A line is cut into tiles of even size.
typedef struct slide_walk {
    int64_t narrow, wider_end;
    stream ahead;
} slide_walk;

// `repeats` is the number of vectors, times that of the planes or lines.
KN_INLINE slide_walk start_walk(const kn_slide *s, int64_t repeats) {
    const int64_t tiles = kn_ceil_div(s->outputs, SLIDE_OUTPUTS), narrow = s->outputs / tiles;
    slide_walk walk = {.narrow = narrow, .wider_end = s->outputs % tiles * (narrow + 1)};
    if (s->ahead.bytes)
        walk.ahead = stream_from(s->src, s->ahead.offset, s->ahead.bytes / (tiles * repeats));
    return walk;
}

KN_INLINE bool next_tile(const kn_slide *s, const slide_walk *walk, slide_tile *tile) {
    tile->first += tile->outputs;
    tile->outputs = (int)walk->narrow + (tile->first < walk->wider_end);
    return tile->first < s->outputs;
}

// Each lane's group, times the inputs of one. This product is exact for lanes below 16.
KN_INLINE ivec group_places(const kn_slide *s) {
    const int32_t inverse = (int32_t)kn_ceil_div(256, s->out_channels);
    return (vec_lane_numbers() * inverse >> 8) * (int32_t)s->in_channels;
}

// Channels are the innermost loop, so that memory is used in order.
KN_INLINE void slide_channels(const kn_slide *s, bool has_groups, tile_function *whole,
                              tile_function *partial) {
    const int64_t lanes = has_groups ? s->groups * s->out_channels : VEC_LANES,
                  inputs = has_groups ? s->groups * s->in_channels : VEC_LANES,
                  all = has_groups ? s->columns / s->out_channels * s->in_channels : s->columns,
                  moves = has_groups && has_wide_groups(s) ? s->in_channels - 1 : 0;
    const int64_t depth = has_groups ? 4 / kn_type_bytes(SLIDE_TYPE) : 1;
    const ivec places = has_groups ? group_places(s) : (ivec){0};
    // Rather than part of a vector, a whole one is stored, over its neighbour's lanes.
    const bool overlaps = (!VEC_PARTS_ARE_FREE || (!SLIDES_F32 && !has_groups)) &&
                          !s->finish.addend && s->columns >= VEC_LANES;
    slide_walk walk = start_walk(s, s->lines * kn_ceil_div(s->columns, lanes));
    for (int64_t line = 0; line < s->lines; line++) {
        for (slide_tile tile = {0}; next_tile(s, &walk, &tile);) {
            tile.src = s->src_origin + line * s->src_line_step + tile.first * s->src_step;
            tile.dst = s->dst_origin + line * s->dst_line_step + tile.first * s->dst_step;
            tile.weights = tile.channel = 0;
            for (int64_t left = all; left > 0; left -= inputs) {
                const int64_t back = overlaps && !has_groups ? kn_max(VEC_LANES - left, 0) : 0;
                tile.src -= back;
                tile.weights -= SLIDES_F32 ? back : 0;
                tile.dst -= back;
                tile.channel -= back;
                tile.lanes = (int)kn_min(s->columns - tile.channel, overlaps ? VEC_LANES : lanes);
                tile.read_lanes = (int)kn_min(left + back - moves, VEC_LANES);
                const bool is_whole = tile.read_lanes == VEC_LANES &&
                                      (!VEC_PARTS_ARE_FREE || tile.lanes == VEC_LANES);
                fetch_shares(&walk.ahead, 1);
                (is_whole ? whole : partial)(s, &tile, &places);
                tile.src += inputs * depth;
                tile.weights += s->group_step;
                tile.dst += lanes;
                tile.channel += lanes;
            }
        }
    }
}

#ifdef VEC_HAS_ROW_LANES
#define HAS_ROWS true
DEFINE_TILE(inside_row, KN_SLIDE_ROW, false)
DEFINE_TILE(across_row, KN_SLIDE_ROW, true)
DEFINE_TILE(across_row_by_2, KN_SLIDE_ROW_BY_2, true)

// The columns [first, end) at which no lane of any pass overhangs the row.
typedef struct row_inside {
    int64_t first, end;
} row_inside;

static row_inside find_inside(const kn_slide *s, int64_t stride) {
    if (s->pass_count == 0)
        return (row_inside){0, s->columns};
    return (row_inside){
        kn_ceil_div(kn_max(-s->passes[0].place, 0), stride),
        kn_min((s->row_size - s->passes[s->pass_count - 1].place) / stride, s->columns)};
}

// A line of one output has nothing to share, so the row's own vectors make the tiles.
static void slide_along_row(const kn_slide *s, stream *ahead, slide_tile tile, int64_t vectors,
                            int64_t stride, tile_function *inside) {
    kn_slide row = *s;
    const kn_tap_run run = {s->runs->src, s->runs->weights, 0, vectors, 1};
    row.runs = &run;
    row.src_step = stride * VEC_LANES;
    row.dst_step = VEC_LANES;
    for (; vectors > 0; vectors -= tile.outputs) {
        tile.outputs = (int)kn_min(vectors, SLIDE_OUTPUTS);
        fetch_shares(ahead, tile.outputs);
        inside(&row, &tile, NULL);
        tile.src += tile.outputs * row.src_step;
        tile.dst += tile.outputs * row.dst_step;
    }
}

// The tile's first outputs are those of a whole plane.
KN_INLINE void slide_plane(const kn_slide *s, slide_walk *walk, row_inside in, slide_tile tile) {
    const int64_t stride = s->lanes == KN_SLIDE_ROW ? 1 : 2, src = tile.src, dst = tile.dst;
    tile_function *across = SLIDES_F32 && stride == 2 ? across_row_by_2 : across_row,
                  *inside = SLIDES_F32 && stride == 1 ? WHOLE_OR(inside_row, across) : across;
    const bool is_one_row =
        s->outputs == 1 && s->run_count == 1 && s->runs->taps == 1 && s->runs->first == 0;
    const bool overlaps = !VEC_PARTS_ARE_FREE && !s->finish.addend && s->columns >= VEC_LANES;
    while (next_tile(s, walk, &tile)) {
        for (int64_t next = 0, vectors; next < s->columns; next += vectors * VEC_LANES) {
            const int64_t column = overlaps ? kn_min(next, s->columns - VEC_LANES) : next;
            const bool is_inside = column >= in.first && column + VEC_LANES <= in.end;
            tile.place = column * stride;
            tile.src = src + tile.first * s->src_step + tile.place;
            tile.dst = dst + tile.first * s->dst_step + column;
            tile.lanes = (int)kn_min(s->columns - column, VEC_LANES);
            vectors = is_one_row && is_inside ? (in.end - column) / VEC_LANES : 1;
            fetch_shares(&walk->ahead, vectors == 1);
            if (vectors > 1)
                slide_along_row(s, &walk->ahead, tile, vectors, stride, inside);
            else
                (is_inside ? inside : across)(s, &tile, NULL);
        }
    }
}

static void slide_rows(const kn_slide *s) {
    const row_inside inside = find_inside(s, s->lanes == KN_SLIDE_ROW ? 1 : 2);
    slide_walk walk =
        start_walk(s, s->groups * s->lines * s->out_channels * kn_ceil_div(s->columns, VEC_LANES));
    for (int64_t group = 0; group < s->groups; group++) {
        for (int64_t line = 0; line < s->lines; line++) {
            const int64_t src = s->src_origin + line * s->src_line_step +
                                group * s->in_channels * s->src_channel_step,
                          dst = s->dst_origin + line * s->dst_line_step;
            for (int64_t i = 0, channel = group * s->out_channels; i < s->out_channels;
                 i++, channel++)
                slide_plane(s, &walk, inside,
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

DEFINE_TILE(whole_channels, KN_SLIDE_CHANNELS, false)
DEFINE_TILE(some_channels, KN_SLIDE_CHANNELS, true)
DEFINE_TILE(whole_groups, KN_SLIDE_GROUPS, false)
DEFINE_TILE(some_groups, KN_SLIDE_GROUPS, true)

// Words of channels are always read whole, and words of groups never.
static void multiply(const kn_slide *s) {
    const bool has_words = !SLIDES_F32;
    if (s->lanes == KN_SLIDE_CHANNELS)
        slide_channels(s, false,
                       has_words ? whole_channels : WHOLE_OR(whole_channels, some_channels),
                       has_words ? whole_channels : some_channels);
    else if (s->lanes == KN_SLIDE_GROUPS)
        slide_channels(s, true, has_words ? some_groups : WHOLE_OR(whole_groups, some_groups),
                       some_groups);
    else
        slide_rows(s);
}

#define SLIDE_KERNEL \
    { SLIDE_OUTPUTS, SLIDE_TAPS, !HAS_ROWS ? 0 : SLIDES_F32 ? 2 : 1, multiply }

#endif
