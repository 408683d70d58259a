// Reading and writing the operands of one tile.
#include "ops/elementwise/tiles.h"

#include "kernels/map_integer.h"
#include "ops/elementwise/rules.h"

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
                          operand->is_one_row      ? 0
                          : operand->is_one_column ? 1
                                                   : tile->count,
                          !operand->is_one_column};
    return (kn_lines){kn_tile_origin(tile, slot), operand->strides[1],
                      plan->size[0] == 1 ? 1 : operand->strides[0]};
}

// Between the operand's memory and a dense array.
static void recode_tile(const kn_tile *tile, const kn_walked *operand, kn_coded dst, kn_coded src,
                        bool gathers) {
    const kn_elementwise *plan = tile->plan;
    if (operand->is_dense) {
        kn_recode_run(dst, src, tile->rows * tile->count);
        return;
    }
    kn_nest nest;
    kn_nest_clear(&nest);
    int64_t dense = 1;
    for (int axis = operand->is_one_column ? plan->row_axes : 0;
         axis < (operand->is_one_row ? plan->row_axes : plan->tile_axes);
         dense *= tile->size[axis++]) {
        const int64_t own = operand->strides[axis];
        kn_nest_add(&nest,
                    (kn_loop){tile->size[axis], {gathers ? dense : own, gathers ? own : dense}});
    }
    kn_recode_nest(dst, src, &nest);
}

// Those kernels wrap where a recoding would saturate, and have bools in one pass.
static bool takes_integer_kernels(const kn_tile *tile, const kn_walked *operand,
                                  const kn_coding *coding) {
    return operand->converts && !coding->is_scaled && kn_is_in(operand->type, KN_WHOLE_TYPES) &&
           (tile->plan->work_type == KILNN_S64 ||
            (operand->type == KILNN_BOOL && operand->is_dense));
}

static kn_coded in_memory(const kn_tile *tile, int slot, const void *data) {
    const kn_walked *operand = &tile->plan->operands[slot];
    return operand->converts ? (kn_coded){(void *)data, kn_coding_of(tile->run, slot)}
                             : kn_plain(data, operand->type);
}

static void stage(const kn_tile *tile, int slot, void *buffer, const void *source) {
    const kn_walked *operand = &tile->plan->operands[slot];
    const kn_coded from = in_memory(tile, slot, source);
    if (!takes_integer_kernels(tile, operand, &from.coding)) {
        recode_tile(tile, operand, kn_plain(buffer, operand->tile_type), from, true);
        return;
    }
    if (!operand->is_dense) {
        source = tile->scratch + tile->plan->raw_offset;
        recode_tile(tile, operand, kn_plain(source, operand->type), from, true);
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
        stage(tile, slot, lines.data, wanted.source);
    *held = wanted;
    return lines;
}

void kn_tile_commit(const kn_tile *tile, int slot) {
    const kn_elementwise *plan = tile->plan;
    const kn_walked *operand = &plan->operands[slot];
    if (operand->buffer < 0)
        return;
    kn_coded values = kn_plain(kn_tile_target(tile, slot).data, operand->tile_type);
    const kn_coded to = in_memory(tile, slot, kn_tile_origin(tile, slot));
    if (takes_integer_kernels(tile, operand, &to.coding)) {
        void *converted = operand->is_dense ? to.data : tile->scratch + plan->raw_offset;
        kn_integer_kernels()->convert(converted, operand->type, values.data, operand->tile_type,
                                      tile->rows * tile->count);
        values = kn_plain(converted, operand->type);
    }
    if (values.data != to.data)
        recode_tile(tile, operand, to, values, false);
}
