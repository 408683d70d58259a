#include "base/system.h"

#ifdef _WIN32

#define WIN32_LEAN_AND_MEAN
#include <stdlib.h>
#include <string.h>
#include <wchar.h>
#include <windows.h>

_Static_assert(sizeof(kn_lock) == sizeof(SRWLOCK) && sizeof(kn_once) == sizeof(INIT_ONCE),
               "system.h stands in for these types");

void *kn_allocate_tensor(size_t bytes) {
    return malloc(bytes ? bytes : 1);
}

// The heap gives each large block back as it is freed.
void kn_discard_pages(void *memory, size_t bytes) {
    (void)memory, (void)bytes;
}

double kn_seconds(void) {
    LARGE_INTEGER ticks, rate;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&rate);
    return (double)ticks.QuadPart / (double)rate.QuadPart;
}

bool kn_same_but_for_case(const char *a, const char *b) {
    return _stricmp(a, b) == 0;
}

void kn_call_once(kn_once *once, void (*function)(void)) {
    BOOL is_first;
    if (InitOnceBeginInitialize((INIT_ONCE *)once, 0, &is_first, NULL) && is_first) {
        function();
        InitOnceComplete((INIT_ONCE *)once, 0, NULL);
    }
}

void kn_before_each_fork(void (*function)(void)) {
    (void)function;
}

void kn_lock_init(kn_lock *lock) {
    InitializeSRWLock((SRWLOCK *)lock);
}

void kn_lock_destroy(kn_lock *lock) {
    (void)lock;
}

void kn_lock_take(kn_lock *lock) {
    AcquireSRWLockExclusive((SRWLOCK *)lock);
}

void kn_lock_release(kn_lock *lock) {
    ReleaseSRWLockExclusive((SRWLOCK *)lock);
}

// The system's words for its latest error, as UTF-8 without their full stop.
static const char *last_fault(void) {
    static _Thread_local char text[512];
    wchar_t wide[sizeof text / 3];
    DWORD length = FormatMessageW(FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS, NULL,
                                  GetLastError(), 0, wide, KN_COUNT_OF(wide), NULL);
    while (length > 0 && wcschr(L". \r\n", wide[length - 1]))
        length--;
    text[WideCharToMultiByte(CP_UTF8, 0, wide, (int)length, text, sizeof text - 1, NULL, NULL)] = 0;
    return *text ? text : "the system gives no reason";
}

// Opens folders too.
static const char *open_path(const char *path, DWORD access, HANDLE *handle) {
    wchar_t wide[KN_PATH_BYTES];
    if (!MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, wide, KN_PATH_BYTES))
        return GetLastError() == ERROR_INSUFFICIENT_BUFFER ? "the path is too long"
                                                           : "the path is not UTF-8";
    *handle = CreateFileW(wide, access, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
                          NULL, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, NULL);
    return *handle == INVALID_HANDLE_VALUE ? last_fault() : NULL;
}

// A colon would name a drive, or a stream within a file.
bool kn_is_relative_path(const char *path) {
    return *path != '/' && *path != '\\' && !strchr(path, ':');
}

// From "\\?\C:\a" to "C:/a", and from "\\?\UNC\host\a" to "//host/a".
static const wchar_t *plain_form(wchar_t *path) {
    for (wchar_t *c = path; *c; c++)
        *c = *c == L'\\' ? L'/' : *c;
    if (wcsncmp(path, L"//?/UNC/", 8) != 0)
        return path + 4;
    path[6] = L'/';
    return path + 6;
}

const char *kn_real_path(const char *path, char real[KN_PATH_BYTES]) {
    HANDLE handle;
    const char *fault = open_path(path, 0, &handle);
    if (fault)
        return fault;
    wchar_t wide[KN_PATH_BYTES];
    const DWORD length = GetFinalPathNameByHandleW(handle, wide, KN_PATH_BYTES, 0);
    if (length >= KN_PATH_BYTES)
        fault = "the path is too long";
    else if (!length || !WideCharToMultiByte(CP_UTF8, WC_ERR_INVALID_CHARS, plain_form(wide), -1,
                                             real, KN_PATH_BYTES, NULL, NULL))
        fault = last_fault();
    CloseHandle(handle);
    return fault;
}

// Links are always followed: the flag that refuses them also refuses files kept in cloud storage.
const char *kn_open_file(const char *path, bool may_be_link, kn_file *file) {
    (void)may_be_link;
    HANDLE handle;
    const char *fault = open_path(path, GENERIC_READ, &handle);
    if (fault)
        return fault;
    BY_HANDLE_FILE_INFORMATION facts;
    if (GetFileType(handle) != FILE_TYPE_DISK || !GetFileInformationByHandle(handle, &facts) ||
        facts.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) {
        CloseHandle(handle);
        return "it is not a regular file";
    }
    *file = (kn_file){handle, (int64_t)facts.nFileSizeHigh << 32 | facts.nFileSizeLow};
    return NULL;
}

const char *kn_read_file(const kn_file *file, int64_t offset, void *data, size_t bytes) {
    if (!SetFilePointerEx(file->handle, (LARGE_INTEGER){.QuadPart = offset}, NULL, FILE_BEGIN))
        return last_fault();
    for (size_t done = 0; done < bytes;) {
        DWORD got, wanted = (DWORD)kn_min((int64_t)(bytes - done), 1 << 30);
        if (!ReadFile(file->handle, (char *)data + done, wanted, &got, NULL))
            return last_fault();
        if (got == 0)
            return "it ends early";
        done += got;
    }
    return NULL;
}

void kn_close_file(const kn_file *file) {
    CloseHandle(file->handle);
}

const char *kn_map_file(const kn_file *file, const void **mapping) {
    HANDLE section = CreateFileMappingW(file->handle, NULL, PAGE_READONLY, 0, 0, NULL);
    if (!section)
        return last_fault();
    *mapping = MapViewOfFile(section, FILE_MAP_READ, 0, 0, (size_t)file->bytes);
    const char *fault = *mapping ? NULL : last_fault();
    CloseHandle(section);
    return fault;
}

// Unlocking pages that are not locked takes them out of the working set.
void kn_evict_mapping(const void *mapping, size_t bytes) {
    VirtualUnlock((void *)mapping, bytes);
}

void kn_unmap(const void *mapping, size_t bytes) {
    (void)bytes;
    UnmapViewOfFile(mapping);
}

#endif
