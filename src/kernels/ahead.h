// Prefetching for kernels that walk through consecutive memory in an order that the hardware cannot
// follow. For kernel files only.
#ifndef KN_KERNELS_AHEAD_H
#define KN_KERNELS_AHEAD_H

#include "kernels/depthwise3x3.h"
#include "simd/vec.h"

// Memory that is fetched in order, `share` bytes with each piece of work.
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

// For a 3x3 kernel that takes `lines` lines of outputs at a time, in this many pieces.
KN_INLINE stream lines_ahead(const kn_depthwise_image *image, int64_t element_bytes, int lines,
                             int64_t pieces) {
    if (!image->prefetches)
        return (stream){0};
    const int64_t line = image->src_step[0] * element_bytes, inputs = lines * image->stride;
    return stream_from(image->src_data,
                       image->src_origin * element_bytes + (inputs + 3 - image->stride) * line,
                       inputs * line / pieces);
}

#endif
