// The pieces of convolutions on narrow types.
#ifndef TESTS_SUPPORT_NARROW_CONV_H
#define TESTS_SUPPORT_NARROW_CONV_H

#include "support/conv_problem.h"

// Of any form, with channel counts that fill words or leave them short.
conv_problem random_narrow_conv(void);
// Bytes with or without zero points, but no scales, bias or tail.
kilnn_conv_args byte_conv(const conv_problem *p);

// Integers from all of the type's range, or only from its ends.
void fill_whole_range(const kilnn_tensor *t);
kilnn_tensor whole_range(kilnn_type type, kilnn_list shape, layout order);

// The shape of a scale or a zero point of the weights: one value, or one for each output channel.
kilnn_list conv_channel_shape(const kilnn_conv_args *args);
const kilnn_tensor *random_scales(kilnn_list shape, double size);
const kilnn_tensor *random_zero_points(kilnn_type type, kilnn_list shape);

#endif
