#include "allocation/heap.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

failing_heap wrapped_heap;

static bool refuses(void) {
    if (!wrapped_heap.is_armed)
        return false;
    const long left = wrapped_heap.granted_first--;
    if (left > 0 || (left < 0 && !wrapped_heap.stays_exhausted))
        return false;
    wrapped_heap.refusals++;
    errno = ENOMEM;
    return true;
}

static void *counted(void *memory) {
    wrapped_heap.blocks += memory != NULL;
    return memory;
}

void *__wrap_malloc(size_t bytes) {
    return refuses() ? NULL : counted(malloc(bytes));
}

void *__wrap_calloc(size_t count, size_t size) {
    return refuses() ? NULL : counted(calloc(count, size));
}

void *__wrap_realloc(void *memory, size_t bytes) {
    if (!memory)
        return __wrap_malloc(bytes);
    return refuses() ? NULL : realloc(memory, bytes);
}

int __wrap_posix_memalign(void **memory, size_t alignment, size_t bytes) {
    const int error = refuses() ? ENOMEM : posix_memalign(memory, alignment, bytes);
    wrapped_heap.blocks += !error;
    return error;
}

void __wrap_free(void *memory) {
    wrapped_heap.blocks -= memory != NULL;
    free(memory);
}

void *__wrap_mmap(void *place, size_t bytes, int protection, int flags, int file, off_t offset) {
    void *memory = refuses() ? MAP_FAILED : mmap(place, bytes, protection, flags, file, offset);
    wrapped_heap.blocks += memory != MAP_FAILED;
    return memory;
}

// Its name with _FILE_OFFSET_BITS=64.
__typeof__(__wrap_mmap) __wrap_mmap64 __attribute__((alias("__wrap_mmap")));

int __wrap_munmap(void *memory, size_t bytes) {
    wrapped_heap.blocks--;
    return munmap(memory, bytes);
}
