#include "kernels/winograd_gradient.h"

#include "kernels/winograd_points.h"
#include "simd/level.h"

enum {
    SIDE = KN_GRADIENT_TILE,
    POINTS = KN_GRADIENT_POINTS,
    TAPS = KN_GRADIENT_TAPS
};

// Rounding errors are in proportion to the root of the products' energy, and reach every tap. Each
// tap must hold this share of that energy; even data gives 1/40.
#define SAFE_SHARE (1.0F / 2048)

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

KN_INLINE bool is_end(int point) {
    return point == 0 || point == POINTS - 1;
}

// All but `part` are constants. A whole patch has whole vectors, and lacks at most the pixels that
// the end points alone read.
typedef struct patch_kind {
    int pixels;
    bool is_square, is_whole;
    vec_part part;
} patch_kind;

KN_INLINE bool may_lack(patch_kind kind, int pixel) {
    return !kind.is_whole || (kind.pixels == POINTS && is_end(pixel));
}

KN_INLINE void transform_row(patch_kind kind, const float *image, int64_t at, int64_t step,
                             kn_grid exists, vec *out) {
    vec in[POINTS];
    FOR_UP_TO (column, kind.pixels, POINTS) {
        in[column] = vec_zero();
        if (!may_lack(kind, column) || kn_has_column(exists, column))
            in[column] = vec_load_if(!kind.is_whole, image + (at + column * step), kind.part);
    }
    transform_line(kind.pixels, in, out);
}

// The coarse image has every point.
KN_INLINE void store_points(patch_kind kind, float *planes, int64_t step, kn_grid columns,
                            const vec *values) {
    FOR_EACH (point, POINTS) {
        if (kind.pixels == SIDE || !is_end(point) || kn_has_column(columns, point))
            vec_store(planes, values[point]);
        planes += step;
        KN_OPAQUE(planes);
    }
}

KN_INLINE void transform_vector(patch_kind kind, float *planes, const float *image,
                                kn_gradient_patch patch, const kn_tile_block *b) {
    vec half[POINTS][POINTS];
    if (!kind.is_square) {
        transform_row(kind, image, patch.origin, b->steps[1], patch.exists, half[0]);
        store_points(kind, planes, b->plane_step, b->points, half[0]);
        return;
    }
    FOR_UP_TO (row, kind.pixels, POINTS) {
        FOR_EACH (column, POINTS)
            half[row][column] = vec_zero();
        if (!may_lack(kind, row) || kn_has_row(patch.exists, row))
            transform_row(kind, image, patch.origin, b->steps[1], patch.exists, half[row]);
        patch.origin += b->steps[0];
        KN_OPAQUE(patch.origin);
    }
    FOR_EACH (column, POINTS) {
        if (kind.pixels == POINTS && is_end(column) && !kn_has_column(b->points, column))
            continue;
        vec in[POINTS], out[POINTS];
        FOR_UP_TO (row, kind.pixels, POINTS)
            in[row] = half[row][column];
        transform_line(kind.pixels, in, out);
        store_points(kind, planes + column * POINTS * b->plane_step, b->plane_step,
                     b->points >> POINTS, out);
    }
}

KN_INLINE void transform_tiles(int pixels, bool is_square, float *planes, const float *image,
                               kn_tile_block b) {
    const kn_grid middle = ((1U << SIDE) - 1) << (pixels == POINTS);
    const kn_grid needed = middle | (is_square ? middle << POINTS : 0);
    for (int64_t tile = 0; tile < b.tiles; tile++, planes += b.pitch) {
        const kn_gradient_patch patch = b.patches[tile];
        int64_t c = 0;
        if ((patch.exists & needed) == needed && !VEC_IS_PORTABLE)
            for (; c + VEC_LANES <= b.channels; c += VEC_LANES)
                transform_vector((patch_kind){pixels, is_square, true, vec_first(0)}, planes + c,
                                 image + c, patch, &b);
        for (; c < b.channels; c += VEC_LANES) {
            const vec_part part = vec_first((int)kn_min(b.channels - c, VEC_LANES));
            transform_vector((patch_kind){pixels, is_square, false, part}, planes + c, image + c,
                             patch, &b);
        }
    }
}

// A patch's inner pixels all reach point 1, and those at its ends the first and the last point.
// Its corners each reach one tap alone, which is their own.
KN_INLINE bool is_probe(int row, int column) {
    return (row == 1 && (column == 1 || is_end(column))) || (column == 1 && is_end(row));
}

