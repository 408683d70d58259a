#include "ops/array/values.h"

#include "ops/shared/nest.h"

#include <inttypes.h>
#include <math.h>

// Rounds once, to the nearest even: a detour through f32 would round twice.
static uint16_t encode_half(double value, int fraction_bits) {
    const int top = (1 << (15 - fraction_bits)) - 1, lowest_exponent = 1 - top / 2;
    const int64_t infinity = top << fraction_bits;
    int64_t bits = isnan(value) ? infinity | 1 << (fraction_bits - 1) : infinity;
    if (isfinite(value)) {
        int exponent = (int)kn_max(ilogb(value), lowest_exponent);
        double units = ldexp(fabs(value), fraction_bits - exponent);
        // The leading 1 of the units, and a carry, count up the exponent.
        bits = ((int64_t)(exponent - lowest_exponent) << fraction_bits) +
               (int64_t)(units - remainder(units, 1));
        bits = kn_min(bits, infinity);
    }
    return (uint16_t)(bits | (signbit(value) ? 0x8000 : 0));
}

static kilnn_status encode_integer(const char *operation, kilnn_scalar value, kilnn_type type,
                                   kn_element *element) {
    const int bits = kilnn_type_bits(type);
    const int64_t high = type == KILNN_U8 ? UINT8_MAX : INT64_MAX >> (64 - bits);
    const int64_t low = type == KILNN_U8 ? 0 : -high - 1;
    if (!(value.real >= -0x1p63 && value.real < 0x1p63 && value.real == trunc(value.real)))
        return KN_INVALID(operation, "value is %.17g, which type %s cannot hold", value.real,
                          kilnn_type_name(type));
    int64_t whole = value.integer + (int64_t)value.real;
    if (whole < low || whole > high)
        return KN_INVALID(operation,
                          "value is %" PRId64 ", but type %s holds %" PRId64 " to %" PRId64, whole,
                          kilnn_type_name(type), low, high);
    if (bits == 8)
        element->bits8 = (uint8_t)whole;
    else if (bits == 16)
        element->bits16 = (uint16_t)whole;
    else if (bits == 32)
        element->bits32 = (uint32_t)whole;
    else
        element->bits64 = (uint64_t)whole;
    return KILNN_OK;
}

kilnn_status kn_encode_scalar(const char *operation, kilnn_scalar value, kilnn_type type,
                              kn_element *element) {
    if (value.integer != 0 && value.real != 0)
        return KN_INVALID(operation,
                          "value has both real (%g) and integer (%" PRId64
                          "), but only one may be set",
                          value.real, value.integer);
    double real = value.integer ? (double)value.integer : value.real;
    element->bits64 = 0;
    if (type == KILNN_F32)
        element->f32 = value.integer ? (float)value.integer : (float)real;
    else if (type == KILNN_F16 || type == KILNN_BF16)
        element->bits16 = encode_half(real, type == KILNN_F16 ? 10 : 7);
    else if (type == KILNN_BOOL)
        element->bits8 = real != 0;
    else
        return encode_integer(operation, value, type, element);
    return KILNN_OK;
}

static bool all_within(const kilnn_tensor *tensor, const void *data, int64_t low, int64_t high) {
    kn_nest nest;
    kn_nest_clear(&nest);
    for (int axis = 0; axis < tensor->rank; axis++)
        if (tensor->strides[axis] != 0)
            kn_nest_add(&nest, (kn_loop){tensor->shape[axis], {tensor->strides[axis]}});
    kn_nest_simplify(&nest);
    const kn_loop inner = nest.loops[0];
    kn_cursor at;
    kn_cursor_seek(&at, &nest, 1, 0);
    do {
        for (int64_t i = 0; i < inner.size; i++) {
            int64_t value = kn_load_integer(data, tensor->type, at.offset[0] + i * inner.stride[0]);
            if (value < low || value > high)
                return false;
        }
    } while (kn_cursor_next(&at, &nest, 1));
    return true;
}

kilnn_status kn_check_indices(const kn_run *run, int slot, int64_t low, int64_t high, int axis,
                              int64_t axis_size) {
    const kn_operand *operand = &run->plan->operands[slot];
    const kilnn_tensor *tensor = &operand->tensor;
    if (all_within(tensor, run->data[slot], low, high))
        return KILNN_OK;
    // That walk was in memory's order; this one keeps the axes, to name the place.
    kn_nest nest = {.count = tensor->rank};
    for (int i = 0; i < tensor->rank; i++)
        nest.loops[tensor->rank - 1 - i] =
            (kn_loop){tensor->strides[i] ? tensor->shape[i] : 1, {tensor->strides[i]}};
    kn_cursor at;
    kn_cursor_seek(&at, &nest, 0, 0);
    int64_t value, place[KILNN_MAX_RANK];
    do
        value = kn_load_integer(run->data[slot], tensor->type, at.offset[0]);
    while (value >= low && value <= high && kn_cursor_next(&at, &nest, 0));
    for (int i = 0; i < tensor->rank; i++)
        place[i] = at.index[tensor->rank - 1 - i];
    return KN_INVALID(
        run->plan->operation,
        "%s has %" PRId64 " at %s, which is out of range: axis %d of src has size %" PRId64,
        operand->name, value, kn_values_text(tensor->rank, place).text, axis, axis_size);
}
