// Memory that lasts until the problem ends.
#ifndef TESTS_SUPPORT_MEMORY_H
#define TESTS_SUPPORT_MEMORY_H

#include <stdbool.h>
#include <stddef.h>

// What guarded memory starts as. As a float it is a NaN, so reading it spoils a result.
#define POISON 0xff

void *zeroed_memory(size_t bytes);
// Ends at an inaccessible page, or one time in four starts at one.
void *guarded_memory(size_t bytes);
// Zeros that take up room only where they are written. Ends at an inaccessible page if `bytes` is
// a multiple of the page size.
void *sparse_memory(size_t bytes);

bool is_poison(const void *memory, size_t bytes);
// Whether the rest of the pages around all guarded memory is unwritten.
bool margins_are_intact(void);
void release_memory(void);
// Releases only what was taken after the mark.
const void *memory_mark(void);
void release_memory_since(const void *mark);

#endif
