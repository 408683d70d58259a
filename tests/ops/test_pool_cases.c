// Pooling and its gradient on cases worked out by hand, long sums, odd sizes and bad arguments.
#include "reference/pool.h"
#include "support/pool_problem.h"
#include "support/testing.h"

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
        check_pool_and_gradient(&args, order, order);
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
    add_pool_outputs(&args, DENSE);
    assert_ok(kilnn_pool(&args));
    assert_values(&args.indices, -1, 1, 5, 6);
}

static void indices_outside_the_channel_are_ignored(void) {
    for (int i = 0; i < 4; i++) {
        const layout order = i % 2 ? DENSE : CHANNELS_LAST;
        kilnn_pool_args args = {.kind = KILNN_POOL_MAX,
                                .src = random_f32(KILNN_LIST(1, 16, 4, 4), order, false),
                                .kernel = KILNN_LIST(2, 2)};
        add_pool_outputs(&args, order);
        fill(&args.indices, i / 2 ? 16 : -1);
        kilnn_pool_backward_args back = pool_backward_of(&args, order, order);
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
        check_pool_and_gradient(&args, order, order);
    }
}

static void bad_arguments(void) {
    kilnn_pool_args good = {.kind = KILNN_POOL_MAX,
                            .src = random_f32(KILNN_LIST(1, 2, 4, 4), DENSE, false),
                            .output_size = KILNN_LIST(2, 2)};
    add_pool_outputs(&good, DENSE);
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

    kilnn_pool_backward_args back = pool_backward_of(&good, DENSE, DENSE);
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

// The image is large enough for a window over all of it to be planned as a reduction.
static void one_window_is_not_always_the_whole_image(void) {
    const int64_t size = 5000;
    const kilnn_pool_args windows[] = {
        {.kernel = KILNN_LIST(size), .padding = KILNN_LIST(0, size - 1), .dilation = KILNN_LIST(2)},
        {.kernel = KILNN_LIST(size), .padding = KILNN_LIST(size / 2, 0)},
        {.kernel = KILNN_LIST(size - 100)}};
    for (int i = 0; i < COUNT_OF(windows); i++) {
        kilnn_pool_args args = windows[i];
        args.kind = KILNN_POOL_AVERAGE;
        args.src = random_f32(KILNN_LIST(1, 2, size), DENSE, false);
        args.dst = new_tensor(KILNN_F32, KILNN_LIST(1, 2, 1), DENSE);
        check_pool(&args);
    }
}

static void a_shared_scale_cancels_in_windows_of_any_size(void) {
    const kilnn_tensor scale = kilnn_dense(&(float){1e37F}, KILNN_F32, KILNN_EMPTY_LIST);
    for (int64_t size = 32768; size <= 32770; size += 2) {
        kilnn_pool_args args = {.kind = KILNN_POOL_MAX,
                                .src = new_tensor(KILNN_U8, KILNN_LIST(1, 1, size), DENSE),
                                .dst = new_tensor(KILNN_U8, KILNN_LIST(1, 1, 1), DENSE),
                                .kernel = KILNN_LIST(size)};
        fill(&args.src, 199);
        args.src.scale = args.dst.scale = &scale;
        assert_ok(kilnn_pool(&args));
        assert_int_equal(*(uint8_t *)args.dst.data, 199);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(integers_worked_out_by_hand),
        TEST(a_bf16_sum_of_4096_ones_is_4096),
        TEST(long_rows_and_wide_windows),
        TEST(short_averages_stay_accurate),
        TEST(long_averages_stay_accurate),
        TEST(the_first_maximum_or_the_last_nan_wins),
        TEST(indices_outside_the_channel_are_ignored),
        TEST(a_shared_scale_cancels_in_windows_of_any_size),
        TEST(empty_tensors),
        TEST(bad_arguments),
        TEST(one_window_is_not_always_the_whole_image),
    };
    return RUN_KERNEL_TESTS(tests);
}
