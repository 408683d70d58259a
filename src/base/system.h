// All that the library asks of the operating system: system_posix.c or system_windows.c.
#ifndef KN_BASE_SYSTEM_H
#define KN_BASE_SYSTEM_H

#include "base/common.h"

#ifdef _WIN32
// The system's own types, without the macros of windows.h.
typedef void *kn_lock, *kn_once, *kn_handle;
#define KN_ONCE_INIT NULL
#define KN_FOLDER_ENDS "/\\:"
#else
#include <pthread.h>
typedef pthread_mutex_t kn_lock;
typedef pthread_once_t kn_once;
typedef int kn_handle;
#define KN_ONCE_INIT PTHREAD_ONCE_INIT
#define KN_FOLDER_ENDS "/"
#endif

enum {
    KN_HUGE_PAGE = 2 << 20,
    KN_PATH_BYTES = 4096
};

// For free(). Aligned to a cache line, and if large, in huge pages where the system has them. On
// Windows, whose free() takes no such block, it is aligned only as malloc() aligns.
void *kn_allocate_tensor(size_t bytes);
// Gives the system back the pages within bytes that are about to be freed, which free() may keep.
void kn_discard_pages(void *memory, size_t bytes);

double kn_seconds(void);
bool kn_same_but_for_case(const char *a, const char *b);

void kn_call_once(kn_once *once, void (*function)(void));
void kn_before_each_fork(void (*function)(void));
void kn_lock_init(kn_lock *lock);
void kn_lock_destroy(kn_lock *lock);
void kn_lock_take(kn_lock *lock);
void kn_lock_release(kn_lock *lock);

// Paths are UTF-8 on Windows. The functions that return text return null, or why they failed.
typedef struct kn_file {
    kn_handle handle;
    int64_t bytes;
} kn_file;

bool kn_is_relative_path(const char *path);
// The absolute path without links, with "/" between its parts.
const char *kn_real_path(const char *path, char real[KN_PATH_BYTES]);
// Opens a regular file for reading, and refuses any other without waiting for it.
const char *kn_open_file(const char *path, bool may_be_link, kn_file *file);
const char *kn_read_file(const kn_file *file, int64_t offset, void *data, size_t bytes);
void kn_close_file(const kn_file *file);

// The whole of a file that is not empty. The mapping may outlive the open file.
const char *kn_map_file(const kn_file *file, const void **mapping);
// Takes its pages out of memory until they are read again.
void kn_evict_mapping(const void *mapping, size_t bytes);
void kn_unmap(const void *mapping, size_t bytes);

#endif
