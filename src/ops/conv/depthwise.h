// What the methods share that run on the depthwise kernels.
#ifndef KN_OPS_CONV_DEPTHWISE_H
#define KN_OPS_CONV_DEPTHWISE_H

#include "kernels/depthwise_words.h"
#include "ops/conv/methods.h"

// Whether the 3x3 kernels apply.
bool kn_depthwise_is_3x3(const kn_geometry *geometry);

// The kernel on words for these types, if this CPU has one; and the one that a plan has chosen.
const kn_word_depthwise *kn_depthwise_kernel_for(kilnn_type src_type, const kilnn_tensor *weights);
const kn_word_depthwise *kn_depthwise_kernel_of(const kn_sliding_plan *plan);
// The input's pixels with their padding; infinite if staging that would not pay.
double kn_staged_pixels(const kn_geometry *geometry, int64_t most_reach);
// Puts the weights of some channels at the plan's at.state, as words along `axis`.
void kn_prepare_depthwise_words(const kn_sliding_work *work, int64_t channel, int64_t count,
                                int axis);

#endif
