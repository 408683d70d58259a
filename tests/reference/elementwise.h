// The elementwise functions of single values, their derivatives, and their stated error bounds.
#ifndef TESTS_REFERENCE_ELEMENTWISE_H
#define TESTS_REFERENCE_ELEMENTWISE_H

#include <kilnn/kilnn.h>

typedef struct ref_function {
    kilnn_unary_function code;
    double alpha, beta;
} ref_function;

double ref_unary_value(ref_function f, double x);
double ref_unary_slope(ref_function f, double x);
double ref_binary_value(kilnn_binary_function function, double a, double b);

// How far functions.h lets a result lie from y. If that is 0, it must be y rounded to a float.
double ref_unary_bound(ref_function f, double y);
double ref_binary_bound(kilnn_binary_function function, double y);
double ref_slope_bound(double slope);

int64_t ref_unary_integer(ref_function f, int64_t x);
int64_t ref_binary_integer(kilnn_binary_function function, int64_t a, int64_t b);

#endif
