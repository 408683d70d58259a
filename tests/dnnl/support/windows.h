// Random windows for convolution and pooling.
#ifndef TESTS_DNNL_WINDOWS_H
#define TESTS_DNNL_WINDOWS_H

#include "problem.h"

// The problem's windows as the references take them.
typedef struct windows {
    kilnn_list kernel, stride, dilation, padding;
    kilnn_list unused; // of the image's end, past the last window
    kilnn_list grid;   // the image's shape, with the number of windows along each spatial axis
} windows;

// Sets the problem's lists. Every window holds a part of the image, if it is not dilated.
windows random_windows(problem *p, kilnn_list image, bool is_pointwise);
// As the problem gives it, which may be null if the padding is the same at both ends.
const dnnl_dim_t *padding_after(const problem *p);

#endif
