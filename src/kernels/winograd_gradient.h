// Winograd's transforms for the gradient of a 3x3 kernel. The fine image has the forward method's
// input transform; the coarse image and the taps have the transposes of its other two.
#ifndef KN_KERNELS_WINOGRAD_GRADIENT_H
#define KN_KERNELS_WINOGRAD_GRADIENT_H

#include "kernels/winograd.h"

#define KN_GRADIENT_TILE 4

// Channel c of patch i goes to planes[p * plane_step + i * pitch + c], in whole vectors.
typedef struct kn_tile_block {
    const kn_patch *patches;
    int64_t tiles, channels;
    int64_t plane_step, pitch;
} kn_tile_block;

// Sums of squares: of each tap's results, and of some planes that between them hold every pixel
// that could reach a tap not its own.
typedef struct kn_gradient_energy {
    float taps[KN_WINOGRAD_TAPS * KN_WINOGRAD_TAPS], products;
} kn_gradient_energy;

typedef struct kn_winograd_gradient_table {
    void (*fine)(float *planes, const float *image, const kn_tile_block *block);
    void (*coarse)(float *planes, const float *image, const kn_tile_block *block);
    // From the planes to the sums, which the block lays out as weights. Adds to `energy`.
    void (*taps)(float *sums, const float *planes, const kn_filter_block *block, bool adds,
                 kn_gradient_energy *energy);
} kn_winograd_gradient_table;

KN_DECLARE_KERNELS(kn_winograd_gradient)

#endif
