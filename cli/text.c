#include "text.h"

#include <stdbool.h>
#include <stdint.h>

// Those of ASCII and Latin-1, and Unicode's that break a line or turn its direction.
static bool is_control(uint32_t c) {
    return c < 0x20 || (c >= 0x7F && c < 0xA0) || c == 0x61C || c == 0x200E || c == 0x200F ||
           (c >= 0x2028 && c <= 0x202E) || (c >= 0x2066 && c <= 0x2069);
}

// The bytes in the first character, or 0 if it cannot be shown.
static int plain_length(const unsigned char *text) {
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    if (*text < 0x80)
        return !is_control(*text);
    if (*text < 0xC0 || *text >= 0xF8)
        return 0;
    const int length = *text < 0xE0 ? 2 : *text < 0xF0 ? 3 : 4;
    uint32_t c = *text & (0x7FU >> length);
    for (int i = 1; i < length; i++) {
        if ((text[i] & 0xC0) != 0x80)
            return 0;
        c = c << 6 | (text[i] & 0x3FU);
    }
    const bool is_valid = c >= least[length] && c <= 0x10FFFF && (c < 0xD800 || c > 0xDFFF);
    return is_valid && !is_control(c) ? length : 0;
}

static void print_escaped(FILE *file, const char *text, bool is_json) {
    for (const unsigned char *at = (const unsigned char *)text; *at;) {
        const int length = plain_length(at);
        if (is_json && (length == 0 || *at == '"' || *at == '\\'))
            fputc('\\', file);
        if (length == 0)
            fprintf(file, "\\x%02x", *at++);
        for (int i = 0; i < length; i++)
            fputc(*at++, file);
    }
}

void print_plain(FILE *file, const char *text) {
    print_escaped(file, text, false);
}

void print_json(FILE *file, const char *text) {
    fputc('"', file);
    print_escaped(file, text, true);
    fputc('"', file);
}
