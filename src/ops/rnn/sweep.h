// The loop over a track's steps. A step has one or two phases, each of which multiplies by some
// weights and then works on the results, for one panel of columns of some rows at a time.
#ifndef KN_OPS_RNN_SWEEP_H
#define KN_OPS_RNN_SWEEP_H

#include "ops/rnn/network.h"

// Weights as the products read them: `terms` by `columns` for each gate.
typedef struct kn_rnn_matrix {
    kn_place place;
    int gates;
    int64_t terms, columns;
    bool is_packed;
    int64_t term_step, column_step; // of plain weights; one of them is 1
} kn_rnn_matrix;

// `weights` is (gates * columns, terms). They are packed here if they are to meet enough rows.
kn_rnn_matrix kn_rnn_prepare_matrix(kn_script *script, kn_view weights, int gates, int64_t rows);
kn_rnn_matrix kn_rnn_gates_of(kn_rnn_matrix matrix, int first, int count);

typedef struct kn_rnn_piece {
    const kn_run *run;
    int64_t turn; // how many steps came before
    int64_t row, rows, column, columns;
    int64_t next_column; // negative if there is none
    float *tile;         // the task's own
} kn_rnn_piece;

// A piece's results; gates are `gate_step` apart.
typedef struct kn_rnn_sums {
    float *data;
    int64_t step, gate_step;
    const float *bias; // optional; for all columns
    bool adds;
} kn_rnn_sums;

// The piece's tile, as a place for sums.
kn_rnn_sums kn_rnn_tile(const kn_rnn_piece *piece);
// `a` is the piece's first row.
void kn_rnn_multiply(const kn_rnn_matrix *matrix, const kn_rnn_piece *piece, const float *a,
                     int64_t a_step, kn_rnn_sums sums);

// Adds a single row's product with one gate to `sums`, by way of the tile. The terms are taken in
// several runs side by side, which hides latency but changes the bits.
void kn_rnn_add_row_product(const kn_rnn_matrix *matrix, const kn_rnn_piece *piece, const float *a,
                            float *sums);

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
