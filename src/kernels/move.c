#include "kernels/move.h"

#include "simd/vec.h"

KN_INLINE void copy_elements(char *dst, const char *src, kn_row_copy c, int bytes) {
    for (int64_t r = 0; r < c.rows; r++) {
        char *to = dst + r * c.dst_row * bytes;
        const char *from = src + r * c.src_row * bytes;
        if (c.dst_step == 1 && c.src_step == 1)
            memcpy(to, from, (size_t)(c.count * bytes));
        else
            for (int64_t i = 0; i < c.count; i++)
                memcpy(to + i * c.dst_step * bytes, from + i * c.src_step * bytes, (size_t)bytes);
    }
}

KN_INLINE void copy_vectors(float *dst, const float *src, kn_row_copy c, int step) {
    const int rest = (int)(c.count % VEC_LANES);
    const int64_t whole = c.count - rest;
    for (int64_t r = 0; r < c.rows; r++) {
        float *to = dst + r * c.dst_row;
        const float *from = src + r * c.src_row;
        for (int64_t i = 0; i < whole; i += VEC_LANES)
            vec_store(to + i, vec_load_strided(from + i * step, step, VEC_LANES));
        if (rest)
            vec_store_part(to + whole, vec_load_strided(from + whole * step, step, rest),
                           vec_first(rest));
    }
}

static void copy_words(void *dst, const void *src, const kn_row_copy *c) {
    switch (c->dst_step == 1 && c->src_step <= VEC_NEARBY_STEP ? c->src_step : -1) {
    case 0:
        copy_vectors(dst, src, *c, 0);
        break;
    case 1:
        copy_vectors(dst, src, *c, 1);
        break;
    case 2:
        copy_vectors(dst, src, *c, 2);
        break;
    case 3:
        copy_vectors(dst, src, *c, 3);
        break;
    case 4:
        copy_vectors(dst, src, *c, 4);
        break;
    default:
        copy_elements(dst, src, *c, 4);
    }
}

static void copy_rows(void *dst, const void *src, const kn_row_copy *copy, int element_bytes) {
    if (element_bytes == 4)
        copy_words(dst, src, copy);
    else if (element_bytes == 1)
        copy_elements(dst, src, *copy, 1);
    else if (element_bytes == 2)
        copy_elements(dst, src, *copy, 2);
    else
        copy_elements(dst, src, *copy, 8);
}

KN_INLINE void transpose_elements(char *dst, const char *src, kn_transposition t, int bytes) {
    for (int64_t y = 0; y < t.ys; y++) {
        char *to = dst + t.dst_rows[y] * bytes;
        const char *from = src + y * t.src_step * bytes;
        for (int64_t x = 0; x < t.xs; x++)
            memcpy(to + x * bytes, from + t.src_rows[x] * bytes, (size_t)bytes);
    }
}

KN_INLINE void transpose_tile(float *dst, const int64_t *dst_rows, const float *src,
                              const int64_t *src_rows, int xs, int ys, int step) {
    vec rows[VEC_LANES];
    KN_UNROLL
    for (int x = 0; x < VEC_LANES; x++)
        rows[x] = x < xs ? vec_load_strided(src + src_rows[x], step, ys) : vec_zero();
    vec_transpose(rows);
    KN_UNROLL
    for (int y = 0; y < VEC_LANES; y++)
        if (y < ys)
            vec_store_strided(dst + dst_rows[y], 1, rows[y], xs);
}

KN_INLINE void transpose_vectors(float *dst, const float *src, kn_transposition t, int step) {
    for (int64_t y = 0; y < t.ys; y += VEC_LANES) {
        int ys = (int)kn_min(t.ys - y, VEC_LANES);
        for (int64_t x = 0; x < t.xs; x += VEC_LANES) {
            int xs = (int)kn_min(t.xs - x, VEC_LANES);
            if (xs == VEC_LANES && ys == VEC_LANES)
                transpose_tile(dst + x, t.dst_rows + y, src + y * step, t.src_rows + x, VEC_LANES,
                               VEC_LANES, step);
            else
                transpose_tile(dst + x, t.dst_rows + y, src + y * step, t.src_rows + x, xs, ys,
                               step);
        }
    }
}

static void transpose(void *dst, const void *src, const kn_transposition *block,
                      int element_bytes) {
    if (element_bytes == 4 && block->src_step == 1)
        transpose_vectors(dst, src, *block, 1);
    else if (element_bytes == 4 && block->src_step == 2)
        transpose_vectors(dst, src, *block, 2);
    else if (element_bytes == 4)
        transpose_elements(dst, src, *block, 4);
    else if (element_bytes == 1)
        transpose_elements(dst, src, *block, 1);
    else if (element_bytes == 2)
        transpose_elements(dst, src, *block, 2);
    else
        transpose_elements(dst, src, *block, 8);
}

// Turns `count` elements of each row into as many vectors as there are rows.
KN_INLINE void interleave_vectors(float *dst, const float *src, int rows, int64_t src_row,
                                  int count) {
    vec in[KN_MAX_INTERLEAVED];
    KN_UNROLL
    for (int r = 0; r < rows; r++)
        in[r] = vec_load_strided(src + r * src_row, 1, count);
    KN_UNROLL
    for (int piece = 0; piece < rows; piece++) {
        ivec places = vec_lane_numbers() + piece * VEC_LANES;
        vec out = vec_permute(in[0], places / rows);
        KN_UNROLL
        for (int r = 1; r < rows; r++)
            out = vec_select(vec_eq(vec_from_ints(places % rows), vec_splat((float)r)),
                             vec_permute(in[r], places / rows), out);
        int lanes = (int)kn_min(count * rows - piece * VEC_LANES, VEC_LANES);
        if (lanes > 0)
            vec_store_strided(dst + piece * VEC_LANES, 1, out, lanes);
    }
}

KN_INLINE void interleave_rows(float *dst, const float *src, int rows, int64_t src_row,
                               int64_t count) {
    int64_t i = 0;
    for (; i + VEC_LANES <= count; i += VEC_LANES)
        interleave_vectors(dst + i * rows, src + i, rows, src_row, VEC_LANES);
    if (i < count)
        interleave_vectors(dst + i * rows, src + i, rows, src_row, (int)(count - i));
}

static void interleave(void *dst, const void *src, int rows, int64_t src_row, int64_t count) {
    if (rows == 2)
        interleave_rows(dst, src, 2, src_row, count);
    else if (rows == 3)
        interleave_rows(dst, src, 3, src_row, count);
    else
        interleave_rows(dst, src, 4, src_row, count);
}

KN_KERNELS(kn_move) = {copy_rows, transpose, interleave};
