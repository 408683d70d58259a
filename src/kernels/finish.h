// The end of a tile of sums: kn_finish and the store. For kernel files only.
#ifndef KN_KERNELS_FINISH_H
#define KN_KERNELS_FINISH_H

#include "kernels/product.h"
#include "simd/level.h"

enum {
    MAX_TILE_ROWS = 8,
    MAX_TILE_VECTORS = 4
};

// A tile's size. All but `part` are constants where a body is inlined.
typedef struct tile_shape {
    int rows, vectors;
    bool partial; // the last vector has only the lanes in `part`
    vec_part part;
} tile_shape;

typedef vec tile_sums[MAX_TILE_ROWS][MAX_TILE_VECTORS];

#define FOR_ROWS(r, shape) FOR_UP_TO (r, (shape).rows, MAX_TILE_ROWS)
#define FOR_VECTORS(v, shape) FOR_UP_TO (v, (shape).vectors, MAX_TILE_VECTORS)

KN_INLINE vec tile_load(tile_shape shape, const float *row, int v) {
    return vec_load_if(shape.partial && v == shape.vectors - 1, row + v * VEC_LANES, shape.part);
}

KN_INLINE void tile_store(tile_shape shape, float *row, int v, vec value) {
    vec_store_if(shape.partial && v == shape.vectors - 1, row + v * VEC_LANES, value, shape.part);
}

// The addresses of a tile's rows, from row `first` on, for elements of `bytes` bytes.
KN_INLINE void find_row_bytes(const void *data, int64_t bytes, kn_rows rows, int64_t first,
                              tile_shape shape, char *found[MAX_TILE_ROWS]) {
    if (rows.offsets) {
        const int64_t *offsets = rows.offsets + first;
        KN_OPAQUE(offsets);
        FOR_ROWS (r, shape)
            found[r] = (char *)data + offsets[r] * bytes;
        return;
    }
    char *next = (char *)data + first * rows.step * bytes;
    FOR_ROWS (r, shape) {
        next += r ? rows.step * bytes : 0;
        KN_OPAQUE(next);
        found[r] = next;
    }
}

KN_INLINE void find_rows(const float *data, kn_rows rows, int64_t first, tile_shape shape,
                         const float *found[MAX_TILE_ROWS]) {
    char *addresses[MAX_TILE_ROWS];
    find_row_bytes(data, sizeof(float), rows, first, shape, addresses);
    FOR_ROWS (r, shape)
        found[r] = (const float *)addresses[r];
}

KN_INLINE void clamp_tile(const kn_finish *finish, tile_shape shape, tile_sums sums) {
    if (finish->clamps) {
        FOR_ROWS (r, shape)
            FOR_VECTORS (v, shape)
                sums[r][v] = vec_max(vec_splat(finish->low), sums[r][v]);
    }
    if (finish->clamps && finish->high < __builtin_inff()) {
        FOR_ROWS (r, shape)
            FOR_VECTORS (v, shape)
                sums[r][v] = vec_min(vec_splat(finish->high), sums[r][v]);
    }
}

KN_INLINE void finish_tile(const kn_product *p, int64_t row, int64_t column, tile_shape shape,
                           tile_sums sums) {
    const kn_finish *finish = &p->finish;
    const float *rows[MAX_TILE_ROWS];
    if (finish->scales && finish->is_per_row) {
        FOR_ROWS (r, shape)
            FOR_VECTORS (v, shape)
                sums[r][v] *= vec_splat(finish->scales[row + r]);
    } else if (finish->scales) {
        FOR_ROWS (r, shape)
            FOR_VECTORS (v, shape)
                sums[r][v] *= tile_load(shape, finish->scales + column, v);
    }
    if (finish->bias && finish->is_per_row) {
        FOR_ROWS (r, shape)
            FOR_VECTORS (v, shape)
                sums[r][v] += vec_splat(finish->bias[row + r]);
    } else if (finish->bias) {
        FOR_VECTORS (v, shape) {
            vec bias = tile_load(shape, finish->bias + column, v);
            FOR_ROWS (r, shape)
                sums[r][v] += bias;
        }
    }
    if (finish->addend) {
        find_rows(finish->addend + column, p->c_rows, row, shape, rows);
        FOR_ROWS (r, shape)
            FOR_VECTORS (v, shape)
                sums[r][v] += tile_load(shape, rows[r], v);
    }
    clamp_tile(finish, shape, sums);
    find_rows(p->c + column, p->c_rows, row, shape, rows);
    FOR_ROWS (r, shape)
        FOR_VECTORS (v, shape)
            tile_store(shape, (float *)rows[r], v, sums[r][v]);
}

#endif
