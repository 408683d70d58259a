// Memory descriptors, and memory objects.
#ifndef DROP_IN_DESC_H
#define DROP_IN_DESC_H

#include "common.h"

// How oneDNN's axes of a tensor become kilnn's. All zeros leaves them as they are.
typedef struct arrangement {
    int8_t moved, passed; // first, axis `moved` goes behind the `passed` axes that follow it
    int8_t joined;        // then, unless this is 0, that axis is joined to the one before it
    int8_t stacked;       // so many leading axes count tensors that are packed one by one
} arrangement;

#define AS_GIVEN ((arrangement){0})

// Unused entries are 0. With blocks, a stride is that from one block to the next.
typedef struct dnnl_memory_desc {
    int ndims, block_count;
    dnnl_data_type_t type;
    dnnl_format_kind_t kind;
    dnnl_dims_t dims, padded_dims, strides;
    dnnl_dims_t blocks, block_axes; // the outermost first
    dnnl_dim_t offset;
    // kilnn's packed weights, which are dnnl_format_kind_opaque.
    uint64_t packing;
    int64_t part_bytes;                 // of each stacked tensor
    int8_t permuted_by[DNNL_MAX_NDIMS]; // added to an axis, the one that it was when it was packed
    arrangement arranged;               // of the axes as they were packed
    bool is_part;                       // of a larger tensor; comparisons and blobs leave this out
} desc;

struct dnnl_memory {
    char *data;
    uint64_t fingerprint;
    size_t bytes;
    dnnl_engine_t engine;
    void *allocation;
    int64_t scalar; // the data of a host scalar
    desc md;
};

extern const desc zero_desc;

static inline bool is_given(const desc *md) {
    return md && md->ndims > 0 && md->kind != dnnl_format_kind_undef;
}

static inline bool is_any(const desc *md) {
    return md->kind == dnnl_format_kind_any;
}

static inline bool is_plain(const desc *md) {
    return md->kind != dnnl_format_kind_opaque && md->block_count == 0;
}

static inline bool is_permuted(const desc *md) {
    return memcmp(md->permuted_by, zero_desc.permuted_by, sizeof md->permuted_by) != 0;
}

static inline int packed_axis(const desc *md, int axis) {
    return axis + md->permuted_by[axis];
}

// KILNN_NO_TYPE for those that kilnn lacks.
kilnn_type kilnn_type_of(dnnl_data_type_t type);
// 0 for what is not a type.
int type_bits(dnnl_data_type_t type);

bool is_empty(const desc *md);
bool has_runtime_values(const desc *md);
bool same_dims(const desc *a, const desc *b);

// The product of the axis's blocks.
static inline int64_t block_size(const desc *md, int axis) {
    int64_t size = 1;
    for (int i = 0; i < md->block_count; i++)
        if (md->block_axes[i] == axis)
            size *= md->blocks[i];
    return size;
}

// The outermost in memory first.
void order_of_axes(const desc *md, int order[]);
// The same for descriptors that place the same elements alike, whatever their axes of size 1.
uint64_t fingerprint_of(const desc *md);

// Whether a memory of `given` can be read as `wanted`, though their fingerprints differ.
bool stands_in_for(const desc *given, const desc *wanted);

// A descriptor that is still to be laid out.
dnnl_status_t describe(desc *md, int ndims, const dnnl_dim_t *dims, dnnl_data_type_t type);
// These give `md` strides without gaps. The first keeps its blocks.
void lay_out_in_order(desc *md, const int order[]);
void lay_out_row_major(desc *md);
void lay_out_channels_last(desc *md);
void lay_out_like(desc *md, const desc *model);

// Hands the caller a copy.
dnnl_status_t publish(dnnl_memory_desc_t *result, const desc *md);

#endif
