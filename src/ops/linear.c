// Inner products: matrix products, once the axes `in...` are joined.
#include "kilnn/linear.h"

#include "ops/matmul/plan.h"
#include "ops/matmul/types.h"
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
                                  const kilnn_tensor *weights, unsigned types) {
    KN_TRY(kn_check_tensor_or_packed(operation, name, weights, types));
    if (weights->rank < 2)
        return KN_INVALID(operation, "%s has shape %s, but must have at least 2 axes: (out, in...)",
                          name, kn_shape_text(weights).text);
    KN_TRY(kn_check_packing(operation, name, weights));
    kn_packing packing = kn_packing_of(weights);
    if (weights->packing && (packing.form != KN_PACKED_LINEAR || packing.groups != 1))
        return KN_INVALID(operation, "%s is packed for another operation, not for linear", name);
    return KILNN_OK;
}

// Checks the shapes of checked tensors, and gives dst's shape.
static kilnn_status check_src(const char *operation, const char *name, const kilnn_tensor *src,
                              const kilnn_tensor *weights, kilnn_list *shape) {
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
    KN_TRY(check_weights("linear", "weights", &args->weights, KN_MATMUL_WEIGHTS_TYPES));
    KN_TRY(kn_check_tensor("linear", "src", &args->src, KN_MATMUL_SRC_TYPES));
    return check_src("linear", "src", &args->src, &args->weights, shape);
}

// Dense weights of the shape (in, out).
static kilnn_tensor transposed_matrix(const kilnn_tensor *weights) {
    int64_t terms = kn_volume(weights->rank - 1, weights->shape + 1);
    return kilnn_dense(NULL, weights->type, KILNN_LIST(terms, weights->shape[0]));
}

kilnn_status kilnn_linear_packed_layout(const kilnn_linear_args *args, kilnn_tensor *packed) {
    KN_REQUIRE_POINTER("linear", args);
    KN_REQUIRE_POINTER("linear", packed);
    KN_TRY(check_weights("linear", "weights", &args->weights, KN_MATMUL_WEIGHTS_TYPES));
    kilnn_type src_type;
    KN_TRY(kn_check_hinted_type("linear", &args->src, &args->weights, &src_type));
    const kilnn_tensor matrix = transposed_matrix(&args->weights);
    kn_packing packing = kn_matmul_packing(src_type, matrix.type, matrix.shape[0], matrix.shape[1]);
    packing.form = KN_PACKED_LINEAR;
    packing.groups = 1;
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
    kn_packing packing = kn_packing_of(&weights.tensor);
    packing.form = KN_PACKED_MATRIX;
    packing.groups = 0;
    const kilnn_tensor matrix = transposed_matrix(&weights.tensor);
    weights.tensor = kn_packed_like(&matrix, packing);
    return weights;
}

// The weights' scale or zero point for that matrix, described in `room` if it varies.
static const kilnn_tensor *transposed_parameter(kilnn_tensor *room, const kilnn_tensor *weights,
                                                const kilnn_tensor *parameter) {
    if (!kn_varies(parameter))
        return parameter;
    if (kn_element_count(parameter) == 0)
        return NULL;
    *room = (kilnn_tensor){.type = parameter->type, .rank = 2};
    for (int axis = 0; axis < 2; axis++) {
        const int64_t size = room->shape[1 - axis] = kn_parameter_size(weights, parameter, axis);
        if (size > 1)
            room->strides[1 - axis] = parameter->strides[axis - weights->rank + parameter->rank];
    }
    return room;
}

static void add_forward(kn_script *script, const kilnn_post *post) {
    const kilnn_plan *plan = &script->base;
    kn_view weights = kn_operand_view(plan, WEIGHTS), dst = kn_operand_view(plan, DST);
    kn_view src = order_like(kn_operand_view(plan, SRC), weights.tensor);
    if (!kn_view_join(&src, dst.tensor.rank - 1, src.tensor.rank)) {
        src = kn_script_stage_as_is(script, src);
        kn_view_join(&src, dst.tensor.rank - 1, src.tensor.rank);
    }
    const kilnn_tensor *given = kn_plan_tensor(plan, WEIGHTS);
    kilnn_tensor parameters[3];
    weights = weights_for_matmul(script, weights);
    weights.tensor.scale = transposed_parameter(&parameters[0], given, given->scale);
    weights.tensor.zero_point = transposed_parameter(&parameters[1], given, given->zero_point);
    if (kn_varies(src.tensor.scale)) {
        // Its axes `in...` have size 1, or it is empty.
        parameters[2] = *src.tensor.scale;
        parameters[2].rank = (int32_t)kn_max(parameters[2].rank - (given->rank - 2), 0);
        src.tensor.scale = kn_element_count(&src.tensor) ? &parameters[2] : NULL;
    }
    kn_script_matmul(script, dst, src, weights, kn_operand_view(plan, BIAS), post, OPERANDS);
}

