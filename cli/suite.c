#include "suite.h"

#include "problem.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char byte_order_mark[] = "\xEF\xBB\xBF", no_break_space[] = "\xC2\xA0";

static bool make_room(struct suite *suite) {
    if (suite->count == suite->capacity) {
        size_t capacity = suite->capacity * 2 + 16;
        struct suite_line *lines = realloc(suite->lines, capacity * sizeof *lines);
        if (!lines)
            return fail("out of memory");
        suite->lines = lines;
        suite->capacity = capacity;
    }
    return true;
}

bool suite_add(struct suite *suite, long number, const char *text) {
    if (strncmp(text, byte_order_mark, strlen(byte_order_mark)) == 0)
        text += strlen(byte_order_mark);
    char *copy = strdup(text);
    if (!copy)
        return fail("out of memory");
    copy[strcspn(copy, "#")] = '\0';
    // A line that is copied from a web page or a chat may have these.
    for (char *at = copy; (at = strstr(at, no_break_space));)
        memset(at, ' ', strlen(no_break_space));
    const bool is_blank = !copy[strspn(copy, " \t")];
    if (!is_blank && make_room(suite)) {
        suite->lines[suite->count++] = (struct suite_line){number, copy};
        return true;
    }
    free(copy);
    return is_blank;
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

bool suite_read_from(struct suite *suite, FILE *file) {
    bool ok = true;
    for (long number = 1; ok && !feof(file); number++) {
        char line[MAX_LINE] = "";
        ok = (read_line(file, line) && suite_add(suite, number, line)) ||
             fail("%s:%ld: %s", suite->name, number, failure());
    }
    return ok && (suite->count > 0 || fail("%s: the file holds no problem", suite->name));
}

bool suite_read(struct suite *suite) {
    FILE *file = fopen(suite->name, "rb");
    if (!file)
        return fail("%s: %s", suite->name, strerror(errno));
    const bool ok = suite_read_from(suite, file);
    fclose(file);
    return ok;
}

void suite_free(struct suite *suite) {
    for (size_t i = 0; i < suite->count; i++)
        free(suite->lines[i].text);
    free(suite->lines);
}
