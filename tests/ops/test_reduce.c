#include "reference/reduce.h"
#include "support/testing.h"

static kilnn_status call(const void *args) {
    return kilnn_reduce(args);
}

static bool finds_place(kilnn_reduce_kind kind) {
    return kind == KILNN_REDUCE_ARGMIN || kind == KILNN_REDUCE_ARGMAX;
}

static bool is_whole(kilnn_type type) {
    return type == KILNN_S32 || type == KILNN_S64 || type == KILNN_BOOL;
}

static kilnn_type random_dst_type(const kilnn_reduce_args *args) {
    if ((args->kind == KILNN_REDUCE_MIN || args->kind == KILNN_REDUCE_MAX) &&
        is_whole(args->src.type))
        return args->src.type;
    bool is_real = !is_whole(args->src.type) || args->kind == KILNN_REDUCE_MEAN ||
                   args->kind >= KILNN_REDUCE_NORM;
    if (is_real && !finds_place(args->kind))
        return one_in(2) ? KILNN_F32 : random_float_or_byte_type();
    return one_in(2) ? KILNN_S32 : KILNN_S64;
}

static void check(kilnn_reduce_args args) {
    note("\n  reduce kind=%d keep=%d exact=%d last=%d p=%g", (int)args.kind, args.keep_axes,
         args.exact_axes, args.last_place, args.p);
    note_list("axes", args.axes);
    note_tensor("src", &args.src);
    ref_array src = values_of(&args.src), expected = ref_reduce(&args, &src);
    args.dst = new_coded(random_dst_type(&args), expected.shape, ANY_OUTPUT,
                         fmax(fmin(largest_magnitude(&expected), 1e9), 1));
    note_tensor("dst", &args.dst);
    if (is_whole(args.dst.type))
        set_errors(&expected, 0);
    for (int64_t i = 0; args.src.scale && !is_whole(args.dst.type) && i < expected.count; i++)
        expected.errors[i] += 0x1p-24 * fabs(expected.values[i]); // scaling a term rounds it
    kilnn_list shape;
    assert_ok(kilnn_reduce_shape(&args, &shape));
    assert_list_equal(shape, expected.shape);
    kilnn_plan *plan;
    assert_ok(kilnn_reduce_plan(&args, &plan));
    run_every_way(plan, call, &args, &args.dst, 1);
    assert_close(&args.dst, &expected);
}

static void fill_terms(const kilnn_tensor *src, kilnn_reduce_kind kind) {
    const int64_t range = one_in(2) ? 3 : 20000;
    if (src->type == KILNN_BOOL)
        fill_integers(src, one_in(4), 1);
    else if (kind == KILNN_REDUCE_PRODUCT && !is_whole(src->type))
        fill_uniform(src, -1.0001, -0.9999);
    else if (kind == KILNN_REDUCE_PRODUCT)
        fill_integers(src, -1, one_in(2) ? -1 : 1);
    else if (src->scale || (is_float_type(src->type) && one_in(2)))
        fill_uniform(src, one_in(2) ? -3 : 1, 2);
    else
        fill_integers(src, -range, range);
    if (!is_float_type(src->type) || !one_in(5))
        return;
    for (cursor c = first_of(src); c.index < c.count; advance(&c))
        if (one_in((int)(c.count / 4 + 2)))
            store(&c, (const double[]){NAN, NAN, INFINITY, -INFINITY}[random_int(0, 3)]);
}

static void check_random(kilnn_list shape) {
    static const kilnn_type types[] = {KILNN_S32, KILNN_S64, KILNN_BOOL};
    static const float powers[] = {1, 2, 2, 0.5F, 3, INFINITY};
    kilnn_reduce_args args = {
        .kind = (kilnn_reduce_kind)random_int(KILNN_REDUCE_SUM, KILNN_REDUCE_POWER_SUM_FLOORED),
        .keep_axes = one_in(2),
        .exact_axes = one_in(4),
        .last_place = one_in(2),
        .p = powers[random_int(0, COUNT_OF(powers) - 1)],
        .epsilon = (float)random_int(0, 2) * 3};
    kilnn_list order = random_permutation(shape.count);
    for (int i = 0; i < shape.count; i++)
        if (one_in(2))
            args.axes = ref_append(args.axes, order.values[i] - (one_in(2) ? shape.count : 0));
    kilnn_type type = one_in(3)   ? types[random_int(0, 2)]
                      : one_in(2) ? KILNN_F32
                                  : random_float_or_byte_type();
    args.src = new_coded(type, shape, one_in(2) ? DENSE : ANY_INPUT, 3);
    if (args.kind == KILNN_REDUCE_PRODUCT && args.src.scale) // so that each term is -1
        args.src.scale =
            one_value(KILNN_F32, args.src.zero_point || type == KILNN_S8 ? 0x1p-5 : -0x1p-5);
    fill_terms(&args.src, args.kind);
    check(args);
}

