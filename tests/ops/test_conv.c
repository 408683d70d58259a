// Convolution against the reference: random problems for each method.
#include "support/conv_problem.h"
#include "support/testing.h"

// Adds padding and options, grows the image until it has an output, and checks the problem.
static void finish_and_check(conv_problem *p) {
    int axes = p->size.count;
    if (!one_in(4))
        p->padding = random_padding(axes, one_in(5) ? 4 : 2);
    grow_until_it_has_output(p);
    randomize_output_padding(p);
    randomize_conv_options(p);
    check_conv(p);
}

// A geometry of about `pixels` input pixels at most.
static conv_problem random_geometry(int64_t pixels) {
    int axes = one_in(2) ? 2 : (int)random_int(1, 3);
    conv_problem p = {.batch = one_in(2) ? 1 : random_int(2, 3)};
    p.size = random_list(axes, 1, (int64_t)pow((double)pixels, 1.0 / axes));
    p.kernel = random_list(axes, 1, axes == 3 || one_in(2) ? 3 : 5);
    if (one_in(2))
        p.stride = random_list(axes, 1, 3);
    if (one_in(3))
        p.dilation = random_list(axes, 1, axes == 3 ? 2 : 3);
    return p;
}

static void set_channels(conv_problem *p, int64_t groups, int64_t most_in, int64_t most_out) {
    p->groups = groups;
    p->in = groups * random_int(1, most_in);
    p->out = groups * random_int(1, most_out);
}

static void general_problem(void) {
    conv_problem p = random_geometry(120);
    bool grouped = one_in(3);
    set_channels(&p, grouped ? random_int(2, 4) : 1, grouped ? 8 : 20, grouped ? 24 : 80);
    p.algorithm = one_in(2) ? KILNN_CONV_AUTO : KILNN_CONV_DIRECT;
    finish_and_check(&p);
}

static void random_convolutions(void) {
    for_each_seed(400, general_problem);
    assert_reached("direct");
}

static void pointwise_problem(void) {
    conv_problem p = random_geometry(150);
    p.kernel = random_list(p.size.count, 1, 1);
    const bool narrows = one_in(3);
    set_channels(&p, one_in(4) ? 2 : 1, narrows ? 300 : 70, narrows ? 3 : 140);
    if (one_in(3)) {
        finish_and_check(&p);
        return;
    }
    randomize_conv_options(&p);
    check_conv(&p);
}

static void random_pointwise(void) {
    for_each_seed(120, pointwise_problem);
    assert_reached("direct");
    assert_reached("dots");
}

static void narrow_problem(void) {
    conv_problem p = random_geometry(100);
    p.size.values[p.size.count - 1] = random_int(16, 100);
    if (one_in(4)) {
        const int64_t axis = random_int(0, p.size.count > 1) ? p.size.count - 2 : p.size.count - 1;
        p.kernel.values[axis] = random_int(6, 12);
    }
    p.transposed = one_in(5);
    set_channels(&p, one_in(2) ? 1 : random_int(2, 9), 5, 4);
    finish_and_check(&p);
}

static void random_few_out_channels(void) {
    for_each_seed(200, narrow_problem);
    assert_reached("planar");
    assert_reached("grouped");
    if (isa_has("avx"))
        assert_reached("rowwise");
}

static void channels_first_problem(void) {
    conv_problem p = {.batch = random_int(1, 2),
                      .groups = random_int(1, 2),
                      .size = random_list(2, 5, 40),
                      .kernel = KILNN_LIST(1, 1),
                      .transposed = one_in(4),
                      .bias = one_in(2),
                      .packed = one_in(2)};
    p.in = p.groups * random_int(1, 40);
    p.out = p.groups * random_int(1, one_in(3) ? 80 : 12);
    kilnn_conv_args args = make_conv(&p);
    fill_uniform(&args.dst, -1, 1);
    if (one_in(2))
        args.post = KILNN_POST(kilnn_post_accumulate(1), kilnn_post_relu());
    check_conv_args(&args, p.packed ? packed_conv_weights(&args) : args.weights, false);
}

