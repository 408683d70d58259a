#include "kernels/winograd_few.h"

#include "kernels/winograd_points.h"

enum {
    SIDE = KN_WINOGRAD_FEW_SIDE,
    POINTS = SIDE + 2,
    TAPS = KN_WINOGRAD_TAPS,
    TILES = 4,
    HAS_ROOM = VEC_REGISTERS >= 32 && VEC_LANES >= 16
};

KN_INLINE bool is_needed(bool are_cut, int tile, int row, int column) {
    return !are_cut ||
           ((row < POINTS - 1 || tile < 2) && (column < POINTS - 1 || tile == 1 || tile == 2));
}

// One vector of output channels, for the planes of one column. The compiler drops the parts of the
// first transform that the column does not need.
KN_INLINE void multiply_column(const kn_few_tiles *b, int column, int tiles, bool are_cut,
                               int64_t j, vec_part part) {
    vec sums[POINTS][TILES];
    FOR_UP_TO (row, POINTS, POINTS)
        FOR_UP_TO (t, tiles, TILES)
            sums[row][t] = vec_zero();
    const int64_t tap_step = b->filters.tap_step, input_step = b->input_step;
    const float *weights = b->weights + j, *inputs = b->inputs + column * POINTS * input_step;
    // Of the nine lines that lie ahead, each column fetches one or two.
    uintptr_t ahead =
        (uintptr_t)b->next + (uintptr_t)(j + column * b->next_tap_step) * sizeof(float);
    for (int64_t c = 0; c < b->filters.channels; c++) {
        vec half[TAPS], filters[POINTS];
        const float *tap = weights + c * b->filters.channel_step, *input = inputs + c;
        FOR_UP_TO (row, TAPS, TAPS) {
            vec in[TAPS], out[POINTS];
            FOR_UP_TO (i, TAPS, TAPS) {
                KN_OPAQUE(tap);
                in[i] = vec_load_part(tap, part);
                tap += row * TAPS + i < TAPS * TAPS - 1 ? tap_step : 0;
            }
            transform_filter(SIDE, TAPS, in, out);
            half[row] = out[column];
        }
        vec_prefetch_l2(ahead);
        if (column + POINTS < TAPS * TAPS)
            vec_prefetch_l2(ahead + (uintptr_t)(POINTS * b->next_tap_step) * sizeof(float));
        ahead += (uintptr_t)b->next_step * sizeof(float);
        transform_filter(SIDE, TAPS, half, filters);
        FOR_UP_TO (row, POINTS, POINTS) {
            KN_OPAQUE(input);
            FOR_UP_TO (t, tiles, TILES)
                if (is_needed(are_cut, t, row, column))
                    sums[row][t] = vec_fma(vec_splat(input[t * KN_WINOGRAD_FEW_PITCH]),
                                           filters[row], sums[row][t]);
            input += row < POINTS - 1 ? input_step : 0;
        }
    }
    FOR_UP_TO (row, POINTS, POINTS) {
        FOR_UP_TO (t, tiles, TILES) {
            float *to = b->products + (column * POINTS + row) * b->filters.plane_step +
                        t * b->filters.pitch + j;
            if (is_needed(are_cut, t, row, column))
                vec_store(to, b->adds ? sums[row][t] + vec_load(to) : sums[row][t]);
        }
    }
}

KN_INLINE void multiply_tiles(const kn_few_tiles *b, int tiles, bool are_cut) {
    for (int64_t j = 0; j < b->filters.columns; j += VEC_LANES) {
        vec_part part = vec_first((int)kn_min(b->filters.columns - j, VEC_LANES));
        FOR_UP_TO (column, POINTS, POINTS)
            multiply_column(b, column, tiles, are_cut, j, part);
    }
}

static void multiply(const kn_few_tiles *block) {
    const kn_few_tiles b = *block;
    if (!HAS_ROOM)
        return;
    if (b.are_cut)
        multiply_tiles(&b, TILES, true);
    else if (b.tiles == TILES)
        multiply_tiles(&b, TILES, false);
    else if (b.tiles == 2)
        multiply_tiles(&b, 2, false);
    else
        multiply_tiles(&b, 1, false);
}

KN_KERNELS(kn_winograd_few) = {HAS_ROOM ? TILES : 0, multiply};
