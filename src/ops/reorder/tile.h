// Reaching the operands of one tile of a quantization.
#ifndef KN_OPS_REORDER_TILE_H
#define KN_OPS_REORDER_TILE_H

#include "kernels/map.h"
#include "ops/reorder/quantize.h"

// Some rows of an operand. 4-bit elements need the offset to be kept apart.
typedef struct kn_q_sheet {
    kn_coded base;
    int64_t offset, row_step, step;
} kn_q_sheet;

// The groups that a tile meets along one axis. It misses `skipped` elements of the first.
typedef struct kn_q_groups {
    int64_t count, size, skipped;
} kn_q_groups;

typedef struct kn_q_tile {
    const kn_coded *operands;
    const kn_quantization *q;
    char *scratch;
    int64_t rows, count, start[KILNN_MAX_RANK];
    bool is_flat;
    // What each parameter's buffer holds, since the next tile often needs the same.
    struct staged {
        int64_t offset, rows, count;
        kn_q_groups across, along;
    } staged[KN_Q_OPERANDS];
    kn_lines lines[KN_Q_OPERANDS];
} kn_q_tile;

kn_q_sheet kn_q_sheet_of(const kn_q_tile *t, int operand);
void *kn_q_buffer(const kn_q_tile *t, int operand);
// The same elements in a type that a recoding takes.
kn_q_sheet kn_q_widened(const kn_q_tile *t, kn_q_sheet s, int64_t rows, int64_t count);
// Where a recoding puts the results, which kn_q_commit then delivers.
kn_q_sheet kn_q_target(const kn_q_tile *t, const kn_q_sheet *dst);
void kn_q_commit(const kn_q_tile *t, const kn_q_sheet *dst);
// Into a dense array of the work's type.
void kn_q_load(const kn_q_tile *t, void *to, kn_q_sheet s, int64_t rows, int64_t count);
void kn_q_store(const kn_q_tile *t, const kn_q_sheet *dst, const void *values);
kn_lines kn_q_parameter(kn_q_tile *t, int operand);

#endif
