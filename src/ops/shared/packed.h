// The packings that this process's kernels read.
#ifndef KN_OPS_SHARED_PACKED_H
#define KN_OPS_SHARED_PACKED_H

#include "base/packing.h"
#include "base/tensor.h"

// For a checked tensor: its packing is 0, or one that this process could have made for its shape.
kilnn_status kn_check_packing(const char *operation, const char *name, const kilnn_tensor *tensor);

// Makes it a packing in words, for weights that kn_word_gemm_for has a kernel for.
void kn_pack_in_words(kn_packing *packing, kilnn_type weights);

// From the packed weights' start to a panel's, for the forms that have panels.
static inline int64_t kn_panel_offset(const kn_packed_shape *shape, int64_t matrix,
                                      int64_t column) {
    return matrix * shape->matrix_bytes + column * shape->column_bytes;
}

#endif
