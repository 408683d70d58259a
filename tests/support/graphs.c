#include "support/graphs.h"

#include "support/testing.h"

#include <stdio.h>

kilnn_graph *new_graph(void) {
    kilnn_graph *graph;
    assert_ok(kilnn_graph_create(&graph));
    return graph;
}

kilnn_value any_input(kilnn_graph *graph, const char *name, kilnn_type type, int rank) {
    kilnn_signature signature = {.name = name, .type = type, .rank = rank};
    for (int i = 0; i < rank; i++)
        signature.shape[i] = KILNN_ANY_SIZE;
    return kilnn_graph_input(graph, &signature);
}

kilnn_value random_constant(kilnn_graph *graph, kilnn_list shape) {
    const kilnn_tensor tensor = random_f32(shape, DENSE, false);
    return kilnn_graph_constant(graph, &tensor);
}

kilnn_value f32_scalar(kilnn_graph *graph, double value) {
    return kilnn_graph_scalar(graph, KILNN_F32, (kilnn_scalar){.real = value});
}

kilnn_model *compile_with(kilnn_graph *graph, kilnn_value result) {
    kilnn_model *model;
    kilnn_graph_output(graph, "y", result);
    assert_ok(kilnn_graph_compile(graph, &model));
    return model;
}

kilnn_model *small_network(void) {
    kilnn_graph *g = new_graph();
    const kilnn_signature image = {"x", KILNN_F32, 4, {-1, 8, -1, -1}, {"batch"}};
    const kilnn_conv_args padded = {.padding = KILNN_LIST(1, 1)};
    const kilnn_value x = kilnn_graph_input(g, &image);
    kilnn_value parts[2];
    for (int i = 0; i < 2; i++) {
        kilnn_value y =
            kilnn_graph_conv(g, x, random_constant(g, KILNN_LIST(8, 8, 3, 3)), 0, &padded);
        parts[i] = kilnn_graph_unary(g, KILNN_RELU, kilnn_graph_binary(g, KILNN_ADD, y, x), 0, 0);
    }
    const kilnn_pool_args pool = {.kind = KILNN_POOL_MAX, .kernel = KILNN_LIST(2, 2)};
    return compile_with(g, kilnn_graph_pool(g, kilnn_graph_concat(g, parts, 2, 1), &pool, NULL));
}

runner new_runner(kilnn_model *model) {
    runner r = {.model = model};
    assert_ok(kilnn_session_create(model, NULL, &r.session));
    return r;
}

void end_runner(runner *r) {
    kilnn_session_destroy(r->session);
    kilnn_model_destroy(r->model);
}

const kilnn_tensor *run_on(runner *r, const kilnn_tensor *inputs, int count) {
    kilnn_feed feeds[4] = {0};
    assert_in_range(count, 0, COUNT_OF(feeds));
    for (int i = 0; i < count; i++)
        feeds[i].tensor = inputs[i];
    assert_ok(kilnn_session_run(r->session, feeds, count));
    return kilnn_session_output(r->session, 0);
}

void assert_layers(const runner *r, const char *expected) {
    char text[512] = "";
    int count;
    const kilnn_layer *layers = kilnn_session_profile(r->session, &count);
    for (int i = 0; i < count; i++) {
        const size_t used = strlen(text);
        if (strcmp(layers[i].operations, "input") != 0 &&
            strcmp(layers[i].operations, "output") != 0)
            snprintf(text + used, sizeof text - used, "%s%s", used ? " " : "",
                     layers[i].operations);
    }
    assert_string_equal(text, expected);
}
