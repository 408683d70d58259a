#include "support/codings.h"
#include "support/norm_problem.h"
#include "support/testing.h"

static kilnn_status call(const void *args) {
    return kilnn_norm_backward(args);
}

static kilnn_norm_kind random_kind(void) {
    return (kilnn_norm_kind)random_int(KILNN_NORM_BATCH, KILNN_NORM_RMS);
}

static kilnn_norm_backward_args arguments_of(norm_problem *p) {
    give_statistics(p);
    return (kilnn_norm_backward_args){
        .kind = p->args.kind,
        .inner_axes = p->args.inner_axes,
        .groups = p->args.groups,
        .epsilon = p->args.epsilon,
        .src = p->args.src,
        .dst_grad = random_coded(norm_type(p), shape_of(&p->args.src), p->input),
        .scale = p->args.scale,
        .uses_given_statistics = p->reference.constant_statistics,
        .mean = p->args.mean,
        .variance = p->args.variance,
        .inverse_deviation = p->args.inverse_deviation};
}

// Sometimes moves an input into an output's memory.
static void share_memory(kilnn_tensor *input, const kilnn_tensor *output) {
    if (output->type != input->type || !one_in(3))
        return;
    assert_ok(kilnn_reorder(&(kilnn_reorder_args){.src = *input, .dst = *output}));
    *input = *output;
}

static void check_random(kilnn_norm_kind kind, kilnn_list shape) {
    norm_problem p = random_norm(kind, shape, (norm_types)random_int(ALL_F32, ANY_FLOATS));
    p.reference.constant_statistics = one_in(4);
    kilnn_norm_backward_args args = arguments_of(&p);
    ref_array gated = values_of(&args.dst_grad);
    if (one_in(3)) {
        args.relu_dst = new_tensor(norm_type(&p), shape, p.input);
        fill_integers(&args.relu_dst, -3, 3);
        ref_array dst = values_of(&args.relu_dst);
        for (int64_t i = 0; i < gated.count; i++)
            gated.values[i] = dst.values[i] > 0 ? gated.values[i] : 0;
    }
    if (one_in(3))
        args.addend_grad = optional_output(&p, shape, p.output);
    args.src_grad = optional_output(&p, shape, p.output);
    args.scale_grad = optional_output(&p, p.reference.scale.shape, ANY_OUTPUT);
    args.shift_grad = optional_output(&p, p.reference.scale.shape, DENSE);
    if (!p.output_count)
        args.shift_grad = p.outputs[p.output_count++] =
            new_tensor(KILNN_F32, p.reference.scale.shape, GAPS);
    const bool swaps = one_in(2);
    share_memory(swaps ? &args.src : &args.dst_grad, &args.src_grad);
    share_memory(swaps ? &args.dst_grad : &args.src, &args.addend_grad);
    note_tensor("dst_grad", &args.dst_grad);
    note_tensor("src_grad", &args.src_grad);
    kilnn_plan *plan;
    assert_ok(kilnn_norm_backward_plan(&args, &plan));
    run_every_way(plan, call, &args, p.outputs, p.output_count);
    ref_norm_gradients expected = ref_norm_backward(&p.reference, &gated);
    assert_close_if_given(&args.src_grad, &expected.src);
    assert_close_if_given(&args.scale_grad, &expected.scale);
    assert_close_if_given(&args.shift_grad, &expected.shift);
    assert_close_if_given(&args.addend_grad, &gated);
}

static void small_problem(void) {
    const kilnn_list shape = random_norm_shape(false);
    check_random(random_kind(), shape);
}

static void large_problem(void) {
    const kilnn_list shape = random_norm_shape(true);
    check_random(random_kind(), shape);
}

static void rows_problem(void) {
    const kilnn_list shape = one_in(2) ? KILNN_LIST(random_int(1, 400), random_int(8, 40))
                                       : KILNN_LIST(random_int(1, 4), random_int(900, 2200));
    check_random(one_in(2) ? KILNN_NORM_LAYER : KILNN_NORM_RMS, shape);
}

static void random_problems(void) {
    for_each_seed(700, small_problem);
    for_each_seed(45, large_problem);
    for_each_seed(150, rows_problem);
}

static double loss(ref_norm norm, const ref_array *weights) {
    if (!norm.constant_statistics)
        ref_norm_statistics(&norm);
    ref_array dst = ref_norm_forward(&norm);
    double sum = 0;
    for (int64_t i = 0; i < dst.count; i++)
        sum += dst.values[i] * weights->values[i];
    return sum;
}

