// Pooling with indices, adaptive and global pooling, and the gradients.
#include "reference/pool.h"
#include "support/codings.h"
#include "support/pool_problem.h"
#include "support/testing.h"

static kilnn_status call_backward(const void *args) {
    return kilnn_pool_backward(args);
}

static kilnn_pool_backward_args backward_of(const kilnn_pool_args *f, layout from, layout to) {
    return (kilnn_pool_backward_args){
        .kind = f->kind,
        .dst_grad = random_coded(gradient_type(&f->dst), shape_of(&f->dst), from),
        .indices = f->indices,
        .src_grad = new_tensor(gradient_type(&f->src), shape_of(&f->src), to),
        .kernel = f->kernel,
        .stride = f->stride,
        .padding = f->padding,
        .dilation = f->dilation,
        .round_up = f->round_up,
        .output_size = f->output_size,
        .global = f->global,
        .divisor = f->divisor};
}

static void add_outputs(kilnn_pool_args *args, layout order) {
    args->dst = args->src.type == KILNN_F32
                    ? new_pool_dst(args, order)
                    : random_dst_for(&args->src, ref_pool_shape(args, shape_of(&args->src)), order);
    if (args->kind == KILNN_POOL_MAX)
        args->indices = new_tensor(one_in(2) ? KILNN_S32 : KILNN_S64, shape_of(&args->dst), order);
}

static void check_both_ways(kilnn_pool_args *args, layout input, layout output) {
    add_outputs(args, output);
    check_pool(args);
    kilnn_pool_backward_args back = backward_of(args, input, output);
    note_tensor("dst_grad", &back.dst_grad);
    note_tensor("src_grad", &back.src_grad);
    ref_array src = values_of(&args->src), gradient = values_of(&back.dst_grad);
    ref_array expected = ref_pool_backward(args, &src, &gradient);
    kilnn_plan *plan;
    assert_ok(kilnn_pool_backward_plan(&back, &plan));
    run_every_way(plan, call_backward, &back, &back.src_grad, 1);
    assert_close(&back.src_grad, &expected);
}

static kilnn_pool_args any_pool(int64_t channels, int64_t width, layout order) {
    kilnn_pool_args args = random_pool(channels, width, order);
    if (one_in(2)) {
        args = (kilnn_pool_args){.kind = args.kind, .src = args.src, .global = one_in(3)};
        if (!args.global)
            args.output_size = random_list(args.src.rank - 2, 1, one_in(2) ? 2 : 7);
    }
    if (one_in(3))
        args.kind = KILNN_POOL_MAX;
    if (args.kind != KILNN_POOL_MAX && one_in(6))
        args.divisor = random_int(1, 9);
    return args;
}

// Whole numbers make ties.
static void spoil(const kilnn_tensor *src) {
    const double special[] = {NAN, -INFINITY, INFINITY, -NAN};
    fill_integers(src, -2, 1);
    if (one_in(5))
        fill(src, special[random_int(0, 1)]);
    for (int64_t i = random_int(-3, 9); i > 0; i--) {
        cursor c = first_of(src);
        const kilnn_list at = ref_coordinates(shape_of(src), random_int(0, INT32_MAX));
        for (int axis = 0; axis < at.count; axis++)
            c.element += at.values[axis] * src->strides[axis] * c.bytes;
        store(&c, special[i % 4]);
    }
}

static void random_problem(void) {
    const layout orders[] = {DENSE, CHANNELS_LAST, ANY_INPUT};
    const layout input = orders[random_int(0, 2)], output = input == ANY_INPUT ? ANY_OUTPUT : input;
    const bool is_narrow = one_in(2);
    const int64_t channels = is_narrow ? random_int(1, 9) : random_int(1, one_in(4) ? 270 : 36);
    kilnn_pool_args args = any_pool(channels, random_int(1, is_narrow ? 70 : 6), input);
    if (one_in(2))
        spoil(&args.src);
    check_both_ways(&args, input, output);
    args.indices = (kilnn_tensor){0};
    if (one_in(2) && !args.kernel.count) {
        fill_uniform(&args.src, -1, 1);
        args.post = random_tail(&args.dst);
    }
    check_pool(&args);
}

static void random_problems(void) {
    for_each_seed(500, random_problem);
    assert_reached("taps_channels");
    assert_reached("taps_picks");
    assert_reached("taps_runs");
    assert_reached("scatter");
}

