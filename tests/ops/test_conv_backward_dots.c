// The gradients of convolution against the reference, and the reference against differences.
#include "reference/conv.h"
#include "support/conv_gradients.h"
#include "support/testing.h"

// Alone, so that assert_reached sees the weight gradient's methods only.
static void check_weights_only(const conv_problem *p) {
    kilnn_conv_args forward = make_conv_for_gradients(p);
    if (one_in(2))
        check_weights_gradient(p, &forward, expect_conv_gradients(&forward));
    else
        check_narrow_weights_gradient(p, forward);
}

static conv_problem random_geometry(int64_t pixels, int axes) {
    conv_problem p = {.batch = random_int(1, 3), .transposed = one_in(4)};
    p.size = random_list(axes, 1, (int64_t)pow((double)pixels, 1.0 / axes));
    p.kernel = random_list(axes, 1, axes == 3 || one_in(2) ? 3 : axes == 2 ? 5 : 11);
    if (one_in(2))
        p.stride = random_list(axes, 1, axes == 3 ? 2 : 3);
    if (one_in(3))
        p.dilation = random_list(axes, 1, axes == 3 ? 2 : 3);
    if (!one_in(4))
        p.padding = random_padding(axes, one_in(5) ? 4 : 2);
    return p;
}

// Adds channels and options, and grows the image until it has an output.
static const conv_problem *completed(conv_problem *p, int64_t groups, int64_t in, int64_t out) {
    p->groups = groups;
    p->in = groups * in;
    p->out = groups * out;
    grow_until_it_has_output(p);
    randomize_output_padding(p);
    randomize_conv_options(p);
    p->tail = false;
    return p;
}

static int random_axes(void) {
    return one_in(2) ? 2 : (int)random_int(1, 3);
}

static void general_problem(void) {
    conv_problem p = random_geometry(80, random_axes());
    p.algorithm = one_in(2) ? KILNN_CONV_AUTO : KILNN_CONV_DIRECT;
    int64_t groups = one_in(3) ? random_int(2, 20) : 1, most = one_in(4) ? 1 : 1 + 40 / groups;
    const int64_t out = random_int(1, most);
    check_conv_gradients(completed(&p, groups, random_int(1, most), out));
}

static void random_gradients(void) {
    for_each_seed(220, general_problem);
}

static void wide_problem(void) {
    const int axes = (int)random_int(1, 2);
    conv_problem p = random_geometry(one_in(2) ? 30 : 700, axes);
    p.kernel = random_list(p.size.count, 1, 2);
    int64_t many = random_int(16, 200), few = random_int(1, 50);
    bool widens = one_in(2);
    check_weights_only(completed(&p, one_in(5) ? 2 : 1, widens ? few : many, widens ? many : few));
}

static void random_wide_channels(void) {
    for_each_seed(90, wide_problem);
    assert_reached("gemm_words");
}

static void narrow_problem(void) {
    conv_problem p = random_geometry(60, random_axes());
    p.size.values[p.size.count - 1] = random_int(12, one_in(8) ? 700 : 70);
    const int64_t out = random_int(1, 6);
    const int64_t in = random_int(1, 4);
    check_weights_only(completed(&p, one_in(2) ? 1 : random_int(2, 7), in, out));
}

static void random_narrow_groups(void) {
    for_each_seed(90, narrow_problem);
    assert_reached("planar");
}

static void depthwise_problem(void) {
    conv_problem p = random_geometry(500, random_axes());
    const int64_t in = one_in(4) ? random_int(1, 5) : 1, out = one_in(3) ? random_int(1, 7) : 1;
    check_weights_only(completed(&p, random_int(4, 1 + 80 / (in + out - 1)), in, out));
}

static void random_depthwise(void) {
    for_each_seed(150, depthwise_problem);
    assert_reached("spread");
    assert_reached("depthwise");
}

