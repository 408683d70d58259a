// Tensors in a network's type. This is all that differs between f32, bf16 and int8.
#ifndef EXAMPLES_PRECISION_H
#define EXAMPLES_PRECISION_H

#include "network.h"

// Channels-last activations. In u8, a scale and a zero point spread the 256 values over the range
// that the same image took in the calibration.
kilnn_tensor new_image(network *net, kilnn_list shape);

// Describes, without data, what these row-major f32 weights (out channels, ...) become. Beside u8
// activations that is s8, with a scale for each output channel.
kilnn_tensor narrow_weights(network *net, const kilnn_tensor *plain);

// Rounding weights to s8 shifts each output channel, since the channels of `src` do not average
// zero. This takes that shift, as the calibration predicts it, out of the bias.
void correct_bias(const network *net, const kilnn_tensor *src, const kilnn_tensor *plain,
                  const kilnn_tensor *narrow, float *bias);

// Gives a packed form memory, and converts the f32 weights into it.
kilnn_tensor pack(network *net, const kilnn_tensor *plain, kilnn_tensor packed_form);

#endif
