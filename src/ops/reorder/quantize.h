// The conversions that a recoding cannot do: of 4-bit elements, with scales or zero points that
// vary, and of wide integers with zero points. They go tile by tile, through buffers.
#ifndef KN_OPS_REORDER_QUANTIZE_H
#define KN_OPS_REORDER_QUANTIZE_H

#include "ops/shared/recode.h"

// The parameters are in the order in which they apply.
enum {
    KN_Q_DST,
    KN_Q_SRC,
    KN_Q_SRC_ZERO_POINT,
    KN_Q_SRC_SCALE,
    KN_Q_DST_SCALE,
    KN_Q_DST_ZERO_POINT,
    KN_Q_OPERANDS
};

// Index i is at i / group * stride in each operand. A tile has `extent` indices.
typedef struct kn_grouped_axis {
    int64_t size, extent, parts;
    int64_t stride[KN_Q_OPERANDS], group[KN_Q_OPERANDS];
} kn_grouped_axis;

typedef struct kn_quantization {
    kilnn_type work_type; // f32, or s64
    // KILNN_NO_TYPE for a parameter that is left out, or that the codings take.
    kilnn_type types[KN_Q_OPERANDS];
    int slots[KN_Q_OPERANDS];
    int64_t offsets[KN_Q_OPERANDS];
    int rank;
    kn_grouped_axis axes[KILNN_MAX_RANK]; // a tile is rows along the first, across the second
    int64_t tiles;
    bool has_row_codings; // no parameter varies along a row, which is long enough to have its own
    bool shares_bytes;    // between tiles of dst, which one thread must then write
    int64_t buffers_at[KN_Q_OPERANDS], bytes_at;
} kn_quantization;

bool kn_needs_quantization(const kilnn_tensor *dst, const kilnn_tensor *src);
// dst and src are not empty. They are the plan's operands in these slots, or plain tensors with
// those operands' types and parameters.
void kn_quantization_prepare(kn_quantization *q, kilnn_plan *plan, const kilnn_tensor *dst,
                             int dst_slot, const kilnn_tensor *src, int src_slot);
void kn_quantization_run(const kn_quantization *q, const kn_run *run, kn_coded dst, kn_coded src);

#endif
