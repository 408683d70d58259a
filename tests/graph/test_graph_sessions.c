// Sessions: changing sizes, threads, control flow, and wrong inputs.
#include "support/graphs.h"
#include "support/testing.h"

#include <pthread.h>

static void a_session_follows_its_inputs_sizes(void) {
    runner r = new_runner(small_network());
    for (int i = 0; i < 12; i++) {
        const kilnn_list shape = KILNN_LIST(i % 3, 8, random_int(2, 20), random_int(2, 20));
        const kilnn_tensor image = random_f32(shape, ANY_INPUT, false);
        runner fresh = new_runner(r.model);
        assert_same_bits(RUN(&r, image), RUN(&fresh, image));
        assert_list_equal(shape_of(kilnn_session_output(r.session, 0)),
                          KILNN_LIST(i % 3, 16, shape.values[2] / 2, shape.values[3] / 2));
        kilnn_session_destroy(fresh.session);
    }
    end_runner(&r);
}

typedef struct worker {
    kilnn_session *session;
    kilnn_feed feed;
    kilnn_status status;
} worker;

static void *work(void *argument) {
    worker *w = argument;
    for (int i = 0; i < 20 && w->status == KILNN_OK; i++)
        w->status = kilnn_session_run(w->session, &w->feed, 1);
    return NULL;
}

// They also race to pack the weights.
static void threads_share_one_model(void) {
    runner r = new_runner(small_network());
    worker workers[4];
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) {
        workers[i] =
            (worker){.feed = {"x", random_f32(KILNN_LIST(1, 8, 30 + i, 40), DENSE, false)}};
        assert_ok(kilnn_session_create(r.model, &(kilnn_session_options){.threads = 1 + i % 3},
                                       &workers[i].session));
    }
    for (int i = 0; i < 4; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, work, &workers[i]), 0);
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
    for (int i = 0; i < 4; i++) {
        assert_int_equal(workers[i].status, KILNN_OK);
        assert_same_bits(kilnn_session_output(workers[i].session, 0),
                         RUN(&r, workers[i].feed.tensor));
        kilnn_session_destroy(workers[i].session);
    }
    end_runner(&r);
}

static void a_long_chain_reuses_its_memory_and_may_be_fed_its_output(void) {
    kilnn_graph *g = new_graph();
    kilnn_value x = any_input(g, "x", KILNN_F32, 1);
    for (int i = 0; i < 101; i++)
        x = kilnn_graph_pad(g, x,
                            &(kilnn_pad_args){.before = KILNN_LIST(1), .after = KILNN_LIST(-1)});
    runner r = new_runner(compile_with(g, x));
    const kilnn_tensor input = random_f32(KILNN_LIST(100000), DENSE, false);
    const kilnn_tensor once = *RUN(&r, input);
    assert_memory_equal((float *)RUN(&r, once)->data + 202, input.data, 4000);
    assert_in_range(kilnn_session_arena_bytes(r.session), 800000, 900000);
    end_runner(&r);
}

static void shapes_may_depend_on_data(void) {
    kilnn_graph *g = new_graph();
    const kilnn_value x = any_input(g, "x", KILNN_F32, 1);
    const kilnn_value places = kilnn_graph_reshape(g, kilnn_graph_nonzero(g, x), KILNN_LIST(-1));
    runner r = new_runner(compile_with(g, kilnn_graph_gather(g, x, places, 0)));
    assert_values(RUN(&r, f32_of(KILNN_LIST(4), (float[]){0, 5, 0, 7})), 5, 7);
    assert_values(RUN(&r, f32_of(KILNN_LIST(4), (float[]){1, 2, 3, 0})), 1, 2, 3);
    assert_list_equal(shape_of(RUN(&r, f32_of(KILNN_LIST(4), (float[4]){0}))), KILNN_LIST(0));
    end_runner(&r);
}

static kilnn_body body_of(kilnn_unary_function function, const kilnn_value *input) {
    kilnn_graph *g = new_graph();
    kilnn_graph_output(g, "y",
                       kilnn_graph_unary(g, function, any_input(g, "x", KILNN_F32, 0), 0, 0));
    return (kilnn_body){g, input, 1};
}

