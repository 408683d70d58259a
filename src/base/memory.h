// Memory for tensors that the library itself holds.
#ifndef KN_BASE_MEMORY_H
#define KN_BASE_MEMORY_H

#include <stddef.h>

enum {
    KN_HUGE_PAGE = 2 << 20
};

// For free(). Aligned to a cache line, and if large, in huge pages where the system has them.
void *kn_allocate_tensor(size_t bytes);
// Gives the system back the pages within bytes that are about to be freed, which free() may keep.
void kn_discard_pages(void *memory, size_t bytes);

#endif
