// oneDNN reads a memory as the primitive describes it, whatever the memory's own descriptor. These
// are the differences that programs rely on, and that cannot be mistakes of size or layout.
#include "desc.h"

// Whether `coarse` has the elements of `fine`, with runs of axes that follow each other in memory
// as single axes.
static bool joins_axes_of(const desc *coarse, const desc *fine) {
    int next = fine->ndims - 1;
    for (int axis = coarse->ndims - 1; axis >= 0; axis--) {
        int64_t taken = 1;
        for (; next >= 0 && (taken < coarse->dims[axis] || fine->dims[next] == 1); next--) {
            if (fine->dims[next] != 1 && fine->strides[next] != coarse->strides[axis] * taken)
                return false;
            taken *= fine->dims[next];
        }
        if (taken != coarse->dims[axis])
            return false;
    }
    return next < 0;
}

// Counted in elements from the start of the buffer.
static int64_t start_of_last_block(const desc *md) {
    int64_t offset = md->offset;
    for (int axis = 0; axis < md->ndims; axis++)
        offset += (md->padded_dims[axis] - 1) / block_size(md, axis) * md->strides[axis];
    return offset;
}

static bool is_parent_of(const desc *parent, const desc *part) {
    if (parent->ndims != part->ndims ||
        memcmp(parent->strides, part->strides, sizeof part->strides) != 0 ||
        memcmp(parent->blocks, part->blocks, sizeof part->blocks) != 0 ||
        memcmp(parent->block_axes, part->block_axes, sizeof part->block_axes) != 0)
        return false;
    for (int axis = 0; axis < part->ndims; axis++)
        if (parent->dims[axis] < part->dims[axis])
            return false;
    return parent->offset <= part->offset &&
           start_of_last_block(part) <= start_of_last_block(parent);
}

bool stands_in_for(const desc *given, const desc *wanted) {
    if (given->type != wanted->type || given->kind != dnnl_blocked || wanted->packing ||
        is_empty(given))
        return false;
    if (wanted->is_part && is_parent_of(given, wanted))
        return true;
    if (given->offset != wanted->offset || !is_plain(given))
        return false;
    if (given->ndims == 1 && given->strides[0] == 1)
        return dnnl_memory_desc_get_size(given) == dnnl_memory_desc_get_size(wanted);
    return is_plain(wanted) && (joins_axes_of(given, wanted) || joins_axes_of(wanted, given));
}
