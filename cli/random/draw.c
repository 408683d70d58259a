#include "draw.h"

#include "elements.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

bool chance(struct draw *draw, int percent) {
    return (int)(next_random(&draw->state) % 100) < percent;
}

int64_t between(struct draw *draw, int64_t low, int64_t high) {
    const double share = next_random(&draw->state) * 0x1p-32;
    return (int64_t)((double)low * pow((double)(high + 1) / (double)low, share));
}

int64_t round_size(struct draw *draw, int64_t low, int64_t high) {
    const int64_t size = between(draw, low, high);
    if (chance(draw, 20))
        return size;
    const int64_t limit = 2 << between(draw, 1, 2); // keeps two or three leading bits
    int64_t unit = 1;
    while (size / unit >= limit)
        unit *= 2;
    return size / unit * unit;
}

int64_t draw_batch(struct draw *draw) {
    return chance(draw, 55) ? 1 : round_size(draw, 2, 64);
}

int64_t draw_channels(struct draw *draw) {
    return chance(draw, 12) ? between(draw, 1, 15) : round_size(draw, 16, 1280);
}

kilnn_list draw_extent(struct draw *draw) {
    if (chance(draw, 15))
        return KILNN_LIST(round_size(draw, 16, 20000));
    const bool volume = chance(draw, 12);
    const int64_t height = round_size(draw, volume ? 4 : 6, volume ? 96 : 400);
    const int64_t width = chance(draw, 70) ? height : between(draw, height / 2, height * 2);
    if (!volume)
        return KILNN_LIST(height, width);
    return KILNN_LIST(round_size(draw, 4, 64), height, width);
}

static char *end_of(struct draw *draw) {
    return draw->line + strlen(draw->line);
}

static size_t room_in(const struct draw *draw) {
    return sizeof draw->line - strlen(draw->line);
}

void put_one_of(struct draw *draw, const char *phrases) {
    uint32_t count = 1;
    for (const char *c = phrases; *c; c++)
        count += *c == '|';
    for (uint32_t skipped = next_random(&draw->state) % count; skipped > 0; skipped--)
        phrases += strcspn(phrases, "|") + 1;
    snprintf(end_of(draw), room_in(draw), " %.*s", (int)strcspn(phrases, "|"), phrases);
}

void put_list(struct draw *draw, const char *key, kilnn_list values) {
    snprintf(end_of(draw), room_in(draw), " %s=%" PRId64, key, values.values[0]);
    for (int i = 1; i < values.count; i++)
        snprintf(end_of(draw), room_in(draw), "x%" PRId64, values.values[i]);
}

void put_number(struct draw *draw, const char *key, int64_t value) {
    put_list(draw, key, KILNN_LIST(value));
}

bool line_has(const struct draw *draw, const char *text) {
    return strstr(draw->line, text) != NULL;
}
