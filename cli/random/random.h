// Suites of seeded, plausible problems.
#ifndef CLI_RANDOM_RANDOM_H
#define CLI_RANDOM_RANDOM_H

#include "options.h"
#include "suite.h"

// Adds options->random problems that are valid with the key=value words, and that hold the text of
// --only. Fewer problems from the same seed are the first of these.
bool suite_draw(struct suite *suite, const struct options *options);

#endif