static void typed_problem(void) {
    const layout orders[] = {DENSE, CHANNELS_LAST, CHANNELS_LAST, ANY_INPUT};
    const layout input = orders[random_int(0, 3)], output = input == ANY_INPUT ? ANY_OUTPUT : input;
    const bool is_narrow = one_in(3);
    const int64_t channels =
        is_narrow ? random_int(1, 9) : random_int(1, one_in(4) ? 80 : 20) * (one_in(4) ? 1 : 4);
    kilnn_pool_args args = any_pool(channels, random_int(1, is_narrow ? 70 : 9), input);
    args.src = random_narrow_image(shape_of(&args.src), input);
    if (is_float_type(args.src.type) && one_in(2))
        spoil(&args.src);
    check_both_ways(&args, input, output);
    args.indices = (kilnn_tensor){0};
    if (one_in(3) && !args.kernel.count) {
        fill_uniform(&args.src, -1, 1);
        args.post = random_tail(&args.dst);
    }
    check_pool(&args);
}

static void random_types(void) {
    for_each_seed(400, typed_problem);
    assert_reached("taps_narrow");
    assert_reached("taps_channels");
    assert_reached("taps_picks");
    assert_reached("scatter");
}

// The source is converted in many tiles.
static void large_typed_problem(void) {
    const layout order = one_in(2) ? DENSE : CHANNELS_LAST;
    const kilnn_list shapes[] = {KILNN_LIST(1, 3, 40000), KILNN_LIST(1, 2, 190, 210),
                                 KILNN_LIST(1, 35, 50, 60), KILNN_LIST(1, 2, 30, 40, 50)};
    const kilnn_list shape = shapes[random_int(0, COUNT_OF(shapes) - 1)];
    const int axes = shape.count - 2;
    kilnn_pool_args args = {.kind = (kilnn_pool_kind)random_int(1, KILNN_POOL_AVERAGE_PADDED),
                            .src = random_narrow_image(shape, order)};
    if (one_in(3)) {
        args.output_size = random_list(axes, 1, 3);
    } else {
        args.kernel = random_list(axes, 1, 3);
        args.stride = random_list(axes, 2, 4);
        args.padding = random_list(axes, 0, 2);
        args.dilation = random_list(axes, 1, 2);
    }
    check_both_ways(&args, order, order);
}

static void large_typed_images(void) {
    for_each_seed(16, large_typed_problem);
}

static void long_row_problem(void) {
    const kilnn_list shape = KILNN_LIST(random_int(1, 2), random_int(1, 3), random_int(540, 1200));
    kilnn_pool_args args = {.kind = (kilnn_pool_kind)random_int(1, KILNN_POOL_AVERAGE_PADDED),
                            .src = one_in(2) ? random_f32(shape, DENSE, false)
                                             : random_narrow_image(shape, DENSE),
                            .kernel = random_list(1, 2, 3),
                            .stride = KILNN_LIST(1),
                            .padding = random_list(1, 0, 1)};
    if (is_float_type(args.src.type) && one_in(2))
        spoil(&args.src);
    check_both_ways(&args, DENSE, DENSE);
    args.indices = (kilnn_tensor){0};
    check_pool(&args);
}

static void windows_slide_over_long_planar_rows(void) {
    for_each_seed(20, long_row_problem);
    assert_reached("taps_channels");
}

// In each layout, since they take different kernels.
static void check_line(kilnn_pool_args args, const kilnn_tensor *coding, const double *from,
                       int64_t count, const double *expected) {
    for (layout order = DENSE; order <= CHANNELS_LAST; order++) {
        args.src = new_tensor(coding->type, KILNN_LIST(1, 16, count), order);
        args.dst = new_tensor(coding->type, ref_pool_shape(&args, shape_of(&args.src)), order);
        args.src.scale = args.dst.scale = coding->scale;
        args.src.zero_point = args.dst.zero_point = coding->zero_point;
        for (cursor c = first_of(&args.src); c.index < c.count; advance(&c))
            store(&c, from[c.at[2]]);
        assert_ok(kilnn_pool(&args));
        for (cursor c = first_of(&args.dst); c.index < c.count; advance(&c))
            assert_true(load(&c) == expected[c.at[2]]);
    }
}

static void integers_worked_out_by_hand(void) {
    kilnn_pool_args args = {
        .kind = KILNN_POOL_AVERAGE_PADDED, .kernel = KILNN_LIST(2), .padding = KILNN_LIST(1)};
    const kilnn_tensor bytes = {.type = KILNN_U8,
                                .scale = one_value(KILNN_F32, 0.037),
                                .zero_point = one_value(KILNN_S32, 100)};
    // Padding is the zero point, and halves go to the even side.
    check_line(args, &bytes, (double[]){0, 1, 2, 2, 3, 255, 254, 201}, 8,
               (double[]){50, 2, 2, 254, 150});
    args.kind = KILNN_POOL_MAX;
    check_line(args, &bytes, (double[]){0, 1, 2, 255}, 4, (double[]){0, 2, 255});
    const kilnn_tensor reversed = {.type = KILNN_S8, .scale = one_value(KILNN_F32, -0.5)};
    check_line(args, &reversed, (double[]){127, -128, 5, 0}, 4, (double[]){127, -128, 0});
    check_line(args, &(kilnn_tensor){.type = KILNN_S32},
               (double[]){INT32_MIN + 1, INT32_MAX - 2, INT32_MAX - 1, 16777217}, 4,
               (double[]){INT32_MIN + 1, INT32_MAX - 1, 16777217});
}

