// Plans, threads, and the situations that a host program may be in.
#include <pthread.h>

#include "support/child.h"
#include "support/conv_problem.h"
#include "support/testing.h"

#define CALLERS 3

// Large enough for several threads; its plain weights need scratch. dst holds the result.
static kilnn_conv_args args;
static kilnn_plan *plan;

static void make_plan(void) {
    args = make_conv(&(conv_problem){
        .batch = 2, .in = 48, .out = 80, .size = KILNN_LIST(32, 32), .kernel = KILNN_LIST(3, 3)});
    kilnn_plan_destroy(plan);
    assert_ok(kilnn_conv_plan(&args, &plan));
    assert_ok(kilnn_plan_run(plan, NULL));
}

static kilnn_tensor new_dst(void) {
    return new_tensor(KILNN_F32, shape_of(&args.dst), DENSE);
}

static kilnn_status run_into(const kilnn_tensor *dst, kilnn_plan_run_args run) {
    kilnn_binding binding = {"dst", dst->data};
    run.bindings = &binding;
    run.binding_count = 1;
    return kilnn_plan_run(plan, &run);
}

static void run_again(void) {
    kilnn_tensor dst = new_dst();
    assert_ok(run_into(&dst, (kilnn_plan_run_args){0}));
    assert_same_bits(&dst, &args.dst);
}

static void data_may_be_bound_at_each_run(void) {
    float weights[] = {2, 3}, x = 10, skip[] = {1, 2}, y[] = {0, 0};
    kilnn_tensor unbound = kilnn_dense(NULL, KILNN_F32, KILNN_LIST(2));
    kilnn_matmul_args matmul = {.src = kilnn_dense(NULL, KILNN_F32, KILNN_LIST(1)),
                                .weights = kilnn_dense(weights, KILNN_F32, KILNN_LIST(1, 2)),
                                .dst = unbound,
                                .post = KILNN_POST(kilnn_post_relu(), kilnn_post_add(&unbound))};
    kilnn_plan_destroy(plan);
    assert_ok(kilnn_matmul_plan(&matmul, &plan));
    memset(&unbound, POISON, sizeof unbound);
    memset(&matmul, POISON, sizeof matmul);
    kilnn_binding bindings[] = {{"src", &x}, {"dst", y}, {"post[1]", skip}, {"source", &x}};
    assert_invalid(
        kilnn_plan_run(plan, &(kilnn_plan_run_args){.bindings = bindings, .binding_count = 2}),
        "post[1]");
    assert_invalid(
        kilnn_plan_run(plan, &(kilnn_plan_run_args){.bindings = bindings, .binding_count = 4}),
        "source");
    assert_invalid(kilnn_plan_run(plan, &(kilnn_plan_run_args){.binding_count = 1}), "bindings");
    assert_true(y[0] == 0 && y[1] == 0);
    assert_ok(
        kilnn_plan_run(plan, &(kilnn_plan_run_args){.bindings = bindings, .binding_count = 3}));
    assert_true(y[0] == 21 && y[1] == 32);
    assert_invalid(kilnn_plan_run(plan, NULL), "null");
    bindings[0].data = y;
    assert_invalid(
        kilnn_plan_run(plan, &(kilnn_plan_run_args){.bindings = bindings, .binding_count = 3}),
        "overlap");
}

static void bad_settings_are_refused(void) {
    make_plan();
    kilnn_tensor dst = new_dst();
    kilnn_thread_pool broken = {.threads = 2};
    assert_invalid(
        run_into(&dst, (kilnn_plan_run_args){.scratch = guarded_memory(17), .scratch_bytes = 17}),
        "scratch", "17");
    const size_t short_by_one = kilnn_plan_scratch_bytes(plan, 1) - 1;
    assert_invalid(run_into(&dst, (kilnn_plan_run_args){.threads = 1,
                                                        .scratch = guarded_memory(short_by_one),
                                                        .scratch_bytes = short_by_one}),
                   "scratch");
    assert_invalid(run_into(&dst, (kilnn_plan_run_args){.threads = -2}), "threads", "-2");
    assert_invalid(run_into(&dst, (kilnn_plan_run_args){.pool = &broken}), "parallel_for");
    assert_invalid(kilnn_set_threads(KILNN_MAX_THREADS + 1), "threads", "1025");
    assert_invalid(kilnn_set_thread_pool(&broken), "parallel_for");
    assert_true(is_poison(dst.data, span_of(&dst).bytes));
}

