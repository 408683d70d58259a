// Inner products: matrix products, once the axes `in...` are joined.
#include "kilnn/linear.h"

#include "kilnn/matmul.h"
#include "ops/shared/packed.h"
#include "ops/shared/script.h"
#include "ops/shared/tail.h"

enum {
    SRC,
    WEIGHTS,
    BIAS,
    DST,
    OPERANDS
};
enum {
    DST_GRAD = WEIGHTS + 1,
    SRC_GRAD,
    WEIGHTS_GRAD,
    BIAS_GRAD,
    BACKWARD_OPERANDS
};

static kilnn_status check_weights(const char *operation, const char *name,
                                  const kilnn_tensor *weights) {
    KN_TRY(kn_check_tensor_or_packed(operation, name, weights, KN_F32));
    if (weights->rank < 2)
        return KN_INVALID(operation, "%s has shape %s, but must have at least 2 axes: (out, in...)",
                          name, kn_shape_text(weights).text);
    KN_TRY(kn_check_packing(operation, name, weights));
    kn_packing packing = kn_packing_of(weights);
    if (weights->packing && (packing.form != KN_PACKED_LINEAR || packing.groups != 1))
        return KN_INVALID(operation, "%s is packed for another operation, not for linear", name);
    return KILNN_OK;
}

// Checks src against checked weights, and gives dst's shape.
static kilnn_status check_src(const char *operation, const char *name, const kilnn_tensor *src,
                              const kilnn_tensor *weights, kilnn_list *shape) {
    KN_TRY(kn_check_tensor(operation, name, src, KN_F32));
    const int batch_rank = src->rank - (weights->rank - 1);
    for (int axis = 1; axis < weights->rank; axis++)
        if (batch_rank < 0 || src->shape[batch_rank + axis - 1] != weights->shape[axis])
            return KN_INVALID(operation, "%s has shape %s, but for weights %s it must end in %s",
                              name, kn_shape_text(src).text, kn_shape_text(weights).text,
                              kn_values_text(weights->rank - 1, weights->shape + 1).text);
    kilnn_list result = kn_shape_of(src);
    result.count = batch_rank;
    result.values[result.count++] = weights->shape[0];
    KN_TRY(kn_check_sizes(operation, "the output", result.count, result.values));
    *shape = result;
    return KILNN_OK;
}

kilnn_status kilnn_linear_shape(const kilnn_linear_args *args, kilnn_list *shape) {
    KN_REQUIRE_POINTER("linear", args);
    KN_REQUIRE_POINTER("linear", shape);
    KN_TRY(check_weights("linear", "weights", &args->weights));
    return check_src("linear", "src", &args->src, &args->weights, shape);
}

// Dense weights of the shape (in, out).
static kilnn_tensor transposed_matrix(const kilnn_tensor *weights) {
    int64_t terms = kn_volume(weights->rank - 1, weights->shape + 1);
    return kilnn_dense(NULL, KILNN_F32, KILNN_LIST(terms, weights->shape[0]));
}

kilnn_status kilnn_linear_packed(const kilnn_linear_args *args, kilnn_tensor *packed) {
    KN_REQUIRE_POINTER("linear", args);
    KN_REQUIRE_POINTER("linear", packed);
    KN_TRY(check_weights("linear", "weights", &args->weights));
    kilnn_tensor matrix;
    KN_TRY(kilnn_matmul_packed(&(kilnn_matmul_args){.weights = transposed_matrix(&args->weights)},
                               &matrix));
    kn_packing packing = {
        .form = KN_PACKED_LINEAR, .width = kn_packing_of(&matrix).width, .groups = 1};
    *packed = kn_packed_like(&args->weights, packing);
    return KILNN_OK;
}

