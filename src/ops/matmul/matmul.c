// Matrix products: the checks, and the axes that NumPy's rules give.
#include "kilnn/matmul.h"

#include "ops/matmul/plan.h"
#include "ops/matmul/types.h"
#include "ops/shared/packed.h"

#include <inttypes.h>

enum {
    SRC,
    WEIGHTS,
    BIAS,
    DST,
    OPERANDS
};

static int terms_axis_of_weights(const kilnn_tensor *weights) {
    return weights->rank > 1 ? weights->rank - 2 : 0;
}

static kilnn_list batch_of(const kilnn_tensor *tensor) {
    kilnn_list batch = kn_shape_of(tensor);
    batch.count = (int32_t)kn_max(tensor->rank - 2, 0);
    return batch;
}

static kilnn_status check_not_scalar(const char *name, const kilnn_tensor *tensor) {
    if (tensor->rank == 0)
        return KN_INVALID("matmul", "%s has rank 0, but must have at least 1 axis", name);
    return KILNN_OK;
}

static kilnn_status check_weights(const kilnn_matmul_args *args) {
    KN_REQUIRE_POINTER("matmul", args);
    KN_TRY(kn_check_tensor_or_packed("matmul", "weights", &args->weights, KN_MATMUL_WEIGHTS_TYPES));
    KN_TRY(check_not_scalar("weights", &args->weights));
    KN_TRY(kn_check_packing("matmul", "weights", &args->weights));
    if (args->weights.packing && kn_packing_of(&args->weights).form != KN_PACKED_MATRIX)
        return KN_INVALID("matmul", "weights are packed for %s, not for matmul",
                          kn_packing_of(&args->weights).form == KN_PACKED_LINEAR ? "linear or rnn"
                                                                                 : "convolution");
    return KILNN_OK;
}

kilnn_status kilnn_matmul_shape(const kilnn_matmul_args *args, kilnn_list *shape) {
    KN_REQUIRE_POINTER("matmul", args);
    KN_REQUIRE_POINTER("matmul", shape);
    const kilnn_tensor *src = &args->src, *weights = &args->weights;
    KN_TRY(kn_check_tensor("matmul", "src", src, KN_MATMUL_SRC_TYPES));
    KN_TRY(check_not_scalar("src", src));
    KN_TRY(check_weights(args));
    int64_t columns = src->shape[src->rank - 1],
            rows = weights->shape[terms_axis_of_weights(weights)];
    if (columns != rows)
        return KN_INVALID("matmul", "src %s has k = %" PRId64 ", but weights %s have k = %" PRId64,
                          kn_shape_text(src).text, columns, kn_shape_text(weights).text, rows);
    kilnn_list src_batch = batch_of(src), weights_batch = batch_of(weights), result;
    if (!kn_broadcast_shapes(&src_batch, &weights_batch, &result))
        return KN_INVALID("matmul", "src %s and weights %s have batch axes that do not broadcast",
                          kn_shape_text(src).text, kn_shape_text(weights).text);
    if (src->rank > 1)
        result.values[result.count++] = src->shape[src->rank - 2];
    if (weights->rank > 1)
        result.values[result.count++] = weights->shape[weights->rank - 1];
    KN_TRY(kn_check_sizes("matmul", "the output", result.count, result.values));
    *shape = result;
    return KILNN_OK;
}

kilnn_status kilnn_matmul_packed_layout(const kilnn_matmul_args *args, kilnn_tensor *packed) {
    KN_REQUIRE_POINTER("matmul", packed);
    KN_TRY(check_weights(args));
    const kilnn_tensor *weights = &args->weights;
    kilnn_type src_type;
    KN_TRY(kn_check_hinted_type("matmul", &args->src, weights, &src_type));
    const kn_packing packing =
        kn_matmul_packing(src_type, weights->type, weights->shape[terms_axis_of_weights(weights)],
                          weights->rank > 1 ? weights->shape[weights->rank - 1] : 1);
    *packed = kn_packed_like(weights, packing);
    return KILNN_OK;
}

