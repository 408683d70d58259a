#include "support/codings.h"

#include <math.h>

#include "support/memory.h"
#include "support/random.h"

bool is_float_type(kilnn_type type) {
    return type == KILNN_F32 || type == KILNN_BF16 || type == KILNN_F16;
}

static double nearest_half(double value, int fraction_bits, int least_exponent) {
    if (!isfinite(value) || value == 0)
        return value;
    const double unit = ldexp(1, (int)fmax(ilogb(value), least_exponent) - fraction_bits);
    const double rounded = nearbyint(value / unit) * unit;
    return fabs(rounded) < ldexp(1, 2 - least_exponent) ? rounded : copysign(INFINITY, value);
}

double nearest_in(kilnn_type type, double value) {
    if (type == KILNN_F32)
        return (float)value;
    if (is_float_type(type))
        return type == KILNN_F16 ? nearest_half(value, 10, -14) : nearest_half(value, 7, -126);
    if (type == KILNN_BOOL)
        return value != 0;
    const double count = ldexp(1, kilnn_type_bits(type));
    const double lowest = type == KILNN_U8 || type == KILNN_U4 ? 0 : -count / 2;
    return isnan(value) ? 0 : fmin(fmax(nearbyint(value), lowest), lowest + count - 1);
}

static double parameter_at(const cursor *c, const kilnn_tensor *parameter, double otherwise) {
    if (!parameter)
        return otherwise;
    cursor p = first_of(parameter);
    for (int axis = 0; axis < parameter->rank && p.count > 1; axis++) {
        const int own = axis + c->tensor->rank - parameter->rank;
        const int64_t index = c->at[own] / (c->tensor->shape[own] / parameter->shape[axis]);
        p.element += index * parameter->strides[axis] * p.bytes;
    }
    return load(&p);
}

double decoded(const cursor *c, double number) {
    return (number - parameter_at(c, c->tensor->zero_point, 0)) *
           parameter_at(c, c->tensor->scale, 1);
}

double encoded(const cursor *c, double value) {
    const kilnn_type type = c->tensor->type;
    value /= parameter_at(c, c->tensor->scale, 1);
    if (c->tensor->zero_point)
        value = (is_float_type(type) ? value : nearbyint(value)) +
                parameter_at(c, c->tensor->zero_point, 0);
    return nearest_in(type, value);
}

static const kilnn_type types[] = {KILNN_F32, KILNN_BF16, KILNN_F16, KILNN_S8, KILNN_U8};

kilnn_type random_float_type(void) {
    return types[random_int(0, 2)];
}

kilnn_type random_float_or_byte_type(void) {
    return types[random_int(0, 4)];
}

const kilnn_tensor *kept(kilnn_tensor tensor) {
    kilnn_tensor *copy = zeroed_memory(sizeof *copy);
    *copy = tensor;
    return copy;
}

const kilnn_tensor *one_value(kilnn_type type, double value) {
    const kilnn_tensor *tensor = kept(new_tensor(type, KILNN_EMPTY_LIST, DENSE));
    fill(tensor, value);
    return tensor;
}

kilnn_tensor new_coded(kilnn_type type, kilnn_list shape, layout order, double range) {
    kilnn_tensor tensor = new_tensor(type, shape, order);
    if (type != KILNN_S8 && type != KILNN_U8)
        return tensor;
    tensor.scale = one_value(KILNN_F32, range / 127 * random_real(0.8, 1.2));
    if (!one_in(3)) {
        const double point = (double)random_int(-20, 20) + (type == KILNN_U8 ? 128 : 0);
        tensor.zero_point = one_value(one_in(2) ? KILNN_S32 : type, point);
    }
    return tensor;
}

kilnn_tensor random_coded(kilnn_type type, kilnn_list shape, layout order) {
    kilnn_tensor tensor = new_coded(type, shape, order, 1);
    fill_uniform(&tensor, -1, 1);
    return tensor;
}
