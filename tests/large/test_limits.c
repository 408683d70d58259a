// Input past the limits in docs/api.md is refused within little memory and time, and a problem that
// is only too large for the memory gives an error.
#include "large/confine.h"
#include "support/graphs.h"
#include "support/testing.h"

#define POWER(n) (INT64_C(1) << (n))

static kilnn_tensor floats(kilnn_list shape) {
    return kilnn_dense(NULL, KILNN_F32, shape);
}

static kilnn_status plan_copy(kilnn_tensor tensor) {
    kilnn_plan *plan = NULL;
    const kilnn_status status = kilnn_reorder_plan(&(kilnn_reorder_args){tensor, tensor}, &plan);
    kilnn_plan_destroy(plan);
    return status;
}

static void exceed_a_tensor(void) {
    kilnn_tensor deep = floats(random_list(KILNN_MAX_RANK, 2, 2));
    assert_ok(plan_copy(deep));
    deep.rank++;
    assert_invalid(plan_copy(deep), "rank 13", "12 axes");
    assert_ok(plan_copy(floats(KILNN_LIST(POWER(56)))));
    assert_invalid(plan_copy(floats(KILNN_LIST(POWER(56) + 1))), "limit is 2^56");
    assert_invalid(plan_copy(floats(KILNN_LIST(POWER(32), POWER(32)))), "limit is 2^56");
    assert_invalid(
        plan_copy(kilnn_strided(NULL, KILNN_F32, KILNN_LIST(2), KILNN_LIST(POWER(56) + 1))),
        "2^56");
}

static void exceed_a_window(void) {
    const kilnn_tensor line = floats(KILNN_LIST(1, 1, POWER(33)));
    kilnn_list shape;
    kilnn_pool_args pool = {.kind = KILNN_POOL_MAX, .src = line, .kernel = KILNN_LIST(INT32_MAX)};
    assert_ok(kilnn_pool_shape(&pool, &shape));
    pool.kernel = KILNN_LIST(POWER(31));
    assert_invalid(kilnn_pool_shape(&pool, &shape), "kernel", "2147483647");

    pool.kernel = KILNN_LIST(1);
    pool.dst = line;
    pool.indices = kilnn_dense(NULL, KILNN_S64, shape_of(&line));
    assert_unsupported(kilnn_pool(&pool), "indices", "limit is 2147483647");

    const kilnn_conv_args conv = {
        .src = line, .weights = floats(KILNN_LIST(1, 1, 1)), .stride = KILNN_LIST(POWER(31))};
    assert_invalid(kilnn_conv_shape(&conv, &shape), "stride", "2147483647");
    const kilnn_resample_args resample = {
        .kind = KILNN_RESAMPLE_NEAREST, .src = line, .size = KILNN_LIST(POWER(31))};
    assert_invalid(kilnn_resample_shape(&resample, &shape), "size", "2147483647");
}

// A count is refused before its array is read.
static void exceed_a_count(void) {
    const kilnn_tensor x = floats(KILNN_LIST(1, 1, 1));
    assert_invalid(
        kilnn_weighted_sum(&(kilnn_weighted_sum_args){&x, KILNN_MAX_SUM_TERMS + 1, NULL, x}),
        "65536");
    const kilnn_rnn_weights weights = {0};
    assert_invalid(
        kilnn_rnn(&(kilnn_rnn_args){
            .network = {.cell = KILNN_GRU, .layers = KILNN_MAX_RNN_LAYERS + 1, .weights = &weights},
            .src = x}),
        "layers", "256");
    assert_invalid(kilnn_softmax(&(kilnn_softmax_args){
                       .src = x, .dst = x, .post.count = KILNN_MAX_POST_STEPS + 1}),
                   "post", "32");
    assert_invalid(kilnn_set_threads(KILNN_MAX_THREADS + 1), "1024");
}

static kilnn_status compile(kilnn_graph *graph) {
    kilnn_model *model = NULL;
    const kilnn_status status = kilnn_graph_compile(graph, &model);
    kilnn_model_destroy(model);
    return status;
}

