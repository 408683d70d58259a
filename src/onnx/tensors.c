// ONNX's types, signatures and stored tensors.
#include "onnx/file.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "raw data is used as it is stored");

// By their codes in the standard.
static const struct {
    char name[15];
    uint8_t type;
} types[] = {{"undefined", 0},
             {"float", KILNN_F32},
             {"uint8", KILNN_U8},
             {"int8", KILNN_S8},
             {"uint16", 0},
             {"int16", KILNN_S16},
             {"int32", KILNN_S32},
             {"int64", KILNN_S64},
             {"string", 0},
             {"bool", KILNN_BOOL},
             {"float16", KILNN_F16},
             {"double", 0},
             {"uint32", 0},
             {"uint64", 0},
             {"complex64", 0},
             {"complex128", 0},
             {"bfloat16", KILNN_BF16},
             {"float8e4m3fn", 0},
             {"float8e4m3fnuz", 0},
             {"float8e5m2", 0},
             {"float8e5m2fnuz", 0},
             {"uint4", KILNN_U4},
             {"int4", KILNN_S4},
             {"float4e2m1", 0},
             {"float8e8m0", 0},
             {"uint2", 0},
             {"int2", 0},
             {"float6e2m3", 0},
             {"float6e3m2", 0}};

kilnn_status kn_onnx_type(int64_t code, const char *what, kilnn_type *type) {
    if (code <= 0 || code >= KN_COUNT_OF(types))
        return KN_INVALID("onnx", "%s has the unknown type %" PRId64, what, code);
    *type = (kilnn_type)types[code].type;
    if (*type == KILNN_NO_TYPE)
        return KN_UNSUPPORTED("onnx", "%s has the unsupported type %s", what, types[code].name);
    return KILNN_OK;
}

kilnn_status kn_onnx_signature(const Kn__ValueInfo *info, kilnn_signature *signature) {
    *signature = (kilnn_signature){.name = kn_or_empty(info->name), .rank = KILNN_ANY_SIZE};
    const Kn__Type *type = info->type;
    const char *kind = !type                      ? NULL
                       : type->sequence_type      ? "sequence"
                       : type->map_type           ? "map"
                       : type->optional_type      ? "optional"
                       : type->sparse_tensor_type ? "sparse tensor"
                                                  : NULL;
    if (kind)
        return KN_UNSUPPORTED("onnx", "the value has the unsupported type %s", kind);
    const Kn__TensorType *tensor = type ? type->tensor_type : NULL;
    if (tensor && tensor->elem_type)
        KN_TRY(kn_onnx_type(tensor->elem_type, "the value", &signature->type));
    if (!tensor || !tensor->shape)
        return KILNN_OK;
    signature->rank = (int32_t)tensor->shape->n_dim;
    for (int i = 0; i < kn_min(signature->rank, KILNN_MAX_RANK); i++) {
        const Kn__Dimension *size = tensor->shape->dim[i];
        signature->shape[i] = kn_max(size->has_dim_value ? size->dim_value : -1, KILNN_ANY_SIZE);
        signature->symbols[i] = size->dim_param && *size->dim_param ? size->dim_param : NULL;
    }
    return KILNN_OK;
}

static kilnn_status describe(const Kn__Tensor *proto, kilnn_tensor *tensor, size_t *bytes) {
    kilnn_type type;
    KN_TRY(kn_onnx_type(proto->data_type, "the tensor", &type));
    kilnn_list shape = {.count = (int32_t)proto->n_dims};
    for (int i = 0; i < kn_min(shape.count, KILNN_MAX_RANK); i++)
        shape.values[i] = proto->dims[i];
    KN_TRY(kn_check_sizes("onnx", "the tensor", shape.count, shape.values));
    *tensor = kilnn_dense(NULL, type, shape);
    KN_TRY(kilnn_tensor_bytes(tensor, bytes));
    if (*bytes > KILNN_MAX_VALUE_BYTES)
        return KN_INVALID("onnx", "the tensor has shape %s, past the limit of %" PRId64 " bytes",
                          kn_shape_text(tensor).text, KILNN_MAX_VALUE_BYTES);
    return KILNN_OK;
}

// Copies data that is stored in the file itself. Lists hold each narrow element in an int32.
static kilnn_status copy_data(const Kn__Tensor *proto, kilnn_tensor *tensor, size_t bytes) {
    size_t width = (size_t)kn_max(kn_type_bytes(tensor->type), 1), step = 4;
    size_t count = proto->n_int32_data;
    const void *data = proto->int32_data;
    if (proto->has_raw_data)
        data = proto->raw_data.data, count = proto->raw_data.len, width = step = 1;
    else if (tensor->type == KILNN_F32)
        data = proto->float_data, count = proto->n_float_data;
    else if (tensor->type == KILNN_S64)
        data = proto->int64_data, count = proto->n_int64_data, step = 8;
    if (count * width != bytes)
        return KN_INVALID("onnx", "the tensor is %s %s, which needs %zu bytes, but has %zu",
                          kilnn_type_name(tensor->type), kn_shape_text(tensor).text, bytes,
                          count * width);
    char *copy = tensor->data = malloc(bytes + 1);
    if (!copy)
        return KN_NO_MEMORY("onnx", "out of memory for %zu bytes", bytes);
    if (width == step && bytes)
        memcpy(copy, data, bytes);
    for (size_t i = 0; width != step && i < count; i++)
        memcpy(copy + i * width, (const char *)data + i * step, width);
    return KILNN_OK;
}

static kilnn_value adopt(kilnn_graph *graph, const kilnn_tensor *tensor, size_t bytes) {
    for (size_t i = 0; tensor->type == KILNN_BOOL && i < bytes; i++)
        ((uint8_t *)tensor->data)[i] = ((uint8_t *)tensor->data)[i] != 0;
    return kilnn_graph_adopt(graph, tensor, tensor->data);
}

kilnn_value kn_copy_tensor(kilnn_graph *graph, const Kn__Tensor *proto) {
    kilnn_tensor tensor;
    size_t bytes;
    if (!kn_passes(graph, describe(proto, &tensor, &bytes)) ||
        !kn_passes(graph, copy_data(proto, &tensor, bytes)))
        return KILNN_NO_VALUE;
    return adopt(graph, &tensor, bytes);
}

static void free_lists(Kn__Tensor *proto) {
    free(proto->float_data);
    free(proto->int32_data);
    free(proto->int64_data);
    proto->float_data = NULL, proto->int32_data = NULL, proto->int64_data = NULL;
    proto->n_float_data = proto->n_int32_data = proto->n_int64_data = 0;
}

kilnn_value kn_take_tensor(kilnn_graph *graph, Kn__Tensor *proto, const char *folder) {
    kilnn_tensor tensor;
    size_t bytes;
    if (!kn_passes(graph, describe(proto, &tensor, &bytes)))
        return KILNN_NO_VALUE;
    kilnn_status status = KILNN_OK;
    if (proto->data_location == 1) {
        status = kn_read_external(proto, folder, bytes, &tensor.data);
    } else if (proto->has_raw_data && proto->raw_data.len == bytes) {
        tensor.data = proto->raw_data.data;
        proto->raw_data = (ProtobufCBinaryData){0};
    } else {
        status = copy_data(proto, &tensor, bytes);
        free_lists(proto);
    }
    return kn_passes(graph, status) ? adopt(graph, &tensor, bytes) : KILNN_NO_VALUE;
}
