#include "base/tensor.h"

#include "base/packing.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static const struct {
    const char *name;
    int bits;
} types_by_code[] = {
    [KILNN_NO_TYPE] = {"none", 0}, [KILNN_F32] = {"f32", 32}, [KILNN_F16] = {"f16", 16},
    [KILNN_BF16] = {"bf16", 16},   [KILNN_S8] = {"s8", 8},    [KILNN_U8] = {"u8", 8},
    [KILNN_S16] = {"s16", 16},     [KILNN_S32] = {"s32", 32}, [KILNN_S64] = {"s64", 64},
    [KILNN_BOOL] = {"bool", 8},    [KILNN_S4] = {"s4", 4},    [KILNN_U4] = {"u4", 4},
};

static bool is_known(kilnn_type type) {
    return (unsigned)type < (unsigned)KN_COUNT_OF(types_by_code);
}

const char *kilnn_type_name(kilnn_type type) {
    return is_known(type) ? types_by_code[type].name : "unknown";
}

int kilnn_type_bits(kilnn_type type) {
    return is_known(type) ? types_by_code[type].bits : 0;
}

static bool is_rank(int rank) {
    return rank >= 0 && rank <= KILNN_MAX_RANK;
}

kilnn_tensor kilnn_strided(const void *data, kilnn_type type, kilnn_list shape,
                           kilnn_list strides) {
    kilnn_tensor tensor = {.data = (void *)data, .type = type};
    tensor.rank = shape.count == strides.count ? shape.count : -1;
    for (int i = 0; is_rank(tensor.rank) && i < tensor.rank; i++) {
        tensor.shape[i] = shape.values[i];
        tensor.strides[i] = strides.values[i];
    }
    return tensor;
}

// Row-major, except that `innermost`, if it is an axis, varies fastest.
static kilnn_tensor without_gaps(const void *data, kilnn_type type, const kilnn_list *shape,
                                 int innermost) {
    kilnn_tensor tensor = kilnn_strided(data, type, *shape, *shape);
    if (!is_rank(tensor.rank))
        return tensor;
    int64_t stride = 1;
    if (innermost < tensor.rank) {
        tensor.strides[innermost] = 1;
        stride = kn_max(tensor.shape[innermost], 1);
    }
    for (int i = tensor.rank - 1; i >= 0; i--) {
        if (i == innermost)
            continue;
        tensor.strides[i] = stride;
        stride = kn_saturating_mul(stride, kn_max(tensor.shape[i], 1));
    }
    return tensor;
}

kilnn_tensor kilnn_dense(const void *data, kilnn_type type, kilnn_list shape) {
    return without_gaps(data, type, &shape, KILNN_MAX_RANK);
}

kilnn_tensor kilnn_channels_last(const void *data, kilnn_type type, kilnn_list shape) {
    return without_gaps(data, type, &shape, 1);
}

int64_t kn_volume(int rank, const int64_t *shape) {
    int64_t volume = 1;
    for (int i = 0; i < rank; i++)
        volume = kn_saturating_mul(volume, shape[i]);
    return volume;
}

kilnn_list kn_shape_of(const kilnn_tensor *tensor) {
    kilnn_list shape = {.count = tensor->rank};
    for (int i = 0; i < tensor->rank; i++)
        shape.values[i] = tensor->shape[i];
    return shape;
}

kn_extent kn_extent_of(const kilnn_tensor *tensor) {
    if (kn_element_count(tensor) == 0 || tensor->type == KILNN_NO_TYPE)
        return (kn_extent){0, 0};
    if (tensor->packing)
        return (kn_extent){0, kn_packed_bytes(tensor)};
    kn_extent extent = {0, 1};
    for (int i = 0; i < tensor->rank; i++) {
        int64_t reach = (tensor->shape[i] - 1) * tensor->strides[i];
        *(reach < 0 ? &extent.low : &extent.high) += reach;
    }
    const int64_t size = kn_type_bytes(tensor->type);
    return size ? (kn_extent){extent.low * size, extent.high * size}
                : (kn_extent){kn_floor_div(extent.low, 2), kn_ceil_div(extent.high, 2)};
}

