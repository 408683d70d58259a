// Winograd's transforms for the gradient of a block of 3x3 taps, or of 3 in a line. The fine image
// has the forward method's input transform; the coarse image and the taps have the transposes of
// its other two.
//
// Only a line's first tap needs the first point, and only its last tap the last one. A block that
// lacks those taps therefore has fewer planes.
#ifndef KN_KERNELS_WINOGRAD_GRADIENT_H
#define KN_KERNELS_WINOGRAD_GRADIENT_H

#include "kernels/table.h"

enum {
    KN_GRADIENT_TILE = 4,
    KN_GRADIENT_TAPS = 3,
    KN_GRADIENT_POINTS = KN_GRADIENT_TILE + KN_GRADIENT_TAPS - 1
};

// The pixels, points or taps that lie in both some rows and some columns. Bit i is for column i,
// and bit KN_GRADIENT_POINTS + i for row i. A line is row 0.
typedef unsigned kn_grid;

static inline bool kn_has_column(kn_grid grid, int column) {
    return grid >> column & 1;
}

static inline bool kn_has_row(kn_grid grid, int row) {
    return grid >> (KN_GRADIENT_POINTS + row) & 1;
}

// Channels are adjacent, and pixels that do not exist read as zero.
typedef struct kn_gradient_patch {
    int64_t origin;
    kn_grid exists;
} kn_gradient_patch;

// Channel c of patch i goes to planes[p * plane_step + i * pitch + c], in whole vectors. The planes
// are in the order of the points, a column at a time.
typedef struct kn_tile_block {
    const kn_gradient_patch *patches;
    int64_t tiles, channels;
    int64_t plane_step, pitch;
    int64_t steps[2]; // in the image, to the next row and column
    kn_grid points;   // other planes are not written
} kn_tile_block;

// From planes[p * plane_step + c * pitch + j] to sums[tap * tap_step + c * channel_step + j].
typedef struct kn_sums_block {
    int64_t channels, columns;
    int64_t plane_step, pitch;
    int64_t tap_step, channel_step;
    int64_t first_tap, steps[2]; // in taps
    kn_grid taps, points;
    bool adds;
    // To each tap's is added the energy of its results, less that which their rounding errors call
    // for. The results are safe if these end finite and not negative.
    float *margins;
} kn_sums_block;

typedef struct kn_gradient_transforms {
    void (*fine)(float *planes, const float *image, const kn_tile_block *block);
    void (*coarse)(float *planes, const float *image, const kn_tile_block *block);
    void (*taps)(float *sums, const float *planes, const kn_sums_block *block);
} kn_gradient_transforms;

typedef struct kn_winograd_gradient_table {
    kn_gradient_transforms line, square;
} kn_winograd_gradient_table;

KN_DECLARE_KERNELS(kn_winograd_gradient)

#endif
