// Matrix products, made from a short description and checked against the reference.
#ifndef TESTS_SUPPORT_MATMUL_PROBLEM_H
#define TESTS_SUPPORT_MATMUL_PROBLEM_H

#include "support/tensors.h"

typedef struct matmul_problem {
    kilnn_list src_shape, weights_shape;
    bool bias, packed, tail;
    bool integers; // small whole numbers, so that results are exact
    layout src, weights, dst;
} matmul_problem;

// Random data, plain weights, and an unwritten dst.
kilnn_matmul_args make_matmul(const matmul_problem *problem);
kilnn_tensor packed_matmul_weights(const kilnn_matmul_args *args);
// The result before the tail. The weights must be plain.
ref_array expect_matmul(const kilnn_matmul_args *args);
// Runs it every way, with `weights` in place of the plain ones in `args`, and compares.
void check_matmul_args(const kilnn_matmul_args *args, kilnn_tensor weights, bool exact);
void check_matmul(const matmul_problem *problem);

#endif
