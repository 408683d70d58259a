#include "suite.h"

#include "problem.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char byte_order_mark[] = "\xEF\xBB\xBF";

bool suite_add(struct suite *suite, long number, const char *text) {
    if (strncmp(text, byte_order_mark, strlen(byte_order_mark)) == 0)
        text += strlen(byte_order_mark);
    size_t length = strcspn(text, "#");
    if (strspn(text, " \t") >= length)
        return true;
    if (suite->count == suite->capacity) {
        size_t capacity = suite->capacity * 2 + 16;
        struct suite_line *lines = realloc(suite->lines, capacity * sizeof *lines);
        if (!lines)
            return fail("out of memory");
        suite->lines = lines;
        suite->capacity = capacity;
    }
    char *copy = strndup(text, length);
    if (!copy)
        return fail("out of memory");
    suite->lines[suite->count++] = (struct suite_line){number, copy};
    return true;
}

// Reads past the next LF, CRLF or CR. A comment is dropped as it is read, so it may be any length.
static bool read_line(FILE *file, char *line) {
    int length = 0;
    int c = getc(file);
    for (bool comment = false; c != EOF && c != '\n' && c != '\r'; c = getc(file)) {
        if (c == '\0')
            return fail("found a zero byte: a suite is UTF-8 text, not UTF-16 or binary");
        comment = comment || c == '#';
        if (comment)
            continue;
        if (length == MAX_LINE - 1)
            return fail("the line is longer than %d characters", MAX_LINE - 1);
        line[length++] = (char)c;
    }
    line[length] = '\0';
    if (c == '\r') {
        c = getc(file);
        if (c != '\n' && c != EOF)
            ungetc(c, file);
    }
    return !ferror(file) || fail("%s", strerror(errno));
}

bool suite_read(struct suite *suite) {
    FILE *file = fopen(suite->name, "rb");
    if (!file)
        return fail("%s: %s", suite->name, strerror(errno));
    bool ok = true;
    for (long number = 1; ok && !feof(file); number++) {
        char line[MAX_LINE] = "";
        ok = (read_line(file, line) && suite_add(suite, number, line)) ||
             fail("%s:%ld: %s", suite->name, number, failure());
    }
    fclose(file);
    return ok && (suite->count > 0 || fail("%s: the file holds no problem", suite->name));
}

void suite_free(struct suite *suite) {
    for (size_t i = 0; i < suite->count; i++)
        free(suite->lines[i].text);
    free(suite->lines);
}
