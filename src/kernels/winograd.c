#include "kernels/winograd.h"

#include "kernels/winograd_points.h"

#include <float.h>

// Rounding errors spread over a tile in proportion to the root of its energy, the sum of its
// squares. A tile is safe if each window holds at least this share of that energy; even data gives
// 1/4 to 1/7.
#define SAFE_SHARE (1.0F / 1024)

// A patch, with a bit for each pixel that exists.
typedef struct pixels {
    int64_t origin, row_step, column_step;
    uint64_t existing;
} pixels;

KN_INLINE uint64_t pixels_within(const int first[2], const int end[2]) {
    static const uint64_t rows[] = {
        0,           0x1,           0x101,           0x10101,          0x1010101,
        0x101010101, 0x10101010101, 0x1010101010101, 0x101010101010101};
    return (rows[end[0]] & ~rows[first[0]]) * (((1U << end[1]) - 1) >> first[1] << first[1]);
}

KN_INLINE pixels pixels_of(const kn_patch *patch) {
    return (pixels){patch->origin, patch->step[0], patch->step[1],
                    pixels_within(patch->first, patch->end)};
}

KN_INLINE bool is_square(pixels p, int side) {
    return p.existing == pixels_within((int[]){0, 0}, (int[]){side, side});
}

KN_INLINE bool exists(pixels p, int row, int column) {
    return p.existing >> (row * MAX_POINTS + column) & 1;
}

KN_INLINE int64_t pixel_offset(const kn_patch *patch, int row, int column) {
    return patch->origin + row * patch->step[0] + column * patch->step[1];
}

static float pixel_energy(const float *pixel, int64_t channels) {
    vec sum = vec_zero();
    for (int64_t c = 0; c < channels; c += VEC_LANES) {
        vec value = vec_load_strided(pixel + c, 1, (int)kn_min(channels - c, VEC_LANES));
        sum = vec_fma(value, value, sum);
    }
    return vec_sum(sum);
}

static bool every_window_has(float least, const float *src, const kn_patch *patch, int64_t channels,
                             const int outputs[2]) {
    float energy[MAX_POINTS][MAX_POINTS] = {{0}};
    for (int row = patch->first[0]; row < patch->end[0]; row++)
        for (int column = patch->first[1]; column < patch->end[1]; column++)
            energy[row][column] = pixel_energy(src + pixel_offset(patch, row, column), channels);
    for (int row = 0; row < outputs[0]; row++) {
        for (int column = 0; column < outputs[1]; column++) {
            float window = 0;
            for (int i = 0; i < KN_WINOGRAD_TAPS; i++)
                for (int j = 0; j < KN_WINOGRAD_TAPS; j++)
                    window += energy[row + i][column + j];
            if (window < least)
                return false;
        }
    }
    return true;
}

// The first three windows along an axis hold pixel 2, and the rest hold pixel m - 1. So four probe
// pixels bound every window from below, which settles almost every tile.
typedef struct energies {
    vec probes[2][2], others[2];
} energies;

KN_INLINE int probe_at(int m, int i) {
    return i == 2 ? 0 : i == m - 1 ? 1 : -1;
}

KN_INLINE void input_vector(int m, bool is_whole, float *planes, int64_t plane_step,
                            const float *src, pixels p, vec_part part, energies *e) {
    vec half[MAX_POINTS][MAX_POINTS];
    KN_OPAQUE(p.existing);
    FOR_EACH (row, m + 2) {
        vec in[MAX_POINTS];
        KN_OPAQUE(p.origin);
        int64_t at = p.origin;
        p.origin += p.row_step;
        FOR_EACH (column, m + 2) {
            in[column] = vec_zero();
            if (is_whole || exists(p, row, column))
                in[column] = vec_held(vec_load_if(!is_whole, src + at, part));
            at += p.column_step;
            KN_OPAQUE(at);
            int y = probe_at(m, row), x = probe_at(m, column);
            vec *energy = y >= 0 && x >= 0 ? &e->probes[y][x] : &e->others[column % 2];
            *energy = vec_fma(in[column], in[column], *energy);
        }
        transform_input(m, in, half[row]);
    }
    FOR_EACH (column, m + 2) {
        vec in[MAX_POINTS], out[MAX_POINTS];
        FOR_EACH (row, m + 2)
            in[row] = half[row][column];
        transform_input(m, in, out);
        FOR_EACH (row, m + 2) {
            vec_store(planes, out[row]);
            planes += plane_step;
            KN_OPAQUE(planes);
        }
    }
}

