// Copies and transposes. Offsets and steps count elements, of 1, 2, 4 or 8 bytes.
#ifndef KN_KERNELS_MOVE_H
#define KN_KERNELS_MOVE_H

#include "kernels/table.h"

// dst[r * dst_row + i * dst_step] = src[r * src_row + i * src_step]
typedef struct kn_row_copy {
    int64_t rows, count;
    int64_t dst_row, dst_step, src_row, src_step;
} kn_row_copy;

// dst[dst_rows[y] + x] = src[src_rows[x] + y * src_step]
typedef struct kn_transposition {
    int64_t xs, ys;
    const int64_t *src_rows, *dst_rows;
    int64_t src_step;
} kn_transposition;

// dst[p * dst_plane + dst_rows[r] + i] = src[p * src_plane + src_rows[r] + i]
typedef struct kn_listed_rows {
    int64_t planes, rows, count;
    int64_t dst_plane, src_plane;
    const int64_t *dst_rows, *src_rows;
} kn_listed_rows;

#define KN_MAX_INTERLEAVED 4

// dst[p * dst_plane + i * rows + r] = src[p * src_plane + r * src_row + i]
typedef struct kn_interleaving {
    int rows; // from 2 to KN_MAX_INTERLEAVED
    int64_t src_row, count;
    int64_t planes, dst_plane, src_plane;
} kn_interleaving;

typedef struct kn_move_table {
    void (*copy_rows)(void *dst, const void *src, const kn_row_copy *copy, int element_bytes);
    void (*transpose)(void *dst, const void *src, const kn_transposition *block, int element_bytes);
    void (*interleave)(void *dst, const void *src, const kn_interleaving *block, int element_bytes);
    void (*copy_listed)(void *dst, const void *src, const kn_listed_rows *list, int element_bytes);
} kn_move_table;

KN_DECLARE_KERNELS(kn_move)

#endif
