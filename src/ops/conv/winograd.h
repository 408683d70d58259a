// Winograd's method, on the pieces and phases that winograd_axes.h describes.
//
// The transform is over the height, the width or both. The pieces, and the taps along the depth,
// are further terms of each plane's product. A dilated kernel is a dense one on every dilation-th
// pixel.
//
// Packed weights are those of the direct method, and are transformed as they are needed. That costs
// a few percent, but reads a quarter as much memory as stored transforms would, and it lets the
// direct method redo any tile for which the transform is unsafe.
#ifndef KN_OPS_CONV_WINOGRAD_H
#define KN_OPS_CONV_WINOGRAD_H

#include "kernels/gemm.h"
#include "kernels/winograd_few.h"
#include "ops/conv/methods.h"

// A slice is one image at one depth. A block's input has more slices than its output when the
// kernel has depth.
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
    int64_t start[KN_PLACE_AXES], size[KN_PLACE_AXES]; // in outputs of the dense axes
    int64_t uncut[2], cut[2];                          // tiles along the height and width
    int64_t kind_start[KN_TILE_KINDS + 1];             // among the output's tiles
    int64_t tiles, source_tiles;
    int64_t depth_rows; // the source's tiles from one tap along the depth to the next
    kn_planes inputs;
    int64_t copy_step, product_step;
    kn_slots pieces[2][KN_MOST_PIECES]; // along the height and width
} kn_winograd_block;

// One piece of one phase's kernel.
typedef struct kn_winograd_part {
    int64_t inputs; // the offset of its transformed inputs
    kn_filter_taps taps;
} kn_winograd_part;

// Lays out the planes for a box of outputs with these sizes.
void kn_winograd_measure(kn_winograd_block *block, const kn_sliding_plan *plan,
                         const int64_t *sizes);

// Multiplies the block's transformed inputs by one panel's filters, for one phase on each axis.
// `index` counts the phases.
void kn_winograd_multiply(const kn_sliding_work *work, const kn_panel *panel, int64_t unit,
                          const int64_t *phase, int64_t index);

// Whether no value in a tile's source is so large as to spoil an output whose window lacks it.
// `source` has the source's offset at the tile's depth, and `tile` is in the dense axes.
bool kn_winograd_is_safe(const kn_sliding_work *work, const kn_box *tile, int64_t source,
                         kn_energy energy);

extern const kn_sliding_method kn_winograd_method;

enum {
    KN_MOST_TILE_PIXELS = 1024 // that the windows of a tile cover
};

static inline int64_t whole_vectors(int64_t channels) {
    return kn_round_up(channels, kn_gemm()->lanes);
}

static inline bool is_square(const kn_winograd_shape *shape) {
    return shape->axes[KN_HEIGHT].points == shape->axes[KN_WIDTH].points;
}

// The room for one plane of a panel's transformed filters: for all the terms of a phase if they are
// kept, and otherwise for one chunk.
static inline int64_t filter_plane_floats(const kn_sliding_plan *plan, int64_t columns) {
    const struct kn_winograd_blocks *b = &plan->winograd;
    const int64_t terms =
        b->keeps_filters ? plan->geometry.in_channels * b->shape.pieces : b->chunk;
    return kn_odd_pitch(terms * whole_vectors(columns));
}

// The output transform amplifies rounding errors, and those of a running sum grow with its length.
// So in a long sum each chunk of channels starts from zero, and is added to the total at its end.
// Along one axis, the amplification is only the root of that along two.
static inline bool sums_in_chunks(const kn_geometry *g, const kn_winograd_shape *shape) {
    return g->in_channels * shape->pieces > (is_square(shape) ? 96 : 384);
}

static inline int64_t chunk_channels(const kn_geometry *g, const kn_winograd_shape *shape) {
    const int64_t chunks = kn_ceil_div(g->in_channels, is_square(shape) ? 64 : 192);
    return whole_vectors(kn_ceil_div(g->in_channels, chunks));
}

// One dense kernel of 3x3, with any depth.
static inline bool is_3x3(const kn_geometry *g) {
    const kn_axis *height = &g->axes[KN_HEIGHT], *width = &g->axes[KN_WIDTH];
    return !g->transposed && height->kernel == KN_WINOGRAD_TAPS && height->stride == 1 &&
           width->kernel == KN_WINOGRAD_TAPS && width->stride == 1;
}

static inline bool are_few_tiles(const kn_geometry *g, const kn_winograd_shape *shape,
                                 int64_t tiles) {
    return tiles <= kn_winograd_few()->most_tiles && tiles != 3 && is_3x3(g) &&
           shape->axes[KN_WIDTH].points == KN_WINOGRAD_FEW_SIDE + 2 &&
           chunk_channels(g, shape) == KN_WINOGRAD_FEW_PITCH && sums_in_chunks(g, shape);
}

static inline kn_winograd_block *state_of(const kn_sliding_work *work) {
    return (kn_winograd_block *)(work->scratch + work->plan->at.state);
}

static inline const kn_winograd_shape *shape_of(const kn_sliding_work *work) {
    return &work->plan->winograd.shape;
}

// Of the pixels start + i * step for i in [from, to), those that the work's source has.
static inline void clip_to_source(const kn_sliding_work *work, int axis, int64_t start,
                                  int64_t step, int *from, int *to) {
    int64_t first = work->input_box.start[axis] - start, end = first + work->input_box.size[axis];
    if (first <= 0 && end >= *to * step)
        return;
    first = kn_clamp(kn_ceil_div(first, step), *from, *to);
    *to = (int)kn_clamp(kn_ceil_div(end, step), first, *to);
    *from = (int)first;
}

// The outputs of a tile of the dense axes that are in one phase.
static inline int64_t tile_outputs(const kn_sliding_work *work, const kn_box *tile, int axis,
                                   int64_t phase) {
    const kn_winograd_axis *x = &shape_of(work)->axes[axis];
    if (x->phases == 1)
        return tile->size[axis];
    const int64_t left = work->plan->geometry.axes[axis].output - tile->start[axis] * x->phases;
    return kn_min(tile->size[axis], kn_outputs_in_phase(x, left, phase));
}

#endif
