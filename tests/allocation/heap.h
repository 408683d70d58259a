// The allocator of the libraries' copies. The linker's --wrap sends their calls here.
#ifndef TESTS_ALLOCATION_HEAP_H
#define TESTS_ALLOCATION_HEAP_H

#include "support/failures.h"

extern failing_heap wrapped_heap;

// For memory that the library is to free.
void *__wrap_malloc(size_t bytes);

#endif
