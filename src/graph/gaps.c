#include "graph/gaps.h"

#include <string.h>

static void remove_gap(kn_gaps *gaps, kn_gap *gap) {
    memmove(gap, gap + 1, (size_t)(gaps->list + --gaps->count - gap) * sizeof *gap);
}

int64_t kn_take_gap(kn_gaps *gaps, int64_t bytes) {
    if (bytes == 0)
        return 0;
    kn_gap *gap = gaps->list;
    while (gap->end - gap->start < bytes)
        gap++;
    const int64_t offset = gap->start;
    gap->start += bytes;
    if (gap->start == gap->end)
        remove_gap(gaps, gap);
    return offset;
}

static kn_gap *gap_after(const kn_gaps *gaps, int64_t offset) {
    int64_t low = 0, high = gaps->count - 1;
    while (low < high) {
        const int64_t middle = (low + high) / 2;
        if (gaps->list[middle].start > offset)
            high = middle;
        else
            low = middle + 1;
    }
    return &gaps->list[low];
}

static void remove_smallest_gap(kn_gaps *gaps) {
    kn_gap *smallest = gaps->list;
    for (kn_gap *gap = gaps->list + 1; gap < gaps->list + gaps->count - 1; gap++)
        if (gap->end - gap->start < smallest->end - smallest->start)
            smallest = gap;
    remove_gap(gaps, smallest);
}

void kn_leave_gap(kn_gaps *gaps, int64_t offset, int64_t bytes) {
    if (bytes == 0)
        return;
    kn_gap *next = gap_after(gaps, offset);
    const bool joins_next = next->start == offset + bytes;
    if (next > gaps->list && next[-1].end == offset) {
        next[-1].end = joins_next ? next->end : offset + bytes;
        if (joins_next)
            remove_gap(gaps, next);
    } else if (joins_next) {
        next->start = offset;
    } else {
        memmove(next + 1, next, (size_t)(gaps->list + gaps->count++ - next) * sizeof *next);
        *next = (kn_gap){offset, offset + bytes};
        if (gaps->count > KN_MOST_GAPS)
            remove_smallest_gap(gaps);
    }
}
