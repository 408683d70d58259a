// The drop-in inside the program's own parallel region. kilnn's log tells each run's threads.
#include "dnnl/support/problem.h"
#include "support/child.h"

#ifdef _OPENMP
#include <omp.h>

enum {
    CALLERS = 3,
    COUNT = 1 << 20
};

static dnnl_status_t create_relu(run *r, const problem *p) {
    return CREATE(eltwise_forward, p->propagation, dnnl_eltwise_relu, MD(SRC), MD(DST), 0, 0);
}

static void run_alone_and_then_inside_a_region(void) {
    omp_set_num_threads(CALLERS);
    omp_set_max_active_levels(2);
    problem *p = new_problem(create_relu);
    p->owns_scratchpad = false;
    add(p, DNNL_ARG_SRC, READ, dnnl_f32, KILNN_LIST(COUNT), dnnl_a);
    const operand *dst = add(p, DNNL_ARG_DST, WRITTEN, dnnl_f32, KILNN_LIST(COUNT), dnnl_a);
    run *r = zeroed_memory(sizeof *r);
    assert_success(start_run(r, &ours, p, NULL));

    dnnl_primitive_t primitive;
    dnnl_memory_t results[CALLERS];
    dnnl_status_t status[CALLERS];
    assert_success(OURS(primitive_create)(&primitive, r->pd));
    for (int i = 0; i < CALLERS; i++)
        results[i] = make_memory(r, dst);
    fputs("inside\n", stderr);
#pragma omp parallel for
    for (int i = 0; i < CALLERS; i++) {
        const dnnl_exec_arg_t args[] = {{DNNL_ARG_SRC, r->memories[0]}, {DNNL_ARG_DST, results[i]}};
        status[i] = OURS(primitive_execute)(primitive, ours.stream, 2, args);
    }
    for (int i = 0; i < CALLERS; i++) {
        assert_success(status[i]);
        assert_true(!memcmp(read_memory(r, dst, results[i]).values, r->results[1].values,
                            COUNT * sizeof(double)));
        assert_success(OURS(memory_destroy)(results[i]));
    }
    assert_success(OURS(primitive_destroy)(primitive));
    end_run(r);
}

static void a_call_inside_a_parallel_region_stays_on_its_thread(void) {
    setenv("KILNN_VERBOSE", "1", 1);
    unsetenv("OMP_WAIT_POLICY"); // under which kilnn wakes fewer threads
    char *log = run_in_child(run_alone_and_then_inside_a_region), *inside = strstr(log, "inside");
    assert_non_null(inside);
    *inside++ = '\0';
    assert_mentions(log, "threads=3");
    assert_mentions(inside, "threads=1");
    assert_null(strstr(inside, "threads=3"));
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST(a_call_inside_a_parallel_region_stays_on_its_thread)};
    return RUN_ON_BOTH(tests);
}
#else
int main(void) {
    return 77;
}
#endif
