#include "support/codings.h"
#include "support/norm_problem.h"
#include "support/testing.h"

static kilnn_status call(const void *args) {
    return kilnn_norm(args);
}

// Gives a running statistic its values, and returns what they must become.
static ref_array expect_running(const norm_problem *p, const kilnn_tensor *running,
                                const ref_array *statistic, double factor) {
    if (running->type == KILNN_NO_TYPE)
        return *statistic;
    fill_uniform(running, 0, 1);
    ref_array expected = values_of(running);
    for (int64_t i = 0; i < expected.count && p->reference.src.count; i++) {
        expected.values[i] +=
            p->args.momentum * (statistic->values[i] * factor - expected.values[i]);
        expected.errors[i] = 1e-7 + statistic->errors[i] * factor;
    }
    return expected;
}

static void add_statistics_outputs(norm_problem *p, int64_t values) {
    kilnn_norm_args *args = &p->args;
    const kilnn_list shape = p->reference.mean.shape;
    if (args->kind != KILNN_NORM_RMS)
        args->mean = optional_output(p, shape, ANY_OUTPUT);
    args->variance = optional_output(p, shape, ANY_OUTPUT);
    args->inverse_deviation = optional_output(p, shape, DENSE);
    if (args->kind == KILNN_NORM_BATCH && values != 1) {
        args->momentum = 0.25F;
        args->running_mean = optional_output(p, shape, ANY_OUTPUT);
        args->running_variance = optional_output(p, shape, ANY_OUTPUT);
    }
}

static void check(norm_problem *p) {
    kilnn_norm_args *args = &p->args;
    const ref_norm *reference = &p->reference;
    const int64_t values = reference->mean.count ? reference->src.count / reference->mean.count : 0;
    p->outputs[p->output_count++] = args->dst;
    note_tensor("dst", &args->dst);
    if (args->uses_given_statistics)
        give_statistics(p);
    else
        add_statistics_outputs(p, values);
    ref_array dst = ref_norm_forward(reference), inverse = ref_inverse_deviation(reference);
    expect_tail(&dst, &args->post, &args->dst);
    ref_array mean = expect_running(p, &args->running_mean, &reference->mean, 1);
    ref_array variance = expect_running(p, &args->running_variance, &reference->variance,
                                        (double)values / (double)(values - 1));
    kilnn_list shape;
    assert_ok(kilnn_norm_shape(args, &shape));
    assert_list_equal(shape, dst.shape);
    assert_ok(kilnn_norm_statistics_shape(args, &shape));
    assert_list_equal(shape, inverse.shape);
    kilnn_plan *plan;
    assert_ok(kilnn_norm_plan(args, &plan));
    run_every_way(plan, call, args, p->outputs, p->output_count);
    assert_close(&args->dst, &dst);
    assert_close_if_given(&args->mean, &reference->mean);
    assert_close_if_given(&args->variance, &reference->variance);
    assert_close_if_given(&args->inverse_deviation, &inverse);
    assert_close_if_given(&args->running_mean, &mean);
    assert_close_if_given(&args->running_variance, &variance);
}

// The commonest layer and RMS norms: rows of one type, with nothing fused.
static void rows_problem(void) {
    const kilnn_list shape = one_in(2) ? KILNN_LIST(random_int(1, 150), random_int(1, 100))
                                       : KILNN_LIST(random_int(1, 5), random_int(50, 2500));
    norm_problem p = random_norm(one_in(2) ? KILNN_NORM_LAYER : KILNN_NORM_RMS, shape, ALL_F32);
    const kilnn_type type = random_float_or_byte_type();
    p.args.src = random_coded(type, shape, DENSE);
    // A first value that is far from the rest makes a poor pivot.
    for (cursor c = first_of(&p.args.src); c.index < c.count && type == KILNN_F32; advance(&c))
        store(&c, c.at[1] == 0 && one_in(2) ? 1e4 : load(&c) + 100);
    update_reference(&p);
    p.args.dst = one_in(3) ? p.args.src : new_coded(type, shape, DENSE, 2);
    check(&p);
}

