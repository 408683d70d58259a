#include "failure.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static char cause[2048];

bool fail(const char *format, ...) {
    char text[sizeof cause] = "";
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    memcpy(cause, text, sizeof cause);
    return false;
}

const char *failure(void) {
    return cause;
}

bool succeeded(kilnn_status status) {
    return status == KILNN_OK || fail("%s", kilnn_last_error());
}
