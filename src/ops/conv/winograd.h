// Winograd's method for 3x3 kernels with a stride of 1.
//
// The transform is over height and width. Taps along the depth are further terms of each plane's
// product, and a dilated kernel is a dense one on every dilation-th pixel.
//
// Packed weights are those of the direct method, and are transformed as they are needed. That costs
// a few percent, but reads a quarter as much memory as stored transforms would, and it lets the
// direct method redo any tile for which the transform is unsafe.
#ifndef KN_OPS_CONV_WINOGRAD_H
#define KN_OPS_CONV_WINOGRAD_H

#include "kernels/gemm.h"
#include "kernels/winograd.h"
#include "kernels/winograd_few.h"
#include "ops/conv/methods.h"

// A slice is one image at one depth. A block's input has more slices than its output when the
// kernel has depth, and then it is of one image.
//
// The planes of the point at infinity make only a tile's last row or column, so tiles that the
// image's edge cuts short skip them. For the tiles of each product to be adjacent, they are ordered
// by kind, each kind slice by slice.
enum {
    KN_CUT_RIGHT,
    KN_UNCUT,
    KN_CUT_BOTTOM,
    KN_CUT_BOTH,
    KN_TILE_KINDS
};

typedef struct kn_winograd_block {
    int64_t uncut[2];                      // tiles along the height and width
    int64_t kind_start[KN_TILE_KINDS + 1]; // among the output's tiles
    int64_t slice_tiles, slices, source_slices;
    kn_planes inputs;
    int64_t product_step;
} kn_winograd_block;

// Lays out the planes for a box of outputs with these sizes.
void kn_winograd_measure(kn_winograd_block *block, const kn_sliding_plan *plan,
                         const int64_t *sizes);

// Multiplies the block's transformed inputs by one panel's filters.
void kn_winograd_multiply(const kn_sliding_work *work, const kn_panel *panel, int64_t unit);

extern const kn_sliding_method kn_winograd_method;

static inline int side_of(const kn_sliding_plan *plan) {
    return plan->packing.winograd_tile;
}

static inline int64_t plane_count(int side) {
    return (int64_t)(side + 2) * (side + 2);
}

static inline int64_t whole_vectors(int64_t channels) {
    return kn_round_up(channels, kn_gemm()->lanes);
}

static inline int64_t depth_taps(const kn_geometry *g) {
    return g->axes[KN_DEPTH].kernel;
}

// The room for the transformed filters of one panel and one tap along the depth: for all the input
// channels if they are kept, and otherwise for one chunk.
static inline int64_t filter_floats(const kn_sliding_plan *plan) {
    int64_t channels =
        plan->winograd.keeps_filters ? plan->geometry.in_channels : plan->winograd.chunk;
    return plane_count(side_of(plan)) * kn_odd_pitch(channels * whole_vectors(plan->unit_channels));
}

// The output transform amplifies rounding errors, and those of a running sum grow with its length.
// So in a long sum each chunk of channels starts from zero, and is added to the total at its end.
static inline bool sums_in_chunks(const kn_geometry *g) {
    return g->in_channels * depth_taps(g) > 96;
}

static inline int64_t chunk_channels(const kn_geometry *g) {
    return whole_vectors(kn_ceil_div(g->in_channels, kn_ceil_div(g->in_channels, 64)));
}

static inline bool are_few_tiles(const kn_geometry *g, int side, int64_t tiles) {
    return side == KN_WINOGRAD_FEW_SIDE && tiles <= kn_winograd_few()->most_tiles &&
           chunk_channels(g) == KN_WINOGRAD_FEW_PITCH && sums_in_chunks(g);
}

static inline const kn_winograd_transforms *transforms_of(const kn_sliding_plan *plan) {
    return &kn_winograd()->by_tile[side_of(plan) / 2 - 1];
}

static inline kn_winograd_block *state_of(const kn_sliding_work *work) {
    return (kn_winograd_block *)(work->scratch + work->plan->at.state);
}

static inline int64_t rows_per_depth_tap(const kn_sliding_work *work) {
    return work->plan->geometry.axes[KN_DEPTH].dilation * state_of(work)->slice_tiles;
}

#endif