static void small_problem(void) {
    int rank = (int)random_int(0, 5);
    check_random(random_list(rank, 1, rank <= 2 ? 90 : rank == 3 ? 20 : 6));
}

static void long_problem(void) {
    kilnn_list shape = random_list((int)random_int(1, 3), 1, 5);
    shape.values[random_int(0, shape.count - 1)] = 1;
    for (int i = 0; i < shape.count; i++)
        if (shape.values[i] == 1 && ref_count(shape) < 100)
            shape.values[i] = random_int(2000, 140000 / ref_count(shape));
    check_random(one_in(4) ? KILNN_LIST(random_int(100, 600), random_int(30, 200)) : shape);
}

static void small_problems_match_the_reference(void) {
    for_each_seed(2500, small_problem);
    assert_reached("rows");
    assert_reached("columns");
    assert_reached("staged-rows");
    assert_reached("staged-columns");
}

static void long_problems_match_the_reference(void) {
    for_each_seed(200, long_problem);
    assert_reached("narrow-columns");
}

static void short_rows_problem(void) {
    const kilnn_list shape = KILNN_LIST(random_int(300, 3000), random_int(2, 9), random_int(2, 5));
    kilnn_reduce_args args = {.kind = one_in(3) ? KILNN_REDUCE_SUM : KILNN_REDUCE_ARGMAX,
                              .src =
                                  new_tensor(one_in(2) ? KILNN_F32 : KILNN_S64, shape, ANY_INPUT),
                              .last_place = one_in(2)};
    fill_terms(&args.src, args.kind);
    check(args);
}

static void many_short_rows_reduce_to_one_value(void) {
    for_each_seed(40, short_rows_problem);
    assert_reached("joined-rows");
}

static kilnn_tensor reduced(kilnn_reduce_args args, kilnn_type type) {
    kilnn_list shape;
    assert_ok(kilnn_reduce_shape(&args, &shape));
    args.dst = new_tensor(type, shape, DENSE);
    assert_ok(kilnn_reduce(&args));
    return args.dst;
}

static double first_value(kilnn_tensor tensor) {
    cursor c = first_of(&tensor);
    return load(&c);
}

static void a_huge_sum_is_accurate_and_threaded(void) {
    kilnn_tensor row = new_tensor(KILNN_F32, KILNN_LIST(50000), DENSE);
    fill(&row, 0.1);
    kilnn_reduce_args args = {.kind = KILNN_REDUCE_SUM};
    args.dst = new_tensor(KILNN_F32, KILNN_EMPTY_LIST, DENSE);
    args.src = kilnn_strided(row.data, KILNN_F32, KILNN_LIST(1000, 40000), KILNN_LIST(10, 1));
    kilnn_plan *plan;
    assert_ok(kilnn_reduce_plan(&args, &plan));
    int tasks = 0;
    kilnn_thread_pool pool = reversed_pool(4, &tasks);
    run_with_scratch(plan, 4, &pool);
    kilnn_plan_destroy(plan);
    assert_int_equal(tasks, 4);
    assert_true(fabs(first_value(args.dst) / 4e6 - 1) < 2e-6);
}

static void narrow_sums_lose_nothing(void) {
    kilnn_reduce_args args = {.kind = KILNN_REDUCE_SUM,
                              .src = new_tensor(KILNN_BF16, KILNN_LIST(4096), DENSE)};
    fill(&args.src, 1);
    assert_true(first_value(reduced(args, KILNN_BF16)) == 4096);
    args.src = new_tensor(KILNN_U8, KILNN_LIST(300001), DENSE);
    fill(&args.src, 255);
    assert_true(first_value(reduced(args, KILNN_S32)) == 300001 * 255);
}

static void integers_keep_every_bit_and_wrap(void) {
    const int64_t values[] = {INT64_MAX - 1, INT64_MAX, 3};
    kilnn_reduce_args args = {.src = kilnn_dense(values, KILNN_S64, KILNN_LIST(3))};
    const int64_t expected[] = {[KILNN_REDUCE_SUM] = 0,    [KILNN_REDUCE_PRODUCT] = INT64_MIN + 6,
                                [KILNN_REDUCE_MIN] = 3,    [KILNN_REDUCE_MAX] = INT64_MAX,
                                [KILNN_REDUCE_ARGMIN] = 2, [KILNN_REDUCE_ARGMAX] = 1};
    for (args.kind = KILNN_REDUCE_SUM; args.kind <= KILNN_REDUCE_ARGMAX; args.kind++)
        if (args.kind != KILNN_REDUCE_MEAN)
            assert_memory_equal(reduced(args, KILNN_S64).data, &expected[args.kind],
                                sizeof(int64_t));
    args.kind = KILNN_REDUCE_MEAN;
    assert_true(fabs(first_value(reduced(args, KILNN_F32)) / (0x1p64 / 3) - 1) < 1e-6);
}

