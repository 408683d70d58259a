// The loop over a track's steps. A step has one or two phases, each of which multiplies by some
// weights and then works on the results, for one panel of columns of some rows at a time.
#ifndef KN_OPS_RNN_SWEEP_H
#define KN_OPS_RNN_SWEEP_H

#include "ops/rnn/product.h"

typedef struct kn_rnn_phase {
    const kn_rnn_matrix *matrix; // null if there is no such phase
    void (*run)(const void *context, const kn_rnn_piece *piece);
} kn_rnn_phase;

// Rows do not depend on each other; a phase depends on all the columns of the one before.
typedef struct kn_rnn_sweep {
    kn_rnn_phase phases[2];
    const void *context;
    int64_t rows, first_turn, end_turn;
} kn_rnn_sweep;

void kn_rnn_run_sweep(const kn_run *run, const kn_rnn_sweep *sweep);

// Finds the next run of a piece's rows that have all reached `time` or have all ended before it.
// Start from a zeroed span.
typedef struct kn_rnn_span {
    int64_t row, rows;
    bool is_active;
} kn_rnn_span;

bool kn_rnn_next_span(const kn_rnn_piece *piece, int64_t time, kn_rnn_span *span);
// The piece without its last rows, if those have ended before `time`.
kn_rnn_piece kn_rnn_trim(const kn_rnn_piece *piece, int64_t time);

void kn_rnn_zero_rows(float *data, int64_t step, int64_t rows, int64_t columns);

#endif