KN_INLINE bool input(int m, float *planes, const kn_planes *layout, const float *src,
                     const kn_patch *given, int64_t channels, const int outputs[2]) {
    const pixels patch = pixels_of(given);
    const bool is_inside = is_square(patch, m + 2);
    energies e = {{{vec_zero(), vec_zero()}, {vec_zero(), vec_zero()}}, {vec_zero(), vec_zero()}};
    for (int64_t c = 0, in_chunk = 0, chunk_at = 0; c < channels; c += VEC_LANES) {
        int lanes = (int)kn_min(channels - c, VEC_LANES);
        float *out = planes + chunk_at + in_chunk;
        if (is_inside && lanes == VEC_LANES)
            input_vector(m, true, out, layout->plane_step, src + c, patch, vec_first(0), &e);
        else
            input_vector(m, false, out, layout->plane_step, src + c, patch, vec_first(lanes), &e);
        in_chunk += VEC_LANES;
        if (in_chunk == layout->chunk) {
            in_chunk = 0;
            chunk_at += layout->chunk_step;
        }
    }
    float total = vec_sum(e.others[0] + e.others[1]), weakest = FLT_MAX;
    FOR_EACH (y, 2) {
        FOR_EACH (x, 2) {
            float probe = vec_sum(e.probes[y][x]);
            total += probe;
            if (outputs[0] > y * KN_WINOGRAD_TAPS && outputs[1] > x * KN_WINOGRAD_TAPS)
                weakest = probe < weakest ? probe : weakest;
        }
    }
    float least = total * SAFE_SHARE;
    return total <= FLT_MAX &&
           (weakest >= least || every_window_has(least, src, given, channels, outputs));
}

KN_INLINE void filter_vector(int m, float *planes, int64_t plane_step, const float *weights,
                             int64_t tap_step, bool partial, vec_part part) {
    vec half[KN_WINOGRAD_TAPS][MAX_POINTS];
    FOR_EACH (row, KN_WINOGRAD_TAPS) {
        vec in[KN_WINOGRAD_TAPS];
        FOR_EACH (column, KN_WINOGRAD_TAPS)
            in[column] =
                vec_load_if(partial, weights + (row * KN_WINOGRAD_TAPS + column) * tap_step, part);
        transform_filter(m, in, half[row]);
    }
    FOR_EACH (column, m + 2) {
        vec in[] = {half[0][column], half[1][column], half[2][column]}, out[MAX_POINTS];
        transform_filter(m, in, out);
        FOR_EACH (row, m + 2) {
            vec_store(planes, out[row]);
            planes += plane_step;
            KN_OPAQUE(planes);
        }
    }
}

KN_INLINE void filter(int m, float *planes, const float *weights, const kn_filter_block *block) {
    const kn_filter_block b = *block;
    for (int64_t c = 0; c < b.channels; c++) {
        for (int64_t j = 0; j < b.columns; j += VEC_LANES) {
            int lanes = (int)kn_min(b.columns - j, VEC_LANES);
            float *to = planes + c * b.pitch + j;
            const float *from = weights + c * b.channel_step + j;
            if (VEC_PARTS_ARE_FREE || lanes < VEC_LANES)
                filter_vector(m, to, b.plane_step, from, b.tap_step, true, vec_first(lanes));
            else
                filter_vector(m, to, b.plane_step, from, b.tap_step, false, vec_first(lanes));
        }
    }
}

