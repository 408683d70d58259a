// The geometry that convolution and pooling share. The *image* is the tensor that the windows
// slide over, and the *grid* has one element for each window.
#ifndef DROP_IN_WINDOWS_H
#define DROP_IN_WINDOWS_H

#include "program/builder.h"

typedef struct window_lists {
    const dnnl_dim_t *kernel, *strides, *dilations, *before, *after;
} window_lists;

// Checks the lists against the shapes, and keeps them in the problem.
void set_windows(problem *pd, window_lists lists, const desc *image, const desc *grid);

// As kilnn takes it, which is without negative padding.
typedef struct geometry {
    kilnn_list kernel, stride, dilation, padding;
    // How much of the end of the image no window reaches. Only negative padding can make that a
    // whole stride or more.
    kilnn_list unused;
} geometry;

geometry geometry_of(const problem *pd, const desc *image, const desc *grid);
// Cuts the image short along the axes where a further window would fit. If `clears`, what is cut
// off is set to zero.
kilnn_tensor without_unused_end(builder *b, kilnn_tensor image, geometry *g, bool clears);

#endif
