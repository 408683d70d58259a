// Random recurrent networks, as arguments for the library and for the reference.
#ifndef TESTS_SUPPORT_RNN_PROBLEM_H
#define TESTS_SUPPORT_RNN_PROBLEM_H

#include "reference/rnn.h"
#include "support/tensors.h"

typedef struct rnn_sizes {
    int64_t steps, batch, inputs, units;
} rnn_sizes;

// Tensors in the reference's order. Those of rank 0 are left out.
typedef struct rnn_problem {
    kilnn_rnn_network network;
    int tracks;
    kilnn_tensor lengths, inputs[REF_RNN_INPUTS], output_grads[REF_RNN_OUTPUTS];
    kilnn_list output_shapes[REF_RNN_OUTPUTS];
    bool is_narrow;
    ref_rnn_grid grid; // if src is bytes
    double error;      // as a share of the largest result, or of 1
} rnn_problem;

kilnn_rnn_network random_rnn_network(int most_layers);
// In f32, with any of the optional tensors. Steps past a sequence's length hold NaN.
rnn_problem random_rnn(kilnn_rnn_network network, rnn_sizes s);
void give_rnn_narrow_floats(rnn_problem *p);
void give_rnn_bytes(rnn_problem *p);

// Small enough not to saturate the gates.
kilnn_tensor random_rnn_matrix(int64_t rows, int64_t columns);
void quantize_rnn_matrix(kilnn_tensor *matrix);

ref_rnn_problem rnn_reference_of(const rnn_problem *p);
// Without outputs.
kilnn_rnn_args rnn_args_of(const rnn_problem *p, bool packs);
// Each track's weights, from tensors in the reference's order.
kilnn_rnn_weights *rnn_weights_from(const kilnn_tensor *all);

#endif
