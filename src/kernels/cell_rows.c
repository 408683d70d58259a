#include "kernels/cell_rows.h"

#include "kernels/finish.h"
#include "simd/types.h"

static void move_rows(float *dst, int64_t dst_step, const float *src, int64_t src_step,
                      int64_t rows, int64_t columns, bool adds) {
    for (int64_t row = 0; row < rows; row++)
        for (int64_t at = 0; at < columns; at += VEC_LANES) {
            int count = (int)kn_min(columns - at, VEC_LANES);
            float *to = dst + row * dst_step + at;
            vec value = vec_load_strided(src + row * src_step + at, 1, count);
            vec_store_strided(to, 1, adds ? value + vec_load_strided(to, 1, count) : value, count);
        }
}

KN_INLINE void requantize_as(const kn_requantization *given, int bytes) {
    const kn_requantization job = *given;
    const vec lowest = vec_splat(job.lowest), highest = lowest + 255;
    for (int64_t row = 0; row < job.rows; row++)
        for (int64_t at = 0; at < job.columns; at += VEC_LANES) {
            const int count = (int)kn_min(job.columns - at, VEC_LANES);
            const vec x = vec_load_words(job.src + row * job.src_step + at, count);
            const vec y =
                vec_clamp(vec_round(x * job.gain + job.shift), lowest, highest) + job.offset;
            char *to = (char *)job.dst + (row * job.dst_step + at) * bytes;
            if (bytes == 4)
                vec_store_words(to, y * job.scale, count);
            else
                vec_store_bits(to, vec_to_ints(y), bytes, count);
        }
}

static void requantize(const kn_requantization *job) {
    if (job->dst_type == KILNN_F32)
        requantize_as(job, 4);
    else if (job->dst_type == KILNN_S16)
        requantize_as(job, 2);
    else
        requantize_as(job, 1);
}

// One panel has too few sums to hide the latency of a multiply-add, so here a tile's rows are
// gates.
KN_INLINE void multiply_gates(const kn_row_product *p, tile_shape shape) {
    tile_sums sums;
    FOR_ROWS (g, shape)
        FOR_VECTORS (v, shape)
            sums[g][v] = vec_zero();
    for (int64_t term = 0; term < p->terms; term++) {
        const float *b = p->b + term * p->columns;
        FOR_ROWS (g, shape)
            FOR_VECTORS (v, shape)
                sums[g][v] = vec_fma(vec_splat(p->a[term]),
                                     tile_load(shape, b + g * p->b_gate_step, v), sums[g][v]);
    }
    FOR_ROWS (g, shape)
        FOR_VECTORS (v, shape) {
            if (p->bias)
                sums[g][v] += tile_load(shape, p->bias + g * p->bias_gate_step, v);
            tile_store(shape, p->c + g * p->c_gate_step, v, sums[g][v]);
        }
}

KN_INLINE void multiply_vectors(const kn_row_product *p, int vectors, bool partial) {
    const vec_part part = vec_first((int)p->columns - (vectors - 1) * VEC_LANES);
    if (p->gates == 2)
        multiply_gates(p, (tile_shape){2, vectors, partial, part});
    else if (p->gates == 3)
        multiply_gates(p, (tile_shape){3, vectors, partial, part});
    else
        multiply_gates(p, (tile_shape){4, vectors, partial, part});
}

static void multiply_row(const kn_row_product *p) {
    const int widest = VEC_REGISTERS / 8;
    if (p->columns == widest * VEC_LANES) {
        multiply_vectors(p, widest, false);
        return;
    }
    KN_UNROLL
    for (int vectors = 1; vectors <= VEC_REGISTERS / 8; vectors++)
        if (kn_ceil_div(p->columns, VEC_LANES) == vectors)
            multiply_vectors(p, vectors, true);
}

KN_KERNELS(kn_cell_rows) = {move_rows, multiply_row, requantize};
