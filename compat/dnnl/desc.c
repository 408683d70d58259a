// Making memory descriptors.
#include "desc.h"

#include <ctype.h>

static const char blob_mark[8] = "kilnn.2";

const desc zero_desc;

dnnl_status_t publish(dnnl_memory_desc_t *result, const desc *md) {
    REQUIRE(result);
    *result = malloc(sizeof *md);
    if (!*result)
        return NO_MEMORY();
    **result = *md;
    return dnnl_success;
}

dnnl_status_t describe(desc *md, int ndims, const dnnl_dim_t *dims, dnnl_data_type_t type) {
    REQUIRE(ndims > 0 && ndims <= DNNL_MAX_NDIMS && dims);
    REQUIRE(type_bits(type) > 0);
    *md = (desc){.ndims = ndims, .type = type, .kind = dnnl_format_kind_any};
    int64_t count = 1;
    for (int axis = 0; axis < ndims; axis++) {
        REQUIRE(dims[axis] >= 0 || dims[axis] == DNNL_RUNTIME_DIM_VAL);
        md->dims[axis] = md->padded_dims[axis] = dims[axis];
        if (dims[axis] > 0 &&
            (__builtin_mul_overflow(count, dims[axis], &count) || count > KILNN_MAX_ELEMENTS))
            return INVALID("the tensor has more than 2^56 elements");
    }
    return dnnl_success;
}

// A tag's name, such as aBcd16b, lists the axes from the outermost, and then the blocks.
static dnnl_status_t lay_out_by_name(desc *md, const char *name) {
    int order[DNNL_MAX_NDIMS], count = 0;
    const char *rest = name;
    for (; isalpha((unsigned char)*rest) && count < DNNL_MAX_NDIMS; rest++)
        order[count++] = (*rest | ('a' ^ 'A')) - 'a';
    if (count != md->ndims)
        return INVALID("the tag %s has %d axes, but the tensor has %d", name, count, md->ndims);
    for (char *axis; *rest; rest = axis + 1) {
        md->blocks[md->block_count] = strtol(rest, &axis, 10);
        md->block_axes[md->block_count++] = *axis - 'a';
    }
    lay_out_in_order(md, order);
    return dnnl_success;
}

dnnl_status_t dnnl_memory_desc_create_with_tag(dnnl_memory_desc_t *memory_desc, int ndims,
                                               const dnnl_dims_t dims, dnnl_data_type_t data_type,
                                               dnnl_format_tag_t tag) {
    if (ndims == 0 || tag == dnnl_format_tag_undef)
        return publish(memory_desc, &zero_desc);
    desc md;
    REQUIRE((unsigned)tag < dnnl_format_tag_last);
    TRY(describe(&md, ndims, dims, data_type));
    REQUIRE(tag != dnnl_format_tag_any || !has_runtime_values(&md));
    if (tag != dnnl_format_tag_any)
        TRY(lay_out_by_name(&md, dnnl_fmt_tag2str(tag)));
    return publish(memory_desc, &md);
}

// Strides of 0 broadcast; the others must not make elements meet.
static dnnl_status_t check_strides(const desc *md) {
    if (is_empty(md) || has_runtime_values(md))
        return dnnl_success;
    int order[DNNL_MAX_NDIMS];
    order_of_axes(md, order);
    int64_t span = 1;
    for (int i = md->ndims - 1; i >= 0; i--) {
        const int64_t size = md->dims[order[i]], stride = md->strides[order[i]];
        if (size == 1 || stride == 0)
            continue;
        if (stride < span)
            return INVALID("strides[%d] is %" PRId64 ", but must be 0 or at least %" PRId64,
                           order[i], stride, span);
        if (__builtin_mul_overflow(stride, size, &span) || span > KILNN_MAX_ELEMENTS)
            return INVALID("the strides reach past 2^56 elements");
    }
    return dnnl_success;
}

dnnl_status_t dnnl_memory_desc_create_with_strides(dnnl_memory_desc_t *memory_desc, int ndims,
                                                   const dnnl_dims_t dims,
                                                   dnnl_data_type_t data_type,
                                                   const dnnl_dims_t strides) {
    if (ndims == 0)
        return publish(memory_desc, &zero_desc);
    desc md;
    TRY(describe(&md, ndims, dims, data_type));
    lay_out_row_major(&md);
    // As in oneDNN, a size that is not yet known leaves its own stride open too.
    for (int axis = 0; axis < ndims - 1; axis++)
        if (md.dims[axis] == DNNL_RUNTIME_DIM_VAL)
            md.strides[axis] = DNNL_RUNTIME_DIM_VAL;
    if (strides) {
        memcpy(md.strides, strides, (size_t)ndims * sizeof *strides);
        TRY(check_strides(&md));
    }
    return publish(memory_desc, &md);
}

