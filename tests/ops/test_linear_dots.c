// The inner product and its gradients against the reference.
#include "reference/linear.h"
#include "support/factors.h"
#include "support/testing.h"

DEFINE_RUN(linear)
DEFINE_RUN(linear_backward)

static kilnn_list random_sizes(int count, int64_t most) {
    return random_list(count, one_in(12) ? 0 : 1, count == 1 ? most : count == 2 ? 9 : 5);
}

// Only one factor has zero strides: equal terms all round the same way, past REF_SUM_ERROR.
static layout layout_of(int64_t factor, int64_t repeating) {
    return factor == repeating ? ANY_INPUT : ANY_OUTPUT;
}

static kilnn_linear_args random_problem(int64_t repeating) {
    kilnn_list batch = random_sizes((int)random_int(0, 2), 60);
    kilnn_list in = random_sizes((int)random_int(1, 3), 200);
    kilnn_list out = random_sizes(1, one_in(3) ? 4 : 150);
    kilnn_linear_args args = {
        .src = random_f32(ref_join(batch, in), layout_of(0, repeating), false),
        .weights = random_f32(ref_join(out, in), layout_of(1, repeating), false),
        .dst = new_tensor(KILNN_F32, ref_join(batch, out), ANY_OUTPUT)};
    note_tensor("src", &args.src);
    note_tensor("weights", &args.weights);
    note_tensor("dst", &args.dst);
    return args;
}

static kilnn_tensor maybe_packed(const kilnn_linear_args *args) {
    kilnn_tensor packed;
    assert_ok(kilnn_linear_packed_layout(args, &packed));
    return one_in(3) ? pack_weights(&args->weights, packed) : args->weights;
}

static factors factors_like(const kilnn_linear_args *args, factor_family family, bool are_scaled) {
    const factor_shapes shapes = {.src = shape_of(&args->src),
                                  .weights = shape_of(&args->weights),
                                  .src_order = ANY_OUTPUT,
                                  .weights_order = ANY_INPUT,
                                  .src_rows = (1U << (args->dst.rank - 1)) - 1,
                                  .weights_columns = 1,
                                  .weights_groups = args->weights.rank == 2 ? 2 : 0};
    const factors f = random_factors(family, &shapes, are_scaled);
    note_tensor("typed src", &f.src);
    note_tensor("typed weights", &f.weights);
    return f;
}

static void forward_problem(void) {
    kilnn_linear_args args = random_problem(random_int(0, 1));
    ref_array weights = values_of(&args.weights);
    const bool is_f32 = one_in(3);
    if (!is_f32) {
        const factors f =
            factors_like(&args, (factor_family)random_int(FLOAT_FACTORS, QUANTISED_WEIGHTS), true);
        args.src = f.src;
        args.weights = f.weights;
        args.dst = new_result(shape_of(&args.dst), ANY_OUTPUT, 8);
        weights = values_of(&f.readable);
    }
    ref_array src = values_of(&args.src), bias = {0};
    if (one_in(2)) {
        const kilnn_list outputs = KILNN_LIST(args.weights.shape[0]);
        args.bias = is_f32 ? random_f32(outputs, ANY_INPUT, false) : random_bias(outputs);
        bias = values_of(&args.bias);
    }
    if (one_in(2))
        args.post = random_tail(&args.dst);
    ref_array expected = ref_linear(&src, &weights, args.bias.rank ? &bias : NULL);
    expect_tail(&expected, &args.post, &args.dst);
    args.weights = maybe_packed(&args);

    kilnn_list shape;
    assert_ok(kilnn_linear_shape(&args, &shape));
    assert_list_equal(shape, expected.shape);
    run_linear(&args, &args.dst, 1);
    assert_close(&args.dst, &expected);
}

static void random_forward_problems(void) {
    for_each_seed(700, forward_problem);
}

static void backward_problem(void) {
    const int64_t repeating = random_int(0, 2);
    kilnn_linear_args forward = random_problem(repeating);
    kilnn_linear_backward_args args = {
        .dst_grad = random_f32(shape_of(&forward.dst), layout_of(2, repeating), false)};
    const bool is_f32 = one_in(3), is_s16 = !is_f32 && one_in(3);
    if (!is_f32) {
        const factors f = factors_like(&forward, is_s16 ? S16_FACTORS : FLOAT_FACTORS, false);
        forward.src = f.src;
        forward.weights = f.weights;
        args.dst_grad = new_tensor(is_s16 || one_in(2) ? f.src.type : random_float_type(),
                                   shape_of(&forward.dst), ANY_OUTPUT);
        fill_uniform(&args.dst_grad, is_s16 ? INT16_MIN : -1, is_s16 ? INT16_MAX : 1);
    }
    ref_array src = values_of(&forward.src), weights = values_of(&forward.weights);
    ref_array dst_grad = values_of(&args.dst_grad);
    ref_linear_grads grads = ref_linear_backward(&src, &weights, &dst_grad);

    const int64_t wanted = random_int(1, 7);
    ref_array *all[] = {&grads.src, &grads.weights, &grads.bias}, *expected[3];
    kilnn_tensor *fields[] = {&args.src_grad, &args.weights_grad, &args.bias_grad}, outputs[3];
    int count = 0;
    for (int i = 0; i < 3; i++)
        if (wanted >> i & 1) {
            const kilnn_type type = is_f32 ? KILNN_F32 : is_s16 ? KILNN_S32 : random_float_type();
            if (is_s16)
                wrap_to_s32(all[i]);
            outputs[count] = *fields[i] = new_tensor(type, all[i]->shape, ANY_OUTPUT);
            expected[count++] = all[i];
        }
    if (wanted & 1)
        args.weights = maybe_packed(&forward);
    if (wanted & 2)
        args.src = forward.src;
    run_linear_backward(&args, outputs, count);
    for (int i = 0; i < count; i++)
        assert_close(&outputs[i], expected[i]);
}

