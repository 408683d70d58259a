// Chains of convolutions that run in strips give the bits of separate calls.
#include "support/graphs.h"
#include "support/runs.h"
#include "support/testing.h"

enum {
    NARROW = 5
};

typedef struct block {
    int64_t wide, kernel;
    kilnn_conv_args expand, depthwise;
    bool projects, has_residual, shares_middle, follows_planes;
    uint64_t seed;
} block;

static kilnn_value conv(kilnn_graph *g, kilnn_value x, kilnn_list shape,
                        const kilnn_conv_args *args) {
    const kilnn_value weights = random_constant(g, shape);
    return kilnn_graph_conv(g, x, weights, random_constant(g, KILNN_LIST(shape.values[0])), args);
}

// On a constant, the graph computes this call by call as it is built.
static kilnn_model *model_of(const block *b, const kilnn_tensor *constant) {
    kilnn_graph *g = new_graph();
    const kilnn_value x =
        constant ? kilnn_graph_constant(g, constant) : any_input(g, "x", KILNN_F32, 4);
    random_seed(b->seed);
    // Its order becomes that of the concat, into which the last layer writes.
    const kilnn_value planes =
        b->follows_planes
            ? kilnn_graph_unary(g, KILNN_TANH, any_input(g, "planes", KILNN_F32, 4), 0, 0)
            : KILNN_NO_VALUE;
    kilnn_value y = conv(g, x, KILNN_LIST(b->wide, NARROW, 1, 1), &b->expand);
    const kilnn_value middle = kilnn_graph_unary(g, KILNN_RELU, y, 0, 0);
    y = conv(g, middle, KILNN_LIST(b->wide, 1, b->kernel, b->kernel), &b->depthwise);
    y = kilnn_graph_binary(g, KILNN_MAXIMUM, y, random_constant(g, KILNN_LIST(b->wide, 1, 1)));
    if (b->shares_middle)
        y = kilnn_graph_binary(g, KILNN_ADD, y, middle);
    if (b->projects)
        y = conv(g, y, KILNN_LIST(NARROW, b->wide, 1, 1), NULL);
    if (planes)
        y = kilnn_graph_concat(g, (kilnn_value[]){planes, y}, 2, 1);
    return compile_with(g, b->has_residual ? kilnn_graph_binary(g, KILNN_ADD, y, x) : y);
}

// The layers that ran in strips, or "".
static const char *chain_of(const runner *r) {
    int count;
    const kilnn_layer *layers = kilnn_session_profile(r->session, &count);
    for (int i = 0; i < count; i++)
        if (strcmp(layers[i].kernel, "strips") == 0)
            return layers[i].operations;
    return "";
}

static void check(const block *b, runner *r, kilnn_list shape, const char *chain) {
    const kilnn_tensor input = random_f32(shape, ANY_INPUT, false);
    runner calls = new_runner(model_of(b, &input));
    const kilnn_tensor *expected = run_on(&calls, NULL, 0);
    assert_layers(&calls, "");
    assert_same_bits(RUN(r, input), expected);
    assert_string_equal(chain_of(r), chain);
    end_runner(&calls);
}

// The wide values take a few times the cache of each thread.
static kilnn_list large_shape(const block *b, int threads) {
    kilnn_info info;
    assert_ok(kilnn_get_info(&info));
    const int64_t batch = random_int(1, 3), width = random_int(20, 60);
    const int64_t stride = b->expand.stride.count ? b->expand.stride.values[0] : 1;
    const int64_t lines = 4 * info.l2_bytes * threads / (4 * batch * b->wide * width);
    return KILNN_LIST(batch, NARROW, lines * stride + random_int(1, 9), width);
}

static runner runner_on(const block *b, const kilnn_session_options *options) {
    runner r = {.model = model_of(b, NULL)};
    assert_ok(kilnn_session_create(r.model, options, &r.session));
    return r;
}

static block same_size_block(void) {
    block b = {.wide = random_int(24, 80), .kernel = one_in(3) ? 5 : 3, .projects = true};
    b.seed = random_bits();
    b.depthwise.groups = b.wide;
    b.depthwise.padding = KILNN_LIST(b.kernel / 2, b.kernel / 2);
    return b;
}

// Its inner strips would get another kernel than its outer ones.
static bool is_uneven(const block *b) {
    const int64_t *padding = b->depthwise.padding.values;
    return b->kernel == 3 && b->depthwise.stride.values[0] == 2 &&
           (padding[0] == 2 || padding[2] == 2);
}

