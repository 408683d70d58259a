// Reading and writing tensors' elements; see tensors.h.
#include <math.h>
#include <string.h>

#include "support/codings.h"
#include "support/harness.h"
#include "support/random.h"
#include "support/tensors.h"

kilnn_list shape_of(const kilnn_tensor *tensor) {
    kilnn_list list = {.count = tensor->rank};
    memcpy(list.values, tensor->shape, sizeof list.values);
    return list;
}

kilnn_list strides_of(const kilnn_tensor *tensor) {
    kilnn_list list = {.count = tensor->rank};
    memcpy(list.values, tensor->strides, sizeof list.values);
    return list;
}

cursor first_of(const kilnn_tensor *tensor) {
    return (cursor){.tensor = tensor,
                    .count = ref_count(shape_of(tensor)),
                    .bytes = kilnn_type_bits(tensor->type) / 8,
                    .element = tensor->data};
}

void advance(cursor *c) {
    c->index++;
    for (int axis = c->tensor->rank - 1; axis >= 0; axis--) {
        int64_t stride = c->tensor->strides[axis] * c->bytes;
        if (c->at[axis] + 1 < c->tensor->shape[axis]) {
            c->at[axis]++;
            c->element += stride;
            return;
        }
        c->element -= c->at[axis] * stride;
        c->at[axis] = 0;
    }
}

static double decode_half(uint16_t bits, int fraction_bits) {
    int top = (1 << (15 - fraction_bits)) - 1, exponent = bits >> fraction_bits & top;
    int fraction = bits & ((1 << fraction_bits) - 1);
    double sign = bits >> 15 ? -1 : 1;
    if (exponent == top)
        return fraction ? NAN : sign * INFINITY;
    if (exponent)
        fraction += 1 << fraction_bits;
    return sign * ldexp(fraction, (exponent ? exponent : 1) - top / 2 - fraction_bits);
}

static uint16_t encode_half(double value, int fraction_bits) {
    const int top = (1 << (15 - fraction_bits)) - 1, sign = signbit(value) ? 0x8000 : 0;
    if (!isfinite(value))
        return (uint16_t)(sign | top << fraction_bits |
                          (isnan(value) ? 1 << (fraction_bits - 1) : 0));
    const int exponent = value == 0 || ilogb(value) < 1 - top / 2 ? 1 : ilogb(value) + top / 2;
    const int digits = (int)ldexp(fabs(value), top / 2 + fraction_bits - exponent);
    return (uint16_t)(sign | (((exponent - 1) << fraction_bits) + digits));
}

double load(const cursor *c) {
    const void *element = c->element;
    switch (c->tensor->type) {
    case KILNN_F32:
        return *(const float *)element;
    case KILNN_F16:
        return decode_half(*(const uint16_t *)element, 10);
    case KILNN_BF16:
        return decode_half(*(const uint16_t *)element, 7);
    case KILNN_S8:
        return *(const int8_t *)element;
    case KILNN_U8:
    case KILNN_BOOL:
        return *(const uint8_t *)element;
    case KILNN_S16:
        return *(const int16_t *)element;
    case KILNN_S32:
        return *(const int32_t *)element;
    case KILNN_S64:
        return (double)*(const int64_t *)element;
    default:
        fail_test("cannot load %s", kilnn_type_name(c->tensor->type));
    }
}

void store(const cursor *c, double value) {
    void *element = c->element;
    switch (c->tensor->type) {
    case KILNN_F32:
        *(float *)element = (float)value;
        break;
    case KILNN_F16:
        *(uint16_t *)element = encode_half(nearest_in(KILNN_F16, value), 10);
        break;
    case KILNN_BF16:
        *(uint16_t *)element = encode_half(nearest_in(KILNN_BF16, value), 7);
        break;
    case KILNN_S8:
        *(int8_t *)element = (int8_t)value;
        break;
    case KILNN_U8:
    case KILNN_BOOL:
        *(uint8_t *)element = (uint8_t)value;
        break;
    case KILNN_S16:
        *(int16_t *)element = (int16_t)value;
        break;
    case KILNN_S32:
        *(int32_t *)element = (int32_t)value;
        break;
    case KILNN_S64:
        *(int64_t *)element = (int64_t)value;
        break;
    default:
        fail_test("cannot store %s", kilnn_type_name(c->tensor->type));
    }
}

float *f32_at(const kilnn_tensor *tensor, kilnn_list at) {
    float *element = tensor->data;
    for (int axis = 0; axis < at.count; axis++)
        element += at.values[axis] * tensor->strides[axis];
    return element;
}

void fill(const kilnn_tensor *tensor, double value) {
    for (cursor c = first_of(tensor); c.index < c.count; advance(&c))
        store(&c, value);
}

void fill_uniform(const kilnn_tensor *tensor, double low, double high) {
    for (cursor c = first_of(tensor); c.index < c.count; advance(&c))
        store(&c, tensor->scale || tensor->zero_point ? encoded(&c, random_real(low, high))
                                                      : random_real(low, high));
}

void fill_integers(const kilnn_tensor *tensor, int64_t low, int64_t high) {
    for (cursor c = first_of(tensor); c.index < c.count; advance(&c))
        store(&c, (double)random_int(low, high));
}

void fill_bits(const kilnn_tensor *tensor) {
    for (cursor c = first_of(tensor); c.index < c.count; advance(&c)) {
        uint64_t bits = tensor->type == KILNN_BOOL ? one_in(2) : random_bits();
        memcpy(c.element, &bits, (size_t)c.bytes);
    }
}

ref_array values_of(const kilnn_tensor *tensor) {
    ref_array array = ref_zeros(shape_of(tensor));
    for (cursor c = first_of(tensor); c.index < c.count; advance(&c))
        array.values[c.index] =
            tensor->scale || tensor->zero_point ? decoded(&c, load(&c)) : load(&c);
    return array;
}

ref_array broadcast_values(const kilnn_tensor *tensor, kilnn_list shape) {
    ref_array all = ref_zeros(shape), own = values_of(tensor);
    for (int64_t i = 0; i < all.count; i++)
        all.values[i] = own.values[ref_broadcast_index(own.shape, shape, i)];
    return all;
}
