// Graphs and sessions when memory runs out: what the networks of graph/ leave out.
#include "allocation/heap.h"
#include "support/networks.h"
#include "support/testing.h"

static kilnn_tensor image(int64_t channels, int64_t height, int64_t width) {
    return random_f32(KILNN_LIST(1, channels, height, width), DENSE, false);
}

static void fail_on(network *build, kilnn_tensor first, kilnn_tensor second) {
    fail_in_network(build, NULL, (kilnn_tensor[]){first, second}, 2, NULL);
}

static kilnn_value residual(kilnn_graph *g, kilnn_value x) {
    const kilnn_conv_args padded = {.padding = KILNN_LIST(1, 1)};
    return APPLY(KILNN_RELU, ADD(x, kilnn_graph_conv(g, x, WEIGHTS(4, 4, 3, 3), 0, &padded)));
}

static void a_session_fits_itself_to_larger_inputs(void) {
    fail_on(residual, image(4, 5, 5), image(4, 40, 9));
}

static kilnn_value large_layer(kilnn_graph *g, kilnn_value x) {
    const kilnn_value weights = kilnn_graph_broadcast(g, WEIGHTS(600), KILNN_LIST(300, 600));
    return kilnn_graph_matmul(g, x, APPLY(KILNN_NEGATE, weights), 0);
}

static void large_weights_go_into_a_slab(void) {
    const kilnn_tensor x = random_f32(KILNN_LIST(1, 300), DENSE, false);
    fail_in_network(large_layer, NULL, &x, 1, NULL);
}

// The product takes 2 MiB.
static kilnn_value wide_ramp(kilnn_graph *g, kilnn_value x) {
    const kilnn_value ramp =
        kilnn_graph_arange(g, KILNN_F32, 1024, (kilnn_scalar){0}, (kilnn_scalar){.real = 1});
    return kilnn_graph_reduce(g, TIMES(x, ramp), &(kilnn_reduce_args){.kind = KILNN_REDUCE_MAX});
}

static void a_large_arena_goes_into_huge_pages(void) {
    const kilnn_tensor x = random_f32(KILNN_LIST(512, 1), DENSE, false);
    fail_in_network(wide_ramp, NULL, &x, 1, NULL);
}

static kilnn_value bottleneck(kilnn_graph *g, kilnn_value x) {
    const kilnn_conv_args depthwise = {.groups = 24, .padding = KILNN_LIST(1, 1)};
    x = APPLY(KILNN_RELU, kilnn_graph_conv(g, x, WEIGHTS(24, 5, 1, 1), 0, NULL));
    x = kilnn_graph_conv(g, x, WEIGHTS(24, 1, 3, 3), 0, &depthwise);
    return kilnn_graph_conv(g, x, WEIGHTS(5, 24, 1, 1), 0, NULL);
}

static void a_chain_runs_in_strips(void) {
    const kilnn_thread_pool pool = reversed_pool(3, NULL);
    const kilnn_session_options options = {.pool = &pool};
    const kilnn_tensor x = image(5, 20, 12);
    kilnn_graph *g = new_graph();
    runner r = {compile_with(g, bottleneck(g, any_input(g, "x", KILNN_F32, 4))), NULL};
    assert_ok(kilnn_session_create(r.model, &options, &r.session));
    RUN(&r, x);
    assert_layers(&r, "conv+relu>conv>conv");
    end_runner(&r);
    fail_in_network(bottleneck, NULL, &x, 1, &options);
}

static kilnn_value recurrent(kilnn_graph *g, kilnn_value x) {
    kilnn_graph_rnn_args lstm = {{KILNN_LSTM, .direction = KILNN_RNN_BOTH_CONCAT}, .src = x};
    for (int i = 0; i < 2; i++) {
        lstm.weights[i].src = WEIGHTS(12, 5);
        lstm.weights[i].state = WEIGHTS(12, 3);
    }
    return kilnn_graph_rnn(g, &lstm, NULL, NULL);
}

static void recurrent_weights_are_packed(void) {
    fail_on(recurrent, random_f32(KILNN_LIST(3, 2, 5), DENSE, false),
            random_f32(KILNN_LIST(4, 1, 5), DENSE, false));
}

static kilnn_value many_copies(kilnn_graph *g, kilnn_value x) {
    kilnn_value parts[70];
    for (int i = 0; i < COUNT_OF(parts); i++)
        parts[i] = i % 8 ? x : kilnn_graph_slice(g, x, 0, i / 8, INT64_MAX, 1);
    return kilnn_graph_concat(g, parts, COUNT_OF(parts), 0);
}

static void a_node_has_many_inputs(void) {
    const kilnn_tensor x = random_f32(KILNN_LIST(9), DENSE, false);
    fail_in_network(many_copies, NULL, &x, 1, NULL);
}

static kilnn_value positive_ones(kilnn_graph *g, kilnn_value x) {
    const kilnn_value places = kilnn_graph_nonzero(g, APPLY(KILNN_RELU, x));
    return kilnn_graph_gather(g, x, kilnn_graph_reshape(g, places, KILNN_LIST(-1)), 0);
}

static void shapes_depend_on_data(void) {
    fail_on(positive_ones, f32_of(KILNN_LIST(3), (float[]){-1, 5, 7}),
            f32_of(KILNN_LIST(3), (float[]){-1, -2, -3}));
}

