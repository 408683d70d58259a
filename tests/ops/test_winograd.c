// Winograd's method: its error bound, and its guard against values that would spoil a whole tile.
#include "reference/conv.h"
#include "support/conv_problem.h"
#include "support/testing.h"

static conv_problem dense_3x3(int64_t in, int64_t out, int64_t height, int64_t width) {
    return (conv_problem){.batch = 1,
                          .in = in,
                          .out = out,
                          .size = KILNN_LIST(height, width),
                          .kernel = KILNN_LIST(3, 3),
                          .padding = KILNN_LIST(1, 1),
                          .packed = true,
                          .src = CHANNELS_LAST,
                          .dst = CHANNELS_LAST};
}

static void random_problem(void) {
    conv_problem p = {.batch = one_in(4) ? 2 : 1,
                      .groups = one_in(5) ? 2 : 1,
                      .kernel = KILNN_LIST(3, 3),
                      .transposed = one_in(8)};
    p.in = p.groups * random_int(32, 50);
    p.out = p.groups * random_int(32, one_in(4) ? 80 : 40);
    p.size = random_list(2, 12, 19);
    if (one_in(4))
        p.dilation = random_list(2, 1, 3);
    if (one_in(6)) {
        p.kernel = KILNN_LIST(random_int(1, 3), 3, 3);
        p.size = KILNN_LIST(3, p.size.values[0], p.size.values[1]);
        p.stride = KILNN_LIST(random_int(1, 2), 1, 1);
        p.dilation = KILNN_EMPTY_LIST;
        p.transposed = false;
    }
    p.padding = random_list(2 * p.size.count, 0, p.size.count == 3 ? 1 : 3);
    randomize_conv_options(&p);
    check_conv(&p);
}

static void random_problems(void) {
    for_each_seed(40, random_problem);
    assert_reached("winograd");
}

static void error_is_bounded_from_32_to_1024_channels(void) {
    for (int64_t in = 32; in <= 1024; in *= 2)
        for (int rectified = 0; rectified < 2; rectified++) {
            conv_problem p = dense_3x3(in, 32, 16, 16);
            kilnn_conv_args args = make_conv(&p);
            if (rectified)
                fill_uniform(&args.src, 0, 1);
            check_conv_args(&args, packed_conv_weights(&args), false);
            end_problem();
        }
    assert_reached("winograd");
}

// Equal terms round the same way each time, and here all but a ninth of them cancel.
static void error_is_bounded_on_a_checkerboard(void) {
    conv_problem p = dense_3x3(1024, 32, 18, 18);
    kilnn_conv_args args = make_conv(&p);
    fill(&args.weights, 0.1);
    for (cursor c = first_of(&args.src); c.index < c.count; advance(&c))
        store(&c, (c.at[2] + c.at[3]) % 2 ? 1 : -1);
    ref_array expected = expect_conv(&args);
    set_errors(&expected, WINOGRAD_ERROR * largest_magnitude(&expected));
    kilnn_plan *plan;
    assert_ok(kilnn_conv_plan(&args, &plan));
    note_method(plan);
    assert_ok(kilnn_plan_run(plan, NULL));
    kilnn_plan_destroy(plan);
    assert_close(&args.dst, &expected);
    assert_reached("winograd");
}

// A large batch keeps its transformed filters, and one image makes them chunk by chunk.
static void each_tile_gives_an_image_the_same_bits_alone(void) {
    conv_problem cases[] = {dense_3x3(130, 32, 18, 18), dense_3x3(125, 35, 7, 8),
                            dense_3x3(130, 64, 2, 2)};
    const int64_t batches[] = {9, 17, 66};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        cases[i].batch = batches[i];
        kilnn_conv_args batch = make_conv(&cases[i]);
        kilnn_tensor packed = packed_conv_weights(&batch), expected;
        check_conv_args(&batch, packed, false);
        kilnn_conv_args alone = batch;
        alone.weights = packed;
        assert_ok(kilnn_slice(&batch.src, 0, 1, 2, 1, &alone.src));
        assert_ok(kilnn_slice(&batch.dst, 0, 1, 2, 1, &expected));
        alone.dst = new_tensor(KILNN_F32, shape_of(&expected), CHANNELS_LAST);
        assert_ok(kilnn_conv(&alone));
        assert_same_bits(&alone.dst, &expected);
        end_problem();
    }
    assert_reached_large_tile("winograd6");
    assert_reached("winograd4");
}

static void blocks_of_one_to_four_tiles(void) {
    for (int64_t tiles = 1; tiles <= 5; tiles++) {
        conv_problem hint = dense_3x3(250, 70, 16, 16), p = dense_3x3(250, 70, 4, 4 * tiles - 1);
        if (tiles == 5)
            p.size = KILNN_LIST(7, 5); // four again, but cut short along both axes
        p.bias = true;
        kilnn_conv_args large = make_conv(&hint), args = make_conv(&p);
        args.weights = large.weights;
        check_conv_args(&args, packed_conv_weights(&large), false);
        end_problem();
    }
    assert_reached("winograd4");
}

static void many_blocks_and_panels(void) {
    conv_problem cases[] = {dense_3x3(32, 33, 61, 58), dense_3x3(33, 200, 21, 22),
                            dense_3x3(130, 130, 7, 7)};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        cases[i].batch = i + 1;
        cases[i].bias = cases[i].tail = true;
        check_conv(&cases[i]);
        end_problem();
    }
    assert_reached("winograd");
}

static void the_caller_can_ask_for_direct(void) {
    conv_problem p = dense_3x3(64, 64, 16, 16);
    p.algorithm = KILNN_CONV_DIRECT;
    p.integers = true;
    check_conv(&p);
    p.packed = false;
    check_conv(&p);
    assert_reached("direct");
}