// Puts the view's axes `in...` in the order that they have in the weights' memory.
static kn_view order_like(kn_view view, kilnn_tensor weights) {
    if (weights.packing)
        weights = kilnn_channels_last(NULL, KILNN_F32, kn_shape_of(&weights));
    const kilnn_tensor old = view.tensor;
    const int shift = old.rank - weights.rank;
    for (int axis = 1; axis < weights.rank; axis++) {
        int to = 1;
        for (int other = 1; other < weights.rank; other++) {
            int64_t lead = kn_abs(weights.strides[other]) - kn_abs(weights.strides[axis]);
            to += lead > 0 || (lead == 0 && other < axis);
        }
        view.tensor.shape[shift + to] = old.shape[shift + axis];
        view.tensor.strides[shift + to] = old.strides[shift + axis];
    }
    return view;
}

static kn_view weights_for_matmul(kn_script *script, kn_view weights) {
    if (!weights.tensor.packing)
        return kn_view_transposed(kn_script_matrix(script, order_like(weights, weights.tensor), 1));
    kn_packing packing = {.form = KN_PACKED_MATRIX, .width = kn_packing_of(&weights.tensor).width};
    kilnn_tensor matrix = transposed_matrix(&weights.tensor);
    return (kn_view){.tensor = kn_packed_like(&matrix, packing), .place = weights.place};
}

static void add_forward(kn_script *script, const kilnn_post *post) {
    const kilnn_plan *plan = &script->base;
    kn_view weights = kn_operand_view(plan, WEIGHTS), dst = kn_operand_view(plan, DST);
    kn_view src = order_like(kn_operand_view(plan, SRC), weights.tensor);
    if (!kn_view_join(&src, dst.tensor.rank - 1, src.tensor.rank)) {
        src = kn_script_stage(script, src);
        kn_view_join(&src, dst.tensor.rank - 1, src.tensor.rank);
    }
    kn_script_matmul(script, dst, src, weights_for_matmul(script, weights),
                     kn_operand_view(plan, BIAS), post, OPERANDS);
}

kilnn_status kilnn_linear_plan(const kilnn_linear_args *args, kilnn_plan **plan) {
    KN_REQUIRE_POINTER("linear", plan);
    kilnn_list shape;
    KN_TRY(kilnn_linear_shape(args, &shape));
    if (kn_is_given(&args->bias))
        KN_TRY(kn_check_shaped("linear", "bias", &args->bias, KN_F32,
                               &KILNN_LIST(args->weights.shape[0])));
    KN_TRY(kn_check_shaped("linear", "dst", &args->dst, KN_F32, &shape));
    KN_TRY(kn_check_post("linear", &args->post, &shape));

    kn_script *script;
    KN_TRY(kn_script_new("linear", OPERANDS + args->post.count, &script));
    kn_plan_add(&script->base, "src", &args->src, KN_INPUT);
    kn_plan_add(&script->base, "weights", &args->weights, KN_INPUT);
    kn_plan_add(&script->base, "bias", &args->bias, KN_INPUT);
    kn_plan_add(&script->base, "dst", &args->dst, KN_OUTPUT);
    // This adds the tail's operands; the matrix product runs it.
    kn_tail_init(&(kn_tail){0}, &script->base, &args->post, DST, KN_NO_SLOT, 0);
    if (!kn_plan_is_empty(&script->base))
        add_forward(script, &args->post);
    return kn_script_finish(script, plan);
}

KN_DEFINE_CALL(linear)

static const char backward[] = "linear_backward";

static kilnn_status check_pair(const char *src_name, const kilnn_tensor *src,
                               const char *weights_name, const kilnn_tensor *weights,
                               const kilnn_tensor *dst_grad) {
    kilnn_list shape;
    KN_TRY(check_weights(backward, weights_name, weights));
    KN_TRY(check_src(backward, src_name, src, weights, &shape));
    return kn_check_shaped(backward, "dst_grad", dst_grad, KN_F32, &shape);
}

