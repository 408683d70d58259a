// Functions of the command return false on failure, and leave the cause here.
#ifndef CLI_FAILURE_H
#define CLI_FAILURE_H

#include <kilnn/kilnn.h>

// Records the cause, which may quote failure(), and returns false.
bool fail(const char *format, ...) __attribute__((format(__printf__, 1, 2)));
const char *failure(void);
// A failure for want of a type, which skips a problem.
bool fail_as_unsupported(const char *reason);
bool failed_as_unsupported(void);

// Whether a call of the library succeeded; if not, its message becomes the cause.
bool succeeded(kilnn_status status);

#endif
