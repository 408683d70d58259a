// The gradients of convolution against the reference, and the reference against differences.
#include "reference/conv.h"
#include "reference/conv_backward.h"
#include "reference/window.h"
#include "support/conv_problem.h"
#include "support/factors.h"
#include "support/testing.h"

#define SETTINGS_OF(forward)                                                               \
    .stride = forward->stride, .padding = forward->padding, .dilation = forward->dilation, \
    .groups = forward->groups, .transposed = forward->transposed,                          \
    .output_padding = forward->output_padding, .algorithm = forward->algorithm

// In a forward call made here, dst holds dst_grad.
static kilnn_conv_args make_forward(const conv_problem *p) {
    kilnn_conv_args forward = make_conv(p);
    forward.dst = random_f32(shape_of(&forward.dst), p->src, p->integers);
    note("\n  transposed=%d groups=%d", p->transposed, (int)p->groups);
    note_list("stride", p->stride);
    note_list("padding", p->padding);
    note_list("dilation", p->dilation);
    note_list("output_padding", p->output_padding);
    note_tensor("src", &forward.src);
    note_tensor("weights", &forward.weights);
    note_tensor("dst_grad", &forward.dst);
    return forward;
}

static ref_conv_gradients expect_gradients(const kilnn_conv_args *forward) {
    ref_array src = values_of(&forward->src), weights = values_of(&forward->weights);
    ref_array dst_grad = values_of(&forward->dst);
    return ref_conv_backward(forward, &src, &weights, &dst_grad);
}

static kilnn_conv_backward_src_args src_args(const kilnn_conv_args *forward, layout order) {
    return (kilnn_conv_backward_src_args){.dst_grad = forward->dst,
                                          .weights = forward->weights,
                                          .src_grad =
                                              new_tensor(KILNN_F32, shape_of(&forward->src), order),
                                          SETTINGS_OF(forward)};
}

static kilnn_type gradient_type(const kilnn_conv_args *forward) {
    if (forward->src.type == KILNN_S16)
        return KILNN_S32;
    return forward->src.type == KILNN_F32 && forward->dst.type == KILNN_F32 ? KILNN_F32
                                                                            : random_float_type();
}

static kilnn_conv_backward_weights_args weights_args(const kilnn_conv_args *forward, layout order) {
    return (kilnn_conv_backward_weights_args){
        .src = forward->src,
        .dst_grad = forward->dst,
        .weights_grad = new_tensor(gradient_type(forward), shape_of(&forward->weights), order),
        .bias_grad = new_tensor(gradient_type(forward), KILNN_LIST(forward->dst.shape[1]), order),
        SETTINGS_OF(forward)};
}

static kilnn_status call_src(const void *args) {
    return kilnn_conv_backward_src(args);
}

static kilnn_status call_weights(const void *args) {
    return kilnn_conv_backward_weights(args);
}

static void allow_for_method(ref_array *expected, const kilnn_plan *plan, const conv_problem *p) {
    if (strstr(kilnn_plan_kernel(plan), "winograd")) {
        assert_int_equal(p->algorithm, KILNN_CONV_AUTO);
        set_errors(expected, WINOGRAD_ERROR * largest_magnitude(expected));
    } else if (p->integers) {
        set_errors(expected, 0);
    }
}

static void check_src(const conv_problem *p, const kilnn_conv_args *forward, ref_array expected) {
    kilnn_conv_backward_src_args args = src_args(forward, p->dst);
    note_tensor("src_grad", &args.src_grad);
    if (p->packed) {
        kilnn_tensor packed;
        assert_ok(kilnn_conv_backward_src_packed(&args, &packed));
        args.weights = pack_weights(&forward->weights, packed);
    }
    if (one_in(3))
        args.post = random_tail(&args.src_grad);
    kilnn_plan *plan;
    assert_ok(kilnn_conv_backward_src_plan(&args, &plan));
    allow_for_method(&expected, plan, p);
    expect_tail(&expected, &args.post, &args.src_grad);
    run_every_way(plan, call_src, &args, &args.src_grad, 1);
    assert_close(&args.src_grad, &expected);
}

static void check_weights(const conv_problem *p, const kilnn_conv_args *forward,
                          ref_conv_gradients expected) {
    kilnn_conv_backward_weights_args args = weights_args(forward, p->packed ? DENSE : ANY_OUTPUT);
    if (p->packed) {
        void *data = args.weights_grad.data;
        assert_ok(kilnn_conv_backward_weights_layout(&args, &args.weights_grad));
        args.weights_grad.data = data;
    }
    if (!p->bias)
        args.bias_grad = (kilnn_tensor){0};
    note_tensor("weights_grad", &args.weights_grad);
    kilnn_plan *plan;
    assert_ok(kilnn_conv_backward_weights_plan(&args, &plan));
    allow_for_method(&expected.weights, plan, p);
    run_every_way(plan, call_weights, &args, (kilnn_tensor[]){args.weights_grad, args.bias_grad},
                  1 + p->bias);
    assert_close(&args.weights_grad, &expected.weights);
    if (p->bias)
        assert_close(&args.bias_grad, &expected.bias);
}

