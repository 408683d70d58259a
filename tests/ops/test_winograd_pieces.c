// Winograd's method on kernels other than 3x3: along one axis, long, strided and transposed.
#include "reference/conv.h"
#include "support/conv_problem.h"
#include "support/testing.h"

// The outputs are few, so that the reference is quick.
static conv_problem random_window(void) {
    const int rank = one_in(3) ? 1 : one_in(6) ? 3 : 2;
    conv_problem p = {
        .batch = one_in(4) ? 2 : 1, .groups = one_in(6) ? 2 : 1, .transposed = one_in(3)};
    p.in = p.groups * random_int(24, rank == 1 ? 210 : 40);
    p.out = p.groups * random_int(33, one_in(4) ? 80 : 48);
    p.size = p.kernel = p.stride = p.dilation = p.output_padding = random_list(rank, 1, 1);
    p.padding = random_list(2 * rank, 0, rank == 3 ? 1 : 3);
    const int64_t stride = one_in(2) ? 1 : random_int(2, rank == 1 ? 5 : rank == 2 ? 3 : 2);
    const int64_t taps = random_int(stride + 2, stride + (rank == 1 ? 14 : 5));
    for (int a = 0; a < rank; a++) {
        const bool is_short = rank == 3 ? a == 0 : rank == 2 && one_in(6);
        const int64_t kernel = is_short ? random_int(1, 3) : taps - one_in(4);
        p.kernel.values[a] = kernel;
        p.stride.values[a] = kernel < stride || one_in(8) ? 1 : stride;
        p.dilation.values[a] = stride == 1 && one_in(4) ? 2 : 1;
        p.output_padding.values[a] = p.transposed ? random_int(0, p.stride.values[a] - 1) : 0;
        const int64_t outputs =
            is_short && rank == 3 ? random_int(1, 3) : random_int(1, rank == 1 ? 40 : 11);
        p.size.values[a] = p.transposed
                               ? outputs / stride + (rank == 3 ? 3 : 7)
                               : (outputs - 1) * p.stride.values[a] + kernel * p.dilation.values[a];
    }
    if (!p.transposed)
        p.output_padding = KILNN_EMPTY_LIST;
    return p;
}

// Packing fixes the method, and on a larger image Winograd's is the faster.
static kilnn_tensor packed_for_more(const kilnn_conv_args *args) {
    kilnn_conv_args larger = *args;
    kilnn_list shape = shape_of(&args->src);
    for (int a = 2; a < shape.count; a++)
        shape.values[a] += random_int(8, shape.count == 3 ? 400 : 60);
    larger.src = kilnn_channels_last(NULL, KILNN_F32, shape);
    larger.dst = (kilnn_tensor){0};
    return packed_conv_weights(&larger);
}

static void random_problem(void) {
    conv_problem p = random_window();
    randomize_conv_options(&p);
    kilnn_conv_args args = make_conv(&p);
    check_conv_args(&args, one_in(5) ? args.weights : packed_for_more(&args), false);
}

static void random_problems(void) {
    for_each_seed(40, random_problem);
    assert_reached("winograd");
}

static void outlier_problem(void) {
    static const float values[] = {NAN, INFINITY, 1e7F, 1e7F, -1e30F};
    conv_problem p = random_window();
    p.src = p.dst = one_in(3) ? DENSE : CHANNELS_LAST;
    kilnn_conv_args args = make_conv(&p), packed = args;
    packed.weights = packed_for_more(&args);
    const ref_array clean = expect_conv(&args);
    const float value = values[random_int(0, COUNT_OF(values) - 1)];
    *f32_at(&args.src, ref_coordinates(shape_of(&args.src), random_int(0, INT32_MAX))) = value;
    ref_array expected = expect_conv(&args);
    set_errors(&expected, WINOGRAD_ERROR * largest_magnitude(&clean));
    for (int64_t i = 0; i < expected.count; i++)
        if (expected.values[i] != clean.values[i])
            expected.errors[i] += WINOGRAD_ERROR * fabsf(value);
    note_conv(&packed);
    kilnn_plan *plan;
    assert_ok(kilnn_conv_plan(&packed, &plan));
    note_method(plan);
    assert_ok(kilnn_plan_run(plan, NULL));
    kilnn_plan_destroy(plan);
    assert_close(&args.dst, &expected);
}

static void an_outlier_spoils_only_its_windows(void) {
    for_each_seed(30, outlier_problem);
    assert_reached("winograd");
}

// A batch has many blocks and keeps its filters. One image makes them chunk by chunk.
static void check_in_a_batch(conv_problem p) {
    p.batch = 70;
    p.src = p.dst = CHANNELS_LAST;
    kilnn_conv_args batch = make_conv(&p), alone = batch;
    kilnn_tensor expected;
    batch.weights = packed_conv_weights(&batch);
    assert_ok(kilnn_conv(&batch));
    assert_ok(kilnn_slice(&batch.src, 0, 61, 62, 1, &alone.src));
    assert_ok(kilnn_slice(&batch.dst, 0, 61, 62, 1, &expected));
    alone.dst = new_tensor(KILNN_F32, shape_of(&expected), CHANNELS_LAST);
    check_conv_args(&alone, batch.weights, false);
    assert_same_bits(&alone.dst, &expected);
    end_problem();
}

static void an_image_has_the_same_bits_in_a_batch(void) {
    const conv_problem cases[] = {
        {.in = 20, .out = 33, .size = KILNN_LIST(11, 12), .kernel = KILNN_LIST(5, 5)},
        {.in = 17, .out = 40, .size = KILNN_LIST(11, 11), .kernel = KILNN_LIST(7, 7)},
        {.in = 200, .out = 66, .size = KILNN_LIST(13), .kernel = KILNN_LIST(3)},
        {.in = 200,
         .out = 48,
         .size = KILNN_LIST(24),
         .kernel = KILNN_LIST(11),
         .stride = KILNN_LIST(2)},
        {.in = 66,
         .out = 48,
         .size = KILNN_LIST(4, 4),
         .kernel = KILNN_LIST(4, 4),
         .stride = KILNN_LIST(2, 2),
         .padding = KILNN_LIST(1, 1),
         .transposed = true},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        check_in_a_batch(cases[i]);
    assert_reached_large_tile("winograd6");
    assert_reached_large_tile("winograd5k4");
    assert_reached_large_tile("winograd4k5");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(random_problems),
        TEST(an_outlier_spoils_only_its_windows),
        TEST(an_image_has_the_same_bits_in_a_batch),
    };
    return RUN_KERNEL_TESTS(tests);
}