static void a_bf16_sum_of_4096_ones_is_4096(void) {
    for (layout order = DENSE; order <= CHANNELS_LAST; order++) {
        kilnn_pool_args args = {.kind = KILNN_POOL_AVERAGE,
                                .src = new_tensor(KILNN_BF16, KILNN_LIST(1, 2, 64, 64), order),
                                .dst = new_tensor(KILNN_BF16, KILNN_LIST(1, 2, 1, 1), order),
                                .global = true,
                                .divisor = 1};
        fill(&args.src, 1);
        assert_ok(kilnn_pool(&args));
        assert_values(&args.dst, 4096, 4096);
    }
}

static void long_rows_and_wide_windows(void) {
    const kilnn_pool_args windows[] = {
        {.kernel = KILNN_LIST(3), .stride = KILNN_LIST(1), .padding = KILNN_LIST(1)},
        {.kernel = KILNN_LIST(140), .stride = KILNN_LIST(70), .dilation = KILNN_LIST(3)},
        {.kernel = KILNN_LIST(140), .stride = KILNN_LIST(1)},
        {.output_size = KILNN_LIST(3)}};
    for (int i = 0; i < 4 * COUNT_OF(windows); i++) {
        const layout order = i % 2 ? DENSE : CHANNELS_LAST;
        kilnn_pool_args args = windows[i / 4];
        args.kind = i / 2 % 2 ? KILNN_POOL_MAX : KILNN_POOL_AVERAGE;
        args.src = random_f32(KILNN_LIST(1, 3, i / 4 == 2 ? 400 : 2500), order, false);
        check_both_ways(&args, order, order);
        end_problem();
    }
}

static void long_averages_stay_accurate(void) {
    for (int i = 0; i < 4; i++) {
        const layout order = i % 2 ? DENSE : CHANNELS_LAST;
        kilnn_list shape = i / 2 ? KILNN_LIST(1, 3, 400, 500) : KILNN_LIST(1, 17, 150, 200);
        kilnn_pool_args args = {
            .kind = KILNN_POOL_AVERAGE, .src = new_tensor(KILNN_F32, shape, order), .global = true};
        fill(&args.src, 0.1);
        args.dst = new_pool_dst(&args, order);
        check_pool(&args);
        args.global = false;
        args.output_size = KILNN_LIST(1, 2);
        args.dst = new_pool_dst(&args, order);
        check_pool(&args);
        end_problem();
    }
}

// Equal terms all round the same way.
static void short_averages_stay_accurate(void) {
    for (int64_t width = 20; width <= 140; width += 6) {
        const kilnn_tensor values = random_f32(KILNN_LIST(1, 7, 2, 1), CHANNELS_LAST, false);
        kilnn_pool_args args = {
            .kind = KILNN_POOL_AVERAGE, .src = values, .output_size = KILNN_LIST(2, 1)};
        args.src.shape[3] = width;
        args.src.strides[3] = 0;
        args.dst = new_pool_dst(&args, DENSE);
        check_pool(&args);
        end_problem();
    }
}

static void the_first_maximum_or_the_last_nan_wins(void) {
    const float values[] = {1, 5, 5, NAN, 2, NAN, -INFINITY, -INFINITY, -INFINITY};
    kilnn_pool_args args = {.kind = KILNN_POOL_MAX,
                            .src = f32_of(KILNN_LIST(1, 1, 9), values),
                            .kernel = KILNN_LIST(3),
                            .padding = KILNN_LIST(3, 0)};
    add_outputs(&args, DENSE);
    assert_ok(kilnn_pool(&args));
    assert_values(&args.indices, -1, 1, 5, 6);
}

static void indices_outside_the_channel_are_ignored(void) {
    for (int i = 0; i < 4; i++) {
        const layout order = i % 2 ? DENSE : CHANNELS_LAST;
        kilnn_pool_args args = {.kind = KILNN_POOL_MAX,
                                .src = random_f32(KILNN_LIST(1, 16, 4, 4), order, false),
                                .kernel = KILNN_LIST(2, 2)};
        add_outputs(&args, order);
        fill(&args.indices, i / 2 ? 16 : -1);
        kilnn_pool_backward_args back = backward_of(&args, order, order);
        assert_ok(kilnn_pool_backward(&back));
        ref_array zeros = ref_zeros(shape_of(&args.src));
        assert_close(&back.src_grad, &zeros);
    }
}