static kilnn_status check_factors(const kilnn_tensor *src, const kilnn_tensor *weights) {
    const kn_product_axes axes = {~0U << (src->rank - weights->rank + 1), ~1U, 1};
    KN_TRY(kn_check_factors("linear", src, weights, axes));
    if (weights->rank == 2)
        return KILNN_OK;
    static const char allowed[] = "out, since the weights have more than 2 axes";
    KN_TRY(kn_check_varies_along("linear", "weights", weights, weights->scale, 1, allowed));
    return kn_check_varies_along("linear", "weights", weights, weights->zero_point, 1, allowed);
}

kilnn_status kilnn_linear_plan(const kilnn_linear_args *args, kilnn_plan **plan) {
    KN_REQUIRE_POINTER("linear", plan);
    kilnn_list shape;
    KN_TRY(kilnn_linear_shape(args, &shape));
    KN_TRY(check_factors(&args->src, &args->weights));
    if (kn_is_given(&args->bias))
        KN_TRY(kn_check_shaped("linear", "bias", &args->bias, KN_MATMUL_BIAS_TYPES,
                               &KILNN_LIST(args->weights.shape[0])));
    KN_TRY(kn_check_result("linear", &args->dst, &args->post, &shape));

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
    script->base.check_data = kn_check_factors_data;
    return kn_script_finish(script, plan);
}

KN_DEFINE_CALL(linear)

static const char backward[] = "linear_backward";

// dst_grad's type decides the others'.
static unsigned input_types(const kilnn_tensor *dst_grad) {
    return dst_grad->type == KILNN_S16 ? KN_TYPE(KILNN_S16) : KN_FLOATS;
}

static unsigned gradient_types(const kilnn_tensor *dst_grad) {
    return dst_grad->type == KILNN_S16 ? KN_TYPE(KILNN_S32) : KN_FLOATS;
}

static kilnn_status check_pair(const char *src_name, const kilnn_tensor *src,
                               const kilnn_tensor *weights, const kilnn_tensor *dst_grad) {
    kilnn_list shape;
    KN_TRY(check_src(backward, src_name, src, weights, &shape));
    return kn_check_shaped(backward, "dst_grad", dst_grad, KN_TYPE(dst_grad->type), &shape);
}

static kilnn_status check_backward(const kilnn_linear_backward_args *args) {
    const kilnn_tensor *dst_grad = &args->dst_grad;
    KN_TRY(kn_check_tensor(backward, "dst_grad", dst_grad, KN_FLOATS | KN_TYPE(KILNN_S16)));
    if (dst_grad->rank == 0)
        return KN_INVALID(backward, "dst_grad has rank 0, but must have at least 1 axis");
    const unsigned inputs = input_types(dst_grad), gradients = gradient_types(dst_grad);
    if (kn_is_given(&args->src) || kn_is_given(&args->weights_grad))
        KN_TRY(kn_check_tensor(backward, "src", &args->src, inputs));
    if (kn_is_given(&args->weights) || kn_is_given(&args->src_grad))
        KN_TRY(check_weights(backward, "weights", &args->weights, inputs));
    if (kn_is_given(&args->src_grad)) {
        KN_TRY(kn_check_tensor(backward, "src_grad", &args->src_grad, gradients));
        KN_TRY(check_pair("src_grad", &args->src_grad, &args->weights, dst_grad));
    }
    if (kn_is_given(&args->weights_grad)) {
        KN_TRY(kn_check_tensor(backward, "weights_grad", &args->weights_grad, gradients));
        KN_TRY(check_weights(backward, "weights_grad", &args->weights_grad, gradients));
        KN_TRY(check_pair("src", &args->src, &args->weights_grad, dst_grad));
    }
    if (kn_is_given(&args->src) && kn_is_given(&args->weights))
        KN_TRY(check_pair("src", &args->src, &args->weights, dst_grad));
    if (kn_is_given(&args->bias_grad))
        KN_TRY(kn_check_shaped(backward, "bias_grad", &args->bias_grad, gradients,
                               &KILNN_LIST(dst_grad->shape[dst_grad->rank - 1])));
    return KILNN_OK;
}

// dst = a @ b, where dst's axes before `split` are the rows.
static void add_product(kn_script *script, kn_view dst, int split, kn_view a, kn_view b) {
    if (kn_view_make_matrix(&dst, split)) {
        kn_script_product(script, dst, a, b, false);
        return;
    }
    kn_view staged = kn_script_scratch_of(script, dst.tensor.type, kn_shape_of(&dst.tensor));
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
            weights = kn_script_stage_as_is(script, weights);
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
