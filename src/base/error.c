#include "base/error.h"

#include "kilnn/names.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char message[1024];

const char *kilnn_last_error(void) {
    return message;
}

void kn_set_error(const char *operation, const char *format, ...) {
    char text[sizeof message];
    int used = snprintf(text, sizeof text, "%s: ", operation);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text + used, sizeof text - (size_t)used, format, arguments);
    va_end(arguments);
    kn_set_message(text);
}

void kn_set_message(const char *text) {
    kilnn_plain_text(text, message, sizeof message);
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

// Without snprintf, since plans that succeed call this too.
kn_text kn_joined_text(const char *first, const char *second) {
    kn_text out;
    const size_t most = sizeof out.text / 2 - 1;
    const size_t lengths[] = {strnlen(first, most), strnlen(second, most)};
    memcpy(out.text, first, lengths[0]);
    memcpy(out.text + lengths[0], second, lengths[1]);
    out.text[lengths[0] + lengths[1]] = '\0';
    return out;
}

kn_text kn_sizes_text(int count, const int64_t *values) {
    return join("", "x", "", count, values);
}
