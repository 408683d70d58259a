#include "kernels/winograd.h"

#include "kernels/winograd_points.h"
#include "simd/level.h"

#include <float.h>

// All of it is constant where a body is inlined.
typedef struct form {
    int points, taps;
    bool is_square; // or else one row
} form;

KN_INLINE int rows_of(form f, int columns) {
    return f.is_square ? columns : 1;
}

KN_INLINE int side_of(form f) {
    return f.points - f.taps + 1;
}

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

KN_INLINE bool is_complete(form f, pixels p, int side) {
    return p.existing == pixels_within((int[]){0, 0}, (int[]){rows_of(f, side), side});
}

KN_INLINE bool exists(pixels p, int row, int column) {
    return p.existing >> (row * MAX_POINTS + column) & 1;
}

static void energies(float *sums, const float *src, int64_t step, int64_t count, int64_t channels) {
    const int64_t whole = channels / VEC_LANES * VEC_LANES;
    const vec_part rest = vec_first((int)(channels - whole));
    for (int64_t i = 0; i < count; i++, src += step) {
        vec sum = vec_load_part(src + whole, rest);
        sum *= sum;
        for (int64_t c = 0; c < whole; c += VEC_LANES)
            sum = vec_fma(vec_load(src + c), vec_load(src + c), sum);
        sums[i] = vec_sum(sum);
    }
}

// The first three windows along an axis hold pixel 2, and the rest hold the third from the end. So
// four probe pixels bound every window from below.
typedef struct probes {
    vec at[2][2], others[2];
} probes;

KN_INLINE int probe_at(form f, int i) {
    return i == 2 ? 0 : i == f.points - 3 ? 1 : -1;
}

// Stores one column of planes, and moves on to the next.
KN_INLINE void store_column(form f, bool is_whole, float **planes, int64_t plane_step,
                            uint64_t wanted, int column, const vec *values) {
    FOR_UP_TO (row, rows_of(f, f.points), MAX_POINTS) {
        const bool is_inner = column > 0 && column < f.points - 1 &&
                              (!f.is_square || (row > 0 && row < f.points - 1));
        if (is_whole || is_inner || wanted >> (column * rows_of(f, f.points) + row) & 1)
            vec_store(*planes, values[row]);
        *planes += plane_step;
        KN_OPAQUE(*planes);
    }
}

KN_INLINE void input_vector(form f, bool is_whole, float *planes, int64_t plane_step,
                            const kn_winograd_input *from, int64_t channel, pixels p, vec_part part,
                            probes *e) {
    vec half[MAX_POINTS][MAX_POINTS];
    const float *src = from->src + channel;
    const uintptr_t ahead = (uintptr_t)src + (uintptr_t)from->ahead * sizeof(float);
    KN_OPAQUE(p.existing);
    FOR_UP_TO (row, rows_of(f, f.points), MAX_POINTS) {
        vec in[MAX_POINTS];
        KN_OPAQUE(p.origin);
        int64_t at = p.origin;
        p.origin += p.row_step;
        FOR_UP_TO (column, f.points, MAX_POINTS) {
            in[column] = vec_zero();
            if (is_whole || exists(p, row, column))
                in[column] = vec_held(vec_load_if(!is_whole, src + at, part));
            if (column >= 2)
                vec_prefetch_l2(ahead + (uintptr_t)at * sizeof(float));
            at += p.column_step;
            KN_OPAQUE(at);
            int y = f.is_square ? probe_at(f, row) : 0, x = probe_at(f, column);
            vec *energy = y >= 0 && x >= 0 ? &e->at[y][x] : &e->others[column % 2];
            *energy = vec_fma(in[column], in[column], *energy);
        }
        transform_input(f.points - 2, in, half[row]);
    }
    FOR_UP_TO (column, f.points, MAX_POINTS) {
        vec in[MAX_POINTS], out[MAX_POINTS];
        FOR_UP_TO (row, rows_of(f, f.points), MAX_POINTS)
            in[row] = half[row][column];
        if (f.is_square)
            transform_input(f.points - 2, in, out);
        store_column(f, is_whole, &planes, plane_step, from->wanted, column,
                     f.is_square ? out : in);
    }
}

