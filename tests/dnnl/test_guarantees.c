// What kilnn promises beyond oneDNN, through the drop-in alone.
#include "dnnl/support/problem.h"
#include "support/child.h"

#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#define CALLERS 4

static const dnnl_dims_t ones = {1, 1}, zeros = {0};

static dnnl_status_t create_convolution(run *r, const problem *p) {
    return CREATE(convolution_forward, p->propagation, p->algorithm, MD(SRC), MD(WEIGHTS), MD(BIAS),
                  MD(DST), ones, zeros, ones, ones);
}

// 3x3 with a ReLU, in that layout.
static problem *new_layer(dnnl_data_type_t type, dnnl_format_tag_t tag, int64_t channels,
                          int64_t side_length) {
    problem *p = new_problem(create_convolution);
    const kilnn_list shape = KILNN_LIST(1, channels, side_length, side_length);
    p->algorithm = dnnl_convolution_auto;
    p->owns_scratchpad = false;
    add(p, DNNL_ARG_SRC, READ, type, shape, tag);
    add(p, DNNL_ARG_WEIGHTS, READ, is_integer(type) ? dnnl_s8 : type,
        KILNN_LIST(channels, channels, 3, 3), dnnl_format_tag_any);
    add(p, DNNL_ARG_DST, WRITTEN, is_integer(type) ? dnnl_s32 : type, shape, tag);
    p->post_ops[p->post_op_count++] = (post_op){dnnl_eltwise, .algorithm = dnnl_eltwise_relu};
    return p;
}

static run *run_ours(const problem *p) {
    run *r = zeroed_memory(sizeof *r);
    assert_success(start_run(r, &ours, p, NULL));
    return r;
}

static dnnl_status_t execute(const run *r, int count, const dnnl_exec_arg_t *args) {
    dnnl_primitive_t primitive;
    assert_success(OURS(primitive_create)(&primitive, r->pd));
    const dnnl_status_t status = OURS(primitive_execute)(primitive, ours.stream, count, args);
    assert_success(OURS(primitive_destroy)(primitive));
    return status;
}

static void a_nan_passes_a_fused_relu(void) {
    problem *p = new_layer(dnnl_f32, dnnl_nhwc, 32, 12);
    p->operands[0].stored.values[0] = NAN;
    run *r = run_ours(p);
    for (int i = 0; i < r->results[2].count; i++)
        assert_int_equal(isnan(r->results[2].values[i]) != 0, i % 12 < 2 && i / 12 % 12 < 2);
    end_run(r);
}

static void set_all(operand *o, double number) {
    for (int64_t i = 0; i < o->stored.count; i++)
        o->stored.values[i] = number;
}

// The sums are odd and past 2^24, and a pair of products is past 2^15.
static void extreme_bytes_sum_exactly(void) {
    for (int64_t zero_point = 0; zero_point >= -2; zero_point -= 2) {
        problem *p = new_layer(dnnl_u8, dnnl_nhwc, 65, 3);
        set_all(&p->operands[0], 255);
        set_all(&p->operands[1], 127);
        if (zero_point)
            set_all(add_coding(p, DNNL_ARG_ATTR_ZERO_POINTS | DNNL_ARG_SRC, p->operands[0].shape, 2,
                               dnnl_s32, NULL),
                    (double)zero_point);
        run *r = run_ours(p);
        assert_int_equal((int64_t)r->results[2].values[4], (255 - zero_point) * 127 * 9 * 65);
        end_run(r);
    }
}

static void bad_arguments_give_a_status_and_write_nothing(void) {
    problem *p = new_layer(dnnl_f32, dnnl_nChw8c, 5, 6);
    run *r = run_ours(p);
    const operand *dst = &p->operands[2];
    operand wrong[] = {p->operands[0], p->operands[0], p->operands[0], p->operands[0]};
    wrong[0].shape.values[2] = 5;
    wrong[1].type = dnnl_bf16;
    wrong[2].tag = dnnl_nchw;
    dnnl_exec_arg_t args[] = {{DNNL_ARG_DST, make_memory(r, dst)},
                              {DNNL_ARG_WEIGHTS, r->memories[1]},
                              {DNNL_ARG_SRC, NULL}};
    assert_int_equal(execute(r, 0, NULL), dnnl_invalid_arguments);
    assert_int_equal(execute(r, 2, args), dnnl_invalid_arguments);
    assert_int_equal(execute(r, 3, args), dnnl_invalid_arguments);
    for (int i = 0; i < COUNT_OF(wrong); i++) {
        args[2].memory = make_memory(r, &wrong[i]);
        if (i == 3)
            assert_success(OURS(memory_set_data_handle)(args[2].memory, DNNL_MEMORY_NONE));
        assert_int_equal(execute(r, 3, args), dnnl_invalid_arguments);
        assert_success(OURS(memory_destroy)(args[2].memory));
    }
    void *data;
    assert_success(OURS(memory_get_data_handle)(args[0].memory, &data));
    assert_true(is_poison(data, OURS(memory_desc_get_size)(r->descs[2])));
    args[2].memory = r->memories[0];
    assert_success(execute(r, 3, args));
    assert_success(OURS(memory_destroy)(args[0].memory));
    end_run(r);
}

