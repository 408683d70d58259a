// Linked into a test program, this makes the shared checks fail each allocation too.
#include "allocation/heap.h"
#include "support/harness.h"

#include <stdlib.h>
#include <unistd.h>

// A program that the linker had bound to the ordinary library would pass without a test.
static void expect_refusals(void) {
    if (!wrapped_heap.refusals) {
        print_error("no allocation was made to fail\n");
        _exit(1);
    }
}

__attribute__((constructor)) static void attach_heap(void) {
    heap_under_test = &wrapped_heap;
    atexit(expect_refusals);
}
