#include "ops/shared/word_product.h"

#include "ops/shared/integers.h"

#include <inttypes.h>

enum {
    MOST_LANES = 16
};

static unsigned family_of(kilnn_type type) {
    return kn_is_in(type, KN_FLOATS)  ? KN_FLOATS
           : kn_is_in(type, KN_BYTES) ? KN_BYTES
                                      : KN_TYPE(type);
}

static kilnn_status check_zero_point(const char *operation, const char *name,
                                     const kilnn_tensor *tensor) {
    if (tensor->zero_point && !kn_is_in(tensor->type, KN_BYTES))
        return KN_UNSUPPORTED(operation,
                              "%s has type %s and a zero point, which only s8 and u8 take", name,
                              kilnn_type_name(tensor->type));
    if (tensor->zero_point && !kn_is_in(tensor->zero_point->type, KN_INTEGERS))
        return KN_UNSUPPORTED(
            operation, "%s.zero_point has type %s, but the supported types are: s8, u8, s16, s32",
            name, kilnn_type_name(tensor->zero_point->type));
    return KILNN_OK;
}

kilnn_status kn_check_product_types(const char *operation, const char *src_name,
                                    const kilnn_tensor *src, const kilnn_tensor *weights,
                                    const char *more) {
    if (family_of(src->type) != family_of(weights->type))
        return KN_UNSUPPORTED(
            operation,
            "%s is %s and weights are %s, but the supported pairs are: any two of "
            "f32, bf16 and f16; any two of s8 and u8; s16 and s16%s",
            src_name, kilnn_type_name(src->type), kilnn_type_name(weights->type), more);
    KN_TRY(check_zero_point(operation, src_name, src));
    return check_zero_point(operation, "weights", weights);
}

kilnn_status kn_check_zero_points(const kn_run *run, int slot) {
    const kn_operand *operand = &run->plan->operands[slot];
    const kilnn_tensor *points = operand->tensor.zero_point;
    if (!points || points->type == operand->tensor.type || kn_element_count(points) == 0)
        return KILNN_OK;
    const int64_t lowest = operand->tensor.type == KILNN_S8 ? INT8_MIN : 0;
    kn_nest nest;
    kn_nest_clear(&nest);
    for (int axis = points->rank - 1; axis >= 0; axis--)
        kn_nest_add(&nest, (kn_loop){points->shape[axis], {points->strides[axis]}});
    kn_cursor at;
    kn_cursor_seek(&at, &nest, 0, 0);
    do {
        const int64_t value =
            kn_load_integer(run->data[operand->zero_point_slot], points->type, at.offset[0]);
        if (value < lowest || value > lowest + UINT8_MAX)
            return KN_INVALID(run->plan->operation,
                              "%s.zero_point holds %" PRId64 ", which is not a value of %s",
                              operand->name, value, kilnn_type_name(operand->tensor.type));
    } while (kn_cursor_next(&at, &nest, 0));
    return KILNN_OK;
}

kn_coded kn_unscaled_source(const kn_run *run, int slot) {
    kn_coded source = kn_coded_operand(run, slot);
    if (source.coding.is_scaled)
        source.coding = kn_scaled_coding(source.coding.type, 1, source.coding.zero_point);
    return source;
}

kn_coding kn_staged_coding(const kn_coding *source, kilnn_type kernel_type) {
    if (!kn_is_in(kernel_type, KN_BYTES))
        return kn_plain_coding(kernel_type);
    const float shift = kernel_type == source->type ? 0.0F
                        : kernel_type == KILNN_U8   ? 128.0F
                                                    : -128.0F;
    return kn_scaled_coding(kernel_type, 1, source->zero_point + shift);
}

int64_t kn_reserve_zero_points(kilnn_plan *plan, const kn_channels *channels) {
    return kn_reserve(&plan->shared_bytes, kn_channel_count(channels) + MOST_LANES,
                      sizeof(int32_t));
}

const int32_t *kn_list_zero_points(const kn_run *run, int weights_slot, const kn_channels *channels,
                                   int64_t at) {
    const kn_operand *weights = &run->plan->operands[weights_slot];
    const kilnn_tensor *points = weights->tensor.zero_point;
    const int32_t zero = 0;
    int32_t *list = (int32_t *)(run->shared + at), any = 0;
    kn_list_by_channel(kn_plain(list, KILNN_S32),
                       points ? kn_plain(run->data[weights->zero_point_slot], points->type)
                              : kn_plain(&zero, KILNN_S32),
                       &weights->tensor, points, channels);
    const int32_t shift = weights->tensor.type == KILNN_U8 ? 128 : 0;
    for (int64_t i = 0, count = kn_channel_count(channels); i < count; i++)
        any |= list[i] -= shift;
    return any ? list : NULL;
}
