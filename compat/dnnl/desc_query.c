// Querying and comparing memory descriptors.
#include "desc.h"

#define ANSWER(type, value) (*(type *)result = (value), dnnl_success)

static dnnl_status_t query_layout(const desc *md, dnnl_query_t what, void *result) {
    if (md->kind != dnnl_blocked)
        return INVALID("a descriptor of kind %s has no strides or blocks",
                       dnnl_fmt_kind2str(md->kind));
    if (what == dnnl_query_inner_nblks_s32)
        return ANSWER(int, md->block_count);
    if (what == dnnl_query_strides)
        return ANSWER(const dnnl_dim_t *, md->strides);
    return ANSWER(const dnnl_dim_t *, what == dnnl_query_inner_blks ? md->blocks : md->block_axes);
}

dnnl_status_t dnnl_memory_desc_query(const desc *memory_desc, dnnl_query_t what, void *result) {
    REQUIRE(memory_desc && result);
    switch (what) {
    case dnnl_query_ndims_s32:
        return ANSWER(int, memory_desc->ndims);
    case dnnl_query_dims:
        return ANSWER(const dnnl_dim_t *, memory_desc->dims);
    case dnnl_query_data_type:
        return ANSWER(dnnl_data_type_t, memory_desc->type);
    case dnnl_query_submemory_offset_s64:
        return ANSWER(dnnl_dim_t, memory_desc->offset);
    case dnnl_query_padded_dims:
        return ANSWER(const dnnl_dim_t *, memory_desc->padded_dims);
    case dnnl_query_padded_offsets:
        return ANSWER(const dnnl_dim_t *, zero_desc.dims);
    case dnnl_query_format_kind:
        return ANSWER(dnnl_format_kind_t, memory_desc->kind);
    case dnnl_query_strides:
    case dnnl_query_inner_nblks_s32:
    case dnnl_query_inner_blks:
    case dnnl_query_inner_idxs:
        return query_layout(memory_desc, what, result);
    default:
        return dnnl_unimplemented;
    }
}

dnnl_status_t dnnl_memory_desc_query_v2(const desc *memory_desc, dnnl_query_t what, int index,
                                        void *result) {
    REQUIRE(memory_desc && result && index == 0);
    if (what == dnnl_query_num_handles_s32)
        return ANSWER(int, 1);
    REQUIRE(what != dnnl_query_sparse_encoding && what != dnnl_query_nnz_s64);
    return dnnl_memory_desc_query(memory_desc, what, result);
}

int dnnl_memory_desc_equal(const desc *lhs, const desc *rhs) {
    if (!lhs || !rhs)
        return lhs == rhs;
    if (!same_dims(lhs, rhs) || lhs->type != rhs->type || lhs->kind != rhs->kind ||
        lhs->offset != rhs->offset || lhs->packing != rhs->packing ||
        memcmp(&lhs->arranged, &rhs->arranged, sizeof lhs->arranged) != 0 ||
        memcmp(lhs->permuted_by, rhs->permuted_by, sizeof lhs->permuted_by) != 0 ||
        memcmp(lhs->blocks, rhs->blocks, sizeof lhs->blocks) != 0 ||
        memcmp(lhs->block_axes, rhs->block_axes, sizeof lhs->block_axes) != 0)
        return 0;
    for (int axis = 0; axis < lhs->ndims; axis++)
        if (lhs->padded_dims[axis] != rhs->padded_dims[axis] ||
            (lhs->padded_dims[axis] != 1 && lhs->strides[axis] != rhs->strides[axis]))
            return 0;
    return 1;
}

// As in oneDNN, this counts the gap after the last row, and not a sub-memory's offset.
static int64_t spanned_elements(const desc *md) {
    int64_t span = 1;
    for (int i = 0; i < md->block_count; i++)
        span *= md->blocks[i];
    for (int axis = 0; axis < md->ndims; axis++) {
        int64_t steps = md->padded_dims[axis], reach;
        if (md->block_count)
            steps /= block_size(md, axis);
        if (steps <= 1)
            continue;
        if (__builtin_mul_overflow(steps, md->strides[axis], &reach))
            return INT64_MAX;
        span = reach > span ? reach : span;
    }
    return span;
}

size_t dnnl_memory_desc_get_size(const desc *memory_desc) {
    if (!is_given(memory_desc) || is_any(memory_desc) || is_empty(memory_desc))
        return 0;
    if (has_runtime_values(memory_desc))
        return DNNL_RUNTIME_SIZE_VAL;
    if (memory_desc->kind == dnnl_format_kind_opaque) {
        int64_t bytes = memory_desc->part_bytes;
        for (int axis = 0; axis < memory_desc->ndims; axis++)
            if (packed_axis(memory_desc, axis) < memory_desc->arranged.stacked)
                bytes *= memory_desc->dims[axis];
        return (size_t)bytes;
    }
    const size_t elements = (size_t)spanned_elements(memory_desc);
    const size_t bits = (size_t)type_bits(memory_desc->type);
    if (elements > SIZE_MAX / 8)
        return SIZE_MAX;
    return bits < 8 ? (elements + 1) / 2 : elements * (bits / 8);
}

size_t dnnl_memory_desc_get_size_v2(const desc *memory_desc, int index) {
    return index == 0 ? dnnl_memory_desc_get_size(memory_desc) : 0;
}

size_t dnnl_data_type_size(dnnl_data_type_t data_type) {
    const size_t bits = (size_t)type_bits(data_type);
    return bits ? (bits + 7) / 8 : SIZE_MAX;
}