static int64_t batch_stride(const kilnn_tensor *tensor, int axis, int batch_rank) {
    axis -= batch_rank - (tensor->rank - 2);
    return axis >= 0 && tensor->rank > 2 ? tensor->strides[axis] : 0;
}

static void count_matrices(kn_matmul_axis *axes, int batch_rank, const kilnn_tensor *weights) {
    int64_t count = 1;
    for (int axis = weights->rank - 3; axis >= 0; count *= weights->shape[axis--])
        axes[axis + batch_rank - (weights->rank - 2)].strides[KN_MATMUL_MATRIX] =
            weights->shape[axis] > 1 ? count : 0;
}

// Lists the batch axes, then m, then n, with src as a. Returns their number.
static int list_axes(kn_matmul_plan *plan, kn_matmul_axis *axes) {
    const kilnn_tensor *src = kn_plan_tensor(&plan->base, SRC),
                       *dst = kn_plan_tensor(&plan->base, DST);
    kilnn_tensor weights = *kn_plan_tensor(&plan->base, WEIGHTS);
    const bool is_packed = weights.packing != 0;
    if (is_packed) {
        weights = kilnn_dense(NULL, weights.type, kn_shape_of(&weights));
        for (int axis = 0; axis < weights.rank; axis++)
            weights.strides[axis] = kn_stride(&weights, axis);
    }
    const int batch_rank = dst->rank - (src->rank > 1) - (weights.rank > 1), last = dst->rank - 1;
    for (int i = 0; i < batch_rank; i++)
        axes[i] = (kn_matmul_axis){i,
                                   dst->shape[i],
                                   {dst->strides[i], batch_stride(src, i, batch_rank),
                                    batch_stride(&weights, i, batch_rank)}};
    kn_matmul_axis *m = &axes[batch_rank], *n = m + 1;
    *m = *n = (kn_matmul_axis){-1, 1, {0}};
    if (src->rank > 1)
        *m = (kn_matmul_axis){batch_rank,
                              dst->shape[batch_rank],
                              {dst->strides[batch_rank], src->strides[src->rank - 2], 0}};
    if (weights.rank > 1)
        *n = (kn_matmul_axis){
            last, dst->shape[last], {dst->strides[last], 0, weights.strides[weights.rank - 1]}};
    plan->terms = (kn_matmul_axis){
        -1,
        src->shape[src->rank - 1],
        {0, src->strides[src->rank - 1], weights.strides[terms_axis_of_weights(&weights)]}};
    if (is_packed || plan->expands_scales || plan->expands_zero_points)
        count_matrices(axes, batch_rank, &weights);
    plan->slots[KN_MATMUL_A] = SRC;
    plan->slots[KN_MATMUL_B] = WEIGHTS;
    plan->slots[KN_MATMUL_C] = DST;
    return batch_rank + 2;
}

// Makes a step of the tail from the scale of src or the weights.
static void multiply_by_scale(kn_matmul_plan *plan, int slot) {
    const int scale_slot = plan->base.operands[slot].scale_slot;
    kilnn_tensor *scale = &plan->base.operands[scale_slot].tensor;
    // Its axis k stands where the other operand's m or n does in dst, if that has one.
    if (kn_plan_tensor(&plan->base, slot == SRC ? WEIGHTS : SRC)->rank == 1) {
        const int last = --scale->rank;
        if (slot == WEIGHTS) {
            scale->shape[last - 1] = scale->shape[last];
            scale->strides[last - 1] = scale->strides[last];
        }
    }
    kn_tail_prepend(&plan->tail,
                    (kn_tail_step){KILNN_POST_BINARY, KILNN_MULTIPLY, 0, 0, scale_slot,
                                   kn_plan_tensor(&plan->base, DST)->rank - scale->rank});
}

static int64_t group_of(const kilnn_tensor *weights, const kilnn_tensor *parameter) {
    const int axis = terms_axis_of_weights(weights);
    return weights->shape[axis] / (parameter ? kn_parameter_size(weights, parameter, axis) : 1);
}

