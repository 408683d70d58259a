// The products of a recurrent network, for one panel of columns of some rows at a time.
#ifndef KN_OPS_RNN_PRODUCT_H
#define KN_OPS_RNN_PRODUCT_H

#include "base/packing.h"
#include "kernels/cell_rows.h"
#include "kernels/gemm_words.h"
#include "ops/rnn/network.h"

#define KN_RNN_MOST_COLUMNS 64 // in a panel
#define KN_RNN_PIECE_ROWS 96   // enough to repay reading the weights from afar

// A place, and during a run its address, which is looked up once and not in every step.
typedef struct kn_rnn_buffer {
    kn_place place;
    void *data;
} kn_rnn_buffer;

static inline void kn_rnn_bind(const kn_run *run, kn_rnn_buffer *buffer) {
    buffer->data = kn_data_at(run, buffer->place);
}

// Null if there is no such buffer.
static inline float *kn_rnn_floats(const kn_rnn_buffer *buffer, int64_t offset) {
    return buffer->data ? (float *)buffer->data + offset : NULL;
}

// Weights as the products read them: `terms` by `columns` for each gate.
typedef struct kn_rnn_matrix {
    kn_rnn_buffer weights;
    int first_gate, gates;
    int64_t terms, columns;
    bool is_packed;
    int64_t term_step, column_step; // of plain weights; one of them is 1
    kn_packed_shape shape;          // even if they are plain
    const kn_word_gemm *words;      // null for products in f32
    kn_rnn_buffer bias, scales;     // optional; for all gates and columns
    int64_t staged_at, widened_at;  // of rows and of plain weights, in a task's scratch space
    kn_coding coding;               // src's, during a run
} kn_rnn_matrix;

// `weights` is (gates * columns, terms). They are packed here if they are to meet enough rows,
// whose elements are of `row_type`.
kn_rnn_matrix kn_rnn_prepare_matrix(kn_script *script, kn_view weights, int gates, int64_t rows,
                                    kilnn_type row_type);

static inline kn_rnn_matrix kn_rnn_gates_of(kn_rnn_matrix matrix, int first, int count) {
    matrix.first_gate += first;
    matrix.gates = count;
    return matrix;
}

static inline int64_t kn_rnn_matrix_bytes(const kn_rnn_matrix *matrix) {
    return matrix->gates * matrix->shape.matrix_bytes;
}

void kn_rnn_bind_matrix(const kn_run *run, kn_rnn_matrix *matrix, const kn_coding *coding);
double kn_rnn_product_cycles(const kn_rnn_matrix *matrix, int64_t rows);

typedef struct kn_rnn_piece {
    const kn_run *run;
    int64_t turn; // how many steps came before
    int64_t row, rows, column, columns;
    int64_t next_column; // negative if there is none
    float *tile;         // the task's own
    bool has_new_rows;   // otherwise the task's last piece had the same, and has staged them
} kn_rnn_piece;

// What a piece multiplies, from its first row on.
typedef struct kn_rnn_rows {
    const void *data;
    kilnn_type type;
    int64_t step;
} kn_rnn_rows;

// A piece's results; gates are `gate_step` apart.
typedef struct kn_rnn_sums {
    float *data;
    int64_t step, gate_step;
} kn_rnn_sums;

// The piece's tile, as a place for sums.
kn_rnn_sums kn_rnn_tile(const kn_rnn_piece *piece);
void kn_rnn_multiply(const kn_rnn_matrix *matrix, const kn_rnn_piece *piece, kn_rnn_rows a,
                     kn_rnn_sums sums);

// Adds a single row's product with one gate to `sums`. The terms are taken in several sums side by
// side, which hides latency but changes the bits.
void kn_rnn_add_row_product(const kn_rnn_matrix *matrix, const kn_rnn_piece *piece, kn_rnn_rows a,
                            float *sums);

#endif
