// Pooling against the reference, and against values worked out by hand.
#include "reference/pool.h"
#include "support/pool_problem.h"
#include "support/testing.h"

static bool has_infinite_result(const kilnn_pool_args *args) {
    ref_array src = values_of(&args->src), dst = ref_pool(args, &src);
    for (int64_t i = 0; i < dst.count; i++)
        if (isinf(dst.values[i]))
            return true;
    return false;
}

static void check_random(int64_t channels, int64_t width, layout src, layout dst) {
    kilnn_pool_args args = random_pool(channels, width, src);
    args.dst = new_pool_dst(&args, dst);
    if (one_in(4))
        *f32_at(&args.src, ref_coordinates(shape_of(&args.src), random_int(0, INT32_MAX))) = NAN;
    // Some steps leave their result for -inf open.
    if (one_in(2) && !has_infinite_result(&args))
        args.post = random_tail(&args.dst);
    check_pool(&args);
}

static void any_layout_problem(void) {
    int64_t channels = random_int(1, 40);
    check_random(channels, random_int(1, 24), ANY_INPUT, ANY_OUTPUT);
}

static void random_layouts(void) {
    for_each_seed(300, any_layout_problem);
}

static void every_channel_count(void) {
    for (int64_t channels = 1; channels <= 140; channels++) {
        check_random(channels, random_int(1, 12), CHANNELS_LAST, CHANNELS_LAST);
        end_problem();
    }
    assert_reached("taps_channels");
}

static void every_row_length(void) {
    for (int64_t width = 1; width <= 140; width++) {
        check_random(random_int(1, 3), width, DENSE, DENSE);
        end_problem();
    }
    assert_reached("taps_picks");
}

// Enough channels and width for overlapping windows to share columns, and wide ones to be chunked.
static void wide_problem(void) {
    const int64_t kernel = random_int(1, one_in(3) ? 40 : 9), padding = random_int(0, kernel);
    const kilnn_list shape =
        KILNN_LIST(1, random_int(30, 600), 3, 2 * kernel + random_int(0, one_in(4) ? 30 : 6));
    kilnn_pool_args args = {
        .kind = (kilnn_pool_kind)random_int(KILNN_POOL_MAX, KILNN_POOL_AVERAGE_PADDED),
        .src = random_f32(shape, CHANNELS_LAST, false),
        .kernel = KILNN_LIST(random_int(1, 3), kernel),
        .stride = KILNN_LIST(2, kernel < 10 && one_in(2) ? 1 : kernel),
        .padding = KILNN_LIST(random_int(0, 1), padding),
        .dilation = KILNN_LIST(1, one_in(4) ? 2 : 1)};
    args.dst = new_pool_dst(&args, CHANNELS_LAST);
    if (one_in(2))
        *f32_at(&args.src, ref_coordinates(shape, random_int(0, INT32_MAX))) = NAN;
    check_pool(&args);
}

static void many_channels_and_wide_windows(void) {
    for_each_seed(50, wide_problem);
}

static void large_and_global_windows(void) {
    const int64_t cases[][4] = {{40, 70, 3, 2}, {700, 7, 7, 7}, {3, 150, 150, 1}, {2, 400, 2, 2}};
    for (int i = 0; i < 4 * COUNT_OF(cases); i++) {
        const int64_t *c = cases[i / 4];
        layout order = i % 2 ? DENSE : CHANNELS_LAST;
        kilnn_pool_args args = {.kind = i / 2 % 2 ? KILNN_POOL_MAX : KILNN_POOL_AVERAGE,
                                .src = random_f32(KILNN_LIST(2, c[0], c[1], c[1]), order, false),
                                .kernel = KILNN_LIST(c[2], c[2]),
                                .stride = KILNN_LIST(c[3], c[3])};
        args.dst = new_pool_dst(&args, order);
        check_pool(&args);
        end_problem();
    }
}

