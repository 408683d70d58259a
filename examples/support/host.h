// Memory, files and the clock, for a program that ends at its first error.
#ifndef EXAMPLES_HOST_H
#define EXAMPLES_HOST_H

#include <kilnn/kilnn.h>

typedef struct file_bytes {
    unsigned char *data; // the caller frees it
    size_t size;
} file_bytes;

// Each program defines it, to start its error messages.
extern const char program_name[];

// Prints the message to standard error, and ends the program.
__attribute__((format(printf, 1, 2))) _Noreturn void fail(const char *format, ...);

// Fails with kilnn's message, unless the status is KILNN_OK.
void check(kilnn_status status);

// Aligned to 64 bytes, and never null. Release it with free.
void *allocate(size_t bytes);

// The whole of a regular file of less than 2 GiB.
file_bytes read_file(const char *path);

double seconds_now(void);

#endif
