#include "digits.h"

#include "host.h"
#include "seeded.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

enum {
    FULL_INK = 16,
    VALUES = DIGIT_PIXELS + 1,
    MAX_LINE_BYTES = 4096,
    MAX_LINES = 2 * MAX_DIGITS
};

typedef struct reader {
    const char *path;
    gzFile file;
    int line_number;
    char line[MAX_LINE_BYTES + 1];
} reader;

// Returns false at the end of the file.
static bool read_line(reader *in) {
    in->line_number++;
    int length = 0, byte, error;
    while ((byte = gzgetc(in->file)) != -1 && byte != '\n') {
        if (byte == 0)
            fail("%s:%d: not text in ASCII or UTF-8", in->path, in->line_number);
        if (length == MAX_LINE_BYTES)
            fail("%s:%d: over the limit of %d bytes a line", in->path, in->line_number, length);
        in->line[length++] = (char)byte;
    }
    in->line[length] = '\0';
    // zlib's message starts with the path. It may report an error before all that it read is used.
    const char *message = gzerror(in->file, &error);
    if (error != Z_OK)
        fail("%s", message);
    return byte != -1 || length > 0;
}

static const char *skip_blanks(const char *text) {
    return text + strspn(text, " \t\r");
}

// Moves `text` past the value and its comma.
static int parse_value(const reader *in, const char **text, int column, int largest) {
    char *end;
    double value = strtod(*text, &end);
    const char *next = skip_blanks(end);
    bool is_number = end != *text && (*next == ',' || *next == '\0');
    if (!(is_number && value >= 0 && value <= largest && value == (int)value))
        fail("%s:%d: value %d is not a whole number from 0 to %d", in->path, in->line_number,
             column + 1, largest);
    *text = next + (*next == ',');
    return (int)value;
}

static digit parse_digit(const reader *in, const char *text) {
    int values = 1;
    for (const char *at = text; *at; at++)
        values += *at == ',';
    if (values != VALUES)
        fail("%s:%d: expected %d values with commas between them, but got %d", in->path,
             in->line_number, VALUES, values);

    digit parsed;
    for (int i = 0; i < DIGIT_PIXELS; i++)
        parsed.pixels[i] = (float)parse_value(in, &text, i, FULL_INK) / FULL_INK;
    parsed.label = parse_value(in, &text, DIGIT_PIXELS, DIGIT_CLASSES - 1);
    return parsed;
}

digit_set read_digits(const char *path) {
    static const char byte_order_mark[] = "\xEF\xBB\xBF";
    reader in = {.path = path, .file = gzopen(path, "rb")};
    if (!in.file)
        fail("%s: %s", path, strerror(errno));

    digit_set set = {allocate(MAX_DIGITS * sizeof(digit)), 0};
    while (read_line(&in)) {
        if (in.line_number > MAX_LINES)
            fail("%s: over the limit of %d lines", path, MAX_LINES);
        bool is_marked = in.line_number == 1 && strncmp(in.line, byte_order_mark, 3) == 0;
        const char *text = skip_blanks(in.line + (is_marked ? 3 : 0));
        if (*text == '\0')
            continue;
        if (set.count == MAX_DIGITS)
            fail("%s: over the limit of %d images", path, MAX_DIGITS);
        set.digits[set.count++] = parse_digit(&in, text);
    }
    gzclose(in.file);
    return set;
}

digit_set hold_out_digits(digit_set *set, int n) {
    digit_set held_out = {allocate((size_t)(set->count / n) * sizeof(digit)), 0};
    int kept = 0;
    for (int i = 0; i < set->count; i++) {
        if (i % n == n - 1)
            held_out.digits[held_out.count++] = set->digits[i];
        else
            set->digits[kept++] = set->digits[i];
    }
    set->count = kept;
    return held_out;
}

void shuffle_digits(digit_set set, int seed) {
    uint64_t state = (uint64_t)seed;
    for (int i = set.count - 1; i > 0; i--) {
        state = next_seeded(state);
        uint64_t other = (state >> 32) % (uint64_t)(i + 1);
        digit moved = set.digits[i];
        set.digits[i] = set.digits[other];
        set.digits[other] = moved;
    }
}
