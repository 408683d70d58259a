// Writing an output tile by tile. Operations that fill their output in several passes, such as one
// for each input, then make all of them while the tile is in cache.
#ifndef KN_OPS_ARRAY_TILES_H
#define KN_OPS_ARRAY_TILES_H

#include "ops/shared/copy.h"
#include "ops/shared/tiling.h"

typedef void kn_tile_writer(const kn_run *run, const kn_box *tile);

// The start of such an operation's plan.
typedef struct kn_tiled_plan {
    kilnn_plan base;
    kn_tile_writer *write;
    int element_bytes;
    int axes[KILNN_MAX_RANK]; // dst's, in the tiling's order, which is that of memory
    kn_tiling tiling;
} kn_tiled_plan;

// Completes a plan, if dst is not empty. Tiles keep whole cache lines of `src`, which is optional
// and has dst's axes. They are larger when there are many `passes`, since each has a cost.
void kn_plan_tiles(kn_tiled_plan *plan, kn_tile_writer *write, const kilnn_tensor *dst,
                   const kilnn_tensor *src, int64_t passes);

// Adds one axis of a tile to a nest whose operands are dst and src.
static inline void kn_nest_add_range(kn_nest *nest, int64_t size, int64_t dst_start,
                                     int64_t dst_stride, int64_t src_start, int64_t src_stride) {
    nest->offset[0] += dst_start * dst_stride;
    nest->offset[1] += src_start * src_stride;
    kn_nest_add(nest, (kn_loop){size, {dst_stride, src_stride}});
}

#endif