KN_INLINE kn_energy input(form f, float *planes, const kn_planes *layout,
                          const kn_winograd_input *from) {
    const pixels patch = pixels_of(&from->patch);
    const bool is_inside = is_complete(f, patch, f.points);
    probes e = {{{vec_zero(), vec_zero()}, {vec_zero(), vec_zero()}}, {vec_zero(), vec_zero()}};
    for (int64_t c = 0, in_chunk = 0, chunk_at = 0; c < from->channels; c += VEC_LANES) {
        int lanes = (int)kn_min(from->channels - c, VEC_LANES);
        float *out = planes + chunk_at + in_chunk;
        if (is_inside && lanes == VEC_LANES)
            input_vector(f, true, out, layout->plane_step, from, c, patch, vec_first(0), &e);
        else
            input_vector(f, false, out, layout->plane_step, from, c, patch, vec_first(lanes), &e);
        in_chunk += VEC_LANES;
        if (in_chunk == layout->chunk) {
            in_chunk = 0;
            chunk_at += layout->chunk_step;
        }
    }
    kn_energy energy = {vec_sum(e.others[0] + e.others[1]), FLT_MAX};
    FOR_UP_TO (y, rows_of(f, 2), 2) {
        FOR_EACH (x, 2) {
            float probe = vec_sum(e.at[y][x]);
            energy.total += probe;
            if (from->outputs[0] > y * KN_WINOGRAD_TAPS && from->outputs[1] > x * KN_WINOGRAD_TAPS)
                energy.least_window = probe < energy.least_window ? probe : energy.least_window;
        }
    }
    return energy;
}

KN_INLINE void filter_vector(form f, bool is_whole, float *planes, int64_t plane_step,
                             uint64_t wanted, const float *weights, pixels p, vec_part part) {
    vec half[KN_WINOGRAD_MAX_TAPS][MAX_POINTS];
    KN_OPAQUE(p.existing);
    FOR_UP_TO (row, rows_of(f, f.taps), KN_WINOGRAD_MAX_TAPS) {
        vec in[KN_WINOGRAD_MAX_TAPS];
        KN_OPAQUE(p.origin);
        FOR_UP_TO (column, f.taps, KN_WINOGRAD_MAX_TAPS) {
            in[column] = vec_zero();
            if (is_whole || exists(p, row, column))
                in[column] = vec_load_if(!is_whole || VEC_PARTS_ARE_FREE,
                                         weights + (p.origin + column * p.column_step), part);
        }
        p.origin += p.row_step;
        transform_filter(f.points - 2, f.taps, in, half[row]);
    }
    FOR_UP_TO (column, f.points, MAX_POINTS) {
        vec in[KN_WINOGRAD_MAX_TAPS], out[MAX_POINTS];
        FOR_UP_TO (row, rows_of(f, f.taps), KN_WINOGRAD_MAX_TAPS)
            in[row] = half[row][column];
        if (f.is_square)
            transform_filter(f.points - 2, f.taps, in, out);
        store_column(f, is_whole, &planes, plane_step, wanted, column, f.is_square ? out : in);
    }
}

KN_INLINE void filter(form f, float *planes, const float *weights, const kn_filter_block *block,
                      const kn_filter_taps *given) {
    const kn_filter_block b = *block;
    const uint64_t wanted = given->planes;
    pixels taps = pixels_of(&given->patch);
    taps.origin *= b.tap_step;
    taps.row_step *= b.tap_step;
    taps.column_step *= b.tap_step;
    const bool has_all =
        f.taps == KN_WINOGRAD_TAPS && !VEC_IS_PORTABLE && is_complete(f, taps, f.taps);
    for (int64_t c = 0; c < b.channels; c++) {
        for (int64_t j = 0; j < b.columns; j += VEC_LANES) {
            int lanes = (int)kn_min(b.columns - j, VEC_LANES);
            float *to = planes + c * b.pitch + j;
            const float *from = weights + c * b.channel_step + j;
            if (has_all && (VEC_PARTS_ARE_FREE || lanes == VEC_LANES))
                filter_vector(f, true, to, b.plane_step, wanted, from, taps, vec_first(lanes));
            else
                filter_vector(f, false, to, b.plane_step, wanted, from, taps, vec_first(lanes));
        }
    }
}

KN_INLINE void output_vector(form f, bool is_whole, float *dst, pixels p, const float *planes,
                             int64_t plane_step, int64_t j, vec_part part,
                             const kn_finish *finish) {
    vec half[MAX_POINTS][KN_WINOGRAD_MAX_TILE];
    const uintptr_t ahead =
        (uintptr_t)dst + (uintptr_t)(side_of(f) * p.column_step) * sizeof(float);
    planes += j;
    p.origin += j;
    KN_OPAQUE(p.existing);
    FOR_UP_TO (column, f.points, MAX_POINTS) {
        vec in[MAX_POINTS];
        FOR_UP_TO (row, rows_of(f, f.points), MAX_POINTS) {
            in[row] = vec_held(vec_load(planes));
            planes += plane_step;
            KN_OPAQUE(planes);
        }
        half[column][0] = in[0];
        if (f.is_square)
            transform_output(f.points - 2, side_of(f), in, half[column]);
    }
    vec bias = finish->bias ? vec_load_if(!is_whole, finish->bias + j, part) : vec_zero();
    FOR_UP_TO (row, rows_of(f, side_of(f)), KN_WINOGRAD_MAX_TILE) {
        vec in[MAX_POINTS], out[KN_WINOGRAD_MAX_TILE];
        FOR_UP_TO (column, f.points, MAX_POINTS)
            in[column] = half[column][row];
        transform_output(f.points - 2, side_of(f), in, out);
        KN_OPAQUE(p.origin);
        int64_t at = p.origin;
        p.origin += p.row_step;
        FOR_UP_TO (column, side_of(f), KN_WINOGRAD_MAX_TILE) {
            if (is_whole || exists(p, row, column)) {
                vec value = out[column] + bias;
                if (finish->addend)
                    value += vec_load_if(!is_whole, finish->addend + at, part);
                value = vec_clamp(value, vec_splat(finish->low), vec_splat(finish->high));
                vec_store_if(!is_whole, dst + at, value, part);
                vec_prefetch_l2(ahead + (uintptr_t)at * sizeof(float));
            }
            at += p.column_step;
            KN_OPAQUE(at);
        }
    }
}

