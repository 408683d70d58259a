#include "seeded.h"

// A linear congruential generator, with Knuth's constants.
uint64_t next_seeded(uint64_t state) {
    return state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
}

void fill_seeded(float *values, size_t count, const char *seed, float middle, float spread) {
    uint64_t state = 0;
    for (; *seed; seed++)
        state = next_seeded(state + (unsigned char)*seed);
    for (size_t i = 0; i < count; i++) {
        state = next_seeded(state);
        values[i] = middle + spread * ((float)(state >> 40) * 0x1p-23f - 1);
    }
}
