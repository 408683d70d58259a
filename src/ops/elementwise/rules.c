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

kilnn_status kn_choose_work_type(const char *operation, unsigned inputs, kilnn_type dst,
                                 bool is_predicate, kilnn_type *work) {
    const bool has_floats = inputs & KN_F32;
    if (has_floats && dst != KILNN_F32 && !(is_predicate && dst == KILNN_BOOL))
        return KN_UNSUPPORTED(operation,
                              "dst has type %s, but must be f32%s, since an input is f32",
                              kilnn_type_name(dst), is_predicate ? " or bool" : "");
    *work = has_floats || (dst == KILNN_F32 && !is_predicate) ? KILNN_F32 : KILNN_S64;
    return KILNN_OK;
}
