// The transpositions of move.h. For kernel files only.
#ifndef KN_KERNELS_MOVE_TRANSPOSED_H
#define KN_KERNELS_MOVE_TRANSPOSED_H

#include "kernels/move.h"
#include "kernels/move_lanes.h"
#include "simd/bytes16.h"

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
    // A block that fits the first cache follows src's rows, whose starts may share a cache set.
    const bool follows_src = t.xs <= 64 && t.ys <= 64;
    for (int64_t i = 0; i < (follows_src ? t.xs : t.ys); i += VEC_LANES) {
        for (int64_t j = 0; j < (follows_src ? t.ys : t.xs); j += VEC_LANES) {
            const int64_t x = follows_src ? i : j, y = follows_src ? j : i;
            const int xs = (int)kn_min(t.xs - x, VEC_LANES), ys = (int)kn_min(t.ys - y, VEC_LANES);
            if (xs == VEC_LANES && ys == VEC_LANES)
                transpose_tile(dst + x, t.dst_rows + y, src + y * step, t.src_rows + x, VEC_LANES,
                               VEC_LANES, step);
            else
                transpose_tile(dst + x, t.dst_rows + y, src + y * step, t.src_rows + x, xs, ys,
                               step);
        }
    }
}

// Each round zips the first half of the rows with the second, which moves one bit of the row
// number into the column number.
KN_INLINE void transpose_square(char *dst, const int64_t *dst_rows, const char *src,
                                const int64_t *src_rows, int bytes) {
    const int side = (int)sizeof(bytes16) / bytes;
    bytes16 rows[sizeof(bytes16)], zipped[sizeof(bytes16)];
    KN_UNROLL
    for (int x = 0; x < side; x++)
        memcpy(&rows[x], src + src_rows[x] * bytes, sizeof(bytes16));
    const int rounds = __builtin_ctz((unsigned)side);
    KN_UNROLL
    for (int round = 0; round < rounds; round++) {
        KN_UNROLL
        for (int i = 0; i < side / 2; i++) {
            zipped[2 * i] = bytes16_zip_low(rows[i], rows[i + side / 2], bytes);
            zipped[2 * i + 1] = bytes16_zip_high(rows[i], rows[i + side / 2], bytes);
        }
        KN_UNROLL
        for (int i = 0; i < side; i++)
            rows[i] = zipped[i];
    }
    KN_UNROLL
    for (int y = 0; y < side; y++)
        memcpy(dst + dst_rows[y] * bytes, &rows[y], sizeof(bytes16));
}

// The last squares overlap their neighbours.
KN_INLINE void transpose_squares(char *dst, const char *src, kn_transposition t, int bytes) {
    const int side = (int)sizeof(bytes16) / bytes;
    if (bytes == 4 || t.src_step != 1 || t.xs < side || t.ys < side) {
        transpose_elements(dst, src, t, bytes);
        return;
    }
    for (int64_t next_y = 0; next_y < t.ys; next_y += side) {
        for (int64_t next_x = 0; next_x < t.xs; next_x += side) {
            int64_t x = kn_min(next_x, t.xs - side), y = kn_min(next_y, t.ys - side);
            transpose_square(dst + x * bytes, t.dst_rows + y, src + y * bytes, t.src_rows + x,
                             bytes);
        }
    }
}

// Where parts are dear, the last tiles overlap their neighbours instead.
KN_INLINE int lanes_from(int64_t first, int64_t size) {
    return VEC_PARTS_ARE_FREE ? (int)kn_min(size - first, VEC_LANES) : VEC_LANES;
}

// For 1 or 2 bytes, and a step of 1 or 2.
KN_INLINE void transpose_lanes(char *dst, const char *src, kn_transposition t, int bytes) {
    vec rows[VEC_LANES];
    FOR_EACH (i, VEC_LANES)
        rows[i] = vec_zero();
    for (int64_t next_y = 0; next_y < t.ys; next_y += VEC_LANES) {
        const int ys = lanes_from(next_y, t.ys);
        for (int64_t next_x = 0; next_x < t.xs; next_x += VEC_LANES) {
            const int xs = lanes_from(next_x, t.xs);
            const int64_t x = kn_min(next_x, t.xs - xs), y = kn_min(next_y, t.ys - ys);
            KN_NO_UNROLL
            for (int i = 0; i < xs; i++) {
                const char *from = src + (t.src_rows[x + i] + y * t.src_step) * bytes;
                rows[i] = t.src_step == 1 ? load_lanes(from, bytes, ys)
                                          : load_spaced_lanes(from, bytes, 2, ys);
            }
            vec_transpose(rows);
            KN_NO_UNROLL
            for (int i = 0; i < ys; i++)
                store_lanes(dst + (t.dst_rows[y + i] + x) * bytes, rows[i], bytes, xs);
        }
    }
}

static bool suits_lanes(const kn_transposition *t, int bytes) {
    const int64_t shorter = kn_min(t->xs, t->ys);
    if (shorter < (VEC_PARTS_ARE_FREE ? 5 : VEC_LANES) || bytes > 2 || VEC_IS_PORTABLE)
        return false;
    return t->src_step == 2 || (t->src_step == 1 && shorter * bytes < (int64_t)sizeof(bytes16));
}

static void transpose(void *dst, const void *src, const kn_transposition *block,
                      int element_bytes) {
    if (element_bytes == 4 && block->src_step == 1)
        transpose_vectors(dst, src, *block, 1);
    else if (element_bytes == 4 && block->src_step == 2)
        transpose_vectors(dst, src, *block, 2);
    else if (!suits_lanes(block, element_bytes))
        WITH_SIZE(element_bytes, transpose_squares, dst, src, *block);
    else if (element_bytes == 2)
        transpose_lanes(dst, src, *block, 2);
    else
        transpose_lanes(dst, src, *block, 1);
}

#endif
