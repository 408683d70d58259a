// What is settled at the library's first call. Only children call it, so that each starts afresh.
#ifdef __linux__
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#endif
#ifdef _OPENMP
#include <omp.h>
#endif

#include "support/child.h"
#include "support/conv_problem.h"
#include "support/graphs.h"
#include "support/testing.h"

static const conv_problem small = {
    .batch = 1, .in = 3, .out = 16, .size = {2, {8, 8}}, .kernel = {2, {3, 3}}};

static void plan_and_run_twice(void) {
    kilnn_conv_args args = make_conv(&small);
    kilnn_plan *plan;
    assert_ok(kilnn_conv_plan(&args, &plan));
    assert_ok(kilnn_plan_run(plan, NULL));
    assert_ok(kilnn_plan_run(plan, NULL));
    if (getenv("KILNN_VERBOSE"))
        (void)fprintf(stderr, "%s\n", kilnn_plan_kernel(plan));
    kilnn_plan_destroy(plan);
}

static void the_log_has_a_line_for_each_plan_and_run(void) {
    assert_string_equal(run_in_child(plan_and_run_twice), "");
    setenv("KILNN_VERBOSE", "1", 1);
    setenv("KILNN_MAX_ISA", "portable", 1);
    char *log = run_in_child(plan_and_run_twice), *lines[6], *rest;
    note("\n%s", log);
    for (int i = 0; i < 6; i++)
        lines[i] = strtok_r(i ? NULL : log, "\n", &rest);
    if (!lines[4] || lines[5])
        fail_test("expected four lines, and then the method's name");
    const char *starts[] = {"kilnn: version", "kilnn: plan conv", "kilnn: run conv",
                            "kilnn: run conv"};
    for (int i = 0; i < 4; i++)
        assert_ptr_equal(strstr(lines[i], starts[i]), lines[i]);
    assert_mentions(lines[0], "portable");
    for (int i = 1; i < 4; i++) {
        assert_mentions(lines[i], lines[4], "src=f32(1,3,8,8)", "dst=f32(1,16,6,6)");
        assert_true(strstr(lines[i], "ms") || strstr(lines[i], "us"));
    }
}

static void run_a_middling_job(void) {
    kilnn_conv_args args = make_conv(&(conv_problem){
        .batch = 1, .in = 32, .out = 64, .size = {2, {16, 16}}, .kernel = {2, {1, 1}}});
    kilnn_info info;
    assert_ok(kilnn_set_threads(2));
    assert_ok(kilnn_get_info(&info));
    if (info.threads < 2)
        skip_from_child();
    assert_ok(kilnn_conv(&args));
}

// A caller's pool sees to both of the next two itself.
static void skip_without_openmp(void) {
#ifndef _OPENMP
    skip();
#endif
}

static void sleeping_threads_are_not_woken_for_little(void) {
    skip_without_openmp();
    setenv("KILNN_VERBOSE", "1", 1);
    setenv("OMP_WAIT_POLICY", "active", 1);
    assert_mentions(run_in_child(run_a_middling_job), "threads=2");
    setenv("OMP_WAIT_POLICY", "PASSIVE", 1);
    assert_mentions(run_in_child(run_a_middling_job), "threads=1");
}

static void run_inside_a_parallel_region(void) {
    const kilnn_conv_args args = make_conv(&(conv_problem){
        .batch = 1, .in = 64, .out = 64, .size = {2, {32, 32}}, .kernel = {2, {1, 1}}});
    const kilnn_feed feed = {"x", random_f32(KILNN_LIST(4, 8, 64, 64), DENSE, false)};
    runner r = new_runner(small_network());
    kilnn_status status[2] = {KILNN_UNSUPPORTED, KILNN_UNSUPPORTED};
    assert_ok(kilnn_set_threads(2));
#ifdef _OPENMP
    omp_set_max_active_levels(2);
#pragma omp parallel for num_threads(2)
#endif
    for (int i = 0; i < 2; i++)
        status[i] = i ? kilnn_conv(&args) : kilnn_session_run(r.session, &feed, 1);
    assert_ok(status[0]);
    assert_ok(status[1]);
    end_runner(&r);
}

static void calls_inside_a_parallel_region_stay_on_their_threads(void) {
    skip_without_openmp();
    setenv("KILNN_VERBOSE", "1", 1);
    setenv("OMP_WAIT_POLICY", "active", 1);
    const char *log = run_in_child(run_inside_a_parallel_region);
    assert_mentions(log, "run conv", "run pool", "threads=1");
    assert_null(strstr(log, "threads=2"));
}

