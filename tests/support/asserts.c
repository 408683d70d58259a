#include "support/asserts.h"

#include <string.h>

#include "support/harness.h"

void replace_last_error(void) {
    assert_int_not_equal(kilnn_get_info(NULL), KILNN_OK);
}

void check_mentions(const char *text, const char *const *words, const char *file, int line) {
    for (; *words; words++)
        if (!strstr(text, *words))
            fail_test("%s:%d: \"%s\" does not mention \"%s\"", file, line, text, *words);
}

void check_status(kilnn_status actual, kilnn_status expected, const char *const *words,
                  const char *file, int line) {
    if (actual != expected)
        fail_test("%s:%d: status %d instead of %d: %s", file, line, (int)actual, (int)expected,
                  actual == KILNN_OK ? "the call succeeded" : kilnn_last_error());
    if (words)
        check_mentions(kilnn_last_error(), words, file, line);
}

void check_lists(kilnn_list actual, kilnn_list expected, const char *file, int line) {
    if (actual.count == expected.count &&
        memcmp(actual.values, expected.values, (size_t)actual.count * sizeof(int64_t)) == 0)
        return;
    note_list("actual", actual);
    note_list("expected", expected);
    fail_test("%s:%d: the lists differ", file, line);
}
