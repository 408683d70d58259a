// One seeded stream of numbers. Each test and each random problem starts it anew.
//
// Compilers evaluate a call's arguments and an operator's operands in different orders, so let only
// one of them draw. An initialiser may draw many times: gcc and clang both go member by member.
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
// One shape in `rarity_of_zeros` may have sizes of 0.
kilnn_list random_shape_of_rank(int least, int most, int rarity_of_zeros, int64_t largest);
void resize_an_axis(kilnn_list *shape, int64_t low, int64_t high);
void stretch_an_axis(kilnn_list *shape, int64_t factor);
// One value for each axis, or two.
kilnn_list random_padding(int axes, int64_t most);
kilnn_list random_permutation(int count);
// A shape that broadcasts to `shape`.
kilnn_list random_broadcastable(kilnn_list shape);

#endif