static double over_nothing(kilnn_reduce_kind kind, kilnn_type type) {
    kilnn_reduce_args args = {.kind = kind, .axes = KILNN_LIST(0), .p = INFINITY};
    args.src = new_tensor(type, KILNN_LIST(0, 4), DENSE);
    args.empty_gives_identity = true;
    return first_value(reduced(args, type));
}

static void reductions_over_nothing_give_identities(void) {
    assert_true(over_nothing(KILNN_REDUCE_SUM, KILNN_F32) == 0);
    assert_true(over_nothing(KILNN_REDUCE_NORM, KILNN_F32) == 0);
    assert_true(isnan(over_nothing(KILNN_REDUCE_MEAN, KILNN_F32)));
    assert_true(over_nothing(KILNN_REDUCE_PRODUCT, KILNN_S64) == 1);
    assert_true(over_nothing(KILNN_REDUCE_MAX, KILNN_F32) == -INFINITY);
    assert_true(over_nothing(KILNN_REDUCE_MIN, KILNN_F32) == INFINITY);
    assert_true(over_nothing(KILNN_REDUCE_MAX, KILNN_S32) == INT32_MIN);
    assert_true(over_nothing(KILNN_REDUCE_MIN, KILNN_S32) == INT32_MAX);
    assert_true(over_nothing(KILNN_REDUCE_MAX, KILNN_BOOL) == 0);
    assert_true(over_nothing(KILNN_REDUCE_MIN, KILNN_BOOL) == 1);
}

static void an_extreme_needs_terms_but_not_outputs(void) {
    kilnn_reduce_args args = {.kind = KILNN_REDUCE_MAX, .axes = KILNN_LIST(1)};
    args.src = new_tensor(KILNN_F32, KILNN_LIST(0, 4), DENSE);
    check(args);
    args.axes = KILNN_LIST(0);
    assert_invalid(kilnn_reduce(&args), "reduce", "(0,4)", "empty_gives_identity");
    args.kind = KILNN_REDUCE_ARGMAX;
    args.empty_gives_identity = true;
    assert_invalid(kilnn_reduce(&args), "reduce", "size 0");
}

static void bad_arguments_are_named(void) {
    const kilnn_reduce_args good = {.kind = KILNN_REDUCE_NORM,
                                    .src = random_f32(KILNN_LIST(3, 4), DENSE, false),
                                    .dst = new_tensor(KILNN_F32, KILNN_LIST(3), DENSE),
                                    .axes = KILNN_LIST(1),
                                    .p = 2};
    kilnn_reduce_args args;
#define WITH(field, value) (args = good, args.field = (value), kilnn_reduce(&args))
    assert_invalid(kilnn_reduce(NULL), "args");
    assert_invalid(WITH(kind, 0), "kind is 0");
    assert_invalid(WITH(p, 0), "p is 0");
    assert_invalid(WITH(epsilon, -1), "epsilon is -1");
    assert_invalid(WITH(axes, KILNN_LIST(2)), "axes", "2");
    assert_invalid(WITH(axes, KILNN_LIST(1, -1)), "axis 1 twice");
    assert_invalid(WITH(axes.count, 99), "axes has 99", "(3,4)");
    assert_invalid(WITH(keep_axes, true), "dst", "(3,1)");
    assert_invalid(WITH(dst.data, good.src.data), "overlap");
    assert_unsupported(WITH(src.type, KILNN_S16), "src", "s16", "bf16");
    assert_unsupported(WITH(kind, KILNN_REDUCE_ARGMAX), "dst", "s64");
    assert_true(is_poison(good.dst.data, 3 * sizeof(float)));
    args.dst.type = KILNN_S32;
    args.src =
        kilnn_strided(good.src.data, KILNN_F32, KILNN_LIST(3, INT64_C(1) << 32), KILNN_LIST(0, 0));
    assert_invalid(kilnn_reduce(&args), "must be s64");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(small_problems_match_the_reference),
        TEST(long_problems_match_the_reference),
        TEST(many_short_rows_reduce_to_one_value),
        TEST(a_huge_sum_is_accurate_and_threaded),
        TEST(integers_keep_every_bit_and_wrap),
        TEST(reductions_over_nothing_give_identities),
        TEST(an_extreme_needs_terms_but_not_outputs),
        TEST(narrow_sums_lose_nothing),
        TEST(bad_arguments_are_named),
    };
    return RUN_KERNEL_TESTS(tests);
}