static void a_missing_scratchpad_or_scale_gives_a_status(void) {
    for (int lacks_scale = 0; lacks_scale < 2; lacks_scale++) {
        problem *p = new_layer(dnnl_u8, dnnl_nChw8c, 5, 6);
        p->owns_scratchpad = !lacks_scale;
        if (lacks_scale)
            add_coding(p, DNNL_ARG_ATTR_SCALES | DNNL_ARG_WEIGHTS, p->operands[1].shape, 1,
                       dnnl_f32, NULL);
        run *r = run_ours(p);
        dnnl_memory_t small =
            make_memory(r, add(new_problem(NULL), 0, READ, dnnl_f32, KILNN_LIST(4), dnnl_a));
        const dnnl_exec_arg_t args[] = {
            {DNNL_ARG_SRC, r->memories[0]},
            {DNNL_ARG_WEIGHTS, r->memories[1]},
            {DNNL_ARG_DST, r->memories[2]},
            {lacks_scale ? p->operands[3].id : DNNL_ARG_SCRATCHPAD, small}};
        assert_int_equal(execute(r, 3, args), dnnl_invalid_arguments);
        assert_int_equal(execute(r, 4, args), dnnl_invalid_arguments);
        assert_success(OURS(memory_destroy)(small));
        end_run(r);
    }
}

typedef struct caller {
    pthread_t thread;
    dnnl_primitive_t primitive;
    dnnl_exec_arg_t args[3];
    int failures;
} caller;

static void *call_repeatedly(void *argument) {
    caller *c = argument;
    for (int i = 0; i < 30; i++)
        c->failures +=
            OURS(primitive_execute)(c->primitive, ours.stream, 3, c->args) != dnnl_success;
    return NULL;
}

// A blocked layout goes through scratch space, which the callers must not share.
static void threads_share_a_primitive(void) {
    problem *p = new_layer(dnnl_f32, dnnl_nChw16c, 24, 20);
    dnnl_primitive_t primitive;
    caller callers[CALLERS];
    run *runs[CALLERS];
    for (int i = 0; i < CALLERS; i++) {
        fill_between(&p->operands[0], -1, 1);
        runs[i] = run_ours(p);
        if (i == 0)
            assert_success(OURS(primitive_create)(&primitive, runs[0]->pd));
        callers[i] = (caller){.primitive = primitive,
                              .args = {{DNNL_ARG_SRC, runs[i]->memories[0]},
                                       {DNNL_ARG_WEIGHTS, runs[0]->memories[1]},
                                       {DNNL_ARG_DST, make_memory(runs[i], &p->operands[2])}}};
    }
    for (int i = 0; i < CALLERS; i++)
        assert_int_equal(pthread_create(&callers[i].thread, NULL, call_repeatedly, &callers[i]), 0);
    for (int i = 0; i < CALLERS; i++)
        assert_int_equal(pthread_join(callers[i].thread, NULL), 0);
    for (int i = 0; i < CALLERS; i++) {
        const ref_array result = read_memory(runs[i], &p->operands[2], callers[i].args[2].memory);
        assert_int_equal(callers[i].failures, 0);
        assert_memory_equal(result.values, runs[i]->results[2].values,
                            (size_t)result.count * sizeof(double));
        assert_success(OURS(memory_destroy)(callers[i].args[2].memory));
        end_run(runs[i]);
    }
    assert_success(OURS(primitive_destroy)(primitive));
}