// The same values, or the nearest ones.
static kilnn_tensor converted(const kilnn_tensor *tensor, kilnn_type type, layout order) {
    const kilnn_tensor result =
        new_tensor(type, shape_of(tensor), order == ANY_INPUT ? ANY_OUTPUT : order);
    cursor to = first_of(&result);
    for (cursor c = first_of(tensor); c.index < c.count; advance(&c), advance(&to))
        store(&to, nearest_in(type, load(&c)));
    return result;
}

static void check_narrow_weights(const conv_problem *p, kilnn_conv_args forward) {
    const kilnn_type both = (kilnn_type[]){KILNN_S16, KILNN_BF16, KILNN_BF16, KILNN_F16,
                                           KILNN_NO_TYPE}[random_int(0, 4)];
    kilnn_tensor *images[] = {&forward.src, &forward.dst};
    for (int i = 0; i < COUNT_OF(images); i++) {
        *images[i] = converted(images[i], both ? both : random_float_type(), p->src);
        if (both == KILNN_S16)
            fill_integers(images[i], INT16_MIN, one_in(3) ? INT16_MIN : INT16_MAX);
        note_tensor("as", images[i]);
    }
    ref_conv_gradients expected = expect_gradients(&forward);
    if (both == KILNN_S16) {
        wrap_to_s32(&expected.weights);
        wrap_to_s32(&expected.bias);
    }
    check_weights(p, &forward, expected);
}

static void check_both(const conv_problem *p) {
    kilnn_conv_args forward = make_forward(p);
    ref_conv_gradients expected = expect_gradients(&forward);
    check_src(p, &forward, expected.src);
    if (one_in(2))
        check_weights(p, &forward, expected);
    else
        check_narrow_weights(p, forward);
}

// Alone, so that assert_reached sees the weight gradient's methods only.
static void check_weights_only(const conv_problem *p) {
    kilnn_conv_args forward = make_forward(p);
    if (one_in(2))
        check_weights(p, &forward, expect_gradients(&forward));
    else
        check_narrow_weights(p, forward);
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
        p.padding = random_list(one_in(2) ? axes : 2 * axes, 0, one_in(5) ? 4 : 2);
    return p;
}

// Adds channels and options, and grows the image until it has an output.
static const conv_problem *completed(conv_problem *p, int64_t groups, int64_t in, int64_t out) {
    p->groups = groups;
    p->in = groups * in;
    p->out = groups * out;
    bool pads_output = p->transposed && one_in(2);
    for (int axis = 0; axis < p->size.count; axis++) {
        ref_window w = ref_window_of(axis, p->size, p->kernel, p->stride, p->padding, p->dilation);
        while (p->transposed ? (w.input - 1) * w.stride + w.reach <= w.before + w.after
                             : w.input + w.before + w.after < w.reach)
            w.input++;
        p->size.values[axis] = w.input;
        int64_t limit = w.stride > w.dilation ? w.stride : w.dilation;
        if (pads_output)
            p->output_padding = ref_append(p->output_padding, random_int(0, limit - 1));
    }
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
    check_both(completed(&p, groups, random_int(1, most), random_int(1, most)));
}

static void random_gradients(void) {
    for_each_seed(220, general_problem);
}

