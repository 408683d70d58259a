// Prefetching for loops that stream through memory. For kernel files only.
#ifndef KN_KERNELS_PREFETCH_H
#define KN_KERNELS_PREFETCH_H

#include "base/tensor.h"
#include "kernels/product.h"
#include "simd/level.h"

// The CPU's own prefetchers stop at each page, and fall behind a loop that has other work to do.
#define AHEAD_BYTES 2048

// How far past itself a run of so many bytes should prefetch. What follows a short one is unknown.
KN_INLINE uintptr_t ahead_of_run(int64_t bytes) {
    return bytes >= AHEAD_BYTES ? AHEAD_BYTES : 0;
}

// A caller that stages tiles computes between its conversions, which is time to fetch the next.
// A longer run is a plain stream, which prefetching only slows.
static inline uintptr_t ahead_of_tile(int64_t rows, int64_t count, kn_rows places,
                                      kilnn_type type) {
    const int64_t run = count * (!places.offsets && places.step == count ? rows : 1);
    const int64_t bytes = run * kn_type_bytes(type);
    return bytes > 8 * AHEAD_BYTES || bytes < AHEAD_BYTES ? 0 : (uintptr_t)bytes;
}

KN_INLINE void fetch_ahead(const void *at, uintptr_t ahead) {
    if (!VEC_IS_PORTABLE)
        vec_prefetch_l1((uintptr_t)at + ahead);
}

// For a step of two vectors of elements.
KN_INLINE void fetch_pair(const char *at, uintptr_t ahead, kilnn_type type) {
    fetch_ahead(at, ahead);
    if (2 * VEC_LANES * kn_type_bytes(type) > KN_CACHE_LINE)
        fetch_ahead(at, ahead + KN_CACHE_LINE);
}

// For kernels that take consecutive memory in an order that the hardware cannot follow: it is
// fetched in order, `share` bytes with each piece of work.
typedef struct stream {
    uintptr_t fetched, due;
    int64_t share;
} stream;

KN_INLINE stream stream_from(const void *data, int64_t offset, int64_t share) {
    const uintptr_t start = (uintptr_t)data + (uintptr_t)offset;
    return (stream){start, start, share};
}

KN_INLINE void fetch_shares(stream *s, int64_t count) {
    s->due += (uintptr_t)(count * s->share);
    for (; s->fetched < s->due; s->fetched += 2 * KN_CACHE_LINE) {
        vec_prefetch_l2(s->fetched);
        vec_prefetch_l2(s->fetched + KN_CACHE_LINE);
    }
}

#endif