static void *clone_repeatedly(void *pd) {
    static const int rounds = TEST_SANITIZED ? 1 << 10 : 1 << 22;
    for (int i = 0; i < rounds; i++) {
        dnnl_primitive_desc_t clone;
        if (OURS(primitive_desc_clone)(&clone, pd) != dnnl_success ||
            OURS(primitive_desc_destroy)(clone) != dnnl_success)
            return NULL;
    }
    return pd;
}

// Clones share one count of references. A lost update would free them early.
static void threads_clone_and_destroy_one_descriptor(void) {
    run *r = run_ours(new_layer(dnnl_f32, dnnl_nchw, 4, 5));
    pthread_t threads[CALLERS];
    void *results[CALLERS];
    for (int i = 0; i < CALLERS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, clone_repeatedly, r->pd), 0);
    for (int i = 0; i < CALLERS; i++)
        assert_int_equal(pthread_join(threads[i], &results[i]), 0);
    for (int i = 0; i < CALLERS; i++)
        assert_non_null(results[i]);
    end_run(r);
}

static void any_is_channels_last_and_packed_and_direct_is_direct(void) {
    problem *p = new_layer(dnnl_f32, dnnl_format_tag_any, 64, 28);
    for (p->algorithm = dnnl_convolution_direct; p->algorithm <= dnnl_convolution_auto;
         p->algorithm++) {
        run *r = run_ours(p);
        const char *name;
        dnnl_alg_kind_t chosen;
        assert_success(OURS(primitive_desc_query)(r->pd, dnnl_query_impl_info_str, 0, &name));
        assert_success(OURS(primitive_desc_query)(r->pd, dnnl_query_alg_kind, 0, &chosen));
        assert_int_equal(strstr(name, "winograd") != NULL, p->algorithm != dnnl_convolution_direct);
        assert_int_equal(chosen == dnnl_convolution_direct,
                         p->algorithm == dnnl_convolution_direct);
        assert_null(strchr(name, '+'));
        assert_int_equal(
            facts_of(&ours, OURS(primitive_desc_query_md)(r->pd, dnnl_query_dst_md, 0)).strides[1],
            1);
        assert_int_equal(
            facts_of(&ours, OURS(primitive_desc_query_md)(r->pd, dnnl_query_weights_md, 0)).kind,
            dnnl_format_kind_opaque);
        end_run(r);
    }
}

static dnnl_status_t create_with_fault(run *r, const problem *p) {
    if (p->flags == 1)
        assert_success(OURS(primitive_attr_set_dropout)(r->attr, MD(DST)));
    if (p->flags == 2)
        assert_success(OURS(primitive_attr_set_rounding)(r->attr, DNNL_ARG_DST,
                                                         dnnl_rounding_mode_stochastic));
    return create_convolution(r, p);
}

static void ask_for_what_is_out_of_scope(void) {
    dnnl_engine_t engine;
    dnnl_memory_desc_t md;
    dup2(STDERR_FILENO, STDOUT_FILENO);
    assert_success(OURS(set_verbose)(1));
    assert_int_equal(OURS(engine_create)(&engine, dnnl_gpu, 0), dnnl_unimplemented);
    assert_int_equal(
        OURS(memory_desc_create_with_coo_encoding)(&md, 2, ones, dnnl_f32, 1, dnnl_s32),
        dnnl_unimplemented);
    for (unsigned fault = 1; fault <= 4; fault++) {
        problem *p = new_layer(dnnl_f32, dnnl_nhwc, 4, 4);
        run *r = zeroed_memory(sizeof *r);
        p->create = create_with_fault;
        p->flags = fault;
        if (fault > 2)
            p->operands[0].type = fault == 3 ? dnnl_f8_e4m3 : dnnl_f4_e2m1;
        assert_int_equal(start_run(r, &ours, p, NULL), dnnl_unimplemented);
        end_run(r);
    }
    assert_int_equal(OURS(set_max_cpu_isa)(dnnl_cpu_isa_avx2), dnnl_invalid_arguments);
}

static void what_is_out_of_scope_is_refused_with_a_reason(void) {
    assert_mentions(run_in_child(ask_for_what_is_out_of_scope), "GPU", "sparse", "dropout",
                    "stochastic", "f8_e4m3", "f4_e2m1", "already been chosen");
}

static dnnl_status_t create_lrn(run *r, const problem *p) {
    (void)p;
    return CREATE(lrn_forward, dnnl_forward_training, dnnl_lrn_across_channels, MD(SRC), MD(DST), 3,
                  1, 0.75f, 1);
}