kilnn_status kilnn_tensor_bytes(const kilnn_tensor *tensor, size_t *bytes) {
    KN_REQUIRE_POINTER("tensor_bytes", tensor);
    KN_REQUIRE_POINTER("tensor_bytes", bytes);
    KN_TRY(kn_check_tensor_or_packed("tensor_bytes", "tensor", tensor,
                                     KN_ANY_TYPE | KN_NIBBLES | KN_SCALED_BY_AXIS));
    kn_extent extent = kn_extent_of(tensor);
    *bytes = (size_t)(extent.high - extent.low);
    return KILNN_OK;
}

static kn_text type_set_text(unsigned types) {
    kn_text out = {""};
    size_t used = 0;
    for (int type = KILNN_F32; type < KN_COUNT_OF(types_by_code); type++)
        if (types & KN_TYPE(type))
            used += (size_t)snprintf(out.text + used, sizeof out.text - used, "%s%s",
                                     used ? ", " : "", types_by_code[type].name);
    return out;
}

static kilnn_status check_type(const char *operation, const char *name, kilnn_type type,
                               unsigned types) {
    if (type == KILNN_NO_TYPE)
        return KN_INVALID(operation, "%s is missing: it has no type", name);
    if (!is_known(type))
        return KN_INVALID(operation, "%s has type %d, which is not a kilnn_type", name, (int)type);
    if (!(types & KN_TYPE(type)))
        return KN_UNSUPPORTED(operation, "%s has type %s, but the supported types are: %s", name,
                              kilnn_type_name(type), type_set_text(types).text);
    return KILNN_OK;
}

kilnn_status kn_check_sizes(const char *operation, const char *name, int rank,
                            const int64_t *shape) {
    if (rank < 0)
        return KN_INVALID(
            operation,
            "%s has a negative rank, or was made from different numbers of sizes and strides",
            name);
    if (!is_rank(rank))
        return KN_INVALID(operation,
                          "%s has rank %d, but must have 0 to %d axes, each with a size "
                          "and a stride",
                          name, rank, KILNN_MAX_RANK);
    int64_t volume = 1;
    for (int i = 0; i < rank; i++) {
        if (shape[i] < 0)
            return KN_INVALID(operation, "%s has shape %s, but no size may be negative", name,
                              kn_values_text(rank, shape).text);
        volume = kn_saturating_mul(volume, kn_max(shape[i], 1));
    }
    if (volume > KILNN_MAX_ELEMENTS)
        return KN_INVALID(operation,
                          "%s has shape %s, which is too large: the limit is 2^56 "
                          "elements",
                          name, kn_values_text(rank, shape).text);
    return KILNN_OK;
}

static kilnn_status check_reach(const char *operation, const char *name,
                                const kilnn_tensor *tensor) {
    int64_t reach = 0;
    for (int i = 0; i < tensor->rank; i++) {
        int64_t stride = kn_abs(kn_max(kn_stride(tensor, i), -INT64_MAX));
        reach = kn_saturating_add(reach, kn_saturating_mul(stride, tensor->shape[i] - 1));
    }
    if (reach > KILNN_MAX_ELEMENTS)
        return KN_INVALID(operation,
                          "%s has shape %s and strides %s, which are too large: they "
                          "may reach 2^56 elements",
                          name, kn_shape_text(tensor).text,
                          kn_values_text(tensor->rank, tensor->strides).text);
    return KILNN_OK;
}

static kilnn_status check_elements(const char *operation, const char *name,
                                   const kilnn_tensor *tensor, unsigned types) {
    KN_TRY(check_type(operation, name, tensor->type, types));
    KN_TRY(kn_check_sizes(operation, name, tensor->rank, tensor->shape));
    return check_reach(operation, name, tensor);
}

static bool fits(const kilnn_tensor *tensor, const kilnn_tensor *parameter) {
    for (int axis = 0; axis < tensor->rank; axis++) {
        int64_t size = kn_parameter_size(tensor, parameter, axis);
        if (size ? tensor->shape[axis] % size != 0 : tensor->shape[axis] != 0)
            return false;
    }
    return parameter->rank <= tensor->rank;
}

