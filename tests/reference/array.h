// The references' operands and results: row-major doubles, each with a bound on its error.
#ifndef TESTS_REFERENCE_ARRAY_H
#define TESTS_REFERENCE_ARRAY_H

#include <kilnn/kilnn.h>

// How far an f32 sum may be off, as a share of the sum of its terms' magnitudes.
#define REF_SUM_ERROR 1e-6

typedef struct ref_array {
    kilnn_list shape;
    int64_t count;
    double *values;
    double *errors; // how far from each value a right result may lie
} ref_array;

int64_t ref_count(kilnn_list shape);
// Zeros, which last until the problem ends.
ref_array ref_zeros(kilnn_list shape);
// Adds to a sum, and to the error that it may have.
void ref_add_term(const ref_array *sums, int64_t index, double term);
// Value i of the list, or `fallback` if it is empty.
int64_t ref_value_or(kilnn_list list, int i, int64_t fallback);
// The axes from `first` up to but not including `end`.
kilnn_list ref_axes(kilnn_list shape, int first, int end);
// Those after the batch and the channels.
kilnn_list ref_spatial(kilnn_list shape);
kilnn_list ref_append(kilnn_list list, int64_t value);
kilnn_list ref_join(kilnn_list first, kilnn_list second);
// The coordinates of the element that is `index` in row-major order.
kilnn_list ref_coordinates(kilnn_list shape, int64_t index);
// The index in an array of shape `from` that broadcasts to `index` in one of shape `to`.
int64_t ref_broadcast_index(kilnn_list from, kilnn_list to, int64_t index);
kilnn_list ref_broadcast_shape(kilnn_list a, kilnn_list b);

#endif