static void random_backward_problems(void) {
    for_each_seed(600, backward_problem);
}

static ref_array random_values(kilnn_list shape) {
    kilnn_tensor tensor = random_f32(shape, DENSE, false);
    return values_of(&tensor);
}

static void the_reference_matches_finite_differences(void) {
    ref_array inputs[] = {random_values(KILNN_LIST(2, 3, 2, 4)), random_values(KILNN_LIST(5, 2, 4)),
                          random_values(KILNN_LIST(5))};
    ref_array dst_grad = random_values(KILNN_LIST(2, 3, 5));
    ref_array before = ref_linear(&inputs[0], &inputs[1], &inputs[2]);
    ref_linear_grads grads = ref_linear_backward(&inputs[0], &inputs[1], &dst_grad);
    const ref_array *expected[] = {&grads.src, &grads.weights, &grads.bias};
    for (int i = 0; i < 3; i++)
        for (int64_t at = 0; at < inputs[i].count; at++) {
            inputs[i].values[at] += 1;
            ref_array after = ref_linear(&inputs[0], &inputs[1], &inputs[2]);
            inputs[i].values[at] -= 1;
            double slope = 0;
            for (int64_t j = 0; j < after.count; j++)
                slope += (after.values[j] - before.values[j]) * dst_grad.values[j];
            assert_true(fabs(slope - expected[i]->values[at]) < 1e-9);
        }
}

static void long_bf16_sums_are_rounded_once(void) {
    const kilnn_linear_backward_args args = {
        .src = new_tensor(KILNN_BF16, KILNN_LIST(4096, 2), DENSE),
        .dst_grad = new_tensor(KILNN_BF16, KILNN_LIST(4096, 1), DENSE),
        .weights_grad = new_tensor(KILNN_BF16, KILNN_LIST(1, 2), DENSE),
        .bias_grad = new_tensor(KILNN_BF16, KILNN_LIST(1), DENSE)};
    fill(&args.src, 1);
    // After the first half, a rounded sum would no longer feel a part of the second.
    for (cursor c = first_of(&args.dst_grad); c.index < c.count; advance(&c))
        store(&c, c.index < 2048 ? 1 : 1.0 / 128);
    assert_ok(kilnn_linear_backward(&args));
    assert_values(&args.weights_grad, 2064, 2064);
    assert_values(&args.bias_grad, 2064);
}

static void bad_arguments_are_named(void) {
    const kilnn_linear_args good = {.src = random_f32(KILNN_LIST(2, 3, 4), DENSE, false),
                                    .weights = random_f32(KILNN_LIST(5, 3, 4), DENSE, false),
                                    .dst = new_tensor(KILNN_F32, KILNN_LIST(2, 5), DENSE)};
    snapshot before = take_snapshot(&good.dst);
    kilnn_linear_args args = good;
    args.src.shape[2] = 2;
    assert_invalid(kilnn_linear(&args), "linear", "src", "(2,3,2)", "(3,4)");
    args = good;
    args.bias = random_f32(KILNN_LIST(4), DENSE, false);
    assert_invalid(kilnn_linear(&args), "bias", "(4)", "(5)");
    args = good;
    args.dst.strides[0] = 0;
    assert_invalid(kilnn_linear(&args), "linear", "dst", "overlap");
    args = good;
    assert_ok(
        kilnn_matmul_packed_layout(&(kilnn_matmul_args){.weights = good.weights}, &args.weights));
    assert_invalid(kilnn_linear(&args), "weights", "packed");
    kilnn_linear_backward_args backward = {.dst_grad = good.dst, .src_grad = good.src};
    assert_invalid(kilnn_linear_backward(&backward), "linear_backward", "weights");
    backward.weights = good.weights;
    backward.src = random_f32(KILNN_LIST(2, 3, 2), DENSE, false);
    assert_invalid(kilnn_linear_backward(&backward), "src has shape (2,3,2)", "(3,4)");
    backward.dst_grad.type = KILNN_S16;
    assert_unsupported(kilnn_linear_backward(&backward), "src has type f32", "s16");
    args = good;
    args.src.type = KILNN_U8;
    assert_unsupported(kilnn_linear(&args), "linear", "src is u8 and weights are f32", "pairs");
    args.weights.type = KILNN_S8;
    args.src.zero_point = one_value(KILNN_S32, 256);
    assert_invalid(kilnn_linear(&args), "linear", "src.zero_point holds 256");
    assert_matches(&before, "a refused call");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(random_forward_problems),
        TEST(random_backward_problems),
        TEST(the_reference_matches_finite_differences),
        TEST(long_bf16_sums_are_rounded_once),
        TEST(bad_arguments_are_named),
    };
    return RUN_KERNEL_TESTS(tests);
}
