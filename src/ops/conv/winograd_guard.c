// The guard of Winograd's method. Rounding errors spread over a tile in proportion to the root of
// its energy, the sum of its squares. So each window must hold its share of that energy.
#include "ops/conv/winograd.h"

#include <float.h>
#include <string.h>

// Even data gives 1/4 to 1/7 for a kernel of 3x3, and down to 1/50 for the phases of others.
#define SAFE_SHARE (1.0F / 1024)

// The energy of each pixel that a tile's windows cover.
typedef struct energy_map {
    int64_t rows, columns;
    float values[KN_MOST_TILE_PIXELS];
} energy_map;

static void measure_pixels(energy_map *map, const kn_sliding_work *work, const kn_box *tile,
                           int64_t source) {
    int first[2] = {0, 0}, end[2];
    int64_t spans[2], steps[2];
    for (int i = 0, a = KN_HEIGHT; i < 2; i++, a++) {
        const kn_axis *axis = &shape_of(work)->axes[a].dense;
        const int64_t start = tile->start[a] * axis->stride - axis->before;
        spans[i] = (tile->size[a] - 1) * axis->stride + axis->kernel;
        steps[i] = axis->dilation * work->source.strides[a];
        end[i] = (int)spans[i];
        clip_to_source(work, a, start, axis->dilation, &first[i], &end[i]);
        source += start * work->source.strides[a] + first[i] * steps[i];
    }
    map->rows = spans[0];
    map->columns = spans[1];
    memset(map->values, 0, (size_t)(map->rows * map->columns) * sizeof(float));
    for (int row = first[0]; row < end[0] && first[1] < end[1]; row++, source += steps[0])
        kn_winograd()->energies(&map->values[row * map->columns + first[1]],
                                work->source.data + source, steps[1], end[1] - first[1],
                                work->plan->geometry.in_channels);
}

// A later phase never has more outputs than an earlier one, so it adds nothing if its taps are the
// same. Returns the phase after those.
static int64_t next_distinct(const kn_winograd_axis *x, int64_t phase, kn_tap_range taps) {
    while (++phase < x->phases) {
        const kn_tap_range next = kn_phase_taps(x, phase);
        if (next.first != taps.first || next.end != taps.end)
            break;
    }
    return phase;
}

static bool row_has(float least, const float *columns, const kn_sliding_work *work,
                    const kn_box *tile) {
    const kn_winograd_axis *x = &shape_of(work)->axes[KN_WIDTH];
    for (int64_t phase = 0; phase < x->phases;) {
        const kn_tap_range taps = kn_phase_taps(x, phase);
        for (int64_t i = tile_outputs(work, tile, KN_WIDTH, phase) - 1; i >= 0; i--) {
            float window = 0;
            for (int64_t tap = taps.first; tap < taps.end && window < least; tap++)
                window += columns[i * x->dense.stride + tap];
            if (window < least)
                return false;
        }
        phase = next_distinct(x, phase, taps);
    }
    return true;
}

static bool every_window_has(float least, const energy_map *map, const kn_sliding_work *work,
                             const kn_box *tile) {
    const kn_winograd_axis *x = &shape_of(work)->axes[KN_HEIGHT];
    for (int64_t phase = 0; phase < x->phases;) {
        const kn_tap_range taps = kn_phase_taps(x, phase);
        for (int64_t i = tile_outputs(work, tile, KN_HEIGHT, phase) - 1; i >= 0; i--) {
            float columns[KN_MOST_TILE_PIXELS];
            const float *row = &map->values[(i * x->dense.stride + taps.first) * map->columns];
            memcpy(columns, row, (size_t)map->columns * sizeof(float));
            for (int64_t tap = 1; tap < taps.end - taps.first; tap++)
                for (int64_t j = 0; j < map->columns; j++)
                    columns[j] += row[tap * map->columns + j];
            if (!row_has(least, columns, work, tile))
                return false;
        }
        phase = next_distinct(x, phase, taps);
    }
    return true;
}

static bool every_pixel_has(float least, const energy_map *map) {
    int weak = 0;
    for (int64_t i = 0; i < map->rows * map->columns; i++)
        weak += map->values[i] < least;
    return !weak;
}

bool kn_winograd_is_safe(const kn_sliding_work *work, const kn_box *tile, int64_t source,
                         kn_energy energy) {
    if (!(energy.total <= FLT_MAX))
        return false;
    const float least = energy.total * SAFE_SHARE;
    if (energy.least_window >= least)
        return true;
    energy_map map;
    measure_pixels(&map, work, tile, source);
    return every_pixel_has(least, &map) || every_window_has(least, &map, work, tile);
}
