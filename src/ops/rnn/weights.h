// A recurrent network's weights: their checks, their packed form and their slots.
#ifndef KN_OPS_RNN_WEIGHTS_H
#define KN_OPS_RNN_WEIGHTS_H

#include "ops/rnn/network.h"

kilnn_status kn_rnn_count_gates(const char *operation, kilnn_rnn_cell cell, int *gates);
// Refuses a scale or a zero point on floats.
kilnn_status kn_rnn_check_scale(const char *operation, const char *name,
                                const kilnn_tensor *tensor);
// For a matrix whose shape is not known yet.
kilnn_status kn_rnn_check_matrix(const char *operation, const char *name,
                                 const kilnn_tensor *matrix, int gates);

// Each gate's rows are packed by themselves, so that one task can take all the gates of some units.
kilnn_tensor kn_rnn_packed_like(const kilnn_tensor *matrix, int gates);

// These take every track. `weights_grad` may be null.
kilnn_status kn_rnn_check_weights(const char *operation, const kn_rnn *rnn,
                                  const kilnn_rnn_weights *weights);
kilnn_status kn_rnn_check_weights_grad(const char *operation, const kn_rnn *rnn,
                                       const kilnn_rnn_weights *weights,
                                       const kilnn_rnn_weights *weights_grad);
void kn_rnn_add_weights(kilnn_plan *plan, const kn_rnn *rnn, const kilnn_rnn_weights *weights,
                        const kilnn_rnn_weights *weights_grad);

#endif
