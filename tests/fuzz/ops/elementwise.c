// Elementwise operations, and reorder.
#include "ops/problems.h"

SHAPED_OPERATION(unary);
OPERATION(unary_backward);
SHAPED_OPERATION(binary);
SHAPED_OPERATION(select);
SHAPED_OPERATION(weighted_sum);
SHAPED_OPERATION(prelu);
OPERATION(prelu_backward);
SHAPED_OPERATION(reorder);

#define ANY_CODING (KN_ANY_TYPE | KN_SCALED)
#define NUMBERS (KN_FLOATS | KN_INTEGERS | KN_SCALED)

static kilnn_list any_shape(void) {
    return draw_shape(draw_rank(0, 4));
}

void try_unary(void) {
    kilnn_unary_args args = {0};
    draw_function(&args.function, &args.alpha, &args.beta);
    input(&args.src, ANY_CODING, any_shape());
    output(&args.dst, ANY_CODING, kn_shape_of(&args.src));
    maybe_in_place(&args.dst, &args.src);
    try_operation(&unary_calls, &args);
}

void try_unary_backward(void) {
    kilnn_unary_backward_args args = {0};
    draw_function(&args.function, &args.alpha, &args.beta);
    args.passes_at_alpha = one_in(2);
    args.passes_at_beta = one_in(2);
    const kilnn_list shape = any_shape();
    input(one_in(3) ? &args.dst : &args.src, KN_FLOATS, shape);
    input(&args.dst_grad, KN_FLOATS, shape);
    output(&args.src_grad, KN_FLOATS, shape);
    maybe_in_place(&args.src_grad, one_in(2) ? &args.src : &args.dst_grad);
    try_operation(&unary_backward_calls, &args);
}

void try_binary(void) {
    kilnn_binary_args args = {0};
    args.function = integer32(KILNN_ADD, KILNN_XOR);
    const kilnn_list shape = any_shape();
    input(&args.a, ANY_CODING, narrowed(shape));
    input(&args.b, ANY_CODING, narrowed(shape));
    output(&args.dst, ANY_CODING, result_shape(&binary_calls, &args));
    maybe_in_place(&args.dst, one_in(2) ? &args.a : &args.b);
    draw_tail(&args.post, &args.dst);
    try_operation(&binary_calls, &args);
}

void try_select(void) {
    kilnn_select_args args = {0};
    const kilnn_list shape = any_shape();
    input(&args.condition, KN_BYTES | KN_TYPE(KILNN_BOOL), narrowed(shape));
    input(&args.a, ANY_CODING, narrowed(shape));
    input(&args.b, ANY_CODING, narrowed(shape));
    output(&args.dst, ANY_CODING, result_shape(&select_calls, &args));
    maybe_in_place(&args.dst, one_in(2) ? &args.a : &args.condition);
    try_operation(&select_calls, &args);
}

void try_weighted_sum(void) {
    const int count = 1 + below(one_in(8) ? 70 : 4);
    kilnn_tensor *terms = allocate(count * (int64_t)sizeof *terms);
    float *scales = allocate(count * (int64_t)sizeof *scales);
    kilnn_weighted_sum_args args = {.src = terms, .src_count = count};
    const kilnn_list shape = any_shape();
    for (int i = 0; i < count; i++) {
        input(&terms[i], NUMBERS, narrowed(shape));
        scales[i] = real(1);
    }
    args.scales = one_in(2) ? scales : NULL;
    output(&args.dst, NUMBERS, result_shape(&weighted_sum_calls, &args));
    maybe_in_place(&args.dst, &terms[below(count)]);
    if (flawed())
        args.src_count = one_in(2) ? KILNN_MAX_SUM_TERMS + 1 : -below(2);
    if (flawed())
        args.src = NULL;
    try_operation(&weighted_sum_calls, &args);
}

void try_prelu(void) {
    kilnn_prelu_args args = {0};
    const kilnn_list shape = any_shape();
    input(&args.src, NUMBERS, shape);
    input(&args.weights, NUMBERS, narrowed(shape));
    output(&args.dst, NUMBERS, shape);
    maybe_in_place(&args.dst, &args.src);
    try_operation(&prelu_calls, &args);
}

void try_prelu_backward(void) {
    kilnn_prelu_backward_args args = {0};
    allow(CLOSE_VALUES);
    const kilnn_list shape = any_shape();
    input(&args.src, KN_FLOATS, shape);
    input(&args.weights, KN_FLOATS, narrowed(shape));
    input(&args.dst_grad, KN_FLOATS, shape);
    optional_output(&args.src_grad, KN_FLOATS, shape);
    optional_output(&args.weights_grad, KN_FLOATS, kn_shape_of(&args.weights));
    maybe_in_place(&args.src_grad, one_in(2) ? &args.src : &args.dst_grad);
    try_operation(&prelu_backward_calls, &args);
}

// The products pack and unpack their weights as they are. This converts them on the way.
static void maybe_pack(kilnn_reorder_args *args) {
    kilnn_tensor *weights = one_in(2) ? &args->dst : &args->src, packed;
    kilnn_tensor src = {0};
    if (one_in(2))
        src = kilnn_dense(NULL, weights->type, KILNN_EMPTY_LIST);
    const kilnn_linear_args linear = {.src = src, .weights = *weights};
    const kilnn_matmul_args matmul = {.src = src, .weights = *weights};
    if (accepted(one_in(2) ? kilnn_linear_packed_layout(&linear, &packed)
                           : kilnn_matmul_packed_layout(&matmul, &packed)))
        use_packed(weights, &packed);
}

void try_reorder(void) {
    kilnn_reorder_args args = {0};
    const unsigned types = KN_ANY_TYPE | KN_NIBBLES | KN_SCALED_BY_AXIS;
    scale_budget(4);
    const kilnn_list shape = any_shape();
    input(&args.src, one_in(8) ? KN_NIBBLES | KN_SCALED_BY_AXIS : types, shape);
    output(&args.dst, one_in(8) ? KN_NIBBLES | KN_SCALED_BY_AXIS : types, shape);
    maybe_in_place(&args.dst, &args.src);
    if (one_in(5))
        maybe_pack(&args);
    try_operation(&reorder_calls, &args);
}