static void empty_tensors(void) {
    const kilnn_list shapes[] = {KILNN_LIST(0, 3, 4), KILNN_LIST(2, 0, 4), KILNN_LIST(2, 16, 4)};
    for (int i = 0; i < 4 * COUNT_OF(shapes); i++) {
        const layout order = i % 2 ? DENSE : CHANNELS_LAST;
        kilnn_pool_args args = {.kind = i / 2 % 2 ? KILNN_POOL_MAX : KILNN_POOL_AVERAGE,
                                .src = random_f32(shapes[i / 4], order, false),
                                .output_size = KILNN_LIST(i / 4 == 2 ? 0 : 2)};
        check_both_ways(&args, order, order);
    }
}

static void finite_difference_problem(void) {
    kilnn_pool_args args = any_pool(2, random_int(1, 6), DENSE);
    ref_array src = values_of(&args.src), before = ref_pool(&args, &src);
    kilnn_tensor dst_grad = random_f32(before.shape, DENSE, false);
    ref_array gradient = values_of(&dst_grad), exact = ref_pool_backward(&args, &src, &gradient);
    // Smaller than the gap between two of the inputs, so that no maximum moves.
    const double step = 1e-8;
    int64_t at = random_int(0, src.count - 1);
    src.values[at] += step;
    ref_array after = ref_pool(&args, &src);
    double slope = 0;
    for (int64_t i = 0; i < after.count; i++)
        if (isfinite(before.values[i]))
            slope += (after.values[i] - before.values[i]) / step * gradient.values[i];
    assert_true(fabs(slope - exact.values[at]) < 1e-5);
}

static void the_reference_agrees_with_finite_differences(void) {
    for_each_seed(100, finite_difference_problem);
}

static void bad_arguments(void) {
    kilnn_pool_args good = {.kind = KILNN_POOL_MAX,
                            .src = random_f32(KILNN_LIST(1, 2, 4, 4), DENSE, false),
                            .output_size = KILNN_LIST(2, 2)};
    add_outputs(&good, DENSE);
    snapshot untouched = take_snapshot(&good.dst);
    assert_refuses(kilnn_pool, good, a.global = true, "global", "output_size");
    assert_refuses(kilnn_pool, good, a.stride = KILNN_LIST(1, 1), "stride", "output_size");
    assert_refuses(kilnn_pool, good, a.output_size = KILNN_LIST(2), "output_size", "1 value",
                   "2 spatial");
    assert_refuses(kilnn_pool, good, a.output_size = KILNN_LIST(2, -1), "output_size", "(2,-1)");
    assert_refuses(kilnn_pool, good, a.divisor = 2, "divisor");
    assert_refuses(kilnn_pool, good, a.kind = KILNN_POOL_AVERAGE, "indices", "max");
    assert_refuses(kilnn_pool, good, a.indices.shape[3] = 1, "indices", "(1,2,2,2)");
    assert_refuses(kilnn_pool, good, a.src.shape[2] = 0, "src", "empty");
    assert_matches(&untouched, "a refused call");

    kilnn_pool_backward_args back = backward_of(&good, DENSE, DENSE);
    assert_refuses(kilnn_pool_backward, back, a.indices = (kilnn_tensor){0}, "pool_backward",
                   "indices");
    assert_refuses(kilnn_pool_backward, back, a.dst_grad.shape[2] = 1, "dst_grad", "(1,2,2,2)");
    assert_refuses(kilnn_pool_backward, back, a.src_grad.rank = 2, "src_grad", "rank");
    assert_refuses(kilnn_pool_backward, back, a.dst_grad.data = a.src_grad.data, "overlaps");

    assert_unsupported(kilnn_pool_backward(&(kilnn_pool_backward_args){.kind = KILNN_POOL_AVERAGE,
                                                                       .src_grad.type = KILNN_S8}),
                       "src_grad", "s8", "bf16");
    back.indices.type = KILNN_F32;
    assert_unsupported(kilnn_pool_backward(&back), "indices", "f32");
    good.src = kilnn_strided(good.src.data, KILNN_F32, KILNN_LIST(1, 2, 65536, 65536),
                             KILNN_LIST(0, 0, 0, 0));
    assert_unsupported(kilnn_pool(&good), "indices", "2147483647");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(random_problems),
        TEST(random_types),
        TEST(large_typed_images),
        TEST(windows_slide_over_long_planar_rows),
        TEST(integers_worked_out_by_hand),
        TEST(a_bf16_sum_of_4096_ones_is_4096),
        TEST(long_rows_and_wide_windows),
        TEST(short_averages_stay_accurate),
        TEST(long_averages_stay_accurate),
        TEST(the_first_maximum_or_the_last_nan_wins),
        TEST(indices_outside_the_channel_are_ignored),
        TEST(empty_tensors),
        TEST(the_reference_agrees_with_finite_differences),
        TEST(bad_arguments),
    };
    return RUN_KERNEL_TESTS(tests);
}
