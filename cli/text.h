// Writing text that came from a file.
#ifndef CLI_TEXT_H
#define CLI_TEXT_H

#include <stdio.h>

// Control characters, and bytes that are not UTF-8, become escapes such as \x1b.
void print_plain(FILE *file, const char *text);
// The same as a JSON string, with its quotes.
void print_json(FILE *file, const char *text);
// The same as a quoted field. A leading apostrophe keeps a spreadsheet from taking it as a formula.
void print_csv(FILE *file, const char *text);

#endif
