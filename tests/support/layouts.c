// Making tensors; see tensors.h.
#include <string.h>

#include "support/asserts.h"
#include "support/failures.h"
#include "support/far.h"
#include "support/memory.h"
#include "support/random.h"
#include "support/tensors.h"

static layout choose(layout order) {
    if (order != ANY_INPUT && order != ANY_OUTPUT)
        return order;
    if (one_in(2))
        return one_in(2) ? DENSE : CHANNELS_LAST;
    return (layout)random_int(TRANSPOSED, order == ANY_INPUT ? ZERO_STRIDES : ZERO_STRIDES - 1);
}

// The axes from the outermost in memory to the innermost.
static kilnn_list axis_order(int rank, layout order) {
    if (order == PERMUTED)
        return random_permutation(rank);
    kilnn_list axes = {.count = rank};
    for (int i = 0; i < rank; i++)
        axes.values[i] = order == CHANNELS_LAST && i > 0 ? i % (rank - 1) + 1 : i;
    if (order == TRANSPOSED && rank > 1) {
        axes.values[rank - 2] = rank - 1;
        axes.values[rank - 1] = rank - 2;
    }
    return axes;
}

void set_strides(kilnn_tensor *tensor, layout order) {
    bool irregular = order >= GAPS;
    bool gaps = order == GAPS || order == GAPS_AND_NEGATIVE_STRIDES;
    bool negative = order == NEGATIVE_STRIDES || order == GAPS_AND_NEGATIVE_STRIDES;
    kilnn_list axes =
        axis_order(tensor->rank, irregular ? (layout)random_int(DENSE, PERMUTED) : order);
    int64_t pitch = 1;
    for (int i = tensor->rank - 1; i >= 0; i--) {
        int64_t axis = axes.values[i], size = tensor->shape[axis];
        if (irregular && size == 1) {
            const int64_t stride = random_int(-3, 3);
            tensor->strides[axis] = stride * (one_in(2) ? 1 : INT64_C(1) << 40);
        } else if (order == ZERO_STRIDES && one_in(3)) {
            tensor->strides[axis] = 0;
        } else {
            if (gaps && one_in(pitch == 1 ? 4 : 2))
                pitch += random_int(1, pitch == 1 ? 2 : 5);
            tensor->strides[axis] = negative && one_in(2) ? -pitch : pitch;
            pitch *= size ? size : 1;
        }
    }
}

void measure_reach(const kilnn_tensor *tensor, int64_t *below, int64_t *above) {
    int64_t bytes = kilnn_type_bits(tensor->type) / 8;
    *below = 0;
    *above = bytes;
    for (int axis = 0; axis < tensor->rank; axis++) {
        int64_t reach = (tensor->shape[axis] - 1) * tensor->strides[axis] * bytes;
        if (reach < 0)
            *below -= reach;
        else
            *above += reach;
    }
}

span span_of(const kilnn_tensor *tensor) {
    static unsigned char nothing;
    if (!ref_count(shape_of(tensor)))
        return (span){&nothing, 0};
    int64_t below, above;
    measure_reach(tensor, &below, &above);
    return (span){(unsigned char *)tensor->data - below, (size_t)(below + above)};
}

kilnn_tensor new_tensor(kilnn_type type, kilnn_list shape, layout order) {
    kilnn_tensor tensor = {.type = type, .rank = shape.count};
    memcpy(tensor.shape, shape.values, sizeof tensor.shape);
    const layout chosen = choose(order);
    set_strides(&tensor, chosen);
    // Tests may count on a DENSE tensor's strides.
    if (order != DENSE && make_far_at_random(&tensor, chosen))
        return tensor;
    if (ref_count(shape)) {
        int64_t below, above;
        measure_reach(&tensor, &below, &above);
        tensor.data = (unsigned char *)guarded_memory((size_t)(below + above)) + below;
    }
    return tensor;
}

kilnn_tensor random_f32(kilnn_list shape, layout order, bool integers) {
    kilnn_tensor tensor = new_tensor(KILNN_F32, shape, order);
    if (integers)
        fill_integers(&tensor, -3, 3);
    else
        fill_uniform(&tensor, -1, 1);
    return tensor;
}

kilnn_tensor f32_of(kilnn_list shape, const float *values) {
    kilnn_tensor tensor = new_tensor(KILNN_F32, shape, DENSE);
    for (cursor c = first_of(&tensor); c.index < c.count; advance(&c))
        store(&c, values[c.index]);
    return tensor;
}

static kilnn_status call_reorder(const void *args) {
    return kilnn_reorder(args);
}

kilnn_tensor pack_weights(const kilnn_tensor *plain, kilnn_tensor packed) {
    size_t bytes = 0;
    assert_ok(kilnn_tensor_bytes(&packed, &bytes));
    void *first_home = packed.data = guarded_memory(bytes);
    const kilnn_reorder_args copy = {.src = *plain, .dst = packed};
    const kilnn_tensor room = kilnn_dense(first_home, KILNN_U8, KILNN_LIST((int64_t)bytes));
    if (heap_under_test)
        fail_in_call(call_reorder, &copy, &room, 1);
    else
        assert_ok(kilnn_reorder(&copy));
    packed.data = memcpy(guarded_memory(bytes), first_home, bytes);
    memset(first_home, POISON, bytes);
    return packed;
}
