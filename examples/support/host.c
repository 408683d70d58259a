#include "host.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

void fail(const char *format, ...) {
    va_list values;
    va_start(values, format);
    fprintf(stderr, "%s: ", program_name);
    vfprintf(stderr, format, values);
    fputc('\n', stderr);
    va_end(values);
    fflush(NULL);
    _Exit(EXIT_FAILURE);
}

void check(kilnn_status status) {
    if (status != KILNN_OK)
        fail("%s", kilnn_last_error());
}

void *allocate(size_t bytes) {
    void *memory = aligned_alloc(64, (bytes / 64 + 1) * 64);
    if (!memory)
        fail("no memory for %zu bytes", bytes);
    return memory;
}

file_bytes read_file(const char *path) {
    struct stat status;
    if (stat(path, &status) != 0)
        fail("%s: %s", path, strerror(errno));
    if (!S_ISREG(status.st_mode))
        fail("%s: not a regular file", path);
    if (status.st_size == 0)
        fail("%s: the file is empty", path);
    if (status.st_size > INT_MAX)
        fail("%s: the file is over the limit of 2 GiB", path);

    FILE *file = fopen(path, "rb");
    if (!file)
        fail("%s: %s", path, strerror(errno));
    file_bytes bytes = {allocate((size_t)status.st_size), (size_t)status.st_size};
    if (fread(bytes.data, 1, bytes.size, file) != bytes.size)
        fail("%s: could not read all of its %zu bytes", path, bytes.size);
    fclose(file);
    return bytes;
}

double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}
