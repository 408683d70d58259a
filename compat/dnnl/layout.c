// Facts about a descriptor's layout, and the layouts that `any` resolves to.
#include "desc.h"

kilnn_type kilnn_type_of(dnnl_data_type_t type) {
    static const kilnn_type types[] = {
        [dnnl_f16] = KILNN_F16, [dnnl_bf16] = KILNN_BF16,    [dnnl_f32] = KILNN_F32,
        [dnnl_s32] = KILNN_S32, [dnnl_s8] = KILNN_S8,        [dnnl_u8] = KILNN_U8,
        [dnnl_s4] = KILNN_S4,   [dnnl_boolean] = KILNN_BOOL, [dnnl_u4] = KILNN_U4,
        [dnnl_s64] = KILNN_S64};
    return (unsigned)type < COUNT_OF(types) ? types[type] : KILNN_NO_TYPE;
}

int type_bits(dnnl_data_type_t type) {
    switch (type) {
    case dnnl_f64:
        return 64;
    case dnnl_f8_e5m2:
    case dnnl_f8_e4m3:
    case dnnl_e8m0:
        return 8;
    case dnnl_f4_e2m1:
    case dnnl_f4_e3m0:
        return 4;
    default:
        return kilnn_type_bits(kilnn_type_of(type));
    }
}

bool is_empty(const desc *md) {
    for (int axis = 0; axis < md->ndims; axis++)
        if (md->dims[axis] == 0)
            return true;
    return md->ndims == 0;
}

bool has_runtime_values(const desc *md) {
    for (int axis = 0; axis < md->ndims; axis++)
        if (md->dims[axis] == DNNL_RUNTIME_DIM_VAL || md->strides[axis] == DNNL_RUNTIME_DIM_VAL)
            return true;
    return false;
}

bool same_dims(const desc *a, const desc *b) {
    return a->ndims == b->ndims && memcmp(a->dims, b->dims, sizeof a->dims) == 0;
}

// Of two axes with one stride, the one that takes no steps lies inside the other. Unsigned, a
// run-time value is the largest of all.
static bool lies_outside(const desc *md, int a, int b) {
    if (md->strides[a] != md->strides[b])
        return (uint64_t)md->strides[a] > (uint64_t)md->strides[b];
    return md->padded_dims[a] > block_size(md, a) && md->padded_dims[b] == block_size(md, b);
}

void order_of_axes(const desc *md, int order[]) {
    for (int axis = 0; axis < md->ndims; axis++) {
        int i = axis;
        for (; i > 0 && lies_outside(md, axis, order[i - 1]); i--)
            order[i] = order[i - 1];
        order[i] = axis;
    }
}

static uint64_t mixed(uint64_t hash, int64_t value) {
    hash = (hash ^ (uint64_t)value) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 29;
}

uint64_t fingerprint_of(const desc *md) {
    uint64_t hash = mixed(mixed(mixed(1, md->type), md->offset), (int64_t)md->packing);
    for (int axis = 0; axis < md->ndims; axis++) {
        if (md->padded_dims[axis] == 1)
            continue;
        hash = mixed(hash, md->dims[axis]);
        if (md->packing)
            hash = mixed(hash, packed_axis(md, axis));
        if (md->padded_dims[axis] != block_size(md, axis))
            hash = mixed(hash, md->strides[axis]);
        for (int i = 0; i < md->block_count; i++)
            if (md->block_axes[i] == axis)
                hash = mixed(mixed(hash, i), md->blocks[i]);
    }
    return hash;
}

void lay_out_in_order(desc *md, const int order[]) {
    int64_t stride = 1;
    for (int i = 0; i < md->block_count; i++)
        stride *= md->blocks[i];
    for (int i = md->ndims - 1; i >= 0; i--) {
        const int axis = order[i];
        const int64_t size = md->dims[axis], block = block_size(md, axis);
        md->strides[axis] = stride;
        md->padded_dims[axis] = size > 0 && block > 1 ? round_up(size, block) : size;
        // A stride that overflows is of a tensor past kilnn's limits, which no plan accepts.
        if (size == DNNL_RUNTIME_DIM_VAL || stride == DNNL_RUNTIME_DIM_VAL)
            stride = DNNL_RUNTIME_DIM_VAL;
        else if (size > 0 && __builtin_mul_overflow(stride, md->padded_dims[axis] / block, &stride))
            stride = INT64_MAX;
    }
    md->kind = dnnl_blocked;
}

void lay_out_row_major(desc *md) {
    static const int order[DNNL_MAX_NDIMS] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11};
    lay_out_in_order(md, order);
}

void lay_out_channels_last(desc *md) {
    int order[DNNL_MAX_NDIMS] = {0};
    for (int i = 1; i < md->ndims; i++)
        order[i] = i + 1 < md->ndims ? i + 1 : 1;
    lay_out_in_order(md, order);
}

void lay_out_like(desc *md, const desc *model) {
    if (model->kind != dnnl_blocked || model->ndims != md->ndims) {
        lay_out_channels_last(md);
        return;
    }
    int order[DNNL_MAX_NDIMS] = {0};
    order_of_axes(model, order);
    md->block_count = model->block_count;
    memcpy(md->blocks, model->blocks, sizeof md->blocks);
    memcpy(md->block_axes, model->block_axes, sizeof md->block_axes);
    lay_out_in_order(md, order);
}
