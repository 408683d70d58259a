// Matrix products: the checks, and the axes that NumPy's rules give.
#include "kilnn/matmul.h"

#include "kernels/gemm.h"
#include "ops/matmul/plan.h"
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
    KN_TRY(kn_check_tensor_or_packed("matmul", "weights", &args->weights, KN_F32));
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
    KN_TRY(kn_check_tensor("matmul", "src", src, KN_F32));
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

kilnn_status kilnn_matmul_packed(const kilnn_matmul_args *args, kilnn_tensor *packed) {
    KN_REQUIRE_POINTER("matmul", packed);
    KN_TRY(check_weights(args));
    const kilnn_tensor *weights = &args->weights;
    bool is_narrow = kn_matmul_is_narrow(weights->rank > 1 ? weights->shape[weights->rank - 1] : 1,
                                         weights->shape[terms_axis_of_weights(weights)]);
    kn_packing packing = {.form = KN_PACKED_MATRIX,
                          .width = is_narrow ? 1 : kn_gemm()->panel_columns};
    *packed = kn_packed_like(weights, packing);
    return KILNN_OK;
}

static int64_t batch_stride(const kilnn_tensor *tensor, int axis, int batch_rank) {
    axis -= batch_rank - (tensor->rank - 2);
    return axis >= 0 && tensor->rank > 2 ? tensor->strides[axis] : 0;
}

// Lists the batch axes, then m, then n, with src as a. Returns their number.
static int list_axes(kn_matmul_plan *plan, kn_matmul_axis *axes) {
    const kilnn_tensor *src = kn_plan_tensor(&plan->base, SRC),
                       *dst = kn_plan_tensor(&plan->base, DST);
    kilnn_tensor weights = *kn_plan_tensor(&plan->base, WEIGHTS);
    if (weights.packing) {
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
    plan->slots[KN_MATMUL_A] = SRC;
    plan->slots[KN_MATMUL_B] = WEIGHTS;
    plan->slots[KN_MATMUL_C] = DST;
    return batch_rank + 2;
}

kilnn_status kilnn_matmul_plan(const kilnn_matmul_args *args, kilnn_plan **plan) {
    KN_REQUIRE_POINTER("matmul", plan);
    kilnn_list shape;
    KN_TRY(kilnn_matmul_shape(args, &shape));
    if (kn_is_given(&args->bias)) {
        kilnn_tensor view;
        KN_TRY(kn_check_tensor("matmul", "bias", &args->bias, KN_F32));
        KN_TRY(kn_broadcast("matmul", "bias", &args->bias, &shape, &view));
    }
    KN_TRY(kn_check_shaped("matmul", "dst", &args->dst, KN_F32, &shape));
    KN_TRY(kn_check_post("matmul", &args->post, &shape));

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
        kn_matmul_block(matmul, axes, list_axes(matmul, axes));
    }
    return kn_plan_finish(base, plan);
}

KN_DEFINE_CALL(matmul)