static kilnn_status check_backward(const kilnn_linear_backward_args *args) {
    const kilnn_tensor *dst_grad = &args->dst_grad;
    KN_TRY(kn_check_tensor(backward, "dst_grad", dst_grad, KN_F32));
    if (dst_grad->rank == 0)
        return KN_INVALID(backward, "dst_grad has rank 0, but must have at least 1 axis");
    if (kn_is_given(&args->src))
        KN_TRY(kn_check_tensor(backward, "src", &args->src, KN_F32));
    if (kn_is_given(&args->weights))
        KN_TRY(check_weights(backward, "weights", &args->weights));
    if (kn_is_given(&args->src_grad))
        KN_TRY(check_pair("src_grad", &args->src_grad, "weights", &args->weights, dst_grad));
    if (kn_is_given(&args->weights_grad)) {
        KN_TRY(kn_check_tensor(backward, "weights_grad", &args->weights_grad, KN_F32));
        KN_TRY(check_pair("src", &args->src, "weights_grad", &args->weights_grad, dst_grad));
    }
    if (kn_is_given(&args->src) && kn_is_given(&args->weights))
        KN_TRY(check_pair("src", &args->src, "weights", &args->weights, dst_grad));
    if (kn_is_given(&args->bias_grad))
        KN_TRY(kn_check_shaped(backward, "bias_grad", &args->bias_grad, KN_F32,
                               &KILNN_LIST(dst_grad->shape[dst_grad->rank - 1])));
    return KILNN_OK;
}

// dst = a @ b, where dst's axes before `split` are the rows.
static void add_product(kn_script *script, kn_view dst, int split, kn_view a, kn_view b) {
    if (kn_view_make_matrix(&dst, split)) {
        kn_script_product(script, dst, a, b, false);
        return;
    }
    kn_view staged = kn_script_scratch(script, kn_shape_of(&dst.tensor));
    kn_script_product(script, kn_script_matrix(script, staged, split), a, b, false);
    kn_script_copy(script, dst, staged);
}

static void add_backward(kn_script *script) {
    const kilnn_plan *plan = &script->base;
    const int batch_rank = kn_plan_tensor(plan, DST_GRAD)->rank - 1;
    kn_view dst_grad = kn_script_matrix(script, kn_operand_view(plan, DST_GRAD), batch_rank);
    kn_view src_grad = kn_operand_view(plan, SRC_GRAD);
    kn_view weights_grad = kn_operand_view(plan, WEIGHTS_GRAD);
    kn_script_sum_rows(script, kn_operand_view(plan, BIAS_GRAD), dst_grad, false);
    const int64_t used = script->used;
    if (kn_view_exists(&src_grad)) {
        kn_view weights = kn_operand_view(plan, WEIGHTS);
        if (weights.tensor.packing)
            weights = kn_script_stage(script, weights);
        add_product(script, order_like(src_grad, weights.tensor), batch_rank, dst_grad,
                    kn_script_matrix(script, order_like(weights, weights.tensor), 1));
    }
    script->used = used;
    if (kn_view_exists(&weights_grad)) {
        kn_view src = order_like(kn_operand_view(plan, SRC), weights_grad.tensor);
        add_product(script, order_like(weights_grad, weights_grad.tensor), 1,
                    kn_view_transposed(dst_grad), kn_script_matrix(script, src, batch_rank));
    }
}

kilnn_status kilnn_linear_backward_plan(const kilnn_linear_backward_args *args, kilnn_plan **plan) {
    KN_REQUIRE_POINTER(backward, args);
    KN_REQUIRE_POINTER(backward, plan);
    KN_TRY(check_backward(args));
    kn_script *script;
    KN_TRY(kn_script_new(backward, BACKWARD_OPERANDS, &script));
    kn_plan_add(&script->base, "src", &args->src, KN_INPUT);
    kn_plan_add(&script->base, "weights", &args->weights, KN_INPUT);
    kn_plan_add(&script->base, "dst_grad", &args->dst_grad, KN_INPUT);
    kn_plan_add(&script->base, "src_grad", &args->src_grad, KN_OUTPUT);
    kn_plan_add(&script->base, "weights_grad", &args->weights_grad, KN_OUTPUT);
    kn_plan_add(&script->base, "bias_grad", &args->bias_grad, KN_OUTPUT);
    if (!kn_plan_is_empty(&script->base))
        add_backward(script);
    return kn_script_finish(script, plan);
}

KN_DEFINE_CALL(linear_backward)