static kilnn_tensor pool_line(kilnn_pool_args args, int64_t count, const float *values) {
    args.src = f32_of(KILNN_LIST(1, 1, count), values);
    args.dst = new_pool_dst(&args, DENSE);
    check_pool(&args);
    return args.dst;
}

static void rounding_up_starts_no_window_in_the_padding(void) {
    kilnn_pool_args args = {.kind = KILNN_POOL_MAX,
                            .kernel = KILNN_LIST(2),
                            .padding = KILNN_LIST(1),
                            .round_up = true};
    kilnn_tensor dst = pool_line(args, 5, (float[]){-1, -2, -3, -4, -5});
    assert_values(&dst, -1, -2, -4);
}

static void an_average_never_counts_what_lies_beyond_the_padding(void) {
    const float values[] = {3, 3, 6, 6, 12, 12};
    kilnn_pool_args args = {.kind = KILNN_POOL_AVERAGE_PADDED,
                            .kernel = KILNN_LIST(4),
                            .stride = KILNN_LIST(3),
                            .padding = KILNN_LIST(1),
                            .round_up = true};
    kilnn_tensor dst = pool_line(args, 6, values);
    assert_values(&dst, 3, 9, 6);
    args.kind = KILNN_POOL_AVERAGE;
    dst = pool_line(args, 6, values);
    assert_true(*f32_at(&dst, KILNN_LIST(0, 0, 2)) == 12);
}

static void a_window_of_padding_alone(void) {
    kilnn_pool_args args = {
        .kind = KILNN_POOL_MAX, .kernel = KILNN_LIST(2), .padding = KILNN_LIST(2)};
    kilnn_tensor dst = pool_line(args, 2, (float[]){1, 3});
    assert_values(&dst, -INFINITY, 3, -INFINITY);
    args.kind = KILNN_POOL_AVERAGE;
    dst = pool_line(args, 2, (float[]){1, 3});
    assert_values(&dst, 0, 2, 0);
}

static void special_values_at_every_place_in_a_window(void) {
    const float values[] = {NAN, INFINITY, -INFINITY};
    for (int i = 0; i < 2 * 9 * COUNT_OF(values); i++) {
        layout order = i % 2 ? DENSE : CHANNELS_LAST;
        kilnn_pool_args args = {.kind = KILNN_POOL_MAX,
                                .kernel = KILNN_LIST(3, 3),
                                .src = random_f32(KILNN_LIST(1, 19, 3, 60), order, false)};
        for (int64_t channel = 0; channel < 19; channel++)
            *f32_at(&args.src, KILNN_LIST(0, channel, i / 2 % 3, 3 * channel + i / 6 % 3)) =
                values[i / 18];
        args.dst = new_pool_dst(&args, order);
        check_pool(&args);
        args.kind = KILNN_POOL_AVERAGE;
        check_pool(&args);
        end_problem();
    }
}

static void empty_tensors_give_empty_results(void) {
    const kilnn_list shapes[] = {KILNN_LIST(0, 3, 224, 224), KILNN_LIST(2, 0, 8, 8),
                                 KILNN_LIST(2, 3, 0, 8)};
    for (int i = 0; i < COUNT_OF(shapes); i++) {
        kilnn_pool_args args = {.kind = KILNN_POOL_MAX,
                                .kernel = KILNN_LIST(2, 2),
                                .src = new_tensor(KILNN_F32, shapes[i], DENSE)};
        args.dst = new_pool_dst(&args, DENSE);
        check_pool(&args);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(random_layouts),
        TEST(every_channel_count),
        TEST(every_row_length),
        TEST(many_channels_and_wide_windows),
        TEST(large_and_global_windows),
        TEST(rounding_up_starts_no_window_in_the_padding),
        TEST(an_average_never_counts_what_lies_beyond_the_padding),
        TEST(a_window_of_padding_alone),
        TEST(special_values_at_every_place_in_a_window),
        TEST(empty_tensors_give_empty_results),
    };
    return RUN_KERNEL_TESTS(tests);
}
