// The gradients of a convolution, checked against the reference.
#ifndef TESTS_SUPPORT_CONV_GRADIENTS_H
#define TESTS_SUPPORT_CONV_GRADIENTS_H

#include "reference/conv_backward.h"
#include "support/conv_problem.h"

// A forward call whose dst holds dst_grad, which is what the others take as `forward`.
kilnn_conv_args make_conv_for_gradients(const conv_problem *p);
ref_conv_gradients expect_conv_gradients(const kilnn_conv_args *forward);

// With unwritten gradients in this order.
kilnn_conv_backward_src_args src_gradient_args(const kilnn_conv_args *forward, layout order);
kilnn_conv_backward_weights_args weights_gradient_args(const kilnn_conv_args *forward,
                                                       layout order);
// Every way. It must have a bias_grad.
void run_weights_gradient(const kilnn_conv_backward_weights_args *args);

// These run it every way, and compare.
void check_weights_gradient(const conv_problem *p, const kilnn_conv_args *forward,
                            ref_conv_gradients expected);
// With src and dst_grad converted to random types.
void check_narrow_weights_gradient(const conv_problem *p, kilnn_conv_args forward);
// The gradient of src, and one of the two above.
void check_conv_gradients(const conv_problem *p);

#endif
