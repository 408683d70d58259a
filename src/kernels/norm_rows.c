#include "kernels/norm_row_gradients.h"
#include "simd/level.h"

DEFINE_ROW_TYPE(f32, KILNN_F32, true)
DEFINE_ROW_TYPE(uncentred_f32, KILNN_F32, false)
DEFINE_ROW_TYPE(bf16, KILNN_BF16, true)
DEFINE_ROW_TYPE(f16, KILNN_F16, true)
DEFINE_ROW_TYPE(s8, KILNN_S8, true)
DEFINE_ROW_TYPE(u8, KILNN_U8, true)

static void normalize(const kn_norm_rows *rows) {
    static const row_type *const types[] = {[KILNN_F32] = &f32,
                                            [KILNN_BF16] = &bf16,
                                            [KILNN_F16] = &f16,
                                            [KILNN_S8] = &s8,
                                            [KILNN_U8] = &u8};
    if (rows->from.type == KILNN_BF16 && kn_norm_rows_bf16())
        kn_norm_rows_bf16()->normalize(rows);
    else if (rows->from.type == KILNN_F32 && !rows->centred)
        normalize_rows(rows, &uncentred_f32);
    else
        normalize_rows(rows, types[rows->from.type]);
}

static void backpropagate(const kn_norm_row_gradients *rows) {
    if (rows->type == KILNN_F32)
        backpropagate_in(rows, KILNN_F32);
    else if (rows->type == KILNN_F16)
        backpropagate_in(rows, KILNN_F16);
    else if (kn_norm_rows_bf16())
        kn_norm_rows_bf16()->backpropagate(rows);
    else
        backpropagate_in(rows, KILNN_BF16);
}

KN_KERNELS(kn_norm_row_kernels) = {VEC_IS_PORTABLE ? NULL : normalize,
                                   VEC_IS_PORTABLE ? NULL : backpropagate};
