// The plan of a softmax, forward or backward.
//
// The lines along the axis are taken in tiles, which stay in cache from one sweep to the next.
// Long lines are cut into chunks, which are all measured before any result is final.
// If the tiles are too few for the threads, their chunks are shared out in parts.
#ifndef KN_OPS_SOFTMAX_PLAN_H
#define KN_OPS_SOFTMAX_PLAN_H

#include "ops/shared/tail.h"

// The operands. Only a backward pass has the third.
enum {
    KN_SOFTMAX_IN,
    KN_SOFTMAX_OUT,
    KN_SOFTMAX_GRAD
};

// Of some of a line. In a backward pass every peak is 0.
typedef struct kn_line_measure {
    double peak, sum;
} kn_line_measure;

typedef struct kn_softmax_plan {
    kilnn_plan base;
    int axis;
    bool log, is_backward, masked_gives_zeros;
    bool along_rows;
    bool is_in_place;          // whole rows, none of which is copied
    kn_tiling tiling;          // of the other axes, outermost in memory first
    int order[KILNN_MAX_RANK]; // which those are
    int64_t tiles, most_lines, length, chunk, chunks, parts;
    int64_t stage_elements;
    int64_t stages_offset, lines_offset, measures_offset, peaks_offset;
    kn_tail tail;
} kn_softmax_plan;

void kn_softmax_run(const kn_run *run);

#endif
