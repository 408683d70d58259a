// What the product kernels do between their tiles, a strip of rows at a time. For kernel files
// only.
#ifndef KN_KERNELS_STRIPS_H
#define KN_KERNELS_STRIPS_H

#include "kernels/product.h"
#include "simd/vec.h"

// With a b_ahead, up to so many tiles at the top of each panel fetch b.
#define KN_TILES_AHEAD_OF_B (VEC_LANES >= 16 ? 4 : 1)

// Walks through the memory that is needed next, a little with each term.
typedef struct kn_prefetcher {
    uintptr_t address, step;
} kn_prefetcher;

// Rows [row, end_row) and columns [column, end_column) of a product.
typedef struct kn_area {
    int64_t row, end_row, column, end_column;
} kn_area;

// Tiles of one shape.
typedef struct kn_tile_run {
    kn_area area;
    int last_lanes;
    kn_prefetcher ahead;
    // With a prefetch_pitch: where the next tile starts, and how far on the one after.
    uintptr_t line, line_step;
} kn_tile_run;

// Goes down each panel in turn.
typedef void kn_tile_loop(const kn_product *product, kn_tile_run *run);

typedef struct kn_strips_table {
    // Calls `loop` for each strip of `height` rows, and prefetches and activates around it.
    // Products that repeat are small, and are not cut up.
    void (*walk)(const kn_product *product, kn_tile_run *run, kn_tile_loop *loop, int height,
                 int a_bytes);
    // Applies the finish's function to results that have just been stored.
    void (*activate)(const kn_product *product, const kn_area *area);
} kn_strips_table;

KN_DECLARE_KERNELS(kn_strips)

static inline void kn_activate(const kn_product *product, kn_area area) {
    if (product->finish.function)
        kn_strips()->activate(product, &area);
}

#endif
