// Errors, and the macros that every public header uses.
#ifndef KILNN_STATUS_H
#define KILNN_STATUS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Windows needs no mark: kilnn.dll is linked with a list of the functions declared with this, so
// one header and one set of objects serve both it and the static library.
#if defined(__GNUC__) && !defined(_WIN32)
#define KILNN_API __attribute__((visibility("default")))
#else
#define KILNN_API
#endif

#ifdef __cplusplus
#define KILNN_BEGIN_C extern "C" {
#define KILNN_END_C }
#else
#define KILNN_BEGIN_C
#define KILNN_END_C
#endif

KILNN_BEGIN_C

// A call that fails has written nothing to its outputs.
typedef enum kilnn_status {
    KILNN_OK = 0,
    KILNN_INVALID_ARGUMENT = 1, // the request makes no sense, or is past a stated limit
    KILNN_UNSUPPORTED = 2,      // it makes sense, but kilnn lacks the types or the operator
    KILNN_OUT_OF_MEMORY = 3
} kilnn_status;

// Why this thread's latest failed call failed: the operation, the argument, what was given and
// what was expected. Never null. The text lasts until the thread's next failure.
KILNN_API const char *kilnn_last_error(void);

KILNN_END_C

#endif