// Every weight goes into the plane of the first pair's points.
static bool weights_were_finite(const float *plane, int64_t columns) {
    vec zero = vec_zero();
    for (int64_t j = 0; j < columns; j += VEC_LANES)
        zero = vec_fma(vec_load(plane + j), vec_zero(), zero);
    return vec_sum(zero) == 0;
}

KN_INLINE bool output(form f, float *dst, const kn_patch *given, const float *planes,
                      int64_t plane_step, int64_t columns, const kn_finish *given_finish) {
    if (!weights_were_finite(planes + (f.is_square ? f.points + 1 : 1) * plane_step, columns))
        return false;
    const pixels patch = pixels_of(given);
    const kn_finish finish = *given_finish;
    const bool is_inside =
        (f.taps == KN_WINOGRAD_TAPS || !f.is_square) && is_complete(f, patch, side_of(f));
    for (int64_t j = 0; j < columns; j += VEC_LANES) {
        int lanes = (int)kn_min(columns - j, VEC_LANES);
        if (is_inside && lanes == VEC_LANES)
            output_vector(f, true, dst, patch, planes, plane_step, j, vec_first(0), &finish);
        else
            output_vector(f, false, dst, patch, planes, plane_step, j, vec_first(lanes), &finish);
    }
    return true;
}

// The largest tiles are left out of the portable set, to keep it small.
#define IS_BUILT(points) (!VEC_IS_PORTABLE || (points) < MAX_POINTS)

#define DEFINE_INPUT(points, axes)                                                              \
    static kn_energy input_##points##_##axes(float *planes, const kn_planes *layout,            \
                                             const kn_winograd_input *from) {                   \
        return IS_BUILT(points)                                                                 \
                   ? input((form){points, KN_WINOGRAD_TAPS, (axes) == 2}, planes, layout, from) \
                   : (kn_energy){0};                                                            \
    }

#define DEFINE_OTHERS(points, taps, axes)                                                        \
    static void filter_##points##_##taps##_##axes(float *planes, const float *weights,           \
                                                  const kn_filter_block *block,                  \
                                                  const kn_filter_taps *given) {                 \
        if (IS_BUILT(points))                                                                    \
            filter((form){points, taps, (axes) == 2}, planes, weights, block, given);            \
    }                                                                                            \
    static bool output_##points##_##taps##_##axes(float *dst, const kn_patch *patch,             \
                                                  const float *planes, int64_t plane_step,       \
                                                  int64_t columns, const kn_finish *finish) {    \
        return IS_BUILT(points) && output((form){points, taps, (axes) == 2}, dst, patch, planes, \
                                          plane_step, columns, finish);                          \
    }

// clang-format off
#define FOR_POINTS(X) X(4) X(6) X(8)
#define FOR_FORMS(X) \
    X("winograd2", 4, 3) X("winograd4", 6, 3) X("winograd6", 8, 3) X("winograd5k4", 8, 4) \
    X("winograd4k5", 8, 5)
// clang-format on

#define DEFINE_INPUTS(points) DEFINE_INPUT(points, 1) DEFINE_INPUT(points, 2)
#define DEFINE_FORM(name, points, taps) \
    DEFINE_OTHERS(points, taps, 1) DEFINE_OTHERS(points, taps, 2)
#define TRANSFORMS(points, taps, axes)                              \
    {                                                               \
        input_##points##_##axes, filter_##points##_##taps##_##axes, \
            output_##points##_##taps##_##axes                       \
    }
#define LIST_FORM(name, points, taps)  \
    {IS_BUILT(points) ? (name) : NULL, \
     points,                           \
     taps,                             \
     {TRANSFORMS(points, taps, 1), TRANSFORMS(points, taps, 2)}},

FOR_POINTS(DEFINE_INPUTS)
FOR_FORMS(DEFINE_FORM)

KN_KERNELS(kn_winograd) = {{FOR_FORMS(LIST_FORM)}, energies};
