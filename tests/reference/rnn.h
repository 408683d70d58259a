// Recurrent networks. The forward arithmetic is recorded, and gradients follow by the chain rule.
#ifndef TESTS_REFERENCE_RNN_H
#define TESTS_REFERENCE_RNN_H

#include "reference/array.h"

#define REF_MAX_TRACKS 6

// Places in the arrays below. Each direction of each layer has REF_RNN_FIELDS of weights, in the
// order of kilnn_rnn_weights, from REF_RNN_WEIGHTS on.
enum {
    REF_RNN_SRC,
    REF_RNN_ATTENTION,
    REF_RNN_STATE,
    REF_RNN_CELL,
    REF_RNN_WEIGHTS,
    REF_RNN_FIELDS = 6,
    REF_RNN_INPUTS = REF_RNN_WEIGHTS + REF_MAX_TRACKS * REF_RNN_FIELDS,
    REF_RNN_OUTPUTS = 3 // dst, final state, final cell
};

// The 256 values (q - zero_point) * scale, from q = lowest on. Without a scale nothing is rounded.
typedef struct ref_rnn_grid {
    double scale, zero_point, lowest;
} ref_rnn_grid;

// An array of rank 0 is left out.
typedef struct ref_rnn_problem {
    kilnn_rnn_network network; // its weights are not looked at
    ref_array lengths, inputs[REF_RNN_INPUTS], output_grads[REF_RNN_OUTPUTS];
    ref_rnn_grid grid; // of h, and of whatever meets a matrix
} ref_rnn_problem;

// Without errors.
typedef struct ref_rnn_results {
    ref_array outputs[REF_RNN_OUTPUTS], input_grads[REF_RNN_INPUTS];
    double margin; // the nearest that a rounding came to a tie, in steps of the grid
} ref_rnn_results;

ref_rnn_results ref_rnn(const ref_rnn_problem *problem);

#endif