// The refusal of too little scratch space tells the count, without starting the threads.
static void offer_a_huge_job_many_threads(void) {
    const kilnn_tensor matrix = kilnn_dense(NULL, KILNN_F32, KILNN_LIST(8192, 8192));
    kilnn_plan *plan;
    char scratch;
    assert_ok(kilnn_set_threads(200));
    kilnn_info info;
    assert_ok(kilnn_get_info(&info));
    if (info.threads < 2)
        skip_from_child();
    assert_ok(kilnn_matmul_plan(
        &(kilnn_matmul_args){.src = matrix, .weights = matrix, .dst = matrix}, &plan));
    assert_invalid(
        kilnn_plan_run(plan, &(kilnn_plan_run_args){.scratch = &scratch, .scratch_bytes = 1}),
        "on 200 threads");
    kilnn_plan_destroy(plan);
}

static void a_huge_job_wakes_every_thread(void) {
    setenv("OMP_WAIT_POLICY", "passive", 1);
    run_in_child(offer_a_huge_job_many_threads);
}

static void expect_refusals(void) {
    kilnn_info info;
    kilnn_conv_args args = make_conv(&small);
    assert_invalid(kilnn_get_info(&info), "KILNN_MAX_ISA", "avx3", "portable");
    assert_invalid(kilnn_conv(&args), "KILNN_MAX_ISA", "avx3");
    assert_true(is_poison(args.dst.data, span_of(&args.dst).bytes));
}

static void an_unknown_instruction_set_is_an_error(void) {
    setenv("KILNN_MAX_ISA", "avx3", 1);
    run_in_child(expect_refusals);
}

// Without this, a fault in detection would only make the kernels' tests skip.
static void expect_best_kernels(void) {
    const char *best = "portable";
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        best = "avx2";
    if (!getenv("KILNN_MAX_ISA") && __builtin_cpu_supports("avx512vl") &&
        __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq"))
        best = !__builtin_cpu_supports("avx512vnni")   ? "avx512"
               : !__builtin_cpu_supports("avx512bf16") ? "avx512_vnni"
                                                       : "avx512_bf16";
#elif defined(__aarch64__)
    best = "neon";
#endif
    kilnn_info info;
    assert_ok(kilnn_get_info(&info));
    // Not every compiler can ask for AVX-VNNI or Arm's dot products, so their suffix may follow.
    assert_memory_equal(info.isa, best, strlen(best));
    if (getenv("KILNN_MAX_ISA"))
        assert_string_equal(info.isa, best);
    assert_true(info.cpu[0] && info.threads > 0 && info.l1_bytes > 0 && info.l2_bytes > 0);
}

static void the_best_kernels_under_the_cap_are_chosen(void) {
    run_in_child(expect_best_kernels);
#ifdef __x86_64__
    setenv("KILNN_MAX_ISA", "avx2", 1);
    run_in_child(expect_best_kernels);
#endif
}

static void cap_by_call(void) {
    kilnn_info info;
    assert_invalid(kilnn_set_max_isa("avx3"), "avx3", "portable");
    assert_ok(kilnn_set_max_isa("portable"));
    assert_ok(kilnn_get_info(&info));
    assert_string_equal(info.isa, "portable");
    assert_invalid(kilnn_set_max_isa("portable"), "earlier call");
}

static void a_call_caps_the_kernels_until_they_are_chosen(void) {
    run_in_child(cap_by_call);
}

static bool forbid_executable_memory(void) {
#if defined(__linux__) && defined(SYS_mmap)
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mmap, 1, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mprotect, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, PROT_EXEC, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    struct sock_fprog program = {COUNT_OF(filter), filter};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
#else
    return false;
#endif
}

static void convolve_without_executable_memory(void) {
    if (!forbid_executable_memory())
        skip_from_child();
    check_conv(&small);
}

static void no_executable_memory_is_needed(void) {
    run_in_child(convolve_without_executable_memory);
}

static int clear_environment(void **state) {
    (void)state;
    return unsetenv("KILNN_VERBOSE") || unsetenv("KILNN_MAX_ISA");
}

int main(void) {
    struct CMUnitTest tests[] = {
        TEST(the_log_has_a_line_for_each_plan_and_run),
        TEST(sleeping_threads_are_not_woken_for_little),
        TEST(calls_inside_a_parallel_region_stay_on_their_threads),
        TEST(a_huge_job_wakes_every_thread),
        TEST(an_unknown_instruction_set_is_an_error),
        TEST(the_best_kernels_under_the_cap_are_chosen),
        TEST(a_call_caps_the_kernels_until_they_are_chosen),
        TEST(no_executable_memory_is_needed),
    };
    for (int i = 0; i < COUNT_OF(tests); i++) {
        tests[i].setup_func = clear_environment;
        tests[i].teardown_func = NULL; // the usual one calls the library
    }
    return RUN_TESTS(tests);
}
