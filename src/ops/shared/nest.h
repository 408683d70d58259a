// A nest of loops over several strided operands, reduced to its fewest and longest loops.
#ifndef KN_OPS_SHARED_NEST_H
#define KN_OPS_SHARED_NEST_H

#include "base/common.h"
#include "kilnn/tensor.h"

#define KN_NEST_LOOPS (KILNN_MAX_RANK + 2)
#define KN_NEST_OPERANDS 4

typedef struct kn_loop {
    int64_t size;
    int64_t stride[KN_NEST_OPERANDS];
} kn_loop;

typedef struct kn_nest {
    int count;
    int64_t offset[KN_NEST_OPERANDS]; // of the first element
    kn_loop loops[KN_NEST_LOOPS];     // innermost first
} kn_nest;

static inline void kn_nest_clear(kn_nest *nest) {
    nest->count = 0;
    for (int i = 0; i < KN_NEST_OPERANDS; i++)
        nest->offset[i] = 0;
}

// Loops may be added in any order. Their sizes are at least 1.
static inline void kn_nest_add(kn_nest *nest, kn_loop loop) {
    if (loop.size != 1)
        nest->loops[nest->count++] = loop;
}

// Orders the loops so that operand 0 is walked forwards through memory, and joins those that every
// operand can walk as one. Loops of size 1 are then added until there are two.
void kn_nest_simplify(kn_nest *nest);

// A place in loops [first, count) of a nest.
typedef struct kn_cursor {
    int64_t index[KN_NEST_LOOPS];
    int64_t offset[KN_NEST_OPERANDS];
} kn_cursor;

int64_t kn_nest_volume(const kn_nest *nest, int first);
void kn_cursor_seek(kn_cursor *cursor, const kn_nest *nest, int first, int64_t position);

// Returns false after the last place.
static inline bool kn_cursor_next(kn_cursor *cursor, const kn_nest *nest, int first) {
    for (int i = first; i < nest->count; i++) {
        const kn_loop *loop = &nest->loops[i];
        bool wraps = ++cursor->index[i] == loop->size;
        int64_t steps = wraps ? 1 - loop->size : 1;
        for (int j = 0; j < KN_NEST_OPERANDS; j++)
            cursor->offset[j] += steps * loop->stride[j];
        if (!wraps)
            return true;
        cursor->index[i] = 0;
    }
    return false;
}

// Lists one operand's offsets at `count` places of the whole nest, from `position` on.
void kn_nest_offsets(const kn_nest *nest, int operand, int64_t position, int64_t count,
                     int64_t *offsets);

#endif