static void lrn_can_do_without_its_workspace(void) {
    problem *p = new_problem(create_lrn);
    p->owns_scratchpad = false;
    add(p, DNNL_ARG_SRC, READ, dnnl_f32, KILNN_LIST(2, 5, 3), dnnl_abc);
    const operand *dst = add(p, DNNL_ARG_DST, WRITTEN, dnnl_f32, KILNN_LIST(2, 5, 3), dnnl_abc);
    run *r = run_ours(p);
    const dnnl_exec_arg_t args[] = {{DNNL_ARG_SRC, r->memories[0]},
                                    {DNNL_ARG_DST, make_memory(r, dst)}};
    assert_success(execute(r, 2, args));
    assert_memory_equal(read_memory(r, dst, args[1].memory).values, r->results[1].values,
                        30 * sizeof(double));
    assert_success(OURS(memory_destroy)(args[1].memory));
    end_run(r);
}

static dnnl_status_t crash(run *r, const problem *p) {
    (void)r, (void)p;
    return raise(SIGSEGV) == 0 ? dnnl_success : dnnl_runtime_error;
}

// It comes first, since the program starts again.
static void the_tests_survive_a_crash_of_onednn(void) {
    run *r = zeroed_memory(sizeof *r);
    assert_int_equal(start_run(r, &real, new_problem(crash), NULL), dnnl_unimplemented);
    end_run(r);
}

static dnnl_status_t execute_on(run *r, const operand *src) {
    const dnnl_exec_arg_t args[] = {{DNNL_ARG_SRC, make_memory(r, src)},
                                    {DNNL_ARG_WEIGHTS, r->memories[1]},
                                    {DNNL_ARG_DST, r->memories[2]}};
    const dnnl_status_t status = execute(r, 3, args);
    assert_success(OURS(memory_destroy)(args[0].memory));
    return status;
}

// Axes may be joined or split, but a transposed shape or another layout is a mistake.
static void a_memory_of_the_right_size_may_still_be_wrong(void) {
    problem *p = new_layer(dnnl_f32, dnnl_nchw, 5, 6);
    run *r = run_ours(p);
    const struct {
        kilnn_list shape;
        dnnl_format_tag_t tag;
        dnnl_status_t status;
    } cases[] = {{KILNN_LIST(5, 36), dnnl_ab, dnnl_success},
                 {KILNN_LIST(5, 36), dnnl_ba, dnnl_invalid_arguments},
                 {KILNN_LIST(1, 6, 5, 6), dnnl_nchw, dnnl_invalid_arguments},
                 {KILNN_LIST(1, 5, 6, 6), dnnl_nhwc, dnnl_invalid_arguments},
                 {KILNN_LIST(179), dnnl_a, dnnl_invalid_arguments}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const operand *src =
            add(new_problem(NULL), 0, READ, dnnl_f32, cases[i].shape, cases[i].tag);
        assert_int_equal(execute_on(r, src), cases[i].status);
    }
    end_run(r);
}

static void a_sub_memory_must_lie_inside_what_is_passed(void) {
    problem *p = new_layer(dnnl_f32, dnnl_nhwc, 5, 6);
    p->operands[0].margin = KILNN_LIST(2, 0, 0, 0);
    run *r = run_ours(p);
    for (int64_t batch = 1; batch <= 3; batch++) {
        const operand *src =
            add(new_problem(NULL), 0, READ, dnnl_f32, KILNN_LIST(batch, 5, 6, 6), dnnl_nhwc);
        assert_int_equal(execute_on(r, src), batch == 3 ? dnnl_success : dnnl_invalid_arguments);
    }
    end_run(r);
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST(the_tests_survive_a_crash_of_onednn),
                                       TEST(a_memory_of_the_right_size_may_still_be_wrong),
                                       TEST(a_sub_memory_must_lie_inside_what_is_passed),
                                       TEST(a_nan_passes_a_fused_relu),
                                       TEST(extreme_bytes_sum_exactly),
                                       TEST(bad_arguments_give_a_status_and_write_nothing),
                                       TEST(a_missing_scratchpad_or_scale_gives_a_status),
                                       TEST(threads_share_a_primitive),
                                       TEST(threads_clone_and_destroy_one_descriptor),
                                       TEST(any_is_channels_last_and_packed_and_direct_is_direct),
                                       TEST(what_is_out_of_scope_is_refused_with_a_reason),
                                       TEST(lrn_can_do_without_its_workspace)};
    return RUN_ON_BOTH(tests);
}
