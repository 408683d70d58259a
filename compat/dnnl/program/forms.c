// Memory that is not plain: oneDNN's blocked layouts, and kilnn's packed weights.
#include "program/builder.h"

#define PART_ALIGNMENT 64

void describe_packed(desc *md, const kilnn_tensor *packed, arrangement how) {
    size_t bytes = 0;
    if (!packed->packing || kilnn_tensor_bytes(packed, &bytes) != KILNN_OK || !bytes)
        return;
    md->kind = dnnl_format_kind_opaque;
    md->packing = packed->packing;
    md->part_bytes = how.stacked ? round_up((int64_t)bytes, PART_ALIGNMENT) : (int64_t)bytes;
    md->arranged = how;
}

// Undoes what the user has permuted since the weights were packed.
static kilnn_tensor in_packed_order(const desc *md, kilnn_tensor tensor) {
    kilnn_tensor view = tensor;
    for (int axis = 0; axis < md->ndims; axis++) {
        view.shape[packed_axis(md, axis)] = tensor.shape[axis];
        view.strides[packed_axis(md, axis)] = tensor.strides[axis];
    }
    return view;
}

// It still has oneDNN's axes.
kilnn_tensor packed_tensor(builder *b, const argument *arg) {
    kilnn_tensor tensor = in_packed_order(&arg->md, tensor_of(&arg->md, place_of(b, arg, 0)));
    tensor.packing = arg->md.packing;
    int64_t stride = arg->md.part_bytes;
    for (int axis = arg->md.arranged.stacked - 1; axis >= 0; axis--) {
        tensor.strides[axis] = stride;
        stride *= tensor.shape[axis];
    }
    return tensor;
}

static void copy_parts(builder *b, kilnn_tensor src, kilnn_tensor dst, int stacked) {
    if (stacked == 0)
        copy(b, src, dst);
    for (int64_t i = 0; stacked > 0 && i < src.shape[0] && b->status == KILNN_OK; i++)
        copy_parts(b, part(src, i), part(dst, i), stacked - 1);
}

// A blocked layout is a strided one with an axis more for each block. Both results have those axes.
static void split_into_blocks(builder *b, const argument *arg, kilnn_tensor *blocked,
                              kilnn_tensor *plain) {
    const desc *md = &arg->md;
    *blocked = plain_tensor(b, arg);
    if (md->ndims + md->block_count > KILNN_MAX_RANK) {
        fail(b, KILNN_UNSUPPORTED, "a layout has more than 12 axes and blocks together");
        return;
    }
    int64_t stride = 1;
    for (int i = md->block_count - 1; i >= 0; i--) {
        const int axis = (int)md->block_axes[i], added = md->ndims + i;
        plain->shape[added] = md->blocks[i];
        plain->strides[added] = plain->strides[axis];
        plain->shape[axis] /= md->blocks[i];
        plain->strides[axis] *= md->blocks[i];
        blocked->strides[added] = stride;
        stride *= md->blocks[i];
    }
    blocked->rank = plain->rank = md->ndims + md->block_count;
    memcpy(blocked->shape, plain->shape, sizeof blocked->shape);
}

bool maps_directly(const desc *md, const kilnn_tensor *plain) {
    if (md->kind == dnnl_format_kind_opaque) {
        const kilnn_tensor view = in_packed_order(md, *plain);
        return plain->type == kilnn_type_of(md->type) && can_arrange(&view, md->arranged);
    }
    for (int axis = 0; axis < md->ndims; axis++)
        if (md->dims[axis] % block_size(md, axis) != 0)
            return false;
    return true;
}

static void copy_form(builder *b, const argument *arg, kilnn_tensor plain, bool writes) {
    const arrangement how = arg->md.arranged;
    kilnn_tensor form;
    if (arg->md.kind == dnnl_format_kind_opaque) {
        form = arranged(b, packed_tensor(b, arg), how);
        plain = arranged(b, in_packed_order(&arg->md, plain), how);
    } else {
        split_into_blocks(b, arg, &form, &plain);
    }
    copy_parts(b, writes ? plain : form, writes ? form : plain, how.stacked);
}

void copy_from_form(builder *b, const argument *arg, kilnn_tensor plain) {
    copy_form(b, arg, plain, false);
}

void copy_to_form(builder *b, kilnn_tensor plain, const argument *arg) {
    copy_form(b, arg, plain, true);
}

kilnn_tensor plain_tensor(builder *b, const argument *arg) {
    const int bits = type_bits(arg->md.type);
    if (bits < 8 && arg->md.offset % 2 != 0)
        fail(b, KILNN_UNSUPPORTED, "a sub-memory of 4-bit elements must begin on a whole byte");
    const int64_t offset = bits < 8 ? arg->md.offset / 2 : arg->md.offset * (bits / 8);
    return tensor_of(&arg->md, place_of(b, arg, offset));
}

// Laid out so that it can be packed.
static kilnn_tensor unpacked_temporary(builder *b, const desc *md) {
    desc original = *md;
    for (int axis = 0; axis < md->ndims; axis++)
        original.dims[packed_axis(md, axis)] = md->dims[axis];
    original = arrangeable(&original, md->type, md->arranged);
    kilnn_tensor tensor = temporary(b, &original);
    for (int axis = 0; axis < md->ndims; axis++) {
        tensor.shape[axis] = md->dims[axis];
        tensor.strides[axis] = original.strides[packed_axis(md, axis)];
    }
    return tensor;
}

kilnn_tensor padded_temporary(builder *b, const desc *md, arrangement how) {
    if (md->kind == dnnl_format_kind_opaque)
        return unpacked_temporary(b, md);
    desc padded = *md;
    for (int axis = 0; axis < md->ndims; axis++)
        padded.dims[axis] = round_up(md->padded_dims[axis], block_size(md, axis));
    padded = arrangeable(&padded, md->type, how);
    return temporary(b, &padded);
}

static kilnn_tensor as_bytes(const kilnn_tensor *dense) {
    size_t bytes = 0;
    kilnn_tensor_bytes(dense, &bytes);
    return kilnn_dense(dense->data, KILNN_U8, KILNN_LIST((int64_t)bytes));
}

void prepare_padding(builder *b, const argument *arg, kilnn_tensor padded, bool is_read) {
    const desc *md = &arg->md;
    // A sub-memory may share its blocks with its neighbours, whose elements must survive.
    for (int axis = 0; axis < md->ndims; axis++)
        is_read |= md->padded_dims[axis] != padded.shape[axis];
    if (is_read)
        copy_from_form(b, arg, padded);
    for (int axis = 0; axis < md->ndims; axis++) {
        if (md->dims[axis] == md->padded_dims[axis])
            continue;
        if (type_bits(md->type) >= 8)
            clear(b, sliced(b, padded, axis, md->dims[axis], md->padded_dims[axis]));
        else if (!is_read)
            clear(b, as_bytes(&padded));
    }
}
