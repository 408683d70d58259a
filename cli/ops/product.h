// The types, scales and zero points of conv, deconv, matmul, linear and recurrent layers.
#ifndef CLI_OPS_PRODUCT_H
#define CLI_OPS_PRODUCT_H

#include "job.h"

#define DST_KEY \
    { "dst", KEY_WORD, "", 0, "f32|bf16|f16|s8|u8|s32" }
#define DENORMAL_KEY \
    { "denormal", KEY_WORD, "", 0, "src|weights" }
#define QUANT_KEY \
    { "quant", KEY_WORD, "", 0, "none|scales|zero_points" }
#define WTYPE_KEY \
    { "wtype", KEY_WORD, "", 0, "s8|s4|u4" }
#define GROUP_KEY \
    { "group", KEY_NUMBER, "", 1, NULL }

// For a forward pass whose operands are all added. `channels` is the shape of a weights' scale
// that varies with the output channel.
bool set_product_types(struct job *job, kilnn_list channels);
// The same with the keys wtype and group. The weights are summed along `depth_axis`.
bool set_matrix_types(struct job *job, kilnn_list channels, int depth_axis);
// Refuses any of these keys in a backward pass.
bool check_no_product_types(const struct problem *problem);

// u8 src and dst with one coding, and s8 weights with one scale, none of which is random.
void quantise_rnn(struct job *job);

#endif
