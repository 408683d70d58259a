#include "reference/array.h"

#include <math.h>

#include "support/memory.h"

int64_t ref_count(kilnn_list shape) {
    int64_t count = 1;
    for (int axis = 0; axis < shape.count; axis++)
        count *= shape.values[axis];
    return count;
}

ref_array ref_zeros(kilnn_list shape) {
    int64_t count = ref_count(shape);
    size_t bytes = (size_t)count * sizeof(double);
    return (ref_array){shape, count, zeroed_memory(bytes), zeroed_memory(bytes)};
}

int64_t ref_value_or(kilnn_list list, int i, int64_t fallback) {
    return list.count ? list.values[i] : fallback;
}

kilnn_list ref_append(kilnn_list list, int64_t value) {
    list.values[list.count++] = value;
    return list;
}

kilnn_list ref_axes(kilnn_list shape, int first, int end) {
    kilnn_list part = {0};
    for (int axis = first; axis < end; axis++)
        part = ref_append(part, shape.values[axis]);
    return part;
}

kilnn_list ref_coordinates(kilnn_list shape, int64_t index) {
    kilnn_list at = {.count = shape.count};
    for (int axis = shape.count - 1; axis >= 0; axis--) {
        at.values[axis] = index % shape.values[axis];
        index /= shape.values[axis];
    }
    return at;
}

int64_t ref_broadcast_index(kilnn_list from, kilnn_list to, int64_t index) {
    int64_t result = 0, pitch = 1;
    for (int back = 1; back <= from.count; back++) {
        int64_t size = to.values[to.count - back];
        if (from.values[from.count - back] != 1) {
            result += index % size * pitch;
            pitch *= size;
        }
        index /= size;
    }
    return result;
}

kilnn_list ref_broadcast_shape(kilnn_list a, kilnn_list b) {
    kilnn_list longer = a.count > b.count ? a : b, shorter = a.count > b.count ? b : a;
    for (int back = 1; back <= shorter.count; back++)
        if (longer.values[longer.count - back] == 1)
            longer.values[longer.count - back] = shorter.values[shorter.count - back];
    return longer;
}

kilnn_list ref_spatial(kilnn_list shape) {
    return ref_axes(shape, 2, shape.count);
}

kilnn_list ref_join(kilnn_list first, kilnn_list second) {
    for (int i = 0; i < second.count; i++)
        first = ref_append(first, second.values[i]);
    return first;
}

void ref_add_term(const ref_array *sums, int64_t index, double term) {
    sums->values[index] += term;
    sums->errors[index] += REF_SUM_ERROR * fabs(term);
}
