// One spatial axis of a convolution or a pooling.
#ifndef TESTS_REFERENCE_WINDOW_H
#define TESTS_REFERENCE_WINDOW_H

#include "reference/array.h"

typedef struct ref_window {
    int64_t input, kernel, stride, dilation, before, after, reach;
} ref_window;

// The lists are those of the argument structs, and may be empty.
ref_window ref_window_of(int axis, kilnn_list input, kilnn_list kernel, kilnn_list stride,
                         kilnn_list padding, kilnn_list dilation);

#endif
