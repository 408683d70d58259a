// Seeded choices, and the problem line that they are written to. Each draw is a statement of its
// own, since C leaves the order of a call's arguments to the compiler.
#ifndef CLI_RANDOM_DRAW_H
#define CLI_RANDOM_DRAW_H

#include "problem.h"

struct draw {
    uint64_t state;
    char line[MAX_LINE];
};

bool chance(struct draw *draw, int percent);
// From low to high, with every doubling as likely as the next.
int64_t between(struct draw *draw, int64_t low, int64_t high);
// Mostly a size that networks use, such as 64, 96 or 160, but one time in five any number.
int64_t round_size(struct draw *draw, int64_t low, int64_t high);
int64_t draw_batch(struct draw *draw);
int64_t draw_channels(struct draw *draw);
// The sizes of a signal, an image or a volume.
kilnn_list draw_extent(struct draw *draw);

// Appends one of the phrases in "a|b c|", of which the last is empty. Repeats make one likelier.
void put_one_of(struct draw *draw, const char *phrases);
void put_number(struct draw *draw, const char *key, int64_t value);
void put_list(struct draw *draw, const char *key, kilnn_list values);
bool line_has(const struct draw *draw, const char *text);

// Writes a problem, which may be too large or otherwise invalid.
void draw_problem(struct draw *draw);

#endif
