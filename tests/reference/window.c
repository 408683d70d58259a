#include "reference/window.h"

ref_window ref_window_of(int axis, kilnn_list input, kilnn_list kernel, kilnn_list stride,
                         kilnn_list padding, kilnn_list dilation) {
    ref_window window = {.input = input.values[axis],
                         .kernel = kernel.values[axis],
                         .stride = ref_value_or(stride, axis, 1),
                         .dilation = ref_value_or(dilation, axis, 1),
                         .before = ref_value_or(padding, axis, 0)};
    bool both_ends = padding.count == 2 * input.count;
    window.after = both_ends ? padding.values[input.count + axis] : window.before;
    window.reach = (window.kernel - 1) * window.dilation + 1;
    return window;
}
