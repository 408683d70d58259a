#include "base/error.h"

#include "kilnn/tensor.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

static _Thread_local char message[1024];

const char *kilnn_last_error(void) {
    return message;
}

void kn_set_error(const char *operation, const char *format, ...) {
    int used = snprintf(message, sizeof message, "%s: ", operation);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message + used, sizeof message - (size_t)used, format, arguments);
    va_end(arguments);
}

static kn_text join(const char *open, const char *separator, const char *close, int count,
                    const int64_t *values) {
    kn_text out;
    int used = snprintf(out.text, sizeof out.text, "%s", open);
    for (int i = 0; i < count && i < KILNN_MAX_RANK; i++)
        used += snprintf(out.text + used, sizeof out.text - (size_t)used, "%s%" PRId64,
                         i ? separator : "", values[i]);
    (void)snprintf(out.text + used, sizeof out.text - (size_t)used, "%s", close);
    return out;
}

kn_text kn_values_text(int count, const int64_t *values) {
    return join("(", ",", ")", count, values);
}

kn_text kn_sizes_text(int count, const int64_t *values) {
    return join("", "x", "", count, values);
}
