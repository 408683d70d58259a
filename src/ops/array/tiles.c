#include "ops/array/tiles.h"

#include "ops/shared/order.h"

enum {
    TILE_BYTES = 256 * 1024,
    BYTES_PER_PASS = 1024,
    BYTES_PER_CYCLE = 32
};

static void write_tiles(const kn_task_range *range, const void *context) {
    const kn_tiled_plan *plan = (const kn_tiled_plan *)range->run->plan;
    const kn_tiling *tiling = context;
    for (int64_t index = range->begin; index < range->end; index++) {
        kn_box in_order, tile;
        kn_tiling_box(tiling, index, &in_order);
        for (int i = 0; i < tiling->rank; i++) {
            tile.start[plan->axes[i]] = in_order.start[i];
            tile.size[plan->axes[i]] = in_order.size[i];
        }
        plan->write(range->run, &tile);
    }
}

static void run_tiles(const kn_run *run) {
    kn_tiling tiling = ((const kn_tiled_plan *)run->plan)->tiling;
    kn_tiling_balance(&tiling, 1, run->threads);
    kn_parallel(run, kn_tiling_count(&tiling), write_tiles, &tiling);
}

void kn_plan_tiles(kn_tiled_plan *plan, kn_tile_writer *write, const kilnn_tensor *dst,
                   const kilnn_tensor *src, int64_t passes) {
    if (kn_plan_is_empty(&plan->base))
        return;
    const int bytes = kilnn_type_bits(dst->type) / 8;
    int64_t least[KILNN_MAX_RANK];
    kn_order_axes(dst, plan->axes);
    for (int i = 0; i < dst->rank; i++) {
        int axis = plan->axes[i];
        kn_tiling_add(&plan->tiling, dst->shape[axis], 1);
        least[i] = src && kn_abs(kn_stride(src, axis)) == 1 ? 4 * KN_CACHE_LINE / bytes : 1;
    }
    kn_tiling_limit(&plan->tiling, kn_max(TILE_BYTES, passes * BYTES_PER_PASS) / bytes, least);
    plan->write = write;
    plan->element_bytes = bytes;
    plan->base.kernel = "tiles";
    plan->base.cycles = (double)kn_element_count(dst) * bytes / BYTES_PER_CYCLE;
    plan->base.run = run_tiles;
}
