// The end of a tile of sums: kn_finish and the store. For kernel files only.
#ifndef KN_KERNELS_FINISH_H
#define KN_KERNELS_FINISH_H

#include "kernels/product.h"
#include "simd/vec.h"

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

#define FOR_ROWS(r, shape) \
    KN_UNROLL              \
    for (int r = 0; r < (shape).rows; r++)
#define FOR_VECTORS(v, shape) \
    KN_UNROLL                 \
    for (int v = 0; v < (shape).vectors; v++)

KN_INLINE vec tile_load(tile_shape shape, const float *row, int v) {
    return vec_load_if(shape.partial && v == shape.vectors - 1, row + v * VEC_LANES, shape.part);
}

KN_INLINE void tile_store(tile_shape shape, float *row, int v, vec value) {
    vec_store_if(shape.partial && v == shape.vectors - 1, row + v * VEC_LANES, value, shape.part);
}

KN_INLINE void finish_tile(const kn_product *p, int64_t row, int64_t column, tile_shape shape,
                           tile_sums sums) {
    const kn_finish finish = p->finish;
    const kn_rows c_rows = p->c_rows;
    float *c = p->c + column;
    if (finish.bias && finish.bias_is_per_row) {
        FOR_ROWS (r, shape)
            FOR_VECTORS (v, shape)
                sums[r][v] += vec_splat(finish.bias[row + r]);
    } else if (finish.bias) {
        FOR_VECTORS (v, shape) {
            vec bias = tile_load(shape, finish.bias + column, v);
            FOR_ROWS (r, shape)
                sums[r][v] += bias;
        }
    }
    if (finish.addend) {
        FOR_ROWS (r, shape) {
            const float *addend = finish.addend + column + kn_row(c_rows, row + r);
            FOR_VECTORS (v, shape)
                sums[r][v] += tile_load(shape, addend, v);
        }
    }
    if (finish.clamps) {
        FOR_ROWS (r, shape)
            FOR_VECTORS (v, shape)
                sums[r][v] = vec_clamp(sums[r][v], vec_splat(finish.low), vec_splat(finish.high));
    }
    FOR_ROWS (r, shape) {
        float *out = c + kn_row(c_rows, row + r);
        FOR_VECTORS (v, shape)
            tile_store(shape, out, v, sums[r][v]);
    }
}

#endif