// Adds what `value` in place of a one changes, which is cheaper than a whole reference. Only the
// outputs whose window holds it get a wider bound.
static void add_impulse(ref_array *expected, const kilnn_conv_args *args, kilnn_list at,
                        double value) {
    kilnn_tensor filters;
    assert_ok(kilnn_slice(&args->weights, 1, at.values[1], at.values[1] + 1, 1, &filters));
    ref_array weights = values_of(&filters);
    ref_array impulse = ref_zeros(KILNN_LIST(1, 1, args->src.shape[2], args->src.shape[3]));
    impulse.values[at.values[2] * args->src.shape[3] + at.values[3]] = value - 1;
    ref_array response = ref_conv(args, &impulse, &weights, NULL);
    for (int64_t i = 0; i < expected->count; i++) {
        expected->values[i] += response.values[i];
        if (response.values[i] != 0)
            expected->errors[i] += WINOGRAD_ERROR * fabs(value);
    }
}

// Of a wide image, only the first tiles are tried.
static void check_every_position(conv_problem p, float value) {
    kilnn_conv_args args = make_conv(&p), packed = args;
    fill(&args.src, 1);
    ref_array clean = expect_conv(&args), expected = ref_zeros(clean.shape);
    packed.weights = packed_conv_weights(&args);
    kilnn_plan *plan;
    assert_ok(kilnn_conv_plan(&packed, &plan));
    note_method(plan);
    note(" with %g at", value);
    for (int64_t pixel = 0; pixel < ref_count(p.size); pixel++) {
        if (pixel % p.size.values[1] >= 16 || !sweep_includes_next())
            continue;
        kilnn_list at =
            KILNN_LIST(0, pixel % p.in, pixel / p.size.values[1], pixel % p.size.values[1]);
        note(" %d", (int)pixel);
        memcpy(expected.values, clean.values, (size_t)clean.count * sizeof(double));
        set_errors(&expected, WINOGRAD_ERROR * largest_magnitude(&clean));
        add_impulse(&expected, &args, at, value);
        *f32_at(&args.src, at) = value;
        assert_ok(kilnn_plan_run(plan, NULL));
        assert_close(&args.dst, &expected);
        *f32_at(&args.src, at) = 1;
    }
    kilnn_plan_destroy(plan);
    end_problem();
}

static void an_outlier_spoils_only_its_windows(void) {
    const float values[] = {NAN, INFINITY, 1e7F, -1e30F};
    for (int i = 0; i < COUNT_OF(values); i++)
        check_every_position(dense_3x3(35, 32, 13, 14), values[i]);
    conv_problem dilated = dense_3x3(32, 32, 16, 16);
    dilated.dilation = dilated.padding = KILNN_LIST(2, 2);
    dilated.src = dilated.dst = DENSE;
    check_every_position(dilated, 1e7F);
    check_every_position(dense_3x3(32, 32, 6, 402), 1e7F);
    conv_problem low = dense_3x3(128, 128, 4, 20);
    low.padding = KILNN_EMPTY_LIST;
    check_every_position(low, 1e7F);
    assert_reached_large_tile("winograd6");
    assert_reached("winograd4");
    assert_reached("winograd2");
}

// These are just large enough to take the other outputs of their tile past the bound.
static void a_mild_outlier_spoils_only_its_windows(void) {
    check_every_position(dense_3x3(32, 32, 13, 14), 3e3F);
    check_every_position(dense_3x3(32, 32, 13, 14), 1.5e4F);
    assert_reached("winograd");
}

// The tail must be applied once to a tile that is computed again.
static void guarded_problem(void) {
    conv_problem p = dense_3x3(33, 34, 14, 15);
    p.batch = 2;
    p.bias = true;
    p.src = p.dst = ANY_OUTPUT;
    kilnn_conv_args args = make_conv(&p);
    for (int i = 0; i < 3; i++)
        *f32_at(&args.src, ref_coordinates(shape_of(&args.src), random_int(0, INT32_MAX))) = NAN;
    fill_uniform(&args.dst, -1, 1);
    args.post = KILNN_POST(kilnn_post_accumulate(2), kilnn_post_leaky_relu(0.5F));
    check_conv_args(&args, one_in(2) ? args.weights : packed_conv_weights(&args), false);
}

static void guarded_tiles_get_bias_and_tail(void) {
    for_each_seed(6, guarded_problem);
    assert_reached("winograd");
}

static void an_infinite_weight_gives_infinity_in_its_channel(void) {
    for (int64_t tap = 0; tap < 9; tap++) {
        conv_problem p = dense_3x3(32, 32, 18, 18);
        p.padding = KILNN_EMPTY_LIST; // whether padding times infinity is NaN is left open
        kilnn_conv_args args = make_conv(&p);
        fill_uniform(&args.src, 0.5, 1);
        *f32_at(&args.weights, KILNN_LIST(3 * tap, tap, tap / 3, tap % 3)) = INFINITY;
        check_conv_args(&args, tap % 2 ? args.weights : packed_conv_weights(&args), false);
        end_problem();
    }
    assert_reached("winograd");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(random_problems),
        TEST(error_is_bounded_from_32_to_1024_channels),
        TEST(error_is_bounded_on_a_checkerboard),
        TEST(each_tile_gives_an_image_the_same_bits_alone),
        TEST(blocks_of_one_to_four_tiles),
        TEST(many_blocks_and_panels),
        TEST(the_caller_can_ask_for_direct),
        TEST(an_outlier_spoils_only_its_windows),
        TEST(a_mild_outlier_spoils_only_its_windows),
        TEST(guarded_tiles_get_bias_and_tail),
        TEST(an_infinite_weight_gives_infinity_in_its_channel),
    };
    return RUN_KERNEL_TESTS(tests);
}
