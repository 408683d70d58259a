#include "failure.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static char cause[2048];
static bool is_unsupported;

bool fail(const char *format, ...) {
    char text[sizeof cause] = "";
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    memcpy(cause, text, sizeof cause);
    is_unsupported = false;
    return false;
}

const char *failure(void) {
    return cause;
}

bool fail_as_unsupported(const char *reason) {
    fail("%s", reason);
    is_unsupported = true;
    return false;
}

bool failed_as_unsupported(void) {
    return is_unsupported;
}

bool succeeded(kilnn_status status) {
    if (status == KILNN_UNSUPPORTED)
        return fail_as_unsupported(kilnn_last_error());
    return status == KILNN_OK || fail("%s", kilnn_last_error());
}
