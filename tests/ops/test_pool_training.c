// Pooling with indices, adaptive and global pooling, and the gradients.
#include "reference/pool.h"
#include "support/pool_problem.h"
#include "support/testing.h"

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
    check_pool_and_gradient(&args, input, output);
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
    const int64_t channels = is_narrow ? random_int(1, 9) : random_narrow_channels();
    kilnn_pool_args args = any_pool(channels, random_int(1, is_narrow ? 70 : 9), input);
    args.src = random_narrow_image(shape_of(&args.src), input);
    if (is_float_type(args.src.type) && one_in(2))
        spoil(&args.src);
    check_pool_and_gradient(&args, input, output);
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
    check_pool_and_gradient(&args, order, order);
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
    check_pool_and_gradient(&args, DENSE, DENSE);
    args.indices = (kilnn_tensor){0};
    check_pool(&args);
}

static void windows_slide_over_long_planar_rows(void) {
    for_each_seed(20, long_row_problem);
    assert_reached("taps_channels");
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

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(random_problems),
        TEST(random_types),
        TEST(large_typed_images),
        TEST(windows_slide_over_long_planar_rows),
        TEST(the_reference_agrees_with_finite_differences),
    };
    return RUN_KERNEL_TESTS(tests);
}
