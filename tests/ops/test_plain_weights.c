// Large plain weights on few pixels or rows, which are packed piece by piece or read in place.
#include "support/conv_problem.h"
#include "support/matmul_problem.h"
#include "support/testing.h"

static conv_problem layer(int64_t in, int64_t out, int64_t side, int64_t kernel) {
    return (conv_problem){.batch = 1,
                          .in = in,
                          .out = out,
                          .size = KILNN_LIST(side, side),
                          .kernel = KILNN_LIST(kernel, kernel),
                          .padding = KILNN_LIST(kernel / 2, kernel / 2),
                          .bias = true,
                          .src = one_in(2) ? DENSE : CHANNELS_LAST,
                          .weights = one_in(2) ? DENSE : CHANNELS_LAST,
                          .dst = one_in(2) ? DENSE : CHANNELS_LAST};
}

static void direct_problem(void) {
    const int64_t kernel = random_int(1, 3), groups = random_int(1, 2);
    const int64_t size = random_int(3, 7);
    const int64_t out = groups * random_int(64, 140);
    conv_problem p = layer(groups * random_int(520, 600) / (kernel * kernel * groups) * groups, out,
                           size, kernel);
    p.groups = groups;
    p.stride = random_list(2, 1, 2);
    p.algorithm = KILNN_CONV_DIRECT;
    p.tail = one_in(2);
    p.integers = true;
    check_conv(&p);
}

static void direct_convolutions(void) {
    for_each_seed(24, direct_problem);
    assert_reached("direct");
}

// A NaN makes the direct method redo a tile, for which the whole panel must then be packed.
static void winograd_problem(void) {
    const int64_t size = one_in(2) ? 7 : 13;
    const int64_t out = random_int(64, 130);
    const conv_problem p = layer(one_in(2) ? 128 : random_int(65, 130), out, size, 3);
    const kilnn_conv_args args = make_conv(&p);
    if (one_in(2))
        *f32_at(&args.src, KILNN_LIST(0, 64, 5, 2)) = NAN;
    check_conv_args(&args, args.weights, false);
}

static void winograd_convolutions(void) {
    for_each_seed(10, winograd_problem);
    assert_reached("winograd");
}

static void pointwise_convolutions(void) {
    conv_problem p = layer(2 * 70, 2 * 75, 16, 1);
    p.groups = 2;
    p.integers = true;
    p.src = p.dst = p.weights = DENSE;
    check_conv(&p);
    if (isa_has("avx")) // with narrower vectors another method is chosen
        assert_reached("pointwise");
}

static void transposed_problem(void) {
    const int64_t k = random_int(130, 300);
    check_matmul(&(matmul_problem){.src_shape = KILNN_LIST(random_int(13, 60), k),
                                   .weights_shape = KILNN_LIST(k, random_int(260, 330)),
                                   .bias = true,
                                   .tail = one_in(2),
                                   .integers = true,
                                   .weights = TRANSPOSED});
}

static void linear_layers(void) {
    for_each_seed(8, transposed_problem);
    assert_reached("gemm");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(direct_convolutions),
        TEST(winograd_convolutions),
        TEST(pointwise_convolutions),
        TEST(linear_layers),
    };
    return RUN_KERNEL_TESTS(tests);
}