static void wide_problem(void) {
    conv_problem p = random_geometry(one_in(2) ? 30 : 700, (int)random_int(1, 2));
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
    check_weights_only(
        completed(&p, one_in(2) ? 1 : random_int(2, 7), random_int(1, 4), random_int(1, 6)));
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
    check_narrow_weights(&p, make_forward(&p));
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
    check_weights_only(completed(&p, one_in(6) ? 2 : 1, random_int(12, 36), random_int(14, most)));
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

// At a border, some taps do not hold the value. They must be as accurate as without it.
static void outlier_problem(void) {
    static const float outliers[] = {NAN, INFINITY, -INFINITY, 1e7F, -1e30F};
    conv_problem p = {.batch = 1,
                      .in = 32,
                      .out = 32,
                      .size = random_list(2, 14, 18),
                      .kernel = one_in(2) ? KILNN_LIST(3, 3) : random_list(2, 1, 5),
                      .src = one_in(2) ? DENSE : CHANNELS_LAST};
    const bool in_src = one_in(2);
    const float outlier = outliers[random_int(in_src ? 0 : 3, 4)];
    if (!in_src || one_in(2))
        p.padding = KILNN_LIST(1, 1);
    kilnn_conv_args forward = make_forward(&p);
    const kilnn_tensor *image = in_src ? &forward.src : &forward.dst;
    kilnn_list at = KILNN_LIST(0, random_int(0, 31), random_int(0, image->shape[2] - 1),
                               random_int(0, image->shape[3] - 1));
    const int axis = (int)random_int(2, 3);
    at.values[axis] = one_in(2) ? 0 : image->shape[axis] - 1;
    ref_array plain = expect_gradients(&forward).weights;
    *f32_at(image, at) = outlier;
    ref_array expected = expect_gradients(&forward).weights;
    const double error = WINOGRAD_ERROR * largest_magnitude(&plain);
    for (int64_t i = 0; i < expected.count; i++) {
        const bool holds_it = expected.values[i] != plain.values[i];
        expected.errors[i] = error + (holds_it ? WINOGRAD_ERROR * fabsf(outlier) : 0);
    }

    kilnn_conv_backward_weights_args args = weights_args(&forward, DENSE);
    kilnn_plan *plan;
    assert_ok(kilnn_conv_backward_weights_plan(&args, &plan));
    run_every_way(plan, call_weights, &args, &args.weights_grad, 1);
    assert_close(&args.weights_grad, &expected);
}

static void outliers_stay_in_their_sums(void) {
    for_each_seed(30, outlier_problem);
    assert_reached("winograd");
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
    completed(&p, random_int(1, 2), random_int(1, 2), random_int(1, 3));
    p.bias = true;
    kilnn_conv_args forward = make_forward(&p);
    ref_conv_gradients all = expect_gradients(&forward);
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

static void known_hard_cases(void) {
    const conv_problem cases[] = {
        // Depthwise with a stride; src positions that no window reaches; windows wholly in padding.
        {.batch = 2,
         24,
         24,
         24,
         KILNN_LIST(14, 14),
         KILNN_LIST(3, 3),
         KILNN_LIST(2, 2),
         KILNN_LIST(1, 1)},
        {.batch = 1,
         3,
         5,
         1,
         KILNN_LIST(32, 32),
         KILNN_LIST(5, 5),
         KILNN_LIST(3, 3),
         KILNN_LIST(1, 1)},
        {.batch = 1,
         3,
         20,
         1,
         KILNN_LIST(2, 2),
         KILNN_LIST(3, 3),
         KILNN_LIST(1000000, 1000000),
         KILNN_LIST(2000000, 2000000),
         KILNN_LIST(1000000, 1000000)},
        // Empty along each kind of axis.
        {.batch = 0, 3, 4, 1, KILNN_LIST(224, 224), KILNN_LIST(3, 3)},
        {.batch = 2, 0, 4, 1, KILNN_LIST(5), KILNN_LIST(3)},
        {.batch = 2, 3, 0, 1, KILNN_LIST(5), KILNN_LIST(3)},
        {.batch = 2, 3, 4, 1, KILNN_LIST(0, 5), KILNN_LIST(1, 3)}};
    for (int i = 0; i < 4 * COUNT_OF(cases); i++) {
        conv_problem p = cases[i / 4];
        p.bias = p.integers = true;
        p.src = p.dst = i % 2 ? DENSE : CHANNELS_LAST;
        p.packed = i / 2 % 2;
        check_both(&p);
        end_problem();
    }
}

static void long_sums_stay_accurate(void) {
    for (int64_t groups = 1; groups <= 16; groups *= 4) {
        conv_problem p = {.batch = 4,
                          .in = 16,
                          .out = 16,
                          .groups = groups,
                          .bias = true,
                          .size = KILNN_LIST(12000),
                          .kernel = KILNN_LIST(1),
                          .src = CHANNELS_LAST};
        kilnn_conv_args forward = make_forward(&p);
        fill_uniform(&forward.src, 1, 2);
        fill_uniform(&forward.dst, 1, 2);
        check_weights(&p, &forward, expect_gradients(&forward));
        for (int i = 0; i < 4; i++)
            check_narrow_weights(&p, forward);
        end_problem();
    }
}

// Pixels far enough apart to be copied, with more rows than are copied at once; and images
// large enough to be prefetched, or fetched box by box.
static void large_problems(void) {
    const conv_problem cases[] = {
        {.batch = 1, 1030, 520, 1, KILNN_LIST(3), KILNN_LIST(1)},
        {.batch = 1, 512, 1030, 1, KILNN_LIST(2), KILNN_LIST(2)},
        {.batch = 1, 72, 72, 72, KILNN_LIST(180, 180), KILNN_LIST(2, 3), KILNN_LIST(2, 2)},
        {.batch = 2, 64, 1, 1, KILNN_LIST(130, 130), KILNN_LIST(1, 1)}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        conv_problem p = cases[i];
        p.bias = p.integers = true;
        p.packed = i == 0;
        p.src = CHANNELS_LAST;
        kilnn_conv_args forward = make_forward(&p);
        kilnn_conv_backward_weights_args args = weights_args(&forward, DENSE);
        if (p.packed) {
            args.weights_grad.strides[0] = 1;
            args.weights_grad.strides[1] = p.out;
        }
        ref_conv_gradients expected = expect_gradients(&forward);
        kilnn_plan *plan;
        assert_ok(kilnn_conv_backward_weights_plan(&args, &plan));
        run_every_way(plan, call_weights, &args,
                      (kilnn_tensor[]){args.weights_grad, args.bias_grad}, 2);
        assert_close(&args.weights_grad, &expected.weights);
        assert_close(&args.bias_grad, &expected.bias);
        check_narrow_weights(&p, forward);
        end_problem();
    }
}

static void few_depthwise_channels_need_little_scratch(void) {
    const kilnn_conv_backward_weights_args args = {
        .src = kilnn_dense(NULL, KILNN_F32, KILNN_LIST(1, 4, 200, 200)),
        .dst_grad = kilnn_dense(NULL, KILNN_F32, KILNN_LIST(1, 4, 1, 1)),
        .weights_grad = kilnn_dense(NULL, KILNN_F32, KILNN_LIST(4, 1, 200, 200)),
        .groups = 4};
    kilnn_plan *plan;
    assert_ok(kilnn_conv_backward_weights_plan(&args, &plan));
    assert_in_range(kilnn_plan_scratch_bytes(plan, 1), 0, 3 * sizeof(float[4][200][200]));
    kilnn_plan_destroy(plan);
}

static void bad_arguments_are_named(void) {
    conv_problem p = {
        .batch = 1, .in = 4, .out = 6, .size = KILNN_LIST(8), .kernel = KILNN_LIST(3)};
    const kilnn_conv_args forward = make_forward(&p);
    kilnn_conv_backward_src_args src = src_args(&forward, DENSE);
    kilnn_conv_backward_weights_args weights = weights_args(&forward, DENSE), bad = weights;
    const snapshot saved[] = {take_snapshot(&src.src_grad), take_snapshot(&weights.weights_grad)};
    src.weights = packed_conv_weights(&forward);
    assert_invalid(kilnn_conv_backward_src(&src), "conv_backward_src", "other direction");
    bad.weights_grad = src.weights;
    assert_invalid(kilnn_conv_backward_weights(&bad), "weights_grad", "packed");
    src.weights = forward.weights;
    src.stride = KILNN_LIST(2);
    assert_invalid(kilnn_conv_backward_src(&src), "dst_grad", "(1,6,6)", "(1,6,3)");
    src.stride = KILNN_LIST(1);
    src.dst_grad.data = NULL;
    assert_invalid(kilnn_conv_backward_src(&src), "dst_grad", "null");
    bad = weights;
    bad.groups = 2;
    assert_invalid(kilnn_conv_backward_weights(&bad), "conv_backward_weights", "weights_grad", "8");
    bad = weights;
    bad.bias_grad.shape[0] = 5;
    assert_invalid(kilnn_conv_backward_weights(&bad), "bias_grad", "(5)", "(6)");
    bad = weights;
    bad.bias_grad.data = bad.src.data;
    assert_invalid(kilnn_conv_backward_weights(&bad), "bias_grad", "overlaps");
    bad = weights;
    bad.src.type = KILNN_U8;
    assert_unsupported(kilnn_conv_backward_weights(&bad), "src", "u8", "bf16", "s16");
    bad.src.type = KILNN_S16;
    assert_unsupported(kilnn_conv_backward_weights(&bad), "weights_grad", "f32", "s32");
    assert_invalid(kilnn_conv_backward_src(NULL), "null");
    assert_invalid(kilnn_conv_backward_weights(NULL), "null");
    for (int i = 0; i < COUNT_OF(saved); i++)
        assert_matches(&saved[i], "a refused call");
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
        TEST(outliers_stay_in_their_sums),
        TEST(known_hard_cases),
        TEST(long_sums_stay_accurate),
        TEST(large_problems),
        TEST(few_depthwise_channels_need_little_scratch),
        TEST(bad_arguments_are_named),
    };
    return RUN_KERNEL_TESTS(tests);
}
