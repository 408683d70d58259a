// Comparing results.
#ifndef TESTS_SUPPORT_COMPARE_H
#define TESTS_SUPPORT_COMPARE_H

#include "support/tensors.h"

// A copy of a tensor's whole span, gaps included; or of each of its islands, if it is far.
typedef struct snapshot {
    span memory; // of the first island
    kilnn_tensor islands;
    unsigned char *copy;
} snapshot;

// Each element is what some value within its error would be stored as. NaNs and infinities must
// match, whatever their error.
void assert_close(const kilnn_tensor *actual, const ref_array *expected);
// The elements in row-major order are exactly these.
#define assert_values(actual, ...)                      \
    check_values(actual, (const double[]){__VA_ARGS__}, \
                 sizeof((const double[]){__VA_ARGS__}) / sizeof(double))
void check_values(const kilnn_tensor *actual, const double *values, size_t count);
void assert_same_bits(const kilnn_tensor *actual, const kilnn_tensor *expected);
// What lies between the elements of a tensor from new_tensor is unwritten.
void assert_gaps_untouched(const kilnn_tensor *tensor);

void set_errors(ref_array *expected, double error);
// Of the finite values.
double largest_magnitude(const ref_array *array);

snapshot take_snapshot(const kilnn_tensor *tensor);
void restore(const snapshot *saved);
// `cause` is what is blamed if the memory differs.
void assert_matches(const snapshot *saved, const char *cause);

#endif
