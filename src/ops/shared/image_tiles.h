// Cutting a convolution's output pixels into tiles, and what each tile reads.
#ifndef KN_OPS_SHARED_IMAGE_TILES_H
#define KN_OPS_SHARED_IMAGE_TILES_H

#include "ops/shared/geometry.h"
#include "ops/shared/tiling.h"

// Both tilings have about `pixels` pixels in a tile; the second keeps tiles a few times
// as large as their windows, where a method pays for the overlap between tiles.
void kn_tile_pixels(kn_tiling *tiling, const kn_geometry *geometry, int64_t pixels);
void kn_tile_pixels_with_halo(kn_tiling *tiling, const kn_geometry *geometry, int64_t pixels);
// The most input positions along an axis that this many outputs read.
int64_t kn_inputs_for(const kn_geometry *geometry, int axis, int64_t outputs);
// Whether a tile reads only a few of the pixels in its input box, so that staging would not pay.
bool kn_reads_sparsely(const kn_geometry *geometry, const kn_tiling *tiling);
// The cost of bringing src and dst to channels-last order, tile by tile.
double kn_staging_cycles(const kn_geometry *geometry);

int64_t kn_panels_per_group(const kn_geometry *geometry);

// Cuts a box down to the input along axis `a`.
static inline void kn_clip_to_input(kn_box *box, const kn_geometry *geometry, int a) {
    const int64_t size = geometry->axes[a].input, end = kn_min(box->start[a] + box->size[a], size);
    box->start[a] = kn_clamp(box->start[a], 0, size);
    box->size[a] = kn_max(end - box->start[a], 0);
}

// The floats from one staged pixel to the next. A multiple of 1 KB would share a few cache sets.
static inline int64_t kn_pixel_pitch(int64_t channels) {
    return channels % 256 ? channels : channels + 16;
}

// An axis cut, for Winograd's method, into pieces of `side` positions that are `spacing` apart.
typedef struct kn_pieces {
    int64_t side, spacing;
} kn_pieces;

// Each run of side * spacing positions is `spacing` pieces, interleaved.
static inline int64_t kn_piece_count(kn_pieces pieces, int64_t positions) {
    const int64_t run = pieces.side * pieces.spacing;
    return positions / run * pieces.spacing + kn_min(positions % run, pieces.spacing);
}

static inline int64_t kn_place_offset(const int64_t *place, const int64_t *strides) {
    int64_t offset = 0;
    for (int a = 0; a < KN_PLACE_AXES; a++)
        offset += place[a] * strides[a];
    return offset;
}

#endif
