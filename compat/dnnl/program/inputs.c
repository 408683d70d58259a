// Input arguments as tensors that kilnn takes.
#include "program/builder.h"

// The width is all that a layout depends on.
static dnnl_data_type_t type_as_wide_as(kilnn_type type) {
    const int bits = kilnn_type_bits(type);
    return bits == 4    ? dnnl_u4
           : bits == 8  ? dnnl_u8
           : bits == 16 ? dnnl_f16
           : bits == 32 ? dnnl_f32
                        : dnnl_s64;
}

kilnn_tensor temporary_like(builder *b, const kilnn_tensor *tensor, kilnn_type type,
                            arrangement how) {
    desc md = {.ndims = tensor->rank, .kind = dnnl_blocked};
    for (int axis = 0; axis < tensor->rank; axis++) {
        md.dims[axis] = md.padded_dims[axis] = tensor->shape[axis];
        md.strides[axis] = tensor->strides[axis];
    }
    md = arrangeable(&md, type_as_wide_as(type), how);
    kilnn_tensor made = temporary(b, &md);
    made.type = type;
    return made;
}

static kilnn_tensor converted(builder *b, kilnn_tensor tensor, kilnn_type type, arrangement how) {
    const kilnn_tensor made = temporary_like(b, &tensor, type, how);
    copy(b, tensor, made);
    return made;
}

static bool is_plain_f32(const kilnn_tensor *tensor) {
    return tensor->type == KILNN_F32 && !tensor->scale && !tensor->zero_point;
}

kilnn_tensor as_f32(builder *b, kilnn_tensor tensor) {
    return is_plain_f32(&tensor) ? tensor : converted(b, tensor, KILNN_F32, AS_GIVEN);
}

static const kilnn_tensor *parameter(builder *b, int id) {
    const argument *arg = b->pd->attr.coding_count ? find_argument(b->pd, id) : NULL;
    if (!arg)
        return NULL;
    kilnn_tensor tensor = plain_tensor(b, arg);
    if (type_bits(arg->md.type) < 8 && b->staging >= WIDENS_FACTORS)
        tensor = converted(b, tensor, KILNN_S32, AS_GIVEN);
    if (arg->bytes == dnnl_data_type_size(arg->md.type) && type_bits(arg->md.type) >= 8)
        tensor = (kilnn_tensor){.data = tensor.data, .type = tensor.type};
    return keep(b, &tensor, sizeof tensor);
}

kilnn_tensor coded(builder *b, kilnn_tensor tensor, const argument *arg) {
    tensor.scale = parameter(b, DNNL_ARG_ATTR_SCALES | arg->coding_id);
    tensor.zero_point = parameter(b, DNNL_ARG_ATTR_ZERO_POINTS | arg->coding_id);
    return tensor;
}

kilnn_tensor contents(builder *b, const argument *arg, arrangement how) {
    if (is_plain(&arg->md))
        return plain_tensor(b, arg);
    kilnn_tensor tensor = padded_temporary(b, &arg->md, how);
    copy_from_form(b, arg, tensor);
    memcpy(tensor.shape, arg->md.dims, sizeof tensor.shape);
    return tensor;
}

// A copy of the elements, less the zero point if `type` is another. The scale still applies to it.
static kilnn_tensor restored_as(builder *b, kilnn_tensor tensor, kilnn_type type, arrangement how) {
    kilnn_tensor from = tensor;
    from.scale = NULL;
    if (type == tensor.type)
        from.zero_point = NULL;
    kilnn_tensor made = converted(b, from, type, how);
    made.scale = tensor.scale;
    made.zero_point = type == tensor.type ? tensor.zero_point : NULL;
    return made;
}

static kilnn_tensor staged(builder *b, kilnn_tensor tensor, arrangement how, unsigned options) {
    if (widens(b->staging) && options & FACTOR)
        return restored_as(b, tensor, KILNN_S16, how);
    if (stages_inputs(b) && !(options & VERBATIM) && !is_plain_f32(&tensor))
        return converted(b, tensor, KILNN_F32, how);
    if (!can_arrange(&tensor, how))
        return restored_as(b, tensor, tensor.type, how);
    return tensor;
}

static bool stays_packed(const builder *b, const desc *md, arrangement how, unsigned options) {
    return md->kind == dnnl_format_kind_opaque && options & MAY_BE_PACKED && !is_permuted(md) &&
           b->staging < WIDENS_FACTORS && memcmp(&md->arranged, &how, sizeof how) == 0;
}

kilnn_tensor input_as(builder *b, int id, arrangement how, unsigned options) {
    const argument *arg = find_argument(b->pd, id);
    if (!arg || arg->role == LISTED)
        return (kilnn_tensor){0};
    if (stays_packed(b, &arg->md, how, options))
        return arranged(b, coded(b, packed_tensor(b, arg), arg), how);
    kilnn_tensor tensor = coded(b, contents(b, arg, how), arg);
    if (options & UNSCALED)
        tensor.scale = NULL;
    tensor = staged(b, tensor, how, options);
    if (options & AS_REAL && kilnn_type_bits(tensor.type) >= 32 && tensor.type != KILNN_F32 &&
        !tensor.scale)
        tensor.scale = constant_f32(b, 1);
    return arranged(b, tensor, how);
}

kilnn_tensor as_condition(builder *b, int id) {
    const kilnn_tensor tensor = input_as(b, id, AS_GIVEN, VERBATIM);
    return kilnn_type_bits(tensor.type) == 8 ? tensor : converted(b, tensor, KILNN_BOOL, AS_GIVEN);
}
