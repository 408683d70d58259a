#include "kernels/winograd_gradient.h"

#include "kernels/winograd_points.h"

enum {
    SIDE = KN_GRADIENT_TILE,
    POINTS = SIDE + 2,
    TAPS = KN_WINOGRAD_TAPS
};

// The transpose of the output transform: the pixels' polynomial at each point. The division by P'
// is left to gather_taps, where there is less to divide.
KN_INLINE void spread_pixels(const vec *in, vec *out) {
    out[0] = in[0];
    out[SIDE + 1] = in[SIDE - 1];
    FOR_EACH (pair, SIDE / 2) {
        double a = pair_point(SIDE, pair);
        vec even = add_scaled(in[0], in[2], a * a), odd = add_scaled(in[1], in[3], a * a);
        out[2 * pair + 1] = add_scaled(even, odd, a);
        out[2 * pair + 2] = add_scaled(even, odd, -a);
    }
}

// The transpose of the filter transform.
KN_INLINE void gather_taps(const vec *in, vec *out) {
    out[0] = in[0] * vec_splat((float)(1 / derivative(SIDE, NO_PAIR)));
    out[2] = in[SIDE + 1];
    FOR_EACH (pair, SIDE / 2) {
        double a = pair_point(SIDE, pair), scale = 1 / derivative(SIDE, pair);
        vec sum = in[2 * pair + 1] + in[2 * pair + 2], gap = in[2 * pair + 1] - in[2 * pair + 2];
        out[0] = add_scaled(out[0], sum, scale);
        out[1] = pair ? add_scaled(out[1], gap, scale * a) : gap * vec_splat((float)(scale * a));
        out[2] = add_scaled(out[2], sum, scale * a * a);
    }
}

KN_INLINE void transform_line(int pixels, const vec *in, vec *out) {
    if (pixels == SIDE)
        spread_pixels(in, out);
    else
        transform_input(SIDE, in, out);
}

KN_INLINE bool exists(const kn_patch *patch, int row, int column) {
    return row >= patch->first[0] && row < patch->end[0] && column >= patch->first[1] &&
           column < patch->end[1];
}

KN_INLINE void transform_vector(int pixels, bool is_whole, float *planes, int64_t plane_step,
                                const float *image, const kn_patch *patch, vec_part part) {
    vec half[POINTS][POINTS];
    FOR_EACH (row, pixels) {
        vec in[POINTS];
        FOR_EACH (column, pixels) {
            int64_t at = patch->origin + row * patch->step[0] + column * patch->step[1];
            in[column] = vec_zero();
            if (is_whole || exists(patch, row, column))
                in[column] = vec_load_if(!is_whole, image + at, part);
        }
        transform_line(pixels, in, half[row]);
    }
    FOR_EACH (column, POINTS) {
        vec in[POINTS], out[POINTS];
        FOR_EACH (row, pixels)
            in[row] = half[row][column];
        transform_line(pixels, in, out);
        FOR_EACH (row, POINTS) {
            vec_store(planes, out[row]);
            planes += plane_step;
        }
    }
}

KN_INLINE void transform_tiles(int pixels, float *planes, const float *image, kn_tile_block b) {
    for (int64_t tile = 0; tile < b.tiles; tile++, planes += b.pitch) {
        const kn_patch patch = b.patches[tile];
        const bool is_inside = exists(&patch, 0, 0) && exists(&patch, pixels - 1, pixels - 1);
        for (int64_t c = 0; c < b.channels; c += VEC_LANES) {
            int lanes = (int)kn_min(b.channels - c, VEC_LANES);
            if (is_inside && lanes == VEC_LANES)
                transform_vector(pixels, true, planes + c, b.plane_step, image + c, &patch,
                                 vec_first(0));
            else
                transform_vector(pixels, false, planes + c, b.plane_step, image + c, &patch,
                                 vec_first(lanes));
        }
    }
}

static void fine(float *planes, const float *image, const kn_tile_block *block) {
    transform_tiles(POINTS, planes, image, *block);
}

static void coarse(float *planes, const float *image, const kn_tile_block *block) {
    transform_tiles(SIDE, planes, image, *block);
}

// A patch's inner pixels all reach point 1, and those at its ends the first and the last point.
// Its corners each reach one tap alone, which is their own.
KN_INLINE bool is_probe(int row, int column) {
    return (row == 1 && (column <= 1 || column == POINTS - 1)) ||
           (column == 1 && (row == 0 || row == POINTS - 1));
}

typedef struct energy_vectors {
    vec taps[TAPS][TAPS], products;
} energy_vectors;

KN_INLINE void taps_vector(float *sums, int64_t tap_step, const float *planes, int64_t plane_step,
                           bool adds, bool partial, vec_part part, energy_vectors *energy) {
    vec half[POINTS][TAPS], probes = vec_zero();
    FOR_EACH (column, POINTS) {
        vec in[POINTS];
        FOR_EACH (row, POINTS) {
            in[row] = vec_load(planes);
            planes += plane_step;
            if (is_probe(row, column))
                probes = vec_fma(in[row], in[row], probes);
        }
        gather_taps(in, half[column]);
    }
    energy->products += probes;
    FOR_EACH (row, TAPS) {
        vec in[POINTS], out[TAPS];
        FOR_EACH (column, POINTS)
            in[column] = half[column][row];
        gather_taps(in, out);
        FOR_EACH (column, TAPS) {
            vec value = out[column];
            energy->taps[row][column] = vec_fma(value, value, energy->taps[row][column]);
            vec_store_if(partial, sums, adds ? value + vec_load_if(partial, sums, part) : value,
                         part);
            sums += tap_step;
        }
    }
}

static void taps(float *sums, const float *planes, const kn_filter_block *block, bool adds,
                 kn_gradient_energy *energy) {
    const kn_filter_block b = *block;
    energy_vectors e = {0};
    for (int64_t c = 0; c < b.channels; c++) {
        for (int64_t j = 0; j < b.columns; j += VEC_LANES) {
            int lanes = (int)kn_min(b.columns - j, VEC_LANES);
            float *to = sums + c * b.channel_step + j;
            const float *from = planes + c * b.pitch + j;
            if (VEC_PARTS_ARE_FREE || lanes < VEC_LANES)
                taps_vector(to, b.tap_step, from, b.plane_step, adds, true, vec_first(lanes), &e);
            else
                taps_vector(to, b.tap_step, from, b.plane_step, adds, false, vec_first(0), &e);
        }
    }
    FOR_EACH (tap, TAPS * TAPS)
        energy->taps[tap] += vec_sum(e.taps[tap / TAPS][tap % TAPS]);
    energy->products += vec_sum(e.products);
}

KN_KERNELS(kn_winograd_gradient) = {fine, coarse, taps};
