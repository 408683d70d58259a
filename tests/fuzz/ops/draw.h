// Turns a fuzzer's bytes into choices. Nearly all are valid. A problem may have up to two flaws,
// each of which makes one choice wild, and may be allowed huge sizes.
//
// Compilers differ in the order of a call's arguments and of initialisers, so no expression may
// draw twice.
#ifndef TESTS_FUZZ_OPS_DRAW_H
#define TESTS_FUZZ_OPS_DRAW_H

#include "base/tensor.h"
#include "fuzz.h"

#include <kilnn/kilnn.h>

void start_drawing(const uint8_t *data, size_t size);

// These are always in range, and give 0 or false once the bytes run out.
int below(int count);
bool one_in(int count);
// Mostly `usual`, and seldom up to the limit.
int draw_rank(int least, int usual);

// Seldom true, and only while the problem has a flaw left to spend.
bool flawed(void);
bool spend_flaw(void);
bool has_flaws(void);
int64_t wild_integer(void);
float wild_real(void);

// These are wild if flawed.
int64_t integer(int64_t low, int64_t high);
int32_t integer32(int32_t low, int32_t high);
int32_t draw_axis(int rank);
float real(float usual);
kilnn_scalar draw_scalar(void);
// The count may be wrong too.
kilnn_list draw_list(int count, int64_t low, int64_t high);
kilnn_list optional_list(int count, int64_t low, int64_t high);
kilnn_list spoiled(kilnn_list list);

// Sizes share a budget for their product, so that most problems are quick to run.
int64_t draw_size(void);
kilnn_list draw_shape(int rank);
void scale_budget(int factor);

// Shapes, which must have valid counts. What does not fit in a list is dropped.
kilnn_list joined(kilnn_list first, kilnn_list second);
kilnn_list part(kilnn_list list, int begin, int end);
// A shape that broadcasts to this one.
kilnn_list narrowed(kilnn_list shape);
double volume(kilnn_list shape);

// Wild values may wrap round.
static inline int64_t times(int64_t a, int64_t b) {
    return (int64_t)((uint64_t)a * (uint64_t)b);
}

static inline int64_t plus(int64_t a, int64_t b) {
    return (int64_t)((uint64_t)a + (uint64_t)b);
}

// The place of an axis that may count from the end, or 0 if it has none.
static inline int place_of(int64_t axis, int rank) {
    return axis < -rank || axis >= rank ? 0 : (int)(axis < 0 ? axis + rank : axis);
}

#endif