static void check_slope(const ref_norm *norm, const ref_array *weights, ref_array *input,
                        const ref_array *gradient) {
    const int64_t at = random_int(0, input->count - 1);
    const double value = input->values[at], step = 1e-5;
    input->values[at] = value + step;
    double above = loss(*norm, weights);
    input->values[at] = value - step;
    double below = loss(*norm, weights);
    input->values[at] = value;
    assert_true(fabs((above - below) / (2 * step) - gradient->values[at]) < 1e-5);
}

static void difference_problem(void) {
    const kilnn_list shape = random_list((int)random_int(2, 4), 2, 4);
    norm_problem p = random_norm(random_kind(), shape, ALL_F32);
    ref_norm *norm = &p.reference;
    norm->constant_statistics = one_in(4);
    norm->epsilon = 0.1;
    kilnn_tensor dst_grad = random_f32(norm->src.shape, DENSE, false);
    ref_array weights = values_of(&dst_grad);
    ref_norm_gradients grads = ref_norm_backward(norm, &weights);
    check_slope(norm, &weights, &norm->src, &grads.src);
    check_slope(norm, &weights, &norm->scale, &grads.scale);
    check_slope(norm, &weights, &norm->shift, &grads.shift);
}

static void reference_gradients_match_differences(void) {
    for_each_seed(100, difference_problem);
}

static void long_sums_stay_accurate(void) {
    const kilnn_list shape = KILNN_LIST(3000000, 8);
    const float tenth[8] = {0.1F, 0.1F, 0.1F, 0.1F, 0.1F, 0.1F, 0.1F, 0.1F}, one = 1;
    const kilnn_tensor rows = kilnn_strided(tenth, KILNN_F32, shape, KILNN_LIST(0, 1));
    for (int is_layer = 0; is_layer < 2; is_layer++) {
        const kilnn_tensor ones =
            kilnn_strided(&one, KILNN_F32, KILNN_LIST(shape.values[!is_layer]), KILNN_LIST(0));
        kilnn_norm_backward_args args = {.kind = is_layer ? KILNN_NORM_LAYER : KILNN_NORM_BATCH,
                                         .src = rows,
                                         .dst_grad = rows,
                                         .mean = ones,
                                         .variance = ones,
                                         .shift_grad = new_tensor(KILNN_F32, KILNN_LIST(8), DENSE)};
        assert_ok(kilnn_norm_backward(&args));
        assert_true(fabsf(*f32_at(&args.shift_grad, KILNN_LIST(7)) - 3e5F) < 0.6);
    }
}

static void a_bf16_sum_of_4096_ones_is_4096(void) {
    norm_problem p = random_norm(KILNN_NORM_BATCH, KILNN_LIST(4096, 1), ALL_BF16);
    kilnn_norm_backward_args args = arguments_of(&p);
    fill(&args.dst_grad, 1);
    args.shift_grad = new_tensor(KILNN_BF16, KILNN_LIST(1), DENSE);
    assert_ok(kilnn_norm_backward(&args));
    assert_values(&args.shift_grad, 4096);
}

static void bad_arguments_are_named(void) {
    norm_problem p = random_norm(KILNN_NORM_BATCH, KILNN_LIST(2, 6), ALL_F32);
    kilnn_norm_backward_args good = arguments_of(&p);
    good.src_grad = new_tensor(KILNN_F32, KILNN_LIST(2, 6), DENSE);
    snapshot before = take_snapshot(&good.src_grad);
    kilnn_norm_backward_args args = good;
    args.dst_grad = (kilnn_tensor){0};
    assert_invalid(kilnn_norm_backward(&args), "norm_backward", "dst_grad");
    args = good;
    args.variance = args.inverse_deviation = good.mean;
    assert_invalid(kilnn_norm_backward(&args), "both given");
    args = good;
    args.scale_grad = good.src;
    assert_invalid(kilnn_norm_backward(&args), "scale_grad", "(2,6)", "(6)");
    assert_matches(&before, "a refused call");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(random_problems), TEST(reference_gradients_match_differences),
        TEST(long_sums_stay_accurate), TEST(a_bf16_sum_of_4096_ones_is_4096),
        TEST(bad_arguments_are_named)};
    return RUN_KERNEL_TESTS(tests);
}