static kilnn_status check_parameter(const char *operation, const char *owner,
                                    const kilnn_tensor *tensor, bool is_scale, unsigned types) {
    const kilnn_tensor *parameter = is_scale ? tensor->scale : tensor->zero_point;
    if (!parameter)
        return KILNN_OK;
    const kn_text name = kn_joined_text(owner, is_scale ? ".scale" : ".zero_point");
    if (!(types & KN_SCALED))
        return KN_UNSUPPORTED(operation, "%s is given, but this tensor takes none", name.text);
    if (parameter->packing || kn_is_scaled(parameter))
        return KN_INVALID(operation, "%s is packed or has a scale or a zero point of its own",
                          name.text);
    const bool is_by_axis = (types & KN_SCALED_BY_AXIS) == KN_SCALED_BY_AXIS;
    KN_TRY(check_elements(operation, name.text, parameter,
                          KN_FLOATS | (is_scale ? 0 : KN_INTEGERS | (types & KN_NIBBLES))));
    if (kn_varies(parameter) && !is_by_axis)
        return KN_UNSUPPORTED(operation, "%s has shape %s, but must have one element", name.text,
                              kn_shape_text(parameter).text);
    if (kn_varies(parameter) && !fits(tensor, parameter))
        return KN_INVALID(
            operation, "%s has shape %s, but its sizes must divide the last sizes of %s %s",
            name.text, kn_shape_text(parameter).text, owner, kn_shape_text(tensor).text);
    return KILNN_OK;
}

kilnn_status kn_check_tensor_or_packed(const char *operation, const char *name,
                                       const kilnn_tensor *tensor, unsigned types) {
    KN_TRY(check_elements(operation, name, tensor, types));
    if (!kn_is_scaled(tensor))
        return KILNN_OK;
    KN_TRY(check_parameter(operation, name, tensor, true, types));
    return check_parameter(operation, name, tensor, false, types);
}

kilnn_status kn_check_varies_along(const char *operation, const char *name,
                                   const kilnn_tensor *tensor, const kilnn_tensor *parameter,
                                   unsigned axes, const char *allowed) {
    for (int axis = 0; axis < tensor->rank; axis++)
        if (!(axes >> axis & 1) && kn_parameter_size(tensor, parameter, axis) > 1)
            return KN_UNSUPPORTED(operation, "%s.%s has shape %s, but may only vary along %s", name,
                                  parameter == tensor->scale ? "scale" : "zero_point",
                                  kn_shape_text(parameter).text, allowed);
    return KILNN_OK;
}

kilnn_status kn_check_tensor(const char *operation, const char *name, const kilnn_tensor *tensor,
                             unsigned types) {
    if (tensor->packing)
        return KN_INVALID(operation, "%s is packed, but must be a plain tensor", name);
    return kn_check_tensor_or_packed(operation, name, tensor, types);
}

kilnn_status kn_check_shaped(const char *operation, const char *name, const kilnn_tensor *tensor,
                             unsigned types, const kilnn_list *shape) {
    KN_TRY(kn_check_tensor(operation, name, tensor, types));
    if (tensor->rank != shape->count ||
        memcmp(tensor->shape, shape->values, (size_t)tensor->rank * sizeof(int64_t)) != 0)
        return KN_INVALID(operation, "%s has shape %s, but must have shape %s", name,
                          kn_shape_text(tensor).text,
                          kn_values_text(shape->count, shape->values).text);
    return KILNN_OK;
}

kilnn_status kn_check_axis(const char *operation, const char *name, int64_t axis, int rank,
                           int *normalized) {
    if (axis < -rank || axis >= rank)
        return KN_INVALID(operation, "%s is %" PRId64 ", but the tensor has %d %s", name, axis,
                          rank, kn_plural(rank, "axis", "axes"));
    *normalized = (int)(axis < 0 ? axis + rank : axis);
    return KILNN_OK;
}

kilnn_status kn_check_one_axis(const char *operation, const kilnn_list *axis, int otherwise,
                               int rank, int *normalized) {
    if (axis->count < 0 || axis->count > 1)
        return KN_INVALID(operation, "axis has %d values, but must have one", axis->count);
    return kn_check_axis(operation, "axis", axis->count ? axis->values[0] : otherwise, rank,
                         normalized);
}
