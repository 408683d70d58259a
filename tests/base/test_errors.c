// Bad arguments get a message that names them, and leave the output alone.
#include "support/conv_problem.h"
#include "support/matmul_problem.h"
#include "support/testing.h"

// Makes `change` to `a`, a copy of the arguments in `good`, and expects the operation to refuse it.
#define REFUSES(operation, change, ...)                                 \
    do {                                                                \
        kilnn_##operation##_args a = good;                              \
        snapshot before = take_snapshot(&good.dst);                     \
        change;                                                         \
        assert_invalid(kilnn_##operation(&a), #operation, __VA_ARGS__); \
        assert_matches(&before, "a failed call");                       \
    } while (0)

static kilnn_conv_args good_conv(void) {
    return make_conv(&(conv_problem){.batch = 10,
                                     .in = 10,
                                     .out = 10,
                                     .size = KILNN_LIST(32, 32),
                                     .kernel = KILNN_LIST(3, 3),
                                     .padding = KILNN_LIST(1, 1),
                                     .bias = true});
}

static void conv_lists(void) {
    kilnn_conv_args good = good_conv();
    for (int transposed = 0; transposed < 2; transposed++) {
        good.transposed = transposed;
        for (int count = 1; count <= 3; count += 2) {
            const char *given = count == 1 ? "1 value" : "3 values";
            REFUSES(conv, a.stride = random_list(count, 1, 1), "stride", given, "2 axes");
            REFUSES(conv, a.padding = random_list(count, 1, 1), "padding", given, "2 axes");
            REFUSES(conv, a.dilation = random_list(count, 1, 1), "dilation", given, "2 axes");
        }
        REFUSES(conv, a.stride.count = 1000, "stride");
        REFUSES(conv, a.stride = KILNN_LIST(1, 0), "stride", "0");
        REFUSES(conv, a.padding = KILNN_LIST(1, -4), "padding", "-4");
        REFUSES(conv, a.dilation = KILNN_LIST(1, INT64_MAX), "dilation");
        REFUSES(conv, a.output_padding = KILNN_LIST(1, 1), "output_padding");
    }
}

static void conv_operands(void) {
    kilnn_conv_args good = good_conv();
    REFUSES(conv, a.groups = 3, "groups", "3");
    REFUSES(conv, a.groups = -1, "groups", "-1");
    REFUSES(conv, a.algorithm = (kilnn_conv_algorithm)77, "algorithm", "77");
    REFUSES(conv, a.src.data = NULL, "src");
    REFUSES(conv, a.src.data = (char *)a.src.data + 1, "src", "align");
    REFUSES(conv, a.src.rank = 2, "src");
    REFUSES(conv, a.src.shape[1] = 7, "7", "10");
    REFUSES(conv, a.weights = (kilnn_tensor){0}, "weights");
    REFUSES(conv, a.weights.packing = UINT64_MAX, "weights");
    REFUSES(conv, a.bias.shape[0] = 9, "bias", "9", "10");
    REFUSES(conv, a.dst.shape[3] = 31, "dst", "31", "32");
    REFUSES(conv, a.dst.strides[2] = 0, "dst");
    REFUSES(conv, a.dst.strides[2] = 31, "dst");
    REFUSES(conv, a.dilation = KILNN_LIST(1, 40), "kernel");
    REFUSES(conv, a.src = a.dst, "src", "dst", "overlap");
    REFUSES(conv, a.weights.data = a.dst.data, "weights", "overlap");
    REFUSES(conv, a.bias.data = a.dst.data, "bias", "overlap");
    REFUSES(conv, (a.weights = packed_conv_weights(&good), a.transposed = true), "weights");
    good.src.type = KILNN_S8;
    assert_unsupported(kilnn_conv(&good), "conv", "src", "s8", "f32");
}

static void tails(void) {
    kilnn_conv_args good = good_conv();
    kilnn_tensor part;
    assert_ok(kilnn_slice(&good.dst, 0, 1, 2, 1, &part));
    good.post = KILNN_POST(kilnn_post_relu(), kilnn_post_relu());
    REFUSES(conv, a.post.count = 33, "post", "33");
    REFUSES(conv, a.post.count = -1, "post", "-1");
    REFUSES(conv, a.post.count = 3, "post[2]");
    REFUSES(conv, a.post.steps[1].function = 99, "post[1]", "99");
    REFUSES(conv, a.post.steps[1] = kilnn_post_binary((kilnn_binary_function)99, &a.src), "post[1]",
            "99");
    REFUSES(conv, a.post.steps[1] = kilnn_post_add(NULL), "post[1]");
    REFUSES(conv, a.post.steps[1] = kilnn_post_add(&a.bias), "post[1]", "10", "32");
    REFUSES(conv, a.post.steps[1] = kilnn_post_add(&part), "post[1]", "overlap");
}

static void matmul_operands(void) {
    kilnn_matmul_args good = make_matmul(
        &(matmul_problem){.src_shape = KILNN_LIST(3, 5, 7), .weights_shape = KILNN_LIST(3, 7, 7)});
    REFUSES(matmul, a.weights.shape[1] = 6, "6", "7");
    REFUSES(matmul, a.weights.shape[0] = 2, "2", "3");
    REFUSES(matmul, a.src.rank = 0, "src");
    REFUSES(matmul, a.dst.rank = 2, "dst");
    REFUSES(matmul, a.bias = random_f32(KILNN_LIST(5), DENSE, false), "bias", "5");
    REFUSES(matmul, a.src = a.dst, "src", "overlap");
}

static void pool_and_reorder_operands(void) {
    kilnn_conv_args conv = good_conv();
    {
        kilnn_pool_args good = {
            .kind = KILNN_POOL_MAX, .src = conv.src, .dst = conv.dst, .kernel = KILNN_LIST(1, 1)};
        REFUSES(pool, a.kind = (kilnn_pool_kind)0, "kind");
        REFUSES(pool, a.kernel = KILNN_EMPTY_LIST, "kernel");
        REFUSES(pool, a.kernel = KILNN_LIST(1, 0), "kernel", "0");
        for (int count = 1; count <= 3; count += 2) {
            const char *given = count == 1 ? "1 value" : "3 values";
            REFUSES(pool, a.stride = random_list(count, 1, 1), "stride", given, "2 axes");
            REFUSES(pool, a.padding = random_list(count, 0, 0), "padding", given, "2 axes");
            REFUSES(pool, a.dilation = random_list(count, 1, 1), "dilation", given, "2 axes");
        }
        REFUSES(pool, a.kernel = KILNN_LIST(2, 2), "dst", "16");
        REFUSES(pool, a.src = a.dst, "overlap");
    }
    kilnn_reorder_args good = {.src = conv.src, .dst = conv.dst};
    REFUSES(reorder, a.src.shape[0] = 9, "9", "10");
    REFUSES(reorder, a.dst.strides[0] = 0, "dst");
    REFUSES(reorder, kilnn_permute(&a.dst, KILNN_LIST(0, 1, 3, 2), &a.src), "overlap");
}

static void null_pointers(void) {
    kilnn_conv_args good = good_conv();
    kilnn_plan *plan;
    assert_invalid(kilnn_conv(NULL), "conv", "args");
    assert_invalid(kilnn_matmul(NULL), "matmul", "args");
    assert_invalid(kilnn_pool_plan(NULL, &plan), "pool", "args");
    assert_invalid(kilnn_reorder(NULL), "reorder", "args");
    assert_invalid(kilnn_conv_plan(&good, NULL), "conv", "plan");
    assert_invalid(kilnn_conv_shape(&good, NULL), "conv", "shape");
    assert_invalid(kilnn_conv_packed_layout(&good, NULL), "conv", "packed");
    assert_invalid(kilnn_plan_run(NULL, NULL), "plan");
    assert_invalid(kilnn_measure_peak(NULL), "gflops");
    kilnn_plan_destroy(NULL);
}

static void disjoint_channels_of_one_buffer_are_accepted(void) {
    for (int i = 0; i < 2; i++) {
        kilnn_conv_args args = good_conv();
        kilnn_tensor both = random_f32(KILNN_LIST(2, 20, 6, 6), i ? DENSE : CHANNELS_LAST, false);
        assert_ok(kilnn_slice(&both, 1, 0, 10, 1, &args.src));
        assert_ok(kilnn_slice(&both, 1, 9, 19, 1, &args.dst));
        assert_invalid(kilnn_conv(&args), "overlap");
        assert_ok(kilnn_slice(&both, 1, 10, 20, 1, &args.dst));
        ref_array src = values_of(&args.src), expected = expect_conv(&args);
        assert_ok(kilnn_conv(&args));
        assert_close(&args.dst, &expected);
        assert_close(&args.src, &src);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(conv_lists),
        TEST(conv_operands),
        TEST(tails),
        TEST(matmul_operands),
        TEST(pool_and_reorder_operands),
        TEST(null_pointers),
        TEST(disjoint_channels_of_one_buffer_are_accepted),
    };
    return RUN_TESTS(tests);
}