static void strips_equal_separate_calls(void) {
    for (int i = 0; i < 12; i++) {
        block b = same_size_block();
        b.has_residual = i % 4 == 0;
        b.projects = i % 4 != 1;
        if (!b.has_residual) {
            b.expand.stride = KILNN_LIST(one_in(4) ? 2 : 1, 1);
            b.depthwise.stride = random_list(2, 1, 4);
            b.depthwise.dilation = random_list(2, 1, 3);
            b.depthwise.padding = random_list(4, 0, b.kernel - 1);
        }
        const int threads = 1 + i % 3;
        const kilnn_thread_pool pool = reversed_pool(threads, NULL);
        runner r = runner_on(
            &b, &(kilnn_session_options){.threads = threads, .pool = i < 6 ? NULL : &pool});
        check(&b, &r, large_shape(&b, threads),
              is_uneven(&b)    ? ""
              : b.has_residual ? "conv+relu>conv+maximum>conv+add"
              : b.projects     ? "conv+relu>conv+maximum>conv"
                               : "conv+relu>conv+maximum");
        end_runner(&r);
        release_memory();
    }
}

static void same_padding_is_kept_whole(void) {
    block b = same_size_block();
    b.depthwise.padding = KILNN_LIST(KILNN_SAME_UPPER);
    runner r = runner_on(&b, &(kilnn_session_options){.threads = 1});
    check(&b, &r, large_shape(&b, 1), "");
    end_runner(&r);
}

static void only_large_inputs_run_in_strips(void) {
    const block b = same_size_block();
    runner r = runner_on(&b, &(kilnn_session_options){.threads = 1});
    for (int i = 0; i < 2; i++) {
        check(&b, &r, large_shape(&b, 1), "conv+relu>conv+maximum>conv");
        check(&b, &r, KILNN_LIST(1, NARROW, 9 + i, 12), "");
    }
    end_runner(&r);
}

static void threads_take_a_strip_each_of_a_small_input(void) {
    const block b = same_size_block();
    const kilnn_thread_pool pool = reversed_pool(3, NULL);
    runner r = runner_on(&b, &(kilnn_session_options){.pool = &pool});
    for (int batch = 1; batch <= 3; batch++)
        check(&b, &r, KILNN_LIST(batch, NARROW, 20, 12), "conv+relu>conv+maximum>conv");
    check(&b, &r, KILNN_LIST(1, NARROW, 5, 12), "");
    end_runner(&r);
}

static void an_uneven_layer_is_kept_whole(void) {
    const kilnn_thread_pool pool = reversed_pool(3, NULL);
    for (int above = 0; above <= 2; above += 2) {
        block b = same_size_block();
        b.kernel = 3;
        b.depthwise.stride = KILNN_LIST(2, 2);
        b.depthwise.padding = KILNN_LIST(above, 1, 2 - above, 1);
        runner r = runner_on(&b, &(kilnn_session_options){.pool = &pool});
        check(&b, &r, KILNN_LIST(1, NARROW, 21, 58), "");
        end_runner(&r);
    }
}

static void a_value_with_another_reader_is_kept_whole(void) {
    block b = same_size_block();
    b.shares_middle = true;
    runner r = runner_on(&b, &(kilnn_session_options){.threads = 1});
    check(&b, &r, large_shape(&b, 1), "conv+maximum+add>conv");
    end_runner(&r);
}

// Its method depends on its height, so strips would change its bits.
static void a_window_over_one_channel_is_kept_whole(void) {
    block b = same_size_block();
    b.wide = b.depthwise.groups = 1;
    b.projects = false;
    const kilnn_thread_pool pool = reversed_pool(3, NULL);
    runner r = runner_on(&b, &(kilnn_session_options){.pool = &pool});
    check(&b, &r, KILNN_LIST(1, NARROW, 20, 12), "");
    end_runner(&r);
}

static void strips_that_write_channels_first_have_the_same_bits(void) {
    const kilnn_thread_pool pool = reversed_pool(6, NULL);
    for (int kernel = 3; kernel <= 5; kernel += 2) {
        block b = {.wide = 7, .kernel = kernel, .follows_planes = true};
        b.depthwise =
            (kilnn_conv_args){.groups = b.wide, .padding = KILNN_LIST(kernel / 2, kernel / 2)};
        const kilnn_tensor x = random_f32(KILNN_LIST(1, NARROW, 28, 38), DENSE, false);
        runner whole = runner_on(&b, &(kilnn_session_options){.threads = 1});
        runner strips = runner_on(&b, &(kilnn_session_options){.pool = &pool});
        assert_same_bits(RUN(&strips, x, x), RUN(&whole, x, x));
        assert_string_equal(chain_of(&whole), "");
        assert_string_equal(chain_of(&strips), "conv+relu>conv+maximum");
        end_runner(&whole);
        end_runner(&strips);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(strips_equal_separate_calls),
        TEST(only_large_inputs_run_in_strips),
        TEST(threads_take_a_strip_each_of_a_small_input),
        TEST(an_uneven_layer_is_kept_whole),
        TEST(same_padding_is_kept_whole),
        TEST(a_value_with_another_reader_is_kept_whole),
        TEST(a_window_over_one_channel_is_kept_whole),
        TEST(strips_that_write_channels_first_have_the_same_bits),
    };
    return RUN_TESTS(tests);
}
