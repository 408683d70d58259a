// Repeatable stand-ins for weights and photos.
#ifndef EXAMPLES_SEEDED_H
#define EXAMPLES_SEEDED_H

#include <stddef.h>
#include <stdint.h>

// The state after `state`. Its high bits are the most random.
uint64_t next_seeded(uint64_t state);

// Values spread evenly within `spread` of `middle`. The same seed gives the same values.
void fill_seeded(float *values, size_t count, const char *seed, float middle, float spread);

#endif
