// Random normalisations, for the tests of both directions.
#ifndef TESTS_SUPPORT_NORM_PROBLEM_H
#define TESTS_SUPPORT_NORM_PROBLEM_H

#include "reference/norm.h"
#include "support/runs.h"
#include "support/tensors.h"

typedef enum norm_types {
    ALL_F32,
    ALL_BF16,
    ALL_F16,
    ANY_FLOATS
} norm_types;

typedef struct norm_problem {
    norm_types types;
    kilnn_norm_args args; // with src, and perhaps scale and shift
    ref_norm reference;   // with the statistics of src
    layout input, output; // for tensors shaped as src
    kilnn_tensor outputs[MAX_OUTPUTS];
    int output_count;
} norm_problem;

// Small, or large enough for several tiles, slabs and parts.
kilnn_list random_norm_shape(bool is_large);
norm_problem random_norm(kilnn_norm_kind kind, kilnn_list shape, norm_types types);
// For one more of its tensors.
kilnn_type norm_type(const norm_problem *p);
// Takes src and the statistics anew, after src has changed.
void update_reference(norm_problem *problem);
// Makes the statistics inputs, in args and the reference alike.
void give_statistics(norm_problem *problem);
// A new output, or one time in three a tensor that is left out.
kilnn_tensor optional_output(norm_problem *problem, kilnn_list shape, layout order);
void assert_close_if_given(const kilnn_tensor *actual, const ref_array *expected);

#endif