static void check_many_rows(int64_t repeats, int64_t count) {
    const int64_t kinds = 3;
    const kilnn_type types[] = {KILNN_F32, KILNN_BF16, KILNN_U8};
    for (int i = 0; i < COUNT_OF(types); i++) {
        kilnn_norm_args args = {.kind = KILNN_NORM_LAYER, .epsilon = 1e-5F};
        const kilnn_tensor few = random_coded(types[i], KILNN_LIST(kinds, count), DENSE);
        const kilnn_tensor alone = new_coded(types[i], KILNN_LIST(kinds, count), DENSE, 2);
        for (int64_t row = 0; row < kinds; row++) {
            assert_ok(kilnn_slice(&few, 0, row, row + 1, 1, &args.src));
            assert_ok(kilnn_slice(&alone, 0, row, row + 1, 1, &args.dst));
            assert_ok(kilnn_norm(&args));
        }
        const size_t bytes = span_of(&few).bytes;
        char *many = guarded_memory((size_t)repeats * bytes);
        for (int64_t k = 0; k < repeats; k++)
            memcpy(many + (size_t)k * bytes, few.data, bytes);
        args.src = few;
        args.dst = alone;
        args.src.data = args.dst.data = many;
        args.src.shape[0] = args.dst.shape[0] = repeats * kinds;
        kilnn_plan *plan;
        assert_ok(kilnn_norm_plan(&args, &plan));
        run_with_scratch(plan, 1, NULL);
        kilnn_plan_destroy(plan);
        for (int64_t k = 0; k < repeats; k++)
            assert_true(memcmp(many + (size_t)k * bytes, alone.data, bytes) == 0);
        end_problem();
    }
}

// A thread's rows are prefetched from 2^21 elements on, and short ones from 2^20.
static void many_rows_give_the_bits_of_each_alone(void) {
    check_many_rows(701, 1003);
    check_many_rows(15301, 23);
}

static void check_random(kilnn_list shape) {
    const norm_types types = (norm_types)random_int(ALL_F32, ANY_FLOATS);
    norm_problem p = random_norm((kilnn_norm_kind)random_int(1, KILNN_NORM_RMS), shape, types);
    const bool takes_bytes = p.types == ANY_FLOATS && one_in(2);
    if (takes_bytes) {
        p.args.src = random_coded(random_float_or_byte_type(), shape, p.input);
        update_reference(&p);
    }
    p.args.uses_given_statistics = p.reference.constant_statistics = one_in(4);
    p.args.dst =
        new_coded(takes_bytes ? random_float_or_byte_type() : norm_type(&p), shape, p.output, 2);
    const kilnn_tensor addend = random_coded(norm_type(&p), shape, p.input);
    if (one_in(4)) {
        p.args.post = random_tail(&p.args.dst);
    } else {
        if (one_in(3))
            p.args.post = one_in(2) ? KILNN_POST(kilnn_post_relu())
                                    : KILNN_POST(kilnn_post_add(&addend), kilnn_post_relu());
        if (one_in(3)) {
            assert_ok(kilnn_reorder(&(kilnn_reorder_args){.src = p.args.src, .dst = p.args.dst}));
            p.args.src = p.args.dst;
            update_reference(&p);
        }
    }
    check(&p);
}

static void small_problem(void) {
    check_random(random_norm_shape(false));
}

static void large_problem(void) {
    check_random(random_norm_shape(true));
}

static void random_problems(void) {
    for_each_seed(700, small_problem);
    for_each_seed(50, large_problem);
    for_each_seed(80, rows_problem);
    assert_reached("rows-copied");
    assert_reached("columns-copied");
}

// The first value is where the sums start from.
static void awkward_problem(void) {
    const kilnn_list shape = KILNN_LIST(2, 20, random_int(100, 700));
    norm_problem p = random_norm((kilnn_norm_kind)random_int(1, KILNN_NORM_RMS), shape, ALL_F32);
    *f32_at(&p.args.src, KILNN_LIST(0, 0, 0)) = one_in(4) ? NAN : -1e5F;
    update_reference(&p);
    p.args.dst = new_tensor(KILNN_F32, shape, p.output);
    if (one_in(2))
        p.args.post = KILNN_POST(kilnn_post_relu());
    check(&p);
}

static void outliers_and_nans_spoil_nothing_else(void) {
    for_each_seed(30, awkward_problem);
}

// Its square swamps those of the other values, in whichever f32 sum holds it.
static void an_outlier_in_a_long_row_keeps_the_variance_accurate(void) {
    for (int64_t length = 3000; length < 9000; length += 211) {
        norm_problem p = random_norm(KILNN_NORM_INSTANCE, KILNN_LIST(1, 1, length), ALL_F32);
        p.args.src = random_f32(KILNN_LIST(1, 1, length), DENSE, false);
        *f32_at(&p.args.src, KILNN_LIST(0, 0, 0)) = -1e5F;
        update_reference(&p);
        p.args.dst = new_tensor(KILNN_F32, shape_of(&p.args.src), DENSE);
        p.args.variance = new_tensor(KILNN_F32, KILNN_LIST(1, 1), DENSE);
        assert_ok(kilnn_norm(&p.args));
        assert_close(&p.args.variance, &p.reference.variance);
        end_problem();
    }
}

