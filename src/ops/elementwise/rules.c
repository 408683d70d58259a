#include "ops/elementwise/rules.h"

kilnn_status kn_join_shape(const char *operation, const char *name, const kilnn_tensor *tensor,
                           unsigned types, kilnn_list *shape) {
    KN_TRY(kn_check_tensor(operation, name, tensor, types));
    const kilnn_list before = *shape, own = kn_shape_of(tensor);
    if (!kn_broadcast_shapes(&before, &own, shape))
        return KN_INVALID(operation,
                          "%s has shape %s, but must broadcast with %s, the shape of the inputs "
                          "before it",
                          name, kn_shape_text(tensor).text,
                          kn_values_text(before.count, before.values).text);
    return kn_check_sizes(operation, "the result", shape->count, shape->values);
}

static bool is_real(const kilnn_tensor *tensor) {
    return kn_is_scaled(tensor) || !kn_is_in(tensor->type, KN_WHOLE_TYPES);
}

kilnn_status kn_choose_work_type(const char *operation, const kilnn_tensor *a,
                                 const kilnn_tensor *b, const kilnn_tensor *dst, bool is_predicate,
                                 kilnn_type *work) {
    *work = is_real(a) || is_real(b) || (is_real(dst) && !is_predicate) ? KILNN_F32 : KILNN_S64;
    if (*work == KILNN_S64)
        return KILNN_OK;
    return kn_check_tensor(operation, "dst", dst,
                           KN_REAL_TYPES | (is_predicate ? KN_TYPE(KILNN_BOOL) : 0));
}
