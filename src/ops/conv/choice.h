// Choosing a convolution's packed form, and then its method.
#ifndef KN_OPS_CONV_CHOICE_H
#define KN_OPS_CONV_CHOICE_H

#include "ops/conv/problem.h"
#include "ops/conv/sliding.h"

// The form decides the order of each sum, and so the bits of the result. The geometry is
// simplified, and `transposed` is what it had before that.
kn_packing kn_choose_packing(const kn_conv_problem *problem, const kn_geometry *geometry,
                             kilnn_type src_type, bool transposed);

// Plans the fastest method that the plan's packing allows.
void kn_choose_method(kn_sliding_plan *plan, kilnn_conv_algorithm algorithm);

#endif
