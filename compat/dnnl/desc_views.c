// Descriptors of the same memory: a part of it, another shape, another order of axes.
#include "desc.h"

static dnnl_status_t check_viewable(const desc *md) {
    REQUIRE(is_given(md));
    if (md->kind != dnnl_blocked && !is_any(md))
        return INVALID("a descriptor of kind %s has no views", dnnl_fmt_kind2str(md->kind));
    if (has_runtime_values(md))
        return INVALID("a descriptor with run-time values has no views");
    return dnnl_success;
}

dnnl_status_t dnnl_memory_desc_create_submemory(dnnl_memory_desc_t *memory_desc,
                                                const desc *parent_memory_desc,
                                                const dnnl_dims_t dims, const dnnl_dims_t offsets) {
    const desc *parent = parent_memory_desc;
    REQUIRE(is_given(parent) && dims && offsets);
    if (parent->kind != dnnl_blocked || has_runtime_values(parent))
        return UNIMPLEMENTED("the parent must have a known layout of strides and blocks");
    desc md = *parent;
    md.is_part = true;
    for (int axis = 0; axis < md.ndims; axis++) {
        const int64_t size = dims[axis], first = offsets[axis], block = block_size(parent, axis);
        if (size == DNNL_RUNTIME_DIM_VAL || first == DNNL_RUNTIME_DIM_VAL)
            return UNIMPLEMENTED("a region cannot have run-time values");
        if (size < 0 || first < 0 || size > parent->dims[axis] - first)
            return INVALID("the region leaves its parent along axis %d", axis);
        const bool is_last = first + size == parent->dims[axis];
        if (first % block != 0 || (!is_last && size > block && size % block != 0))
            return UNIMPLEMENTED("the region cuts through a block along axis %d", axis);
        md.dims[axis] = size;
        md.padded_dims[axis] = is_last ? parent->padded_dims[axis] - first : size;
        md.offset += first / block * parent->strides[axis];
    }
    return publish(memory_desc, &md);
}

static void move_axis(desc *to, int target, const desc *from, int axis) {
    to->dims[target] = from->dims[axis];
    to->padded_dims[target] = from->padded_dims[axis];
    to->strides[target] = from->strides[axis];
    for (int i = 0; i < from->block_count; i++)
        if (from->block_axes[i] == axis)
            to->block_axes[i] = target;
}

dnnl_status_t dnnl_memory_desc_permute_axes(dnnl_memory_desc_t *out_memory_desc,
                                            const desc *in_memory_desc, const int *permutation) {
    REQUIRE(in_memory_desc && permutation);
    if (!in_memory_desc->packing)
        TRY(check_viewable(in_memory_desc));
    desc md = *in_memory_desc;
    bool is_taken[DNNL_MAX_NDIMS] = {false};
    for (int axis = 0; axis < md.ndims; axis++) {
        const int target = permutation[axis];
        if (target < 0 || target >= md.ndims || is_taken[target])
            return INVALID("permutation[%d] is %d, which is out of range or repeated", axis,
                           target);
        is_taken[target] = true;
        move_axis(&md, target, in_memory_desc, axis);
        if (md.packing)
            md.permuted_by[target] = (int8_t)(packed_axis(in_memory_desc, axis) - target);
    }
    return publish(out_memory_desc, &md);
}

static int64_t element_count(const desc *md) {
    int64_t count = 1;
    for (int axis = 0; axis < md->ndims; axis++)
        count *= md->dims[axis];
    return count;
}

static bool is_trivial(const desc *md, int axis) {
    return md->padded_dims[axis] == 1 && block_size(md, axis) == 1;
}

// Gives strides to the axes of `to` from *target down, as far as they hold the same elements as
// the axes of `from` from *axis down. Those must be unblocked, and follow each other in memory.
static dnnl_status_t regroup(desc *to, int *target, const desc *from, int *axis) {
    const int64_t unit = from->strides[*axis];
    int64_t taken = 1, given = 1;
    do {
        if (given < taken) {
            REQUIRE(*target >= 0);
            to->strides[*target] = unit * given;
            given *= to->dims[(*target)--];
            continue;
        }
        REQUIRE(*axis >= 0);
        const int next = (*axis)--;
        if (!is_trivial(from, next) &&
            (block_size(from, next) > 1 || from->strides[next] != unit * taken))
            return INVALID("axis %d is blocked, or is apart from the axis that it would join",
                           next);
        taken *= from->dims[next];
    } while (taken != given);
    return dnnl_success;
}

static dnnl_status_t reshape_layout(desc *to, const desc *from) {
    to->offset = from->offset;
    to->block_count = from->block_count;
    memcpy(to->blocks, from->blocks, sizeof to->blocks);
    int target = to->ndims - 1;
    for (int axis = from->ndims - 1; axis >= 0;) {
        if (is_trivial(from, axis))
            axis--;
        else if (target < 0)
            return INVALID("axis %d has padding, and cannot be removed", axis);
        else if (to->dims[target] == from->dims[axis])
            move_axis(to, target--, from, axis--);
        else if (to->dims[target] == 1)
            target--;
        else
            TRY(regroup(to, &target, from, &axis));
    }
    // Frameworks read a layout's order from its strides, so new axes of size 1 get fitting ones.
    for (int i = to->ndims - 2; i >= 0; i--)
        if (is_trivial(to, i))
            to->strides[i] = to->strides[i + 1] * (to->padded_dims[i + 1] / block_size(to, i + 1));
    return dnnl_success;
}

dnnl_status_t dnnl_memory_desc_reshape(dnnl_memory_desc_t *out_memory_desc,
                                       const desc *in_memory_desc, int ndims,
                                       const dnnl_dims_t dims) {
    desc md;
    REQUIRE(is_given(in_memory_desc));
    TRY(describe(&md, ndims, dims, in_memory_desc->type));
    if (in_memory_desc->packing && same_dims(&md, in_memory_desc))
        return publish(out_memory_desc, in_memory_desc);
    TRY(check_viewable(in_memory_desc));
    REQUIRE(!has_runtime_values(&md));
    if (element_count(&md) != element_count(in_memory_desc))
        return INVALID("the shapes have %" PRId64 " and %" PRId64 " elements",
                       element_count(in_memory_desc), element_count(&md));
    if (!is_any(in_memory_desc))
        lay_out_row_major(&md);
    if (!is_any(in_memory_desc) && !is_empty(&md))
        TRY(reshape_layout(&md, in_memory_desc));
    return publish(out_memory_desc, &md);
}