static kilnn_graph *graph_of_inputs(int count) {
    kilnn_graph *graph = new_graph();
    kilnn_value last = KILNN_NO_VALUE;
    for (int i = 0; i < count; i++) {
        char name[16];
        (void)snprintf(name, sizeof name, "x%d", i);
        last = kilnn_graph_input(graph, &(kilnn_signature){.name = name, .type = KILNN_F32});
    }
    kilnn_graph_output(graph, "y", last);
    return graph;
}

static kilnn_graph *graph_of_range(int64_t count) {
    kilnn_graph *graph = new_graph();
    kilnn_graph_output(
        graph, "y",
        kilnn_graph_arange(graph, KILNN_F32, count, (kilnn_scalar){0}, (kilnn_scalar){.real = 1}));
    return graph;
}

static void exceed_a_graph(void) {
    assert_ok(compile(graph_of_inputs(16384)));
    assert_invalid(compile(graph_of_inputs(16385)), "limit of 16384 inputs");
    assert_invalid(compile(graph_of_range(POWER(34) + 1)), "limit", "68719476736");
}

static void limits_are_named(void) {
    run_confined(exceed_a_tensor);
    run_confined(exceed_a_window);
    run_confined(exceed_a_count);
    run_confined(exceed_a_graph);
}

// The limit is met when the graph takes 2 GB.
static kilnn_graph *endless_graph(void) {
    kilnn_graph *graph = new_graph();
    kilnn_value x = any_input(graph, "x", KILNN_F32, 1);
    for (int i = 0; x && i < KILNN_MAX_GRAPH_VALUES; i++)
        x = kilnn_graph_unary(graph, KILNN_ABS, x, 0, 0);
    return graph;
}

static void exhaust_with_operations(void) {
    static float small[16];
    const kilnn_resample_args tables = {.kind = KILNN_RESAMPLE_LINEAR,
                                        .src = floats(KILNN_LIST(1, 1, 16)),
                                        .dst = floats(KILNN_LIST(1, 1, INT32_MAX)),
                                        .size = KILNN_LIST(INT32_MAX)};
    assert_fails(kilnn_resample(&tables), KILNN_OUT_OF_MEMORY, "resample", "out of memory");

    const kilnn_tensor wide =
        kilnn_strided(small, KILNN_BF16, KILNN_LIST(1, POWER(30)), KILNN_LIST(0, 0));
    const kilnn_attention_args scratch = {.query = wide,
                                          .key = wide,
                                          .value = kilnn_dense(small, KILNN_F32, KILNN_LIST(1, 1)),
                                          .dst =
                                              kilnn_dense(small + 8, KILNN_F32, KILNN_LIST(1, 1))};
    assert_fails(kilnn_attention(&scratch), KILNN_OUT_OF_MEMORY, "attention", "out of memory");
}

static void exhaust_with_graphs(void) {
    assert_fails(compile(graph_of_range(POWER(30))), KILNN_OUT_OF_MEMORY, "4294967296 bytes");
    assert_fails(compile(endless_graph()), KILNN_OUT_OF_MEMORY, "out of memory");

    kilnn_graph *graph = new_graph();
    const kilnn_value x = any_input(graph, "x", KILNN_F32, 1);
    runner r = new_runner(compile_with(graph, kilnn_graph_unary(graph, KILNN_ABS, x, 0, 0)));
    const float value = -2;
    kilnn_feed feed = {"x", kilnn_strided(&value, KILNN_F32, KILNN_LIST(POWER(30)), KILNN_LIST(0))};
    assert_fails(kilnn_session_run(r.session, &feed, 1), KILNN_OUT_OF_MEMORY, "out of memory");
    feed.tensor.shape[0] = 2;
    assert_values(RUN(&r, feed.tensor), 2, 2);
    end_runner(&r);
}

static void too_little_memory_is_an_error(void) {
    skip_unless_memory_is_confined();
    run_confined(exhaust_with_operations);
    run_confined(exhaust_with_graphs);
}

static void a_graph_has_a_most_of_values(void) {
    assert_invalid(compile(endless_graph()), "limit of 4194304 values");
}

int main(int count, char **arguments) {
    const struct CMUnitTest light[] = {TEST(limits_are_named), TEST(too_little_memory_is_an_error)};
    const struct CMUnitTest heavy[] = {TEST(a_graph_has_a_most_of_values)};
    return count > 1 && strcmp(arguments[1], "heavy") == 0 ? RUN_TESTS(heavy) : RUN_TESTS(light);
}
