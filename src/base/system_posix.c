#include "base/system.h"

#ifndef _WIN32

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

_Static_assert(KN_PATH_BYTES >= PATH_MAX, "realpath() may write PATH_MAX bytes");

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

double kn_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

bool kn_same_but_for_case(const char *a, const char *b) {
    return strcasecmp(a, b) == 0;
}

void kn_call_once(kn_once *once, void (*function)(void)) {
    pthread_once(once, function);
}

void kn_before_each_fork(void (*function)(void)) {
    pthread_atfork(function, NULL, NULL);
}

void kn_lock_init(kn_lock *lock) {
    pthread_mutex_init(lock, NULL);
}

void kn_lock_destroy(kn_lock *lock) {
    pthread_mutex_destroy(lock);
}

void kn_lock_take(kn_lock *lock) {
    pthread_mutex_lock(lock);
}

void kn_lock_release(kn_lock *lock) {
    pthread_mutex_unlock(lock);
}

bool kn_is_relative_path(const char *path) {
    return *path != '/';
}

const char *kn_real_path(const char *path, char real[KN_PATH_BYTES]) {
    return realpath(path, real) ? NULL : strerror(errno);
}

const char *kn_open_file(const char *path, bool may_be_link, kn_file *file) {
    const int handle =
        open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | (may_be_link ? 0 : O_NOFOLLOW));
    if (handle < 0)
        return strerror(errno);
    struct stat facts;
    const char *fault = fstat(handle, &facts) != 0 ? strerror(errno)
                        : !S_ISREG(facts.st_mode)  ? "it is not a regular file"
                                                   : NULL;
    if (fault)
        close(handle);
    else
        *file = (kn_file){handle, facts.st_size};
    return fault;
}

const char *kn_read_file(const kn_file *file, int64_t offset, void *data, size_t bytes) {
    for (size_t done = 0; done < bytes;) {
        // macOS refuses more than INT_MAX bytes at once.
        const size_t wanted = (size_t)kn_min((int64_t)(bytes - done), 1 << 30);
        const ssize_t got =
            pread(file->handle, (char *)data + done, wanted, (off_t)(offset + (int64_t)done));
        if (got == 0)
            return "it ends early";
        if (got < 0 && errno != EINTR)
            return strerror(errno);
        done += got > 0 ? (size_t)got : 0;
    }
    return NULL;
}

void kn_close_file(const kn_file *file) {
    close(file->handle);
}

const char *kn_map_file(const kn_file *file, const void **mapping) {
    *mapping = mmap(NULL, (size_t)file->bytes, PROT_READ, MAP_PRIVATE, file->handle, 0);
    return *mapping == MAP_FAILED ? strerror(errno) : NULL;
}

void kn_evict_mapping(const void *mapping, size_t bytes) {
    (void)madvise((void *)mapping, bytes, MADV_DONTNEED);
}

void kn_unmap(const void *mapping, size_t bytes) {
    munmap((void *)mapping, bytes);
}

#endif
