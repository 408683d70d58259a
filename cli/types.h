// What the command knows of element types.
#ifndef CLI_TYPES_H
#define CLI_TYPES_H

#include "problem.h"

// The type that a key names, where int8 is u8; KILNN_NO_TYPE if the key is absent.
kilnn_type problem_type(const struct problem *problem, const char *name);

// The most that rounding changes a value, as a share of it; 0 for f32 and integers.
double relative_rounding(kilnn_type type);

struct range {
    double low, high;
};

// Infinite for floats.
struct range range_of(kilnn_type type);
bool is_integer(kilnn_type type);

#endif
