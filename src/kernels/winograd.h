// The transforms of Winograd's method for 3x3 kernels. A tile of m x m outputs, for m of 2, 4 or
// 6, comes from m + 2 squared planes, each of which is a matrix product.
#ifndef KN_KERNELS_WINOGRAD_H
#define KN_KERNELS_WINOGRAD_H

#include "kernels/product.h"

#define KN_WINOGRAD_TAPS 3
#define KN_WINOGRAD_MAX_TILE 6

// A square of pixels with adjacent channels. Those in [first, end) along both axes exist: the rest
// read as zero and are not written. `origin` is the offset of pixel (0, 0).
typedef struct kn_patch {
    int64_t origin, step[2];
    int first[2], end[2];
} kn_patch;

// Channel c of plane p is at p * plane_step + c / chunk * chunk_step + c % chunk. A chunk is whole
// vectors, and so is what is written.
typedef struct kn_planes {
    int64_t plane_step, chunk, chunk_step;
} kn_planes;

// Kernel (row, column) of input channel c and output channel j is at
// weights[(3 * row + column) * tap_step + c * channel_step + j]. It goes to
// planes[p * plane_step + c * pitch + j], with j rounded up to whole vectors.
typedef struct kn_filter_block {
    int64_t channels, columns;
    int64_t tap_step, channel_step;
    int64_t plane_step, pitch;
} kn_filter_block;

typedef struct kn_winograd_transforms {
    // Returns false if the tile is unsafe: it holds a value that is not finite, or that dwarfs the
    // window of one of its first outputs[0] x outputs[1] outputs.
    bool (*input)(float *planes, const kn_planes *layout, const float *src, const kn_patch *patch,
                  int64_t channels, const int outputs[2]);
    void (*filter)(float *planes, const float *weights, const kn_filter_block *block);
    // Writes nothing, and returns false, if the weights were not finite.
    bool (*output)(float *dst, const kn_patch *patch, const float *planes, int64_t plane_step,
                   int64_t columns, const kn_finish *finish);
} kn_winograd_transforms;

typedef struct kn_winograd_table {
    kn_winograd_transforms by_tile[KN_WINOGRAD_MAX_TILE / 2]; // m / 2 - 1
} kn_winograd_table;

KN_DECLARE_KERNELS(kn_winograd)

#endif
