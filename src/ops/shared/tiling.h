// Cutting an index space into boxes of near-equal size.
#ifndef KN_OPS_SHARED_TILING_H
#define KN_OPS_SHARED_TILING_H

#include "base/common.h"
#include "kilnn/tensor.h"

typedef struct kn_box {
    int64_t start[KILNN_MAX_RANK], size[KILNN_MAX_RANK];
} kn_box;

// Earlier axes are cut first, and vary slowest from tile to tile.
typedef struct kn_tiling {
    int rank;
    struct kn_tiled_axis {
        int64_t size;
        int64_t granule;  // cuts fall on multiples of this
        int64_t granules; // in the whole axis
        int64_t parts;
    } axes[KILNN_MAX_RANK];
} kn_tiling;

// Adds an uncut axis.
void kn_tiling_add(kn_tiling *tiling, int64_t size, int64_t granule);

// Cuts, outermost axis first, until a tile has at most `limit` granules, or `least[axis]` positions
// along every axis. Null means 1.
void kn_tiling_limit(kn_tiling *tiling, int64_t limit, const int64_t *least);

// Cuts further, if the threads would otherwise get uneven shares. Each tile is `units` items of
// work, where a fraction stands for a last item that is smaller.
void kn_tiling_balance(kn_tiling *tiling, double units, int threads);

int64_t kn_tiling_count(const kn_tiling *tiling);
// Upper bounds on a tile's sizes, which hold after further cuts too. Returns their product.
int64_t kn_tiling_largest(const kn_tiling *tiling, int64_t *sizes);
void kn_tiling_box(const kn_tiling *tiling, int64_t index, kn_box *box);

#endif
