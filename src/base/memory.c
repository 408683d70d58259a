#include "base/memory.h"

#include "base/common.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

void *kn_allocate_tensor(size_t bytes) {
    void *memory;
    if (posix_memalign(&memory, bytes < KN_HUGE_PAGE ? KN_CACHE_LINE : KN_HUGE_PAGE,
                       bytes ? bytes : 1))
        return NULL;
#ifdef MADV_HUGEPAGE
    if (bytes >= KN_HUGE_PAGE)
        (void)madvise(memory, bytes / KN_HUGE_PAGE * KN_HUGE_PAGE, MADV_HUGEPAGE);
#endif
    return memory;
}

void kn_discard_pages(void *memory, size_t bytes) {
    const size_t page = (size_t)sysconf(_SC_PAGESIZE), skipped = -(uintptr_t)memory % page;
    if (bytes >= skipped + page)
        (void)madvise((char *)memory + skipped, (bytes - skipped) / page * page, MADV_DONTNEED);
}
