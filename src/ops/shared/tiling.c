#include "ops/shared/tiling.h"

void kn_tiling_add(kn_tiling *tiling, int64_t size, int64_t granule) {
    tiling->axes[tiling->rank++] =
        (struct kn_tiled_axis){size, granule, kn_ceil_div(size, granule), 1};
}

static int64_t granules_per_tile(const struct kn_tiled_axis *axis) {
    return axis->parts == 1 ? axis->granules : kn_ceil_div(axis->granules, axis->parts);
}

void kn_tiling_limit(kn_tiling *tiling, int64_t limit, const int64_t *least) {
    int64_t volume = 1;
    for (int i = 0; i < tiling->rank; i++)
        volume *= granules_per_tile(&tiling->axes[i]);
    for (int i = 0; i < tiling->rank && volume > limit; i++) {
        struct kn_tiled_axis *axis = &tiling->axes[i];
        int64_t others = volume / granules_per_tile(axis);
        int64_t wanted = kn_max(limit / others, least ? kn_ceil_div(least[i], axis->granule) : 1);
        axis->parts = kn_max(axis->parts, kn_ceil_div(axis->granules, kn_max(wanted, 1)));
        volume = others * granules_per_tile(axis);
    }
}

// The busiest thread has at most 1/16 more than its share.
static bool is_balanced(int64_t items, int threads) {
    return (kn_round_up(items, threads) - items) * 16 <= items;
}

void kn_tiling_balance(kn_tiling *tiling, int64_t units, int threads) {
    for (int i = 0; i < tiling->rank && threads > 1; i++) {
        struct kn_tiled_axis *axis = &tiling->axes[i];
        for (; axis->parts < axis->granules; axis->parts++)
            if (is_balanced(kn_tiling_count(tiling) * units, threads))
                return;
    }
}

int64_t kn_tiling_count(const kn_tiling *tiling) {
    int64_t count = 1;
    for (int i = 0; i < tiling->rank; i++)
        count *= tiling->axes[i].parts;
    return count;
}

int64_t kn_tiling_largest(const kn_tiling *tiling, int64_t *sizes) {
    int64_t volume = 1;
    for (int i = 0; i < tiling->rank; i++) {
        const struct kn_tiled_axis *axis = &tiling->axes[i];
        sizes[i] = kn_min(granules_per_tile(axis) * axis->granule, axis->size);
        volume *= sizes[i];
    }
    return volume;
}

void kn_tiling_box(const kn_tiling *tiling, int64_t index, kn_box *box) {
    for (int i = tiling->rank - 1; i >= 0; i--) {
        const struct kn_tiled_axis *axis = &tiling->axes[i];
        int64_t start = 0, end = axis->size;
        if (axis->parts > 1) {
            int64_t part = index % axis->parts;
            index /= axis->parts;
            start = kn_split(axis->granules, axis->parts, part) * axis->granule;
            end = kn_min(end, kn_split(axis->granules, axis->parts, part + 1) * axis->granule);
        }
        box->start[i] = start;
        box->size[i] = end - start;
    }
}
