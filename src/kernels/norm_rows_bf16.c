// Whole rows in bf16, for CPUs that round to it in one instruction.
#include "simd/types.h"

#ifdef VEC_HAS_BF16
#include "kernels/norm_row_gradients.h"

DEFINE_ROW_TYPE(bf16, KILNN_BF16, true)

static void normalize(const kn_norm_rows *rows) {
    normalize_rows(rows, &bf16);
}

static void backpropagate(const kn_norm_row_gradients *rows) {
    backpropagate_in(rows, KILNN_BF16);
}

KN_KERNELS(kn_norm_rows_bf16) = {normalize, backpropagate};
#endif
