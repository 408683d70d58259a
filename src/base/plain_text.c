// Text that came from a file, made safe for a terminal or a log.
#include "kilnn/names.h"

#include <stdio.h>
#include <string.h>

// Those of ASCII and Latin-1, and Unicode's that break a line or turn its direction.
static bool is_control(uint32_t c) {
    return c < 0x20 || (c >= 0x7F && c < 0xA0) || c == 0x61C || c == 0x200E || c == 0x200F ||
           (c >= 0x2028 && c <= 0x202E) || (c >= 0x2066 && c <= 0x2069);
}

// The bytes in the first character, or 0 if it cannot be shown.
static size_t plain_length(const unsigned char *text) {
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    if (*text < 0x80)
        return !is_control(*text);
    if (*text < 0xC0 || *text >= 0xF8)
        return 0;
    const size_t length = *text < 0xE0 ? 2 : *text < 0xF0 ? 3 : 4;
    uint32_t c = *text & (0x7FU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xC0) != 0x80)
            return 0;
        c = c << 6 | (text[i] & 0x3FU);
    }
    const bool is_valid = c >= least[length] && c <= 0x10FFFF && (c < 0xD800 || c > 0xDFFF);
    return is_valid && !is_control(c) ? length : 0;
}

const char *kilnn_plain_text(const char *text, char *plain, size_t size) {
    if (!plain || size == 0)
        return text;
    while (text && *text) {
        const size_t length = plain_length((const unsigned char *)text);
        const size_t written = length ? length : strlen("\\x00");
        if (written >= size)
            break;
        if (length)
            memcpy(plain, text, length);
        else
            (void)snprintf(plain, size, "\\x%02x", (unsigned char)*text);
        text += length ? length : 1;
        plain += written;
        size -= written;
    }
    *plain = '\0';
    return text;
}
