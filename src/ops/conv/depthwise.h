// What the depthwise methods on f32 and on words share.
#ifndef KN_OPS_CONV_DEPTHWISE_H
#define KN_OPS_CONV_DEPTHWISE_H

#include "kernels/depthwise_words.h"
#include "ops/conv/methods.h"

// Whether the 3x3 kernels apply.
bool kn_depthwise_is_3x3(const kn_geometry *geometry);

// Null if this CPU has no kernel on words of this type.
const kn_word_depthwise *kn_depthwise_kernel_for(kilnn_type type);
// Puts the weights of some channels at the plan's at.state, as words along `axis`.
void kn_prepare_depthwise_words(const kn_sliding_work *work, int64_t channel, int64_t count,
                                int axis);

#endif
