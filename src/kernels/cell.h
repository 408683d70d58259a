// The elementwise parts of recurrent cells.
#ifndef KN_KERNELS_CELL_H
#define KN_KERNELS_CELL_H

#include "kernels/table.h"
#include "kilnn/rnn.h"

enum {
    KN_GATE_I,
    KN_GATE_F,
    KN_GATE_O,
    KN_GATE_G,
    KN_MAX_GATES
};
enum {
    KN_GATE_R,
    KN_GATE_Z,
    KN_GATE_N // last in every order
};

// What is the same in every step. Steps and offsets count floats.
typedef struct kn_cell_form {
    kilnn_rnn_cell kind;
    float slope;
    int position[KN_MAX_GATES]; // of each gate among the others
    int peephole_position[3];
    int64_t units, gates_step, grads_step;
    // A row of gradients holds those of the gates' X. Those of their H begin at `state_grads`,
    // which is 0 if they are the same, and the terms of the peepholes' or the attention's gradient
    // at `extra_grads`.
    int64_t state_grads, extra_grads, grads_width;
} kn_cell_form;

// Some units of some sequences, in one step. Pointers are to the first of both. Gates are `units`
// apart, and so are rows unless the cell gives their step.
typedef struct kn_cell_block {
    const kn_cell_form *cell;
    int64_t rows, columns;
    const float *sums; // the products of this step, by row and gate
    int64_t sums_step, sums_gate_step;
    float *gates; // X, which the forward pass replaces with the gates' values
    const float *old_state, *old_memory;
    float *state, *memory; // h before any projection, and c
    float *extra;          // H_n(h) of KILNN_GRU, or r * h
    const float *peephole, *n_bias;
    const float *attention; // one per row
    // Backward. The carries come with the gradients of the new h and c, and leave with what the old
    // ones get other than through the weights.
    float *grads, *state_carry, *memory_carry;
} kn_cell_block;

typedef void kn_cell_kernel(const kn_cell_block *block);

typedef struct kn_cell_kernels_table {
    // By kind, and by phase: KILNN_GRU_RESET_FIRST has a second, after another product.
    kn_cell_kernel *forward[KILNN_GRU_RESET_FIRST + 1][2], *backward[KILNN_GRU_RESET_FIRST + 1][2];
} kn_cell_kernels_table;

KN_DECLARE_KERNELS(kn_cell_kernels)

#endif