static void the_default_pool_gets_large_jobs_only(void) {
    static int tasks;
    static kilnn_thread_pool pool;
    pool = reversed_pool(4, &tasks);
    make_plan();
    assert_ok(kilnn_set_thread_pool(&pool));
    kilnn_info info;
    assert_ok(kilnn_get_info(&info));
    assert_string_equal(info.threading, "caller");
    assert_int_equal(info.threads, 4);
    kilnn_conv_args tiny = make_conv(&(conv_problem){
        .batch = 2, .in = 2, .out = 4, .size = KILNN_LIST(8), .kernel = KILNN_LIST(3)});
    assert_ok(kilnn_conv(&tiny));
    assert_true(tasks <= 1);
    run_again();
    assert_true(tasks > 2);
    assert_ok(kilnn_set_threads(3));
    assert_ok(kilnn_get_info(&info));
    assert_int_equal(info.threads, 3);
    assert_int_equal(kilnn_plan_scratch_bytes(plan, 0), kilnn_plan_scratch_bytes(plan, 3));
}

// Also fails a call, whose message no other thread may see.
static void *call_from_thread(void *dst) {
    (void)kilnn_matmul(NULL);
    return run_into(dst, (kilnn_plan_run_args){.threads = 2}) == KILNN_OK ? dst : NULL;
}

static void several_threads_run_one_plan(void) {
    make_plan();
    assert_invalid(kilnn_pool(NULL), "pool");
    pthread_t threads[CALLERS];
    kilnn_tensor dst[CALLERS];
    void *results[CALLERS];
    for (int i = 0; i < CALLERS; i++) {
        dst[i] = new_dst();
        assert_int_equal(pthread_create(&threads[i], NULL, call_from_thread, &dst[i]), 0);
    }
    for (int i = 0; i < CALLERS; i++)
        assert_int_equal(pthread_join(threads[i], &results[i]), 0);
    for (int i = 0; i < CALLERS; i++) {
        assert_non_null(results[i]);
        assert_same_bits(&dst[i], &args.dst);
    }
    assert_mentions(kilnn_last_error(), "pool");
}

static void calls_from_inside_a_parallel_region(void) {
    make_plan();
    kilnn_tensor dst[CALLERS] = {new_dst(), new_dst(), new_dst()};
    kilnn_status status[CALLERS];
#ifdef _OPENMP
#pragma omp parallel for num_threads(CALLERS)
#endif
    for (int i = 0; i < CALLERS; i++)
        status[i] = run_into(&dst[i], (kilnn_plan_run_args){.threads = 2});
    for (int i = 0; i < CALLERS; i++) {
        assert_ok(status[i]);
        assert_same_bits(&dst[i], &args.dst);
    }
}

static void a_forked_child_finishes(void) {
    if (!CHILDREN_ARE_FORKED)
        skip();
    assert_ok(kilnn_set_threads(3));
    make_plan();
    run_in_child(run_again);
    run_again();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(data_may_be_bound_at_each_run),         TEST(bad_settings_are_refused),
        TEST(the_default_pool_gets_large_jobs_only), TEST(several_threads_run_one_plan),
        TEST(calls_from_inside_a_parallel_region),   TEST(a_forked_child_finishes),
    };
    int failures = RUN_TESTS(tests);
    kilnn_plan_destroy(plan);
    return failures;
}
