// Assertions about statuses and messages.
#ifndef TESTS_SUPPORT_ASSERTS_H
#define TESTS_SUPPORT_ASSERTS_H

#include <kilnn/kilnn.h>

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

#define assert_ok(call) check_status(call, KILNN_OK, NULL, __FILE__, __LINE__)
// The call fails with the status, and its message holds each of the words.
#define assert_fails(call, status, ...) \
    check_status((replace_last_error(), call), status, WORDS(__VA_ARGS__), __FILE__, __LINE__)
#define assert_invalid(call, ...) assert_fails(call, KILNN_INVALID_ARGUMENT, __VA_ARGS__)
#define assert_unsupported(call, ...) assert_fails(call, KILNN_UNSUPPORTED, __VA_ARGS__)
#define assert_mentions(text, ...) check_mentions(text, WORDS(__VA_ARGS__), __FILE__, __LINE__)
#define assert_list_equal(actual, expected) check_lists(actual, expected, __FILE__, __LINE__)

// The call refuses `good` once `change` is made to `a`, a copy of it.
#define assert_refuses(call, good, change, ...) \
    do {                                        \
        __typeof__(good) a = good;              \
        change;                                 \
        assert_invalid(call(&a), __VA_ARGS__);  \
    } while (0)

// Keeps an earlier call's message from passing for that of the next.
void replace_last_error(void);
void check_status(kilnn_status actual, kilnn_status expected, const char *const *words,
                  const char *file, int line);
void check_mentions(const char *text, const char *const *words, const char *file, int line);
void check_lists(kilnn_list actual, kilnn_list expected, const char *file, int line);

#endif
