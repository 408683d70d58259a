// The weight gradient by Winograd's method, for any kernel, stride and dilation.
//
// One or two axes are tiled. Along those, the coarse pixels are cut into tiles of 4 and the kernel
// into blocks of 3 taps, each spaced so that a step through either is the same step through the
// fine image. Along the others, a tile is one pixel and a block one tap.
//
// Both images are transformed tile by tile, the fine one for each block, and each plane is a GEMM
// whose terms are a box's tiles. The products go back to taps after each box, so that only a chunk
// of them ever exists. A unit is a slab of one group's fine channels by a panel of its coarse ones.
// One for which the transforms were unsafe is done again by the plain GEMM.
#ifndef KN_OPS_CONV_BACKWARD_WINOGRAD_H
#define KN_OPS_CONV_BACKWARD_WINOGRAD_H

#include "kernels/winograd_gradient.h"
#include "ops/conv_backward/gradient.h"

#define KN_GRADIENT_CHUNK 16 // fine channels in a product; whole vectors

int64_t kn_gradient_tiles(const kn_gradient_form *form, const int64_t *sizes);

// A thread's planes, for boxes of up to some number of tiles. Offsets and steps count floats.
typedef struct kn_plane_layout {
    int64_t width; // of a panel
    int64_t fine_step, coarse_step, product_step;
    int64_t products_at, fine_at, floats; // the coarse planes come first
} kn_plane_layout;

kn_plane_layout kn_lay_out_planes(const kn_gradient_plan *plan, int64_t tiles);

void kn_winograd_gradient_add_box(kn_gradient_work *work);
void kn_winograd_gradient_end_part(kn_gradient_work *work);

#endif
