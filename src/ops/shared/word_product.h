// What convolution and matrix products share when their operands are not f32: the combinations of
// types, and the zero points as the kernels need them.
#ifndef KN_OPS_SHARED_WORD_PRODUCT_H
#define KN_OPS_SHARED_WORD_PRODUCT_H

#include "kernels/gemm_words.h"
#include "ops/shared/channel_values.h"

#define KN_PRODUCT_TYPES (KN_FLOATS | KN_BYTES | KN_TYPE(KILNN_S16))
// Of a product's bias and dst.
#define KN_RESULT_TYPES (KN_FLOATS | KN_INTEGERS)

// For checked tensors: both are floats, bytes or s16, and only bytes have zero points, which are
// integers. `more` is added to the message's list of combinations.
kilnn_status kn_check_product_types(const char *operation, const char *src_name,
                                    const kilnn_tensor *src, const kilnn_tensor *weights,
                                    const char *more);
// For a plan's check_data: each zero point of this operand, which is bytes, is a value of its type.
kilnn_status kn_check_zero_points(const kn_run *run, int slot);

// src's numbers without their scale, and the coding to stage them in for a kernel that reads
// `kernel_type`. Only bytes keep a zero point there.
kn_coded kn_unscaled_source(const kn_run *run, int slot);
kn_coding kn_staged_coding(const kn_coding *source, kilnn_type kernel_type);

// Whether weights in words need zero points: they have some, or were u8.
static inline bool kn_words_have_zero_points(const kilnn_tensor *weights) {
    return weights->zero_point || weights->type == KILNN_U8;
}

// Room for those in shared scratch space.
int64_t kn_reserve_zero_points(kilnn_plan *plan, const kn_channels *channels);
// Lists them there, for each channel, and returns them; or null if all are 0.
const int32_t *kn_list_zero_points(const kn_run *run, int weights_slot, const kn_channels *channels,
                                   int64_t at);

#endif
