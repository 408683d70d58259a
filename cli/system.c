#include "system.h"

#include <stdlib.h>
#include <string.h>

#ifdef _WIN32

#define WIN32_LEAN_AND_MEAN
#include <direct.h>
#include <errno.h>
#include <fcntl.h>
#include <io.h>
#include <windows.h>

#define FOLDER_ENDS "/\\:"

double now(void) {
    LARGE_INTEGER ticks, rate;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&rate);
    return (double)ticks.QuadPart / (double)rate.QuadPart;
}

void prepare_streams(void) {
    _setmode(_fileno(stdout), _O_BINARY);
    _setmode(_fileno(stderr), _O_BINARY);
}

// stat() gives every file the same number here.
bool find_node(const char *path, struct node *node) {
    HANDLE file = CreateFileA(path, 0, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, NULL,
                              OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, NULL);
    if (file == INVALID_HANDLE_VALUE)
        return false;
    BY_HANDLE_FILE_INFORMATION facts;
    const bool found =
        GetFileType(file) == FILE_TYPE_DISK && GetFileInformationByHandle(file, &facts);
    CloseHandle(file);
    if (found)
        *node = (struct node){facts.dwVolumeSerialNumber,
                              (uint64_t)facts.nFileIndexHigh << 32 | facts.nFileIndexLow};
    return found;
}

int compare_names(const char *a, const char *b) {
    return _stricmp(a, b);
}

// The full path of a device is \\.\NAME.
bool is_device_name(const char *name) {
    char full[MAX_PATH] = "";
    GetFullPathNameA(name, sizeof full, full, NULL);
    return strncmp(full, "\\\\.\\", 4) == 0;
}

char *real_path(const char *path) {
    return _fullpath(NULL, path, 0);
}

bool make_folder(const char *path) {
    return _mkdir(path) == 0;
}

// A new file has its folder's permissions.
FILE *create_file(const char *path, const struct stat *like) {
    (void)like;
    const int file = _open(path, _O_WRONLY | _O_CREAT | _O_EXCL | _O_BINARY, _S_IREAD | _S_IWRITE);
    return file < 0 ? NULL : _fdopen(file, "wb");
}

// rename() replaces nothing here.
bool replace_file(const char *from, const char *to) {
    if (MoveFileExA(from, to, MOVEFILE_REPLACE_EXISTING))
        return true;
    errno = EACCES;
    return false;
}

#else

#include <strings.h>
#include <time.h>

#define FOLDER_ENDS "/"

double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

void prepare_streams(void) {}

bool find_node(const char *path, struct node *node) {
    struct stat facts;
    if (stat(path, &facts) != 0)
        return false;
    *node = (struct node){(uint64_t)facts.st_dev, facts.st_ino};
    return S_ISREG(facts.st_mode) || S_ISDIR(facts.st_mode);
}

int compare_names(const char *a, const char *b) {
#ifdef __APPLE__
    return strcasecmp(a, b);
#else
    return strcmp(a, b);
#endif
}

bool is_device_name(const char *name) {
    (void)name;
    return false;
}

char *real_path(const char *path) {
    return realpath(path, NULL);
}

bool make_folder(const char *path) {
    return mkdir(path, 0777) == 0;
}

FILE *create_file(const char *path, const struct stat *like) {
    FILE *file = fopen(path, "wbx");
    if (file && like)
        fchmod(fileno(file), like->st_mode & 0777);
    return file;
}

bool replace_file(const char *from, const char *to) {
    return rename(from, to) == 0;
}

#endif

const char *last_part(const char *path) {
    const char *part = path + strlen(path);
    while (part > path && !strchr(FOLDER_ENDS, part[-1]))
        part--;
    return part;
}
