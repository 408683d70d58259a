#include "support/conv_gradients.h"

#include "support/factors.h"
#include "support/testing.h"

#define SETTINGS_OF(forward)                                                               \
    .stride = forward->stride, .padding = forward->padding, .dilation = forward->dilation, \
    .groups = forward->groups, .transposed = forward->transposed,                          \
    .output_padding = forward->output_padding, .algorithm = forward->algorithm

kilnn_conv_args make_conv_for_gradients(const conv_problem *p) {
    kilnn_conv_args forward = make_conv(p);
    forward.dst = random_f32(shape_of(&forward.dst), p->src, p->integers);
    note("\n  transposed=%d groups=%d", p->transposed, (int)p->groups);
    note_list("stride", p->stride);
    note_list("padding", p->padding);
    note_list("dilation", p->dilation);
    note_list("output_padding", p->output_padding);
    note_tensor("src", &forward.src);
    note_tensor("weights", &forward.weights);
    note_tensor("dst_grad", &forward.dst);
    return forward;
}

ref_conv_gradients expect_conv_gradients(const kilnn_conv_args *forward) {
    ref_array src = values_of(&forward->src), weights = values_of(&forward->weights);
    ref_array dst_grad = values_of(&forward->dst);
    return ref_conv_backward(forward, &src, &weights, &dst_grad);
}

kilnn_conv_backward_src_args src_gradient_args(const kilnn_conv_args *forward, layout order) {
    return (kilnn_conv_backward_src_args){.dst_grad = forward->dst,
                                          .weights = forward->weights,
                                          .src_grad =
                                              new_tensor(KILNN_F32, shape_of(&forward->src), order),
                                          SETTINGS_OF(forward)};
}

static kilnn_type gradient_type(const kilnn_conv_args *forward) {
    if (forward->src.type == KILNN_S16)
        return KILNN_S32;
    return forward->src.type == KILNN_F32 && forward->dst.type == KILNN_F32 ? KILNN_F32
                                                                            : random_float_type();
}

kilnn_conv_backward_weights_args weights_gradient_args(const kilnn_conv_args *forward,
                                                       layout order) {
    return (kilnn_conv_backward_weights_args){
        .src = forward->src,
        .dst_grad = forward->dst,
        .weights_grad = new_tensor(gradient_type(forward), shape_of(&forward->weights), order),
        .bias_grad = new_tensor(gradient_type(forward), KILNN_LIST(forward->dst.shape[1]), order),
        SETTINGS_OF(forward)};
}

static kilnn_status call_src(const void *args) {
    return kilnn_conv_backward_src(args);
}

static kilnn_status call_weights(const void *args) {
    return kilnn_conv_backward_weights(args);
}

void run_weights_gradient(const kilnn_conv_backward_weights_args *args) {
    kilnn_plan *plan;
    assert_ok(kilnn_conv_backward_weights_plan(args, &plan));
    run_every_way(plan, call_weights, args, (kilnn_tensor[]){args->weights_grad, args->bias_grad},
                  2);
}

static void allow_for_method(ref_array *expected, const kilnn_plan *plan, const conv_problem *p) {
    if (strstr(kilnn_plan_kernel(plan), "winograd")) {
        assert_int_equal(p->algorithm, KILNN_CONV_AUTO);
        set_errors(expected, WINOGRAD_ERROR * largest_magnitude(expected));
    } else if (p->integers) {
        set_errors(expected, 0);
    }
}

static void check_src(const conv_problem *p, const kilnn_conv_args *forward, ref_array expected) {
    kilnn_conv_backward_src_args args = src_gradient_args(forward, p->dst);
    note_tensor("src_grad", &args.src_grad);
    if (p->packed) {
        kilnn_tensor packed;
        assert_ok(kilnn_conv_backward_src_packed_layout(&args, &packed));
        args.weights = pack_weights(&forward->weights, packed);
    }
    if (one_in(3))
        args.post = random_tail(&args.src_grad);
    kilnn_plan *plan;
    assert_ok(kilnn_conv_backward_src_plan(&args, &plan));
    allow_for_method(&expected, plan, p);
    expect_tail(&expected, &args.post, &args.src_grad);
    run_every_way(plan, call_src, &args, &args.src_grad, 1);
    assert_close(&args.src_grad, &expected);
}

void check_weights_gradient(const conv_problem *p, const kilnn_conv_args *forward,
                            ref_conv_gradients expected) {
    kilnn_conv_backward_weights_args args =
        weights_gradient_args(forward, p->packed ? DENSE : ANY_OUTPUT);
    if (p->packed) {
        void *data = args.weights_grad.data;
        assert_ok(kilnn_conv_backward_weights_layout(&args, &args.weights_grad));
        args.weights_grad.data = data;
    }
    if (!p->bias)
        args.bias_grad = (kilnn_tensor){0};
    note_tensor("weights_grad", &args.weights_grad);
    kilnn_plan *plan;
    assert_ok(kilnn_conv_backward_weights_plan(&args, &plan));
    allow_for_method(&expected.weights, plan, p);
    run_every_way(plan, call_weights, &args, (kilnn_tensor[]){args.weights_grad, args.bias_grad},
                  1 + p->bias);
    assert_close(&args.weights_grad, &expected.weights);
    if (p->bias)
        assert_close(&args.bias_grad, &expected.bias);
}

// The same values, or the nearest ones.
static kilnn_tensor converted(const kilnn_tensor *tensor, kilnn_type type, layout order) {
    const kilnn_tensor result =
        new_tensor(type, shape_of(tensor), order == ANY_INPUT ? ANY_OUTPUT : order);
    cursor to = first_of(&result);
    for (cursor c = first_of(tensor); c.index < c.count; advance(&c), advance(&to))
        store(&to, nearest_in(type, load(&c)));
    return result;
}

void check_narrow_weights_gradient(const conv_problem *p, kilnn_conv_args forward) {
    const kilnn_type both = (kilnn_type[]){KILNN_S16, KILNN_BF16, KILNN_BF16, KILNN_F16,
                                           KILNN_NO_TYPE}[random_int(0, 4)];
    kilnn_tensor *images[] = {&forward.src, &forward.dst};
    for (int i = 0; i < COUNT_OF(images); i++) {
        *images[i] = converted(images[i], both ? both : random_float_type(), p->src);
        if (both == KILNN_S16)
            fill_integers(images[i], INT16_MIN, one_in(3) ? INT16_MIN : INT16_MAX);
        note_tensor("as", images[i]);
    }
    ref_conv_gradients expected = expect_conv_gradients(&forward);
    if (both == KILNN_S16) {
        wrap_to_s32(&expected.weights);
        wrap_to_s32(&expected.bias);
    }
    check_weights_gradient(p, &forward, expected);
}

void check_conv_gradients(const conv_problem *p) {
    kilnn_conv_args forward = make_conv_for_gradients(p);
    ref_conv_gradients expected = expect_conv_gradients(&forward);
    check_src(p, &forward, expected.src);
    if (one_in(2))
        check_weights_gradient(p, &forward, expected);
    else
        check_narrow_weights_gradient(p, forward);
}