static void constant_problem(void) {
    const kilnn_list shape = random_norm_shape(one_in(12));
    norm_problem p = random_norm((kilnn_norm_kind)random_int(1, KILNN_NORM_LAYER), shape, ALL_F32);
    const double constants[] = {1234, 0.1, -3e30};
    fill(&p.args.src, constants[random_int(0, 2)]);
    p.args.shift = random_f32(p.reference.shift.shape, DENSE, false);
    p.reference.shift = values_of(&p.args.shift);
    update_reference(&p);
    p.args.dst = new_tensor(KILNN_F32, shape, p.output);
    assert_ok(kilnn_norm(&p.args));
    ref_array expected = ref_norm_forward(&p.reference);
    set_errors(&expected, 0);
    assert_close(&p.args.dst, &expected);
}

static void equal_values_give_exactly_the_shift(void) {
    for_each_seed(80, constant_problem);
}

#define ASSERT_REFUSED(change, ...)                     \
    do {                                                \
        kilnn_norm_args args = good;                    \
        change;                                         \
        assert_invalid(kilnn_norm(&args), __VA_ARGS__); \
    } while (0)

static void bad_arguments_are_named(void) {
    const kilnn_tensor six = random_f32(KILNN_LIST(6), DENSE, false);
    const kilnn_tensor five = random_f32(KILNN_LIST(5), DENSE, false);
    const kilnn_norm_args good = {.kind = KILNN_NORM_BATCH,
                                  .src = random_f32(KILNN_LIST(2, 6), DENSE, false),
                                  .dst = new_tensor(KILNN_F32, KILNN_LIST(2, 6), DENSE)};
    snapshot before = take_snapshot(&good.dst);
    ASSERT_REFUSED(args.kind = 0, "norm", "kind is 0");
    ASSERT_REFUSED(args.epsilon = -1, "epsilon is -1");
    ASSERT_REFUSED(args.src = six, "src", "(6)", "channels");
    ASSERT_REFUSED(args.dst = six, "dst", "(6)", "(2,6)");
    ASSERT_REFUSED(args.scale = five, "scale", "(5)", "(6)");
    ASSERT_REFUSED(args.groups = 2, "groups is 2", "only group norm");
    ASSERT_REFUSED(args.inner_axes = 1, "inner_axes is 1", "only layer");
    ASSERT_REFUSED(args.kind = KILNN_NORM_GROUP, "groups is 0", "6 channels");
    ASSERT_REFUSED((args.kind = KILNN_NORM_GROUP, args.groups = 4), "groups is 4", "6 channels");
    ASSERT_REFUSED((args.kind = KILNN_NORM_LAYER, args.inner_axes = 3), "inner_axes is 3",
                   "2 axes");
    ASSERT_REFUSED((args.kind = KILNN_NORM_RMS, args.mean = six), "mean", "RMS");
    ASSERT_REFUSED(args.uses_given_statistics = true, "mean");
    ASSERT_REFUSED((args.uses_given_statistics = true, args.mean = six), "variance", "left out");
    ASSERT_REFUSED((args.uses_given_statistics = true, args.running_mean = six), "running_mean");
    ASSERT_REFUSED((args.running_mean = six, args.momentum = NAN), "momentum");
    ASSERT_REFUSED((args.running_mean = six, args.momentum = 0), "momentum is 0");
    ASSERT_REFUSED((args.momentum = 0.1F, args.running_variance = six, args.src.shape[0] = 1),
                   "1 value per channel");
    ASSERT_REFUSED(args.mean = args.variance = six, "mean overlaps variance");
    kilnn_norm_args words = good;
    words.dst.type = KILNN_S32;
    assert_unsupported(kilnn_norm(&words), "dst", "s32", "bf16", "u8");
    assert_matches(&before, "a refused call");
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST(random_problems),
                                       TEST(many_rows_give_the_bits_of_each_alone),
                                       TEST(outliers_and_nans_spoil_nothing_else),
                                       TEST(an_outlier_in_a_long_row_keeps_the_variance_accurate),
                                       TEST(equal_values_give_exactly_the_shift),
                                       TEST(bad_arguments_are_named)};
    return RUN_KERNEL_TESTS(tests);
}
