#include "ops/matmul/types.h"

#include "ops/matmul/plan.h"

static kilnn_status check_pair(const char *operation, const kilnn_tensor *src,
                               const kilnn_tensor *weights) {
    const kilnn_tensor *like = kn_is_weight_only(src->type, weights->type) ? src : weights;
    return kn_check_product_types(operation, "src", src, like,
                                  "; f32, bf16 or f16 src with s8, u8, s4 or u4 weights");
}

kilnn_status kn_check_hinted_type(const char *operation, const kilnn_tensor *src,
                                  const kilnn_tensor *weights, kilnn_type *type) {
    const kilnn_tensor hint = {.type = src->type ? src->type : KILNN_F32};
    KN_TRY(kn_check_tensor(operation, "src", &hint, KN_PRODUCT_TYPES));
    *type = hint.type;
    return check_pair(operation, &hint, weights);
}

// A scale that the tail applies has no groups, except along the `grouped` axes when it varies along
// no other.
static kilnn_status check_no_groups(const char *operation, const char *name,
                                    const kilnn_tensor *tensor, unsigned grouped) {
    unsigned varying = 0, groups = 0;
    for (int axis = 0; axis < tensor->rank; axis++) {
        const int64_t size = kn_parameter_size(tensor, tensor->scale, axis);
        varying |= (unsigned)(size > 1) << axis;
        groups |= (unsigned)(size > 1 && size < tensor->shape[axis]) << axis;
    }
    if (groups && varying & ~grouped)
        return KN_UNSUPPORTED(operation, "%s.scale has shape %s, but must broadcast to %s", name,
                              kn_shape_text(tensor->scale).text, kn_shape_text(tensor).text);
    return KILNN_OK;
}

static bool is_packed_for(kilnn_type src, const kilnn_tensor *weights) {
    const kn_packing given = kn_packing_of(weights);
    const kn_packed_shape shape = kn_packed_shape_of(weights, given);
    const kn_packing own = kn_matmul_packing(src, weights->type, shape.run_terms, shape.columns);
    return given.width == own.width && given.depth == kn_max(own.depth, 1) && !given.stored;
}

kilnn_status kn_check_factors(const char *operation, const kilnn_tensor *src,
                              const kilnn_tensor *weights, kn_product_axes axes) {
    static const char summed[] = "the axes that are not summed over";
    KN_TRY(check_pair(operation, src, weights));
    if (weights->packing && !is_packed_for(src->type, weights) &&
        !(kn_is_in(src->type, KN_FLOATS) && is_packed_for(KILNN_F32, weights)))
        return KN_INVALID(operation, "weights were packed for another type of src than %s",
                          kilnn_type_name(src->type));
    if (kn_varies(src->zero_point))
        return KN_UNSUPPORTED(operation, "src.zero_point has shape %s, but must have one element",
                              kn_shape_text(src->zero_point).text);
    if (src->scale) {
        KN_TRY(kn_check_varies_along(operation, "src", src, src->scale, ~axes.src_terms, summed));
        KN_TRY(check_no_groups(operation, "src", src, 0));
    }
    if (!kn_is_scaled(weights) || kn_is_weight_only(src->type, weights->type))
        return KILNN_OK;
    KN_TRY(kn_check_varies_along(operation, "weights", weights, weights->scale, ~axes.weights_terms,
                                 summed));
    KN_TRY(check_no_groups(operation, "weights", weights, axes.weights_columns));
    return kn_check_varies_along(operation, "weights", weights, weights->zero_point,
                                 axes.weights_columns, "the output's last axis");
}

kilnn_status kn_check_result(const char *operation, const kilnn_tensor *dst, const kilnn_post *post,
                             const kilnn_list *shape) {
    KN_TRY(kn_check_shaped(operation, "dst", dst, KN_RESULT_TYPES | KN_SCALED_BY_AXIS, shape));
    KN_TRY(kn_check_post(operation, post, shape));
    return kn_check_varying_dst(operation, "dst", dst, post);
}

kilnn_status kn_check_factors_data(const kn_run *run) {
    if (!kn_is_in(kn_plan_tensor(run->plan, 0)->type, KN_BYTES))
        return KILNN_OK;
    KN_TRY(kn_check_zero_points(run, 0));
    return kn_check_zero_points(run, 1);
}
