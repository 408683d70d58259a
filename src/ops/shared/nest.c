#include "ops/shared/nest.h"

static void walk_forwards(kn_nest *nest, kn_loop *loop) {
    if (loop->stride[0] >= 0)
        return;
    for (int j = 0; j < KN_NEST_OPERANDS; j++) {
        nest->offset[j] += (loop->size - 1) * loop->stride[j];
        loop->stride[j] = -loop->stride[j];
    }
}

static bool continues(const kn_loop *inner, const kn_loop *outer) {
    for (int j = 0; j < KN_NEST_OPERANDS; j++)
        if (outer->stride[j] != inner->stride[j] * inner->size)
            return false;
    return true;
}

void kn_nest_simplify(kn_nest *nest) {
    kn_loop *loops = nest->loops;
    for (int i = 0; i < nest->count; i++) {
        kn_loop loop = loops[i];
        walk_forwards(nest, &loop);
        int place = i;
        for (; place > 0 && loops[place - 1].stride[0] > loop.stride[0]; place--)
            loops[place] = loops[place - 1];
        loops[place] = loop;
    }
    int kept = 0;
    for (int i = 0; i < nest->count; i++) {
        if (kept && continues(&loops[kept - 1], &loops[i]))
            loops[kept - 1].size *= loops[i].size;
        else
            loops[kept++] = loops[i];
    }
    for (; kept < 2; kept++)
        loops[kept] = (kn_loop){1, {0}};
    nest->count = kept;
}

int64_t kn_nest_volume(const kn_nest *nest, int first) {
    int64_t volume = 1;
    for (int i = first; i < nest->count; i++)
        volume *= nest->loops[i].size;
    return volume;
}

void kn_cursor_seek(kn_cursor *cursor, const kn_nest *nest, int first, int64_t position) {
    for (int j = 0; j < KN_NEST_OPERANDS; j++)
        cursor->offset[j] = nest->offset[j];
    for (int i = first; i < nest->count; i++) {
        const kn_loop *loop = &nest->loops[i];
        cursor->index[i] = 0;
        if (position == 0)
            continue;
        cursor->index[i] = position % loop->size;
        position /= loop->size;
        for (int j = 0; j < KN_NEST_OPERANDS; j++)
            cursor->offset[j] += cursor->index[i] * loop->stride[j];
    }
}

void kn_nest_offsets(const kn_nest *nest, int operand, int64_t position, int64_t count,
                     int64_t *offsets) {
    const int64_t size = nest->count ? nest->loops[0].size : 1;
    const int64_t stride = nest->count ? nest->loops[0].stride[operand] : 0;
    kn_cursor cursor;
    kn_cursor_seek(&cursor, nest, 1, position / size);
    for (int64_t inner = position % size; count > 0; inner = 0) {
        int64_t run = kn_min(size - inner, count), at = cursor.offset[operand] + inner * stride;
        for (int64_t i = 0; i < run; i++, at += stride)
            offsets[i] = at;
        offsets += run;
        count -= run;
        kn_cursor_next(&cursor, nest, 1);
    }
}