// A body that cannot be made fails the graph around it.
static kilnn_graph *new_body(kilnn_graph *outer) {
    kilnn_graph *body = NULL;
    const kilnn_status status = kilnn_graph_create(&body);
    if (status != KILNN_OK)
        kilnn_graph_fail(outer, status, kilnn_last_error());
    return body;
}

static kilnn_body branch(kilnn_graph *outer, kilnn_unary_function function, const kilnn_value *x) {
    kilnn_graph *g = new_body(outer);
    kilnn_graph_output(g, "y", APPLY(function, any_input(g, "x", KILNN_F32, 0)));
    return (kilnn_body){g, x, 1};
}

// Squares x until that passes 100, but negates it if it is 2. Gives the last value times each.
static kilnn_value squares(kilnn_graph *outer, kilnn_value first) {
    kilnn_graph *g = new_body(outer);
    any_input(g, "trip", KILNN_S64, 0);
    any_input(g, "goes on", KILNN_BOOL, 0);
    kilnn_value x = any_input(g, "x", KILNN_F32, 0), next, results[2];
    const kilnn_body negate = branch(g, KILNN_NEGATE, &x), square = branch(g, KILNN_SQUARE, &x);
    kilnn_graph_if(g, kilnn_graph_binary(g, KILNN_EQUAL, x, NUMBER(2)), &negate, &square, &next, 1);
    kilnn_graph_output(g, "goes on", kilnn_graph_binary(g, KILNN_LESS, next, NUMBER(100)));
    kilnn_graph_output(g, "next", next);
    kilnn_graph_output(g, "each", next);
    kilnn_graph_loop(outer, 0, 0, &(kilnn_body){g, &first, 1}, 1, results, 2);
    return kilnn_graph_binary(outer, KILNN_MULTIPLY, results[0], results[1]);
}

static void a_loop_has_a_branch(void) {
    fail_on(squares, f32_of(KILNN_EMPTY_LIST, (float[]){2}),
            f32_of(KILNN_EMPTY_LIST, (float[]){10}));
}

static kilnn_status add_layer(kilnn_graph *g, kilnn_value x, kilnn_value *y) {
    float *data = __wrap_malloc(2 * sizeof *data);
    if (data)
        data[0] = 2, data[1] = -3;
    else
        kilnn_graph_fail(g, KILNN_OUT_OF_MEMORY, "the caller is out of memory");
    const kilnn_tensor factors = kilnn_dense(data, KILNN_F32, KILNN_LIST(2));
    kilnn_graph_label(g, "layer");
    *y = ADD(TIMES(x, APPLY(KILNN_SQUARE, kilnn_graph_adopt(g, &factors, data))), NUMBER(1));
    return kilnn_graph_status(g);
}

static kilnn_status add_input(kilnn_graph *g, kilnn_value *x) {
    *x = kilnn_graph_input(g, &(kilnn_signature){"x", KILNN_F32, 1, {KILNN_ANY_SIZE}, {"size"}});
    return kilnn_graph_status(g);
}

static kilnn_status add_output(kilnn_graph *g, kilnn_value y) {
    kilnn_graph_output(g, "y", y);
    return kilnn_graph_status(g);
}

static void building_goes_on_once_the_failure_is_reported(void) {
    const kilnn_tensor input = f32_of(KILNN_LIST(2), (float[]){1, 10});
    FOR_EACH_FAILURE (f) {
        kilnn_graph *g;
        kilnn_value x, y;
        kilnn_model *model;
        RETRIED(kilnn_graph_create(&g));
        RETRIED(add_input(g, &x));
        RETRIED(add_layer(g, x, &y));
        RETRIED(add_output(g, y));
        assert_ok(kilnn_graph_compile(g, &model));
        runner r = new_runner(model);
        assert_values(RUN(&r, input), 5, 91);
        end_runner(&r);
    }
}

static void a_session_is_prepared_and_fed_its_own_output(void) {
    const kilnn_feed feed = {"x", f32_of(KILNN_LIST(2), (float[]){2, 3})};
    FOR_EACH_FAILURE (f) {
        kilnn_graph *g = new_graph();
        runner r =
            new_runner(compile_with(g, APPLY(KILNN_SQUARE, any_input(g, "x", KILNN_F32, 1))));
        RETRIED(kilnn_session_prepare(r.session, &feed, 1));
        const kilnn_feed again = {"x", *RUN(&r, feed.tensor)};
        if (FAILS(kilnn_session_run(r.session, &again, 1)))
            RUN(&r, *RUN(&r, feed.tensor));
        assert_values(kilnn_session_output(r.session, 0), 16, 81);
        end_runner(&r);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_session_fits_itself_to_larger_inputs),
        TEST(large_weights_go_into_a_slab),
        TEST(a_large_arena_goes_into_huge_pages),
        TEST(a_chain_runs_in_strips),
        TEST(recurrent_weights_are_packed),
        TEST(a_node_has_many_inputs),
        TEST(shapes_depend_on_data),
        TEST(a_loop_has_a_branch),
        TEST(building_goes_on_once_the_failure_is_reported),
        TEST(a_session_is_prepared_and_fed_its_own_output),
    };
    return RUN_TESTS(tests);
}
