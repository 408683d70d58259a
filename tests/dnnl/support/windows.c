#include "windows.h"

// Returns the room that the windows have to slide in.
static int64_t choose_axis(problem *p, int axis, int64_t size) {
    const bool is_3x3 = p->size == 3;
    const int64_t kernel = is_3x3 ? 3 : random_int(1, 4), stride = is_3x3 ? 1 : PICK(1, 1, 2, 3);
    p->kernel[axis] = kernel;
    p->strides[axis] = stride;
    p->dilations[axis] = one_in(5);
    p->before[axis] = random_int(0, kernel - 1);
    p->after[axis] =
        one_in(2) ? p->before[axis] : random_int(one_in(3) ? 1 - stride : 0, kernel - 1);
    return size + p->before[axis] + p->after[axis] - (kernel - 1) * (p->dilations[axis] + 1) - 1;
}

const dnnl_dim_t *padding_after(const problem *p) {
    return memcmp(p->before, p->after, sizeof p->after) == 0 && p->kernel[0] % 2 ? NULL : p->after;
}

windows random_windows(problem *p, kilnn_list image, bool is_pointwise) {
    const int count = image.count - 2;
    windows w = {{.count = count},     {.count = count}, {.count = count},
                 {.count = 2 * count}, {.count = count}, image};
    p->size = one_in(4) ? 3 : 0;
    for (int axis = 0; axis < count; axis++) {
        int64_t room = is_pointwise ? image.values[axis + 2] - 1 : -1;
        p->kernel[axis] = p->strides[axis] = 1;
        while (room < 0)
            room = choose_axis(p, axis, image.values[axis + 2]);
        w.kernel.values[axis] = p->kernel[axis];
        w.stride.values[axis] = p->strides[axis];
        w.dilation.values[axis] = p->dilations[axis] + 1;
        w.padding.values[axis] = p->before[axis];
        w.padding.values[count + axis] = p->after[axis];
        w.unused.values[axis] = room % p->strides[axis];
        w.grid.values[axis + 2] = room / p->strides[axis] + 1;
    }
    return w;
}
