#include "text.h"

#include <kilnn/kilnn.h>
#include <string.h>

// Puts `escape` before each of the characters in `special`.
static void print_escaped(FILE *file, const char *text, const char *special, char escape) {
    while (*text) {
        char plain[256];
        text = kilnn_plain_text(text, plain, sizeof plain);
        for (const char *c = plain; *c; c++) {
            if (strchr(special, *c))
                fputc(escape, file);
            fputc(*c, file);
        }
    }
}

void print_plain(FILE *file, const char *text) {
    print_escaped(file, text, "", 0);
}

void print_json(FILE *file, const char *text) {
    fputc('"', file);
    print_escaped(file, text, "\"\\", '\\');
    fputc('"', file);
}

void print_csv(FILE *file, const char *text) {
    const char *first = text + strspn(text, " ");
    fputs(*first && strchr("=+-@", *first) ? "\"'" : "\"", file);
    print_escaped(file, text, "\"", '"');
    fputc('"', file);
}
