// What the creation of recurrent networks and their translation share.
#ifndef DROP_IN_RNN_H
#define DROP_IN_RNN_H

#include "program/builder.h"

// Leads from an argument to its gradient.
#define GRADIENT (DNNL_ARG_DIFF_SRC - DNNL_ARG_SRC)

// Gives the matrices that are `any` kilnn's packed form, where it has one.
void pack_rnn_weights(problem *pd);
// A descriptor without axes if kilnn refuses the network, whose plan then says why.
desc rnn_workspace(problem *pd);

void translate_rnn(builder *b);

#endif
