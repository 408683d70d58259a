// Repeatable stand-ins for weights and photos.
#ifndef EXAMPLES_SEEDED_H
#define EXAMPLES_SEEDED_H

#include <stddef.h>

// Values spread evenly within `spread` of `middle`. The same seed gives the same values.
void fill_seeded(float *values, size_t count, const char *seed, float middle, float spread);

#endif
