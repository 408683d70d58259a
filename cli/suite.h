// The lines of a suite file that hold a problem.
#ifndef CLI_SUITE_H
#define CLI_SUITE_H

#include <stdbool.h>
#include <stdio.h>

struct suite_line {
    long number;
    char *text; // without its comment
};

struct suite {
    const char *name;
    size_t count, capacity;
    struct suite_line *lines;
};

// Reads the file suite->name. The cause of a failure names the file and the line.
bool suite_read(struct suite *suite);
bool suite_read_from(struct suite *suite, FILE *file);
// Adds the line, unless it is blank or a comment.
bool suite_add(struct suite *suite, long number, const char *text);
void suite_free(struct suite *suite);

#endif
