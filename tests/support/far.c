#include "support/far.h"

#include <stdlib.h>
#include <string.h>

#include "support/memory.h"
#include "support/random.h"

enum {
    LEAST_FAR_STRIDE = 1 << 24,
    MOST_ISLANDS = 300,
    MOST_WRAPS = 9 // keeps a tensor within 2^39 bytes of address space
};

static bool may_be_far;

void allow_far(bool is_allowed) {
    const char *setting = getenv("KILNN_TEST_FAR");
    may_be_far = is_allowed && setting && strcmp(setting, "1") == 0;
}

void keep_near(void) {
    may_be_far = false;
}

static bool is_far(const kilnn_tensor *tensor, int axis) {
    return tensor->shape[axis] > 1 && llabs(tensor->strides[axis]) >= LEAST_FAR_STRIDE;
}

kilnn_tensor islands_of(const kilnn_tensor *tensor) {
    kilnn_tensor firsts = *tensor;
    for (int axis = 0; axis < tensor->rank; axis++)
        if (!is_far(tensor, axis) && firsts.shape[axis])
            firsts.shape[axis] = 1;
    return firsts;
}

kilnn_tensor island_at(const kilnn_tensor *tensor, void *first) {
    kilnn_tensor island = *tensor;
    island.data = first;
    for (int axis = 0; axis < tensor->rank; axis++)
        if (is_far(tensor, axis))
            island.shape[axis] = 1;
    return island;
}

int64_t far_stride(int64_t size, int power, bool wraps) {
    const int64_t reach = INT64_C(1) << power;
    if (wraps && size <= MOST_WRAPS)
        return reach + random_int(0, 1) * random_int(1, 64);
    const int64_t stride = reach / (size > 1 ? size - 1 : 1) + random_int(1, 64);
    return stride > LEAST_FAR_STRIDE ? stride : LEAST_FAR_STRIDE;
}

static void map_islands(kilnn_tensor *tensor) {
    int64_t below, above;
    measure_reach(tensor, &below, &above);
    tensor->data = (unsigned char *)sparse_memory((size_t)(below + above)) + below;
    const kilnn_tensor firsts = islands_of(tensor);
    for (cursor c = first_of(&firsts); c.index < c.count; advance(&c)) {
        const kilnn_tensor island = island_at(tensor, c.element);
        const span memory = span_of(&island);
        memset(memory.start, POISON, memory.bytes);
    }
}

kilnn_tensor new_far_tensor(kilnn_type type, kilnn_list shape, layout order, int axis,
                            int64_t stride) {
    kilnn_tensor tensor = kilnn_dense(NULL, type, shape);
    tensor.shape[axis] = 1;
    set_strides(&tensor, order);
    tensor.shape[axis] = shape.values[axis];
    tensor.strides[axis] = stride;
    map_islands(&tensor);
    return tensor;
}

// The axes outside it move apart with it, so the order stays, and axes that could be joined still
// can.
static bool stretch_from(kilnn_tensor *tensor, int axis, int power) {
    const int64_t near = llabs(tensor->strides[axis]);
    int64_t islands = 1;
    for (int i = 0; i < tensor->rank; i++)
        islands *= llabs(tensor->strides[i]) >= near ? tensor->shape[i] : 1;
    if (near == 0 || islands > MOST_ISLANDS)
        return false;
    const int64_t factor = far_stride(islands, power, one_in(2)) / near + 1;
    for (int i = 0; i < tensor->rank; i++)
        if (tensor->shape[i] > 1 && llabs(tensor->strides[i]) >= near)
            tensor->strides[i] *= factor;
    map_islands(tensor);
    return true;
}

bool make_far_at_random(kilnn_tensor *tensor, layout order) {
    if (!may_be_far || tensor->rank == 0 || !ref_count(shape_of(tensor)) || one_in(2))
        return false;
    const int axis = (int)random_int(0, tensor->rank - 1), power = (int)random_int(29, 32);
    const int64_t size = tensor->shape[axis];
    if (size == 1 || size > MOST_ISLANDS)
        return false;
    if (one_in(2) && stretch_from(tensor, axis, power))
        return true;
    const int64_t stride = far_stride(size, power, one_in(2));
    *tensor = new_far_tensor(tensor->type, shape_of(tensor), order, axis,
                             order >= GAPS && one_in(2) ? -stride : stride);
    return true;
}