// Shares out the scales and zero points between the kernels and the tail.
static void plan_scales(kn_matmul_plan *plan) {
    kilnn_tensor *src = &plan->base.operands[SRC].tensor,
                 *weights = &plan->base.operands[WEIGHTS].tensor;
    // A sum over nothing needs none of them, and they may be empty.
    if (src->shape[src->rank - 1] == 0)
        src->scale = weights->scale = weights->zero_point = NULL;
    const int n_axis = weights->rank > 1 ? weights->rank - 1 : -1;
    const kn_channels channels = {{-1, n_axis}, {1, n_axis < 0 ? 1 : weights->shape[n_axis]}};
    const bool scale_varies = !kn_is_by_channel(weights, weights->scale, &channels);
    kn_tail_follow_product(&plan->tail, &plan->base, SRC, WEIGHTS, channels,
                           n_axis < 0 ? -1 : kn_plan_tensor(&plan->base, DST)->rank - 1);
    if (kn_is_weight_only(src->type, weights->type)) {
        plan->expands_scales = scale_varies;
        plan->expands_zero_points = kn_varies(weights->zero_point);
    } else if (scale_varies) {
        multiply_by_scale(plan, WEIGHTS);
    }
    if (kn_varies(src->scale))
        multiply_by_scale(plan, SRC);
    plan->group_terms = kn_gcd(group_of(weights, plan->expands_scales ? weights->scale : NULL),
                               group_of(weights, weights->zero_point));
    plan->lists_zero_points = kn_is_in(src->type, KN_BYTES) && kn_words_have_zero_points(weights);
    if (plan->lists_zero_points)
        plan->zero_points_at = kn_reserve_zero_points(&plan->base, &channels);
}

kilnn_status kilnn_matmul_plan(const kilnn_matmul_args *args, kilnn_plan **plan) {
    KN_REQUIRE_POINTER("matmul", plan);
    kilnn_list shape;
    KN_TRY(kilnn_matmul_shape(args, &shape));
    const int k_axis = terms_axis_of_weights(&args->weights);
    KN_TRY(kn_check_factors(
        "matmul", &args->src, &args->weights,
        (kn_product_axes){1U << (args->src.rank - 1), 1U << k_axis, 2U << k_axis}));
    if (kn_is_given(&args->bias)) {
        kilnn_tensor view;
        KN_TRY(kn_check_tensor("matmul", "bias", &args->bias, KN_MATMUL_BIAS_TYPES));
        KN_TRY(kn_broadcast("matmul", "bias", &args->bias, &shape, &view));
    }
    KN_TRY(kn_check_result("matmul", &args->dst, &args->post, &shape));

    kilnn_plan *base;
    KN_TRY(kn_plan_new("matmul", sizeof(kn_matmul_plan), OPERANDS + args->post.count, &base));
    kn_matmul_plan *matmul = (kn_matmul_plan *)base;
    kn_plan_add(base, "src", &args->src, KN_INPUT);
    kn_plan_add(base, "weights", &args->weights, KN_INPUT);
    kn_plan_add(base, "bias", &args->bias, KN_INPUT);
    kn_plan_add(base, "dst", &args->dst, KN_OUTPUT);
    kn_tail_init(&matmul->tail, base, &args->post, DST, BIAS, shape.count - args->bias.rank);
    if (!kn_plan_is_empty(base)) {
        kn_matmul_axis axes[KILNN_MAX_RANK];
        matmul->may_pair_terms = args->may_pair_terms;
        plan_scales(matmul);
        const int64_t rows = kn_matmul_choose(matmul, axes, list_axes(matmul, axes));
        kn_matmul_block(matmul, rows);
        kn_matmul_finish(matmul, rows);
        base->check_data = kn_check_factors_data;
    }
    return kn_plan_finish(base, plan);
}

KN_DEFINE_CALL(matmul)