dnnl_status_t dnnl_memory_desc_create_host_scalar(dnnl_memory_desc_t *memory_desc,
                                                  dnnl_data_type_t data_type) {
    desc md;
    TRY(describe(&md, 1, (dnnl_dims_t){1}, data_type));
    md.kind = dnnl_format_kind_host_scalar;
    return publish(memory_desc, &md);
}

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(misc-unused-parameters)
dnnl_status_t dnnl_memory_desc_create_with_csr_encoding(dnnl_memory_desc_t *memory_desc, int ndims,
                                                        const dnnl_dims_t dims,
                                                        dnnl_data_type_t data_type, dnnl_dim_t nnz,
                                                        dnnl_data_type_t indices_dt,
                                                        dnnl_data_type_t pointers_dt) {
    return UNIMPLEMENTED("sparse encodings are not supported");
}

dnnl_status_t dnnl_memory_desc_create_with_coo_encoding(dnnl_memory_desc_t *memory_desc, int ndims,
                                                        const dnnl_dims_t dims,
                                                        dnnl_data_type_t data_type, dnnl_dim_t nnz,
                                                        dnnl_data_type_t indices_dt) {
    return UNIMPLEMENTED("sparse encodings are not supported");
}

dnnl_status_t dnnl_memory_desc_create_with_packed_encoding(dnnl_memory_desc_t *memory_desc,
                                                           int ndims, const dnnl_dims_t dims,
                                                           dnnl_data_type_t data_type,
                                                           dnnl_dim_t nnz) {
    return UNIMPLEMENTED("sparse encodings are not supported");
}

// Only experimental builds declare this one.
dnnl_status_t DNNL_API dnnl_memory_desc_create_with_grouped_encoding(
    dnnl_memory_desc_t *memory_desc, int ndims, const dnnl_dims_t dims, dnnl_data_type_t data_type,
    int variable_dim_idx, dnnl_dim_t group_count, dnnl_data_type_t offsets_dt) {
    return UNIMPLEMENTED("sparse encodings are not supported");
}
// NOLINTEND(misc-unused-parameters)
#pragma GCC diagnostic pop

dnnl_status_t dnnl_memory_desc_clone(dnnl_memory_desc_t *memory_desc,
                                     const desc *existing_memory_desc) {
    REQUIRE(existing_memory_desc);
    return publish(memory_desc, existing_memory_desc);
}

dnnl_status_t dnnl_memory_desc_destroy(dnnl_memory_desc_t memory_desc) {
    free(memory_desc);
    return dnnl_success;
}

// What follows `arranged` is left out, so that equal descriptors have equal blobs.
#define BLOB_BODY_BYTES (offsetof(desc, arranged) + sizeof(arrangement))

dnnl_status_t dnnl_memory_desc_get_blob(uint8_t *blob, size_t *size, const desc *memory_desc) {
    REQUIRE(memory_desc && (blob || size));
    if (!blob) {
        *size = sizeof blob_mark + BLOB_BODY_BYTES;
        return dnnl_success;
    }
    REQUIRE(!size || *size >= sizeof blob_mark + BLOB_BODY_BYTES);
    memcpy(blob, blob_mark, sizeof blob_mark);
    memcpy(blob + sizeof blob_mark, memory_desc, BLOB_BODY_BYTES);
    return dnnl_success;
}

dnnl_status_t dnnl_memory_desc_create_with_blob(dnnl_memory_desc_t *memory_desc,
                                                const uint8_t *blob) {
    REQUIRE(blob);
    if (memcmp(blob, blob_mark, sizeof blob_mark) != 0)
        return INVALID("the blob was not made by this library");
    desc md = {0};
    memcpy(&md, blob + sizeof blob_mark, BLOB_BODY_BYTES);
    REQUIRE((unsigned)md.ndims <= DNNL_MAX_NDIMS && (unsigned)md.block_count <= DNNL_MAX_NDIMS);
    for (int axis = 0; axis < md.ndims; axis++)
        REQUIRE(packed_axis(&md, axis) >= 0 && packed_axis(&md, axis) < md.ndims);
    return publish(memory_desc, &md);
}