// The commonest layers, whose narrow floats are read in place.
static void depthwise_3x3_problem(void) {
    conv_problem p = {.batch = 2, .size = random_list(2, 3, 20), .kernel = KILNN_LIST(3, 3)};
    p.stride = random_list(2, 1, 2);
    p.padding = random_list(4, 0, 1);
    completed(&p, one_in(2) ? 8 * random_int(1, 9) : random_int(8, 70), 1, 1);
    p.src = CHANNELS_LAST;
    check_narrow_weights_gradient(&p, make_conv_for_gradients(&p));
}

static void random_narrow_depthwise(void) {
    for_each_seed(50, depthwise_3x3_problem);
    assert_reached("depthwise");
}

static void winograd_problem(void) {
    const int axes = random_axes();
    const bool is_large = axes == 2 && one_in(6), is_plain = axes > 1 && one_in(3);
    conv_problem p = {.batch = random_int(1, 2), .transposed = one_in(4)};
    p.size = random_list(axes, axes == 1 ? 60 : 4, axes == 1 ? 300 : axes == 3 ? 7 : 14);
    p.kernel = is_plain ? random_list(axes, 3, 3) : random_list(axes, 1, axes == 3 ? 4 : 8);
    if (is_large)
        p.size = random_list(2, 30, 48), p.kernel = random_list(2, 2, 4);
    p.padding = random_list(2 * axes, 0, is_plain ? 2 : 4);
    if (one_in(4))
        p.dilation = random_list(axes, 1, 3);
    if (one_in(3))
        p.stride = random_list(axes, 1, axes == 1 ? 3 : 2);
    const int64_t most = is_large || axes == 3 ? 32 : 80;
    const int64_t out = random_int(14, most);
    const int64_t in = random_int(12, 36);
    check_weights_only(completed(&p, one_in(6) ? 2 : 1, in, out));
}

static void random_winograd(void) {
    for_each_seed(40, winograd_problem);
    // Few random problems are long enough for tiles along one axis to pay.
    conv_problem line = {.batch = 1, .size = KILNN_LIST(400), .kernel = KILNN_LIST(6)};
    line.padding = KILNN_LIST(2, 3);
    check_weights_only(completed(&line, 1, 64, 64));
    assert_reached("winograd4_lines");
    assert_reached("winograd4_squares");
}

static double loss(const kilnn_conv_args *forward, const ref_array *inputs, const ref_array *grad) {
    ref_array dst = ref_conv(forward, &inputs[0], &inputs[1], &inputs[2]);
    double sum = 0;
    for (int64_t i = 0; i < dst.count; i++)
        sum += dst.values[i] * grad->values[i];
    return sum;
}

// The loss is linear in each element, so a step of 1 gives the derivative.
static void differences_problem(void) {
    conv_problem p = random_geometry(20, random_axes());
    const int64_t out = random_int(1, 3);
    const int64_t in = random_int(1, 2);
    completed(&p, random_int(1, 2), in, out);
    p.bias = true;
    kilnn_conv_args forward = make_conv_for_gradients(&p);
    ref_conv_gradients all = expect_conv_gradients(&forward);
    const ref_array grads[] = {all.src, all.weights, all.bias}, dst_grad = values_of(&forward.dst);
    ref_array inputs[] = {values_of(&forward.src), values_of(&forward.weights),
                          values_of(&forward.bias)};
    for (int trial = 0; trial < 9; trial++) {
        int64_t i = random_int(0, inputs[trial % 3].count - 1);
        double before = loss(&forward, inputs, &dst_grad), kept = inputs[trial % 3].values[i]++;
        assert_true(fabs(loss(&forward, inputs, &dst_grad) - before - grads[trial % 3].values[i]) <
                    1e-9);
        inputs[trial % 3].values[i] = kept;
    }
}

static void reference_matches_differences(void) {
    for_each_seed(40, differences_problem);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(reference_matches_differences),
        TEST(random_gradients),
        TEST(random_wide_channels),
        TEST(random_narrow_groups),
        TEST(random_depthwise),
        TEST(random_narrow_depthwise),
        TEST(random_winograd),
    };
    return RUN_KERNEL_TESTS(tests);
}
