// One seeded stream of numbers. Each test and each random problem starts it anew.
#ifndef TESTS_SUPPORT_RANDOM_H
#define TESTS_SUPPORT_RANDOM_H

#include <kilnn/kilnn.h>

void random_seed(uint64_t seed);
uint64_t random_bits(void);
// Both ends are included.
int64_t random_int(int64_t low, int64_t high);
double random_real(double low, double high);
bool one_in(int n);
kilnn_list random_list(int count, int64_t low, int64_t high);
kilnn_list random_permutation(int count);
// A shape that broadcasts to `shape`.
kilnn_list random_broadcastable(kilnn_list shape);

#endif
