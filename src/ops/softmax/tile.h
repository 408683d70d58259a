// Finding a softmax's tiles in its operands, and staging those that the kernels cannot walk.
#ifndef KN_OPS_SOFTMAX_TILE_H
#define KN_OPS_SOFTMAX_TILE_H

#include "kernels/sweep.h"
#include "ops/softmax/plan.h"

// One chunk of a tile's lines, on one thread.
typedef struct kn_softmax_tile {
    const kn_softmax_plan *plan;
    const kn_run *run;
    char *scratch;
    kn_coded operands[KN_SOFTMAX_GRAD + 1];
    int rank;
    kn_box box;
    int64_t index, lines, count;
    kn_sheet stage, spare; // for what must be copied, and for what lies between two sweeps
    int64_t stage_strides[KILNN_MAX_RANK];
    kn_sheet in, grad, out; // out's data is null if results must go through the stage
    float *peaks, *sums;
} kn_softmax_tile;

// Each follows the one before, and may then be repeated.
void kn_softmax_start(kn_softmax_tile *t, const kn_task_range *range);
void kn_softmax_open_tile(kn_softmax_tile *t, int64_t index);
void kn_softmax_open_chunk(kn_softmax_tile *t, int64_t index); // sets out
void kn_softmax_load(kn_softmax_tile *t);                      // sets in and grad
void kn_softmax_store(const kn_softmax_tile *t); // from the stage, unless there is an out

// The chunk where it lies in an operand of any type; null unless it is rows of adjacent elements.
kn_sheet kn_softmax_find(const kn_softmax_tile *t, int slot);

#endif
