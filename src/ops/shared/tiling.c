#include "ops/shared/tiling.h"

#include <math.h>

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

// The share of all the work that comes before an item.
static double work_before(const kn_tiling *tiling, double units, int64_t item) {
    const int64_t items_per_tile = (int64_t)ceil(units);
    kn_box box;
    kn_tiling_box(tiling, item / items_per_tile, &box);
    double before = (double)(item % items_per_tile) / units;
    for (int i = tiling->rank - 1; i >= 0; i--)
        before =
            ((double)box.start[i] + before * (double)box.size[i]) / (double)tiling->axes[i].size;
    return before;
}

// The busiest thread's work, over an even share.
static double imbalance(const kn_tiling *tiling, double units, int threads) {
    const int64_t items = kn_tiling_count(tiling) * (int64_t)ceil(units);
    double most = 0, begin = 0;
    for (int i = 1; i <= threads; i++) {
        double end = i < threads ? work_before(tiling, units, kn_split(items, threads, i)) : 1;
        most = end - begin > most ? end - begin : most;
        begin = end;
    }
    return most * threads;
}

// Cuts until the number of tiles is a multiple of `wanted`, or as near as the axes allow.
static void cut_into_multiple(kn_tiling *tiling, int64_t wanted) {
    for (int i = 0; i < tiling->rank && kn_tiling_count(tiling) % wanted != 0; i++) {
        struct kn_tiled_axis *axis = &tiling->axes[i];
        int64_t others = kn_tiling_count(tiling) / axis->parts;
        if (others > 32 * wanted)
            return;
        axis->parts =
            kn_min(kn_round_up(axis->parts, wanted / kn_gcd(wanted, others)), axis->granules);
    }
}

void kn_tiling_balance(kn_tiling *tiling, double units, int threads) {
    // Smaller tiles cost a little, so they must gain more than this.
    const double tolerance = 1.025;
    double least = threads > 1 ? imbalance(tiling, units, threads) : 1;
    const kn_tiling *best = tiling;
    kn_tiling finer[2];
    const int64_t multiples[] = {threads / kn_gcd(threads, (int64_t)ceil(units)), threads};
    for (int i = 0; i < 2 && least > tolerance; i++) {
        finer[i] = *tiling;
        cut_into_multiple(&finer[i], multiples[i]);
        double result = imbalance(&finer[i], units, threads);
        if (result * tolerance < least) {
            least = result;
            best = &finer[i];
        }
    }
    if (best != tiling)
        *tiling = *best;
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

// With billions of parts kn_split would overflow, so there the longer ones simply come first.
static int64_t part_start(const struct kn_tiled_axis *axis, int64_t part) {
    const int64_t total = axis->granules, parts = axis->parts;
    return axis->granule * (parts <= INT32_MAX
                                ? kn_split(total, parts, part)
                                : total / parts * part + kn_min(part, total % parts));
}

void kn_tiling_box(const kn_tiling *tiling, int64_t index, kn_box *box) {
    for (int i = tiling->rank - 1; i >= 0; i--) {
        const struct kn_tiled_axis *axis = &tiling->axes[i];
        int64_t start = 0, end = axis->size;
        if (axis->parts > 1) {
            int64_t part = index % axis->parts;
            index /= axis->parts;
            start = part_start(axis, part);
            end = kn_min(end, part_start(axis, part + 1));
        }
        box->start[i] = start;
        box->size[i] = end - start;
    }
}
