#include "ops/shared/packed.h"

#include "kernels/expand.h"
#include "kernels/gemm.h"
#include "kernels/gemm_words.h"
#include "kernels/winograd.h"

void kn_pack_in_words(kn_packing *packing, kilnn_type weights) {
    packing->depth = kn_word_gemm_for(weights)->depth;
    packing->lanes = kn_gemm()->lanes;
    packing->width = kn_gemm()->panel_columns;
}

static bool has_possible_elements(kilnn_type type, kn_packing p) {
    if (p.depth > 1) {
        const kn_word_gemm *gemm = kn_word_gemm_for(type);
        return gemm && p.depth == gemm->depth && p.lanes == kn_gemm()->lanes &&
               p.width == kn_gemm()->panel_columns && !p.stored && !p.winograd_form &&
               p.form != KN_PACKED_CHANNELWISE && p.form != KN_PACKED_SCATTER;
    }
    if (p.lanes > 1 || p.joins_taps)
        return false;
    if (p.stored == KILNN_S32)
        return kn_is_in(type, KN_BYTES | KN_TYPE(KILNN_S16)) && p.form == KN_PACKED_CHANNELWISE;
    if (p.stored == KILNN_F32)
        return kn_is_in(type, (KN_FLOATS & ~KN_F32) | KN_BYTES);
    return !p.stored && type == KILNN_F32;
}

// Matrices may also keep narrow elements as they are: by column, or in panels that are expanded.
static bool is_narrow_matrix(kilnn_type type, kn_packing p) {
    if (type == KILNN_F32 || p.stored || p.joins_taps || p.winograd_form)
        return false;
    const bool is_expanded = p.width == kn_expand()->panel_columns && type != KILNN_S16;
    if (kn_is_in(type, KN_NIBBLES))
        return is_expanded && p.depth == KN_NIBBLES_IN_WORD && p.lanes == kn_gemm()->lanes;
    return kn_is_in(type, KN_FLOATS | KN_BYTES | KN_TYPE(KILNN_S16)) && p.depth == 1 &&
           p.lanes == 1 && (is_expanded || p.width == 1);
}

static bool is_possible(const kilnn_tensor *tensor) {
    kn_packing p = kn_packing_of(tensor);
    bool has_panels = p.width == kn_gemm()->panel_columns;
    if ((p.form == KN_PACKED_MATRIX || p.form == KN_PACKED_LINEAR) &&
        is_narrow_matrix(tensor->type, p))
        has_panels = true;
    else if (!has_possible_elements(tensor->type, p))
        return false;
    if (p.form == KN_PACKED_MATRIX)
        return tensor->rank >= 1 && (has_panels || p.width == 1);
    if (p.form == KN_PACKED_LINEAR)
        return tensor->rank >= 2 && (has_panels || p.width == 1) && p.groups >= 1 &&
               tensor->shape[0] % p.groups == 0 && !p.transposed;
    if (!has_panels || tensor->rank < 3 || tensor->rank > 5 || p.groups < 1 ||
        tensor->shape[0] % p.groups != 0 || p.winograd_form > KN_WINOGRAD_FORMS)
        return false;
    if (p.form == KN_PACKED_CHANNELWISE)
        return tensor->shape[0] == p.groups && tensor->shape[1] == 1;
    return p.form == KN_PACKED_PANELS || (p.form == KN_PACKED_SCATTER && p.transposed);
}

kilnn_status kn_check_packing(const char *operation, const char *name, const kilnn_tensor *tensor) {
    KN_TRY(kn_start(operation));
    if (tensor->packing && !is_possible(tensor))
        return KN_INVALID(operation,
                          "%s has packing %#llx, which this process would not give %s "
                          "weights of shape %s; a plain tensor has packing 0",
                          name, (unsigned long long)tensor->packing, kilnn_type_name(tensor->type),
                          kn_shape_text(tensor).text);
    return KILNN_OK;
}
