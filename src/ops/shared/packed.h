// Packed weights: the same elements as plain ones, in the order in which the kernels read them.
#ifndef KN_OPS_SHARED_PACKED_H
#define KN_OPS_SHARED_PACKED_H

#include "base/plan.h"
#include "ops/shared/copy.h"

// A panel is `width` output channels or columns; the last one is as wide as what is left.
typedef enum kn_packed_form {
    KN_PACKED_MATRIX = 1,  // batch, panel, k, column
    KN_PACKED_PANELS,      // group, panel, tap, in channel, out channel
    KN_PACKED_CHANNELWISE, // tap, group; a group has one channel in and one out
    KN_PACKED_SCATTER,     // group, in channel, tap, out channel
    KN_PACKED_LINEAR       // as KN_PACKED_PANELS, for any rank from 2; a width may be 1
} kn_packed_form;

#define KN_MAX_GROUPS (INT64_C(1) << 40)

// The fields of a tensor's `packing`.
typedef struct kn_packing {
    kn_packed_form form;
    bool transposed;
    int winograd_tile; // 0 for the direct method
    int width;
    int64_t groups;
} kn_packing;

kn_packing kn_packing_of(const kilnn_tensor *packed);
kilnn_tensor kn_packed_like(const kilnn_tensor *weights, kn_packing packing);

// For a checked tensor: its packing is 0, or one that this process could have made for its shape.
kilnn_status kn_check_packing(const char *operation, const char *name, const kilnn_tensor *tensor);

// The copies between plain and packed weights: the whole panels, and the last.
typedef struct kn_repack {
    int count;
    kn_copy copies[2];
} kn_repack;

// `plain` is not empty.
void kn_repack_prepare(kn_repack *repack, const kilnn_tensor *plain, kn_packing packing,
                       bool unpacks);
void kn_repack_run(const kn_repack *repack, const kn_run *run, void *dst, const void *src);

#endif
