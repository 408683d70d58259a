#include "reference/softmax.h"
#include "support/testing.h"

static kilnn_status call(const void *args) {
    return kilnn_softmax(args);
}

DEFINE_RUN(softmax_backward)

static void check(const kilnn_softmax_args *args) {
    note("\n  softmax axis=%d log=%d zeros=%d", (int)args->axis.values[0], args->log,
         args->masked_gives_zeros);
    note_tensor("src", &args->src);
    note_tensor("dst", &args->dst);
    ref_array src = values_of(&args->src), expected = ref_softmax(args, &src);
    expect_tail(&expected, &args->post, &args->dst);
    kilnn_list shape;
    assert_ok(kilnn_softmax_shape(args, &shape));
    assert_list_equal(shape, expected.shape);
    kilnn_plan *plan;
    assert_ok(kilnn_softmax_plan(args, &plan));
    run_every_way(plan, call, args, &args->dst, 1);
    assert_close(&args->dst, &expected);
}

static kilnn_list random_shape(kilnn_list *axis) {
    if (one_in(6)) {
        *axis = KILNN_LIST(-1);
        return KILNN_LIST(random_int(1, 12), random_int(90, 700));
    }
    const bool is_long = one_in(14);
    const int rank = (int)random_int(1, is_long ? 3 : 5);
    kilnn_list shape = random_list(rank, 1, is_long ? 6 : rank <= 2 ? 150 : rank == 3 ? 24 : 7);
    *axis = KILNN_LIST(random_int(-rank, rank - 1));
    if (is_long) {
        int64_t *size =
            &shape.values[one_in(4) ? random_int(0, rank - 1) : (axis->values[0] + rank) % rank];
        *size = 1;
        *size = random_int(1000, 150000 / ref_count(shape));
    }
    return shape;
}

// Masks all, some or the start of src, or adds a few values that spoil their lines.
static void add_special_values(const kilnn_tensor *src) {
    const int64_t style = random_int(0, 3);
    for (cursor c = first_of(src); c.index < c.count; advance(&c)) {
        if (style == 0 || (style == 1 && one_in(2)) || (style == 2 && c.index < c.count * 2 / 3))
            store(&c, -INFINITY);
        if (style == 3 && one_in((int)(c.count / 2 + 1)))
            store(&c, one_in(2) ? NAN : INFINITY);
    }
}

static void forward_problem(void) {
    kilnn_softmax_args args = {.log = one_in(2), .masked_gives_zeros = one_in(2)};
    const kilnn_list shape = random_shape(&args.axis);
    const bool is_in_place = one_in(4), is_dense = one_in(2);
    const bool is_one_type = !one_in(3);
    args.dst = new_coded(one_in(3) ? KILNN_F32 : random_float_or_byte_type(), shape,
                         is_dense ? DENSE : ANY_OUTPUT, args.log ? 8 : 0.5);
    args.src = is_in_place ? args.dst
                           : new_coded(is_one_type ? args.dst.type : random_float_or_byte_type(),
                                       shape, is_dense ? DENSE : ANY_INPUT, 4);
    if (one_in(4))
        args.post = random_tail(&args.dst);
    const double centre = one_in(4) && !args.post.count ? random_real(-1e4, 1e4) : 0;
    const double spread = one_in(4) && !args.post.count ? 80 : 4;
    fill_uniform(&args.src, centre - spread, centre + spread);
    if (!args.post.count && !args.src.scale && one_in(3))
        add_special_values(&args.src);
    check(&args);
}