KN_INLINE void output_vector(int m, bool is_whole, float *dst, pixels p, const float *planes,
                             int64_t plane_step, int64_t j, vec_part part,
                             const kn_finish *finish) {
    vec half[MAX_POINTS][KN_WINOGRAD_MAX_TILE];
    planes += j;
    p.origin += j;
    KN_OPAQUE(p.existing);
    FOR_EACH (column, m + 2) {
        vec in[MAX_POINTS];
        FOR_EACH (row, m + 2) {
            in[row] = vec_held(vec_load(planes));
            planes += plane_step;
            KN_OPAQUE(planes);
        }
        transform_output(m, in, half[column]);
    }
    vec bias = finish->bias ? vec_load_if(!is_whole, finish->bias + j, part) : vec_zero();
    FOR_EACH (row, m) {
        vec in[MAX_POINTS], out[KN_WINOGRAD_MAX_TILE];
        FOR_EACH (column, m + 2)
            in[column] = half[column][row];
        transform_output(m, in, out);
        KN_OPAQUE(p.origin);
        int64_t at = p.origin;
        p.origin += p.row_step;
        FOR_EACH (column, m) {
            if (is_whole || exists(p, row, column)) {
                vec value = out[column] + bias;
                if (finish->addend)
                    value += vec_load_if(!is_whole, finish->addend + at, part);
                value = vec_clamp(value, vec_splat(finish->low), vec_splat(finish->high));
                vec_store_if(!is_whole, dst + at, value, part);
            }
            at += p.column_step;
            KN_OPAQUE(at);
        }
    }
}

// Every weight goes into the plane of the first pair's points.
static bool weights_were_finite(int m, const float *planes, int64_t plane_step, int64_t columns) {
    const float *plane = planes + (m + 3) * plane_step;
    vec zero = vec_zero();
    for (int64_t j = 0; j < columns; j += VEC_LANES)
        zero = vec_fma(vec_load(plane + j), vec_zero(), zero);
    return vec_sum(zero) == 0;
}

KN_INLINE bool output(int m, float *dst, const kn_patch *given, const float *planes,
                      int64_t plane_step, int64_t columns, const kn_finish *given_finish) {
    if (!weights_were_finite(m, planes, plane_step, columns))
        return false;
    const pixels patch = pixels_of(given);
    const kn_finish finish = *given_finish;
    const bool is_inside = is_square(patch, m);
    for (int64_t j = 0; j < columns; j += VEC_LANES) {
        int lanes = (int)kn_min(columns - j, VEC_LANES);
        if (is_inside && lanes == VEC_LANES)
            output_vector(m, true, dst, patch, planes, plane_step, j, vec_first(0), &finish);
        else
            output_vector(m, false, dst, patch, planes, plane_step, j, vec_first(lanes), &finish);
    }
    return true;
}

#define DEFINE_TILE(m)                                                                          \
    static bool input_##m(float *planes, const kn_planes *layout, const float *src,             \
                          const kn_patch *patch, int64_t channels, const int outputs[2]) {      \
        return input(m, planes, layout, src, patch, channels, outputs);                         \
    }                                                                                           \
    static void filter_##m(float *planes, const float *weights, const kn_filter_block *block) { \
        filter(m, planes, weights, block);                                                      \
    }                                                                                           \
    static bool output_##m(float *dst, const kn_patch *patch, const float *planes,              \
                           int64_t plane_step, int64_t columns, const kn_finish *finish) {      \
        return output(m, dst, patch, planes, plane_step, columns, finish);                      \
    }

DEFINE_TILE(2)
DEFINE_TILE(4)
DEFINE_TILE(6)

KN_KERNELS(kn_winograd) = {{
    {input_2, filter_2, output_2},
    {input_4, filter_4, output_4},
    {input_6, filter_6, output_6},
}};
