#include "support/random.h"

static uint64_t state;

void random_seed(uint64_t seed) {
    state = seed;
}

// SplitMix64.
uint64_t random_bits(void) {
    state += UINT64_C(0x9e3779b97f4a7c15);
    uint64_t bits = (state ^ (state >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ (bits >> 27)) * UINT64_C(0x94d049bb133111eb);
    return bits ^ (bits >> 31);
}

int64_t random_int(int64_t low, int64_t high) {
    return low + (int64_t)(random_bits() % (uint64_t)(high - low + 1));
}

double random_real(double low, double high) {
    return low + (high - low) * (double)(random_bits() >> 11) * 0x1p-53;
}

bool one_in(int n) {
    return random_int(1, n) == 1;
}

kilnn_list random_list(int count, int64_t low, int64_t high) {
    kilnn_list list = {.count = count};
    for (int i = 0; i < count; i++)
        list.values[i] = random_int(low, high);
    return list;
}

kilnn_list random_shape_of_rank(int least, int most, int rarity_of_zeros, int64_t largest) {
    const int64_t smallest = one_in(rarity_of_zeros) ? 0 : 1;
    return random_list((int)random_int(least, most), smallest, largest);
}

void resize_an_axis(kilnn_list *shape, int64_t low, int64_t high) {
    const int64_t axis = random_int(0, shape->count - 1);
    shape->values[axis] = random_int(low, high);
}

void stretch_an_axis(kilnn_list *shape, int64_t factor) {
    shape->values[random_int(0, shape->count - 1)] *= factor;
}

kilnn_list random_padding(int axes, int64_t most) {
    return random_list(one_in(2) ? axes : 2 * axes, 0, most);
}

kilnn_list random_permutation(int count) {
    kilnn_list list = {.count = count};
    for (int i = 0; i < count; i++) {
        int64_t other = random_int(0, i);
        list.values[i] = list.values[other];
        list.values[other] = i;
    }
    return list;
}

kilnn_list random_broadcastable(kilnn_list shape) {
    if (one_in(4))
        return shape;
    kilnn_list result = {0};
    for (int64_t axis = one_in(2) ? 0 : random_int(0, shape.count); axis < shape.count; axis++)
        result.values[result.count++] = one_in(2) ? 1 : shape.values[axis];
    return result;
}