static void backward_problem(void) {
    kilnn_softmax_backward_args args = {.log = one_in(2)};
    const kilnn_list shape = random_shape(&args.axis);
    const bool is_dense = one_in(2);
    const bool is_one_type = !one_in(3);
    args.src_grad = new_tensor(random_float_type(), shape, is_dense ? DENSE : ANY_OUTPUT);
    args.dst = new_tensor(is_one_type ? args.src_grad.type : random_float_type(), shape,
                          is_dense ? DENSE : ANY_INPUT);
    args.dst_grad = new_tensor(is_one_type ? args.src_grad.type : random_float_type(), shape,
                               is_dense ? DENSE : ANY_INPUT);
    if (one_in(3))
        *(one_in(2) ? &args.dst : &args.dst_grad) = args.src_grad;
    fill_uniform(&args.dst, args.log ? -8 : 0, args.log ? 0 : 1);
    fill_uniform(&args.dst_grad, -1, 1);
    note("\n  softmax_backward axis=%d log=%d", (int)args.axis.values[0], args.log);
    note_tensor("dst", &args.dst);
    note_tensor("dst_grad", &args.dst_grad);
    note_tensor("src_grad", &args.src_grad);
    ref_array dst = values_of(&args.dst), dst_grad = values_of(&args.dst_grad);
    ref_array expected = ref_softmax_backward(&args, &dst, &dst_grad);
    run_softmax_backward(&args, &args.src_grad, 1);
    assert_close(&args.src_grad, &expected);
}

static void assert_every_method_reached(void) {
    assert_reached("rows");
    assert_reached("columns");
    assert_reached("chunked-rows");
    assert_reached("chunked-columns");
}

static void forward_matches_the_reference(void) {
    for_each_seed(800, forward_problem);
    assert_every_method_reached();
}

static void backward_matches_the_reference(void) {
    for_each_seed(500, backward_problem);
    assert_every_method_reached();
}

static double loss(const kilnn_softmax_args *args, const ref_array *src, const ref_array *weights) {
    ref_array dst = ref_softmax(args, src);
    double sum = 0;
    for (int64_t i = 0; i < dst.count; i++)
        sum += dst.values[i] * weights->values[i];
    return sum;
}

static void gradient_problem(void) {
    const kilnn_list shape = random_list(3, 1, 4);
    const kilnn_softmax_args args = {.axis = KILNN_LIST(random_int(0, 2)), .log = one_in(2)};
    const kilnn_tensor x = random_f32(shape, DENSE, false), dy = random_f32(shape, DENSE, false);
    ref_array src = values_of(&x), dst_grad = values_of(&dy), dst = ref_softmax(&args, &src);
    ref_array src_grad = ref_softmax_backward(
        &(kilnn_softmax_backward_args){.axis = args.axis, .log = args.log}, &dst, &dst_grad);
    const double step = 1e-5;
    for (int64_t i = 0; i < src.count; i++) {
        src.values[i] += step;
        double above = loss(&args, &src, &dst_grad);
        src.values[i] -= 2 * step;
        double below = loss(&args, &src, &dst_grad);
        src.values[i] += step;
        assert_true(fabs((above - below) / (2 * step) - src_grad.values[i]) < 1e-7);
    }
}

static void the_reference_gradient_matches_finite_differences(void) {
    for_each_seed(20, gradient_problem);
}

static kilnn_softmax_args in_place(kilnn_list shape, double value) {
    kilnn_tensor tensor = new_tensor(KILNN_F32, shape, DENSE);
    fill(&tensor, value);
    return (kilnn_softmax_args){.src = tensor, .dst = tensor};
}

static void very_negative_rows_are_uniform(void) {
    kilnn_softmax_args args = in_place(KILNN_LIST(4), -1e30);
    assert_ok(kilnn_softmax(&args));
    assert_values(&args.dst, 0.25, 0.25, 0.25, 0.25);
    args = in_place(KILNN_LIST(2), -0x1.fffffep127);
    assert_ok(kilnn_softmax(&args));
    assert_values(&args.dst, 0.5, 0.5);
}

