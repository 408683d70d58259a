// A tile's pixels, sorted into cells within which the same taps fall inside the input.
//
// So padding need not be read or copied, and a transposed convolution needs no method of its own:
// each phase of its stride is a cell.
#ifndef KN_OPS_CONV_CELLS_H
#define KN_OPS_CONV_CELLS_H

#include "ops/conv/sliding.h"

// Along one axis: evenly spaced outputs that have the same taps.
typedef struct kn_span {
    int64_t output, count;
    int64_t tap, taps;
    int64_t input; // that the first output reads with the first tap
} kn_span;

typedef struct kn_spans {
    kn_span *spans;
    int64_t count;
    int64_t output_step, input_step;  // from one output of a span to the next
    int64_t tap_step, tap_input_step; // from one tap to the next
} kn_spans;

typedef struct kn_cells {
    kn_spans axes[KN_PLACE_AXES];
    // For each pixel, cell by cell: the offsets of its first tap and of its output. A cell that is
    // one evenly spaced run in both images may list just two pixels, and then a mark.
    int64_t *source_rows, *target_rows;
    kn_segment *segments;
} kn_cells;

typedef struct kn_cell {
    int64_t first_row, rows;
    const kn_span *spans[KN_PLACE_AXES];
} kn_cell;

// For tiles of up to these sizes. The cells themselves are at the plan's at.cells.
void kn_cells_reserve(kn_sliding_plan *plan, const int64_t *sizes);

// Along axis `a`, for the outputs start + i * step. The list has room for `size` spans.
void kn_find_spans(kn_spans *list, const kn_sliding_plan *plan, int a, int64_t start, int64_t size,
                   int64_t step);

// Sorts the outputs box->start + i * steps, where null steps mean 1, for the work's images.
kn_cells *kn_cells_build(const kn_sliding_work *work, const kn_box *box, const int64_t *steps);

static inline kn_cells *kn_cells_of(const kn_sliding_work *work) {
    return (kn_cells *)(work->scratch + work->plan->at.cells);
}

// The method's start_tile, for methods that need no more.
void kn_cells_start_tile(kn_sliding_work *work);

void kn_first_cell(const kn_cells *cells, kn_cell *cell);
bool kn_next_cell(const kn_cells *cells, kn_cell *cell);

// The product for a cell, without b. Each segment is one row of the cell's taps, whose b is the
// number of its first tap; a_step is from one tap of that row to the next.
void kn_cell_product(const kn_sliding_work *work, const kn_cell *cell, kn_product *product);

#endif
