#include "window.h"

enum {
    MAX_SPATIAL_AXES = 3,
    LISTS = 5
};

bool read_window(const struct problem *problem, struct window *window) {
    const char *names[LISTS] = {"in", "k", "s", "p", "d"};
    kilnn_list *lists[LISTS] = {&window->input, &window->kernel, &window->stride, &window->padding,
                                &window->dilation};
    int longest = 0;
    for (int i = 0; i < LISTS; i++) {
        *lists[i] = problem_list(problem, names[i]);
        if (lists[i]->count > lists[longest]->count)
            longest = i;
    }
    int axes = lists[longest]->count;
    if (axes > MAX_SPATIAL_AXES)
        return fail("%s has %d values, but there are at most %d spatial axes", names[longest], axes,
                    MAX_SPATIAL_AXES);
    for (int i = 0; i < LISTS; i++) {
        kilnn_list *list = lists[i];
        if (list->count != 1 && list->count != axes)
            return fail("%s has %d values, but %s has %d", names[i], list->count, names[longest],
                        axes);
        while (list->count < axes)
            list->values[list->count++] = list->values[0];
    }
    return true;
}

kilnn_list spatial_shape(int64_t first, int64_t second, kilnn_list spatial) {
    kilnn_list shape = KILNN_LIST(first, second);
    for (int i = 0; i < spatial.count; i++)
        shape.values[shape.count++] = spatial.values[i];
    return shape;
}

bool window_source(const struct window *window, bool transposed, const int64_t *output,
                   const int64_t *tap, int64_t *input) {
    for (int i = 0; i < window->input.count; i++) {
        int64_t stride = window->stride.values[i];
        int64_t shift = tap[i] * window->dilation.values[i] - window->padding.values[i];
        if (transposed && (output[i] - shift) % stride != 0)
            return false;
        input[i] = transposed ? (output[i] - shift) / stride : output[i] * stride + shift;
        if (input[i] < 0 || input[i] >= window->input.values[i])
            return false;
    }
    return true;
}