static void masked_rows_give_nan_or_zeros(void) {
    kilnn_softmax_args args = in_place(KILNN_LIST(2, 2), -INFINITY);
    *f32_at(&args.src, KILNN_LIST(0, 1)) = 5;
    args.dst = new_tensor(KILNN_F32, KILNN_LIST(2, 2), DENSE);
    assert_ok(kilnn_softmax(&args));
    assert_values(&args.dst, 0, 1, NAN, NAN);
    args.masked_gives_zeros = true;
    assert_ok(kilnn_softmax(&args));
    assert_values(&args.dst, 0, 1, 0, 0);
}

static void denormal_results_survive(void) {
    kilnn_softmax_args args = in_place(KILNN_LIST(2), 0);
    float *tiny = f32_at(&args.src, KILNN_LIST(1));
    *tiny = -95;
    assert_ok(kilnn_softmax(&args));
    assert_true(fabs(*tiny / exp(-95) - 1) < 1e-3);
}

static void very_long_lines_stay_accurate(void) {
    kilnn_softmax_args args = in_place(KILNN_LIST(1, 1000000), 0);
    fill_uniform(&args.src, -1, 1);
    check(&args);
    // With so many lines, each is taken whole.
    args = in_place(KILNN_LIST(8, 20011), 0);
    fill_uniform(&args.src, -1, 1);
    check(&args);
}

static void empty_tensors_succeed(void) {
    for (int32_t axis = 0; axis < 3; axis++) {
        kilnn_softmax_args args = in_place(KILNN_LIST(2, 1, 0), 0);
        args.axis = KILNN_LIST(axis);
        check(&args);
        assert_ok(kilnn_softmax_backward(
            &(kilnn_softmax_backward_args){args.dst, args.dst, args.dst, args.axis, false}));
    }
}

static void bad_arguments_are_named(void) {
    kilnn_softmax_args good = in_place(KILNN_LIST(3, 4), 1), args;
    good.dst = new_tensor(KILNN_F32, KILNN_LIST(3, 4), DENSE);
#define WITH(field, value) (args = good, args.field = (value), kilnn_softmax(&args))
    assert_invalid(kilnn_softmax(NULL), "args");
    assert_invalid(WITH(axis, KILNN_LIST(2)), "softmax", "axis", "2");
    assert_invalid(WITH(axis, KILNN_LIST(0, 1)), "softmax", "axis", "2 values");
    assert_invalid(WITH(dst.shape[1], 3), "dst", "(3,3)", "(3,4)");
    assert_invalid(WITH(post.count, -1), "post");
    assert_invalid(WITH(src.data, (float *)good.dst.data + 1), "overlap");
    assert_unsupported(WITH(src.type, KILNN_S32), "src", "s32");
    kilnn_softmax_backward_args backward = {.dst = good.src, .src_grad = good.dst};
    assert_invalid(kilnn_softmax_backward(&backward), "softmax_backward", "dst_grad");
    assert_true(is_poison(good.dst.data, 12 * sizeof(float)));
}

static void a_logarithm_near_zero_keeps_its_digits(void) {
    const kilnn_softmax_args args = {.src = f32_of(KILNN_LIST(3), (float[]){-18, 0, -18}),
                                     .dst = new_tensor(KILNN_F32, KILNN_LIST(3), DENSE),
                                     .log = true};
    assert_ok(kilnn_softmax(&args));
    assert_true(fabs(*f32_at(&args.dst, KILNN_LIST(1)) / log1p(2 * exp(-18)) + 1) < 1e-5);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(forward_matches_the_reference),
        TEST(backward_matches_the_reference),
        TEST(the_reference_gradient_matches_finite_differences),
        TEST(very_negative_rows_are_uniform),
        TEST(masked_rows_give_nan_or_zeros),
        TEST(denormal_results_survive),
        TEST(very_long_lines_stay_accurate),
        TEST(empty_tensors_succeed),
        TEST(a_logarithm_near_zero_keeps_its_digits),
        TEST(bad_arguments_are_named),
    };
    return RUN_KERNEL_TESTS(tests);
}
