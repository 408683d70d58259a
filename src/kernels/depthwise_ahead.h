// What the 3x3 depthwise kernels prefetch. For kernel files only.
#ifndef KN_KERNELS_DEPTHWISE_AHEAD_H
#define KN_KERNELS_DEPTHWISE_AHEAD_H

#include "kernels/depthwise3x3.h"
#include "kernels/prefetch.h"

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