static void random_pointwise_channels_first(void) {
    for_each_seed(60, channels_first_problem);
    assert_reached("pointwise");
}

static void windows_that_skip_most_pixels_need_little_scratch(void) {
    for (int64_t groups = 1; groups <= 20; groups += 19) {
        conv_problem p = {.batch = 1,
                          .in = 20,
                          .out = 20,
                          .groups = groups,
                          .size = KILNN_LIST(203, 204),
                          .kernel = KILNN_LIST(2, 2),
                          .dilation = KILNN_LIST(200, 200),
                          .bias = true,
                          .tail = true};
        check_conv(&p);
        kilnn_conv_args args = make_conv(&p);
        kilnn_plan *plan;
        assert_ok(kilnn_conv_plan(&args, &plan));
        assert_in_range(kilnn_plan_scratch_bytes(plan, 1), 0, 50000);
        kilnn_plan_destroy(plan);
        end_problem();
    }
}

static void depthwise_problem(void) {
    conv_problem p = random_geometry(250);
    if (one_in(3))
        p.kernel = random_list(p.size.count, 3, 3);
    else if (one_in(4))
        p.kernel.values[p.size.count - 1] = random_int(6, 17);
    const int64_t most_out = one_in(3) ? 3 : 1;
    set_channels(&p, random_int(2, 100), 1, most_out);
    finish_and_check(&p);
}

static void random_depthwise(void) {
    for_each_seed(200, depthwise_problem);
    assert_reached("depthwise");
}

static void transposed_problem(void) {
    conv_problem p = random_geometry(40);
    p.transposed = true;
    if (one_in(4)) {
        const int64_t most_out = one_in(3) ? 2 : 1;
        set_channels(&p, random_int(2, 40), 1, most_out);
    } else {
        set_channels(&p, one_in(3) ? 2 : 1, 16, 50);
    }
    finish_and_check(&p);
}

static void random_transposed(void) {
    for_each_seed(200, transposed_problem);
    assert_reached("direct");
}

static void upsampling_problem(void) {
    conv_problem p = random_geometry(100);
    int axes = p.size.count;
    p.transposed = true;
    p.stride = random_list(axes, 2, axes == 1 ? 16 : 5 - axes);
    p.kernel = random_list(axes, 2, axes == 1 ? 40 : 9 - 2 * axes);
    set_channels(&p, one_in(4) ? 2 : 1, 48, 3);
    finish_and_check(&p);
}

static void random_transposed_to_few_channels(void) {
    for_each_seed(100, upsampling_problem);
    assert_reached("scatter");
}

static void dilated_depthwise_problem(void) {
    conv_problem p = {.batch = 1,
                      .in = 33,
                      .out = 33,
                      .groups = 33,
                      .size = random_list(2, 7, 30),
                      .kernel = KILNN_LIST(3, 3),
                      .padding = random_list(4, 0, 3),
                      .dilation = random_list(2, 1, 3)};
    randomize_conv_options(&p);
    check_conv(&p);
}

static void random_dilated_depthwise(void) {
    for_each_seed(80, dilated_depthwise_problem);
    assert_reached("depthwise");
}

static void small_image_problem(void) {
    conv_problem p = {.batch = 1,
                      .in = random_int(8, 40),
                      .out = random_int(8, 40),
                      .size = random_list(2, 3, 7),
                      .kernel = random_list(2, 4, 7),
                      .padding = random_list(4, 2, 3)};
    randomize_conv_options(&p);
    check_conv(&p);
}

// Their padding is staged, since skipping it would leave a few pixels to each product.
static void random_large_kernels_on_small_images(void) {
    for_each_seed(40, small_image_problem);
    assert_reached("direct");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(random_convolutions),
        TEST(random_pointwise),
        TEST(random_few_out_channels),
        TEST(random_depthwise),
        TEST(random_transposed),
        TEST(random_transposed_to_few_channels),
        TEST(random_dilated_depthwise),
        TEST(random_large_kernels_on_small_images),
        TEST(random_pointwise_channels_first),
        TEST(windows_that_skip_most_pixels_need_little_scratch),
    };
    return RUN_KERNEL_TESTS(tests);
}
