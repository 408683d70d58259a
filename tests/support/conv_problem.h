// Convolutions, made from a short description and checked against the reference.
#ifndef TESTS_SUPPORT_CONV_PROBLEM_H
#define TESTS_SUPPORT_CONV_PROBLEM_H

#include "support/tensors.h"

// As a share of the largest output.
#define WINOGRAD_ERROR 2e-5

typedef struct conv_problem {
    int64_t batch, in, out, groups; // in and out count all groups' channels
    kilnn_list size, kernel, stride, padding, dilation, output_padding;
    bool transposed, bias, packed, tail;
    bool integers; // small whole numbers, so that direct results are exact
    kilnn_conv_algorithm algorithm;
    layout src, weights, dst;
} conv_problem;

// Random data, plain weights, and an unwritten dst.
kilnn_conv_args make_conv(const conv_problem *problem);
kilnn_tensor packed_conv_weights(const kilnn_conv_args *args);
// The result before the tail, with the errors of a direct sum. The weights must be plain.
ref_array expect_conv(const kilnn_conv_args *args);
void note_conv(const kilnn_conv_args *args);
// Runs it every way, with `weights` in place of the plain ones in `args`, and compares.
void check_conv_args(const kilnn_conv_args *args, kilnn_tensor weights, bool exact);
void check_conv(const conv_problem *problem);

// As assert_reached, for the forms of Winograd's method that the portable kernels lack.
void assert_reached_large_tile(const char *name);

void grow_until_it_has_output(conv_problem *problem);
// Gives some to half of the transposed problems.
void randomize_output_padding(conv_problem *problem);
// Picks layouts, bias, packing, tail and kind of data.
void randomize_conv_options(conv_problem *problem);

#endif