// Sums of squares: of each tap's results, and of some planes that between them hold every pixel
// that could reach a tap not its own.
typedef struct energy_vectors {
    vec taps[TAPS][TAPS], products;
} energy_vectors;

// Leaves each row of taps with its columns of points.
KN_INLINE void gather_rows(bool is_square, const float *planes, const kn_sums_block *b,
                           vec rows[TAPS][POINTS], vec *energy) {
    vec probes = vec_zero();
    FOR_EACH (column, POINTS) {
        vec in[POINTS], out[TAPS];
        FOR_UP_TO (row, is_square ? POINTS : 1, POINTS) {
            in[row] = vec_zero();
            if ((!is_end(column) || kn_has_column(b->points, column)) &&
                (!is_square || !is_end(row) || kn_has_row(b->points, row)))
                in[row] = vec_load(planes);
            planes += b->plane_step;
            KN_OPAQUE(planes);
            if (is_probe(is_square ? row : 1, column))
                probes = vec_fma(in[row], in[row], probes);
        }
        if (is_square)
            gather_taps(in, out);
        FOR_UP_TO (row, is_square ? TAPS : 1, TAPS)
            rows[row][column] = is_square ? out[row] : in[0];
    }
    *energy += probes;
}

KN_INLINE int64_t tap_at(const kn_sums_block *block, int row, int column) {
    return block->first_tap + row * block->steps[0] + column * block->steps[1];
}

KN_INLINE void taps_vector(bool is_square, float *sums, const float *planes, const kn_sums_block *b,
                           bool partial, vec_part part, energy_vectors *energy) {
    vec rows[TAPS][POINTS];
    gather_rows(is_square, planes, b, rows, &energy->products);
    FOR_UP_TO (row, is_square ? TAPS : 1, TAPS) {
        if (!kn_has_row(b->taps, row))
            continue;
        vec out[TAPS];
        gather_taps(rows[row], out);
        FOR_EACH (column, TAPS) {
            if (!kn_has_column(b->taps, column))
                continue;
            const vec value = out[column];
            float *to = sums + tap_at(b, row, column) * b->tap_step;
            // The next runs of sums are too far off for the hardware to fetch.
            vec_prefetch_l1((uintptr_t)to + 2 * (uintptr_t)b->channel_step * sizeof(float));
            energy->taps[row][column] = vec_fma(value, value, energy->taps[row][column]);
            vec_store_if(partial, to, b->adds ? value + vec_load_if(partial, to, part) : value,
                         part);
        }
    }
}

KN_INLINE void gather_block(bool is_square, float *sums, const float *planes, kn_sums_block b) {
    energy_vectors e = {0};
    for (int64_t c = 0; c < b.channels; c++) {
        for (int64_t j = 0; j < b.columns; j += VEC_LANES) {
            const int lanes = (int)kn_min(b.columns - j, VEC_LANES);
            float *to = sums + c * b.channel_step + j;
            const float *from = planes + c * b.pitch + j;
            if (VEC_PARTS_ARE_FREE || VEC_IS_PORTABLE || lanes < VEC_LANES)
                taps_vector(is_square, to, from, &b, true, vec_first(lanes), &e);
            else
                taps_vector(is_square, to, from, &b, false, vec_first(0), &e);
        }
    }
    const float needed = SAFE_SHARE * vec_sum(e.products);
    FOR_UP_TO (row, is_square ? TAPS : 1, TAPS)
        FOR_EACH (column, TAPS)
            if (kn_has_row(b.taps, row) && kn_has_column(b.taps, column))
                b.margins[tap_at(&b, row, column)] += vec_sum(e.taps[row][column]) - needed;
}

#define DEFINE_TRANSFORMS(name, is_square)                                                     \
    static void fine_##name(float *planes, const float *image, const kn_tile_block *block) {   \
        transform_tiles(POINTS, is_square, planes, image, *block);                             \
    }                                                                                          \
    static void coarse_##name(float *planes, const float *image, const kn_tile_block *block) { \
        transform_tiles(SIDE, is_square, planes, image, *block);                               \
    }                                                                                          \
    static void taps_##name(float *sums, const float *planes, const kn_sums_block *block) {    \
        gather_block(is_square, sums, planes, *block);                                         \
    }
DEFINE_TRANSFORMS(line, false)
DEFINE_TRANSFORMS(square, true)

KN_KERNELS(kn_winograd_gradient) = {{fine_line, coarse_line, taps_line},
                                    {fine_square, coarse_square, taps_square}};
