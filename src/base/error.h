// The per-thread error message.
#ifndef KN_BASE_ERROR_H
#define KN_BASE_ERROR_H

#include "kilnn/status.h"

#define KN_TRY(call)                   \
    do {                               \
        kilnn_status status_ = (call); \
        if (status_ != KILNN_OK)       \
            return status_;            \
    } while (0)

__attribute__((format(__printf__, 2, 3), cold)) void kn_set_error(const char *operation,
                                                                  const char *format, ...);

// Makes a message that was kept the latest again.
void kn_set_message(const char *text);

// Each takes (operation, format, ...), and has the status as its value.
#define KN_INVALID(...) (kn_set_error(__VA_ARGS__), KILNN_INVALID_ARGUMENT)
#define KN_UNSUPPORTED(...) (kn_set_error(__VA_ARGS__), KILNN_UNSUPPORTED)
#define KN_NO_MEMORY(...) (kn_set_error(__VA_ARGS__), KILNN_OUT_OF_MEMORY)

#define KN_REQUIRE_POINTER(operation, pointer)                    \
    do {                                                          \
        if (!(pointer))                                           \
            return KN_INVALID(operation, "%s is null", #pointer); \
    } while (0)

// Text by value, so that kn_shape_text(t).text can stand in an argument list.
typedef struct kn_text {
    char text[272];
} kn_text;

// "(2,3,4)"
kn_text kn_values_text(int count, const int64_t *values);
kn_text kn_joined_text(const char *first, const char *second);
// "3x3"
kn_text kn_sizes_text(int count, const int64_t *values);

static inline const char *kn_plural(int64_t count, const char *one, const char *many) {
    return count == 1 ? one : many;
}

#endif
