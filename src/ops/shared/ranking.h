// A heap of places, with the one that ranks lowest on top.
#ifndef KN_OPS_SHARED_RANKING_H
#define KN_OPS_SHARED_RANKING_H

#include "base/common.h"

#include <string.h>

// A larger key ranks higher, and of equal keys the earlier place.
typedef struct kn_ranked {
    int64_t key, place;
} kn_ranked;

// In the order of the numbers, with both zeros equal and NaN above the rest.
static inline int64_t kn_key_of(float value) {
    int32_t bits;
    memcpy(&bits, &value, sizeof bits);
    const int32_t size = bits & INT32_MAX;
    return size > 0x7f800000 ? INT32_MAX : bits < 0 ? -size : size;
}

static inline bool kn_ranks_below(kn_ranked a, kn_ranked b) {
    return (a.key < b.key) | ((a.key == b.key) & (a.place > b.place));
}

// Puts `entry` in the place of the one at `hole`, and restores the heap below it.
static inline void kn_sift(kn_ranked *heap, int64_t count, int64_t hole, kn_ranked entry) {
    for (int64_t child; (child = 2 * hole + 1) < count; hole = child) {
        child += child + 1 < count && kn_ranks_below(heap[child + 1], heap[child]);
        if (!kn_ranks_below(heap[child], entry))
            break;
        heap[hole] = heap[child];
    }
    heap[hole] = entry;
}

static inline void kn_make_heap(kn_ranked *heap, int64_t count) {
    for (int64_t i = count / 2 - 1; i >= 0; i--)
        kn_sift(heap, count, i, heap[i]);
}

// Takes the lowest out of a heap that had `count` entries.
static inline kn_ranked kn_take_lowest(kn_ranked *heap, int64_t count) {
    const kn_ranked lowest = heap[0];
    kn_sift(heap, count - 1, 0, heap[count - 1]);
    return lowest;
}

#endif
