// The keys in, k, s, p and d of convolution and pooling.
#ifndef CLI_OPS_WINDOW_H
#define CLI_OPS_WINDOW_H

#include "problem.h"

// clang-format off
#define WINDOW_KEYS                   \
    {"n", KEY_NUMBER, "1", 1, NULL},  \
    {"ic", KEY_NUMBER, NULL, 1, NULL},\
    {"in", KEY_LIST, NULL, 1, NULL},  \
    {"k", KEY_LIST, "1", 1, NULL},    \
    {"s", KEY_LIST, "1", 1, NULL},    \
    {"p", KEY_LIST, "0", 0, NULL},    \
    {"d", KEY_LIST, "1", 1, NULL}
// clang-format on

// Each list has one value per spatial axis.
struct window {
    kilnn_list input, kernel, stride, padding, dilation;
};

bool read_window(const struct problem *problem, struct window *window);

// (first, second, spatial...)
kilnn_list spatial_shape(int64_t first, int64_t second, kilnn_list spatial);

// The input position that a tap of the kernel reads for an output position; false in the padding.
// Transposed, it is the input position whose tap lands on the output, if there is one.
bool window_source(const struct window *window, bool transposed, const int64_t *output,
                   const int64_t *tap, int64_t *input);

#endif
