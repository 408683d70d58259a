// Going through a block's lines, and listing the rows that each reads.
#ifndef KN_KERNELS_TAP_ROWS_H
#define KN_KERNELS_TAP_ROWS_H

#include "kernels/taps.h"

// A row of outputs.
typedef struct tap_line {
    const float *src;
    float *dst;
    int64_t index_offset; // of the line if indices are written, and of the plane if they are read
    int64_t rows, place;
    float divisor;
} tap_line;

static inline int64_t line_offset(const kn_tap_strides *strides, int64_t z, int64_t y) {
    return z * strides->axes[0] + y * strides->axes[1];
}

// Lists the line's rows too. Its pointers are left out.
static inline __attribute__((always_inline)) tap_line
list_rows(kn_tap_kind kind, const kn_tap_block *b, int64_t plane, int64_t z, int64_t y) {
    const kn_tap_axis *depth = &b->axes[0], *height = &b->axes[1];
    const kn_taps deep = depth->taps[b->start[0] + z], high = height->taps[b->start[1] + y];
    kn_tap_row *row = b->rows;
    for (int64_t i = 0; i < deep.count; i++) {
        for (int64_t j = 0; j < high.count; j++, row++) {
            int64_t d = deep.first + i * depth->step, h = high.first + j * height->step;
            row->offset = line_offset(&b->src_strides, d, h);
            if (kind == KN_TAP_ARGMAX)
                row->place = (int32_t)(d * depth->pitch + h * height->pitch);
            else if (kind == KN_TAP_SUM)
                row->weight =
                    deep.weights[i * depth->weight_step] * high.weights[j * height->weight_step];
        }
    }
    return (tap_line){.index_offset =
                          plane * b->index_strides.plane +
                          (kind == KN_TAP_ARGMAX ? line_offset(&b->index_strides, z, y) : 0),
                      .rows = deep.count * high.count,
                      .place = (b->start[0] + z) * depth->pitch + (b->start[1] + y) * height->pitch,
                      .divisor = deep.divisor * high.divisor};
}

// How many lines from this one on have the same values.
static inline int64_t equal_lines(kn_tap_kind kind, const kn_tap_block *b, int64_t y) {
    int64_t end = y + 1;
    while (kind == KN_TAP_SUM && end < b->size[1] && b->axes[1].taps[b->start[1] + end].repeats)
        end++;
    return end - y;
}

// Each row of outputs, some planes at a time, for as long as that many are left.
#define FOR_LINES(b, plane, planes_at_once, z, y)                                \
    for (; (plane) + (planes_at_once) <= (b)->planes; (plane) += planes_at_once) \
        for (int64_t z = 0; z < (b)->size[0]; z++)                               \
            for (int64_t y = 0; y < (b)->size[1]; y++)

#endif