// Squares x while that leaves it below 100, but negates it if it is 2.
static void a_loop_with_a_branch_runs_until_its_condition_fails(void) {
    kilnn_graph *g = new_graph(), *body = new_graph();
    any_input(body, "trip", KILNN_S64, 0);
    any_input(body, "goes on", KILNN_BOOL, 0);
    kilnn_value x = any_input(body, "x", KILNN_F32, 0), next, results[2];
    const kilnn_body negate = body_of(KILNN_NEGATE, &x), square = body_of(KILNN_SQUARE, &x);
    kilnn_graph_if(body, kilnn_graph_binary(body, KILNN_EQUAL, x, f32_scalar(body, 2)), &negate,
                   &square, &next, 1);
    kilnn_graph_output(body, "goes on",
                       kilnn_graph_binary(body, KILNN_LESS, next, f32_scalar(body, 100)));
    kilnn_graph_output(body, "next", next);
    kilnn_graph_output(body, "each", next);
    x = any_input(g, "x", KILNN_F32, 0);
    kilnn_graph_loop(g, KILNN_NO_VALUE, KILNN_NO_VALUE, &(kilnn_body){body, &x, 1}, 1, results, 2);
    runner r = new_runner(compile_with(g, results[1]));
    assert_values(RUN(&r, f32_of(KILNN_EMPTY_LIST, (float[]){2})), -2, 4, 16, 256);
    assert_values(RUN(&r, f32_of(KILNN_EMPTY_LIST, (float[]){10})), 100);
    end_runner(&r);
}

static void a_wrong_input_is_named_with_what_was_expected(void) {
    runner r = new_runner(small_network());
    kilnn_feed feeds[] = {{"x", new_tensor(KILNN_U8, KILNN_LIST(1, 3, 4, 4), DENSE)},
                          {"image", random_f32(KILNN_LIST(1, 8, 4, 4), DENSE, false)}};
    assert_invalid(kilnn_session_run(r.session, feeds, 1), "\"x\"", "u8 (1,3,4,4)",
                   "f32 (batch,8,?,?)");
    assert_invalid(kilnn_session_run(r.session, feeds + 1, 1), "\"image\"", "inputs are: x");
    assert_invalid(kilnn_session_run(r.session, NULL, 0), "\"x\" is missing");
    assert_null(kilnn_session_output(r.session, 0));
    RUN(&r, feeds[1].tensor);
    end_runner(&r);
}

static void the_first_failure_is_kept_with_its_label(void) {
    kilnn_graph *g = new_graph();
    const kilnn_value a = random_constant(g, KILNN_LIST(2, 3));
    kilnn_graph_label(g, "scores");
    assert_int_equal(kilnn_graph_matmul(g, a, a, 0), KILNN_NO_VALUE);
    assert_int_equal(kilnn_graph_softmax(g, 12345, NULL), KILNN_NO_VALUE);
    assert_invalid(kilnn_graph_status(g), "scores", "matmul", "(2,3)");
    kilnn_graph_softmax(g, 12345, NULL);
    assert_invalid(kilnn_graph_status(g), "12345");
    kilnn_graph_broadcast(g, a, KILNN_LIST(INT64_C(1) << 40, 2, 3));
    kilnn_model *model;
    assert_invalid(kilnn_graph_compile(g, &model), "limit");
}

static void *plan_many_sizes(void *argument) {
    worker *w = argument;
    for (int i = 0; i < 1000 && w->status == KILNN_OK; i++) {
        w->feed.tensor.shape[0] = 1 + i % 2;
        w->status = kilnn_session_prepare(w->session, &w->feed, 1);
    }
    return NULL;
}

// Each plan takes hundreds of references to one block of memory. If any is lost, it is freed twice.
static void threads_plan_on_the_same_constants(void) {
    kilnn_graph *g = new_graph();
    kilnn_value parts[256] = {any_input(g, "x", KILNN_F32, 1)};
    const kilnn_value whole = random_constant(g, KILNN_LIST(COUNT_OF(parts)));
    for (int i = 1; i < COUNT_OF(parts); i++)
        parts[i] = kilnn_graph_slice(g, whole, 0, i, i + 1, 1);
    runner r = new_runner(compile_with(g, kilnn_graph_concat(g, parts, COUNT_OF(parts), 0)));
    const kilnn_tensor x = random_f32(KILNN_LIST(2), DENSE, false);
    const ref_array expected = values_of(RUN(&r, x));
    worker workers[3];
    pthread_t threads[3];
    for (int i = 0; i < 3; i++) {
        workers[i] = (worker){.feed = {"x", x}};
        assert_ok(kilnn_session_create(r.model, NULL, &workers[i].session));
        assert_int_equal(pthread_create(&threads[i], NULL, plan_many_sizes, &workers[i]), 0);
    }
    for (int i = 0; i < 3; i++) {
        pthread_join(threads[i], NULL);
        assert_int_equal(workers[i].status, KILNN_OK);
        kilnn_session_destroy(workers[i].session);
    }
    assert_close(RUN(&r, x), &expected);
    end_runner(&r);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_session_follows_its_inputs_sizes),
        TEST(threads_share_one_model),
        TEST(a_long_chain_reuses_its_memory_and_may_be_fed_its_output),
        TEST(shapes_may_depend_on_data),
        TEST(a_loop_with_a_branch_runs_until_its_condition_fails),
        TEST(a_wrong_input_is_named_with_what_was_expected),
        TEST(the_first_failure_is_kept_with_its_label),
        TEST(threads_plan_on_the_same_constants),
    };
    return RUN_TESTS(tests);
}
