// Reading and writing the operands of one tile.
#include "ops/elementwise/tiles.h"

#include "kernels/map_integer.h"
#include "ops/shared/copy.h"

void kn_tile_begin(kn_tile *tile, const kn_task_range *range) {
    tile->plan = (const kn_elementwise *)range->run->plan;
    tile->run = range->run;
    tile->scratch = range->scratch;
    for (int axis = 0; axis < KILNN_MAX_RANK; axis++)
        tile->part[axis] = 0;
    for (int i = 0; i < KN_STAGING_BUFFERS; i++)
        tile->staged[i].source = NULL;
}

void kn_tile_measure(kn_tile *tile) {
    const kn_elementwise *plan = tile->plan;
    int64_t rows = 1, count = 1;
    for (int axis = 0; axis < plan->tile_axes; axis++) {
        const int64_t extent = plan->extent[axis];
        const int64_t size = kn_min(extent, plan->size[axis] - tile->part[axis] * extent);
        tile->size[axis] = size;
        if (axis < plan->row_axes)
            count *= size;
        else
            rows *= size;
    }
    tile->rows = rows;
    tile->count = count;
}

void *kn_tile_origin(const kn_tile *tile, int slot) {
    const kn_elementwise *plan = tile->plan;
    const kn_walked *operand = &plan->operands[slot];
    int64_t offset = operand->offset;
    for (int axis = 0; axis < plan->rank; axis++)
        offset += tile->part[axis] * plan->extent[axis] * operand->strides[axis];
    return (char *)tile->run->data[slot] + offset * operand->bytes;
}

kn_lines kn_tile_target(const kn_tile *tile, int slot) {
    const kn_elementwise *plan = tile->plan;
    const kn_walked *operand = &plan->operands[slot];
    if (operand->buffer >= 0)
        return (kn_lines){(float *)(tile->scratch + plan->buffer_offsets[operand->buffer]),
                          tile->count, 1};
    return (kn_lines){kn_tile_origin(tile, slot), operand->strides[1],
                      plan->size[0] == 1 ? 1 : operand->strides[0]};
}

// Copies between the operand's memory and a dense array of its type.
static void copy_tile(const kn_tile *tile, const kn_walked *operand, void *dst, const void *src,
                      bool gathers) {
    kn_nest nest;
    kn_nest_clear(&nest);
    int64_t dense = 1;
    for (int axis = 0; axis < tile->plan->tile_axes; dense *= tile->size[axis++]) {
        const int64_t own = operand->strides[axis];
        kn_nest_add(&nest,
                    (kn_loop){tile->size[axis], {gathers ? dense : own, gathers ? own : dense}});
    }
    kn_copy_elements(dst, src, &nest, (int)operand->bytes);
}

static void stage(const kn_tile *tile, const kn_walked *operand, void *buffer, const void *source) {
    const kn_elementwise *plan = tile->plan;
    if (operand->type == operand->tile_type) {
        copy_tile(tile, operand, buffer, source, true);
        return;
    }
    if (!operand->is_dense) {
        copy_tile(tile, operand, tile->scratch + plan->raw_offset, source, true);
        source = tile->scratch + plan->raw_offset;
    }
    kn_integer_kernels()->convert(buffer, operand->tile_type, source, operand->type,
                                  tile->rows * tile->count);
}

kn_lines kn_tile_read(kn_tile *tile, int slot) {
    const kn_walked *operand = &tile->plan->operands[slot];
    const kn_lines lines = kn_tile_target(tile, slot);
    if (operand->buffer < 0)
        return lines;
    const struct kn_staged wanted = {kn_tile_origin(tile, slot), tile->rows, tile->count,
                                     tile->size[0]};
    struct kn_staged *held = &tile->staged[operand->buffer];
    if (operand->buffer == KN_STAGING_BUFFERS - 1 || held->source != wanted.source ||
        held->rows != wanted.rows || held->count != wanted.count ||
        held->first_size != wanted.first_size)
        stage(tile, operand, lines.data, wanted.source);
    *held = wanted;
    return lines;
}

void kn_tile_commit(const kn_tile *tile, int slot) {
    const kn_elementwise *plan = tile->plan;
    const kn_walked *operand = &plan->operands[slot];
    if (operand->buffer < 0)
        return;
    void *values = kn_tile_target(tile, slot).data, *origin = kn_tile_origin(tile, slot);
    if (operand->type != operand->tile_type) {
        void *converted = operand->is_dense ? origin : tile->scratch + plan->raw_offset;
        kn_integer_kernels()->convert(converted, operand->type, values, operand->tile_type,
                                      tile->rows * tile->count);
        values = converted;
    }
    if (values != origin)
        copy_tile(tile, operand, origin, values, false);
}
