#include "support/networks.h"

#include "support/failures.h"
#include "support/testing.h"

#include <string.h>

#define USUAL_ERROR 2e-5

typedef struct recipe {
    network *build;
    const kilnn_signature *signature;
    int rank;
} recipe;

static kilnn_status make_model(const void *context, kilnn_model **model) {
    const recipe *r = context;
    kilnn_graph *g;
    const kilnn_status status = kilnn_graph_create(&g);
    if (status != KILNN_OK)
        return status;
    const kilnn_value x =
        r->signature ? kilnn_graph_input(g, r->signature) : any_input(g, "x", KILNN_F32, r->rank);
    kilnn_graph_output(g, "y", r->build(g, x));
    return kilnn_graph_compile(g, model);
}

void fail_in_network(network *build, const kilnn_signature *signature, const kilnn_tensor *inputs,
                     int count, const kilnn_session_options *options) {
    kilnn_feed *feeds = zeroed_memory((size_t)count * sizeof *feeds);
    for (int i = 0; i < count; i++)
        feeds[i].tensor = inputs[i];
    fail_in_model(&(model_problem){make_model, &(recipe){build, signature, inputs->rank},
                                   options ? *options : (kilnn_session_options){0}, feeds, 1,
                                   count});
}

static void compare(network *build, kilnn_list shape, const char *layers, double error,
                    bool has_fixed_shape) {
    const kilnn_tensor input = random_f32(shape, ANY_INPUT, false);
    const uint64_t seed = random_bits();
    kilnn_graph *eager = new_graph(), *g = new_graph();
    random_seed(seed);
    runner plain =
        new_runner(compile_with(eager, build(eager, kilnn_graph_constant(eager, &input))));
    const kilnn_tensor *result = run_on(&plain, NULL, 0);
    ref_array expected = values_of(result);
    assert_layers(&plain, "");
    set_errors(&expected, error * largest_magnitude(&expected));
    random_seed(seed);
    kilnn_signature fixed = {"x", KILNN_F32, shape.count, {0}, {0}};
    memcpy(fixed.shape, shape.values, (size_t)shape.count * sizeof *fixed.shape);
    const kilnn_value x =
        has_fixed_shape ? kilnn_graph_input(g, &fixed) : any_input(g, "x", KILNN_F32, shape.count);
    runner fused = new_runner(compile_with(g, build(g, x)));
    for (int run = 0; run < 2; run++)
        assert_close(RUN(&fused, input), &expected);
    assert_int_equal(kilnn_session_output(fused.session, 0)->type, result->type);
    if (layers)
        assert_layers(&fused, layers);
    end_runner(&plain);
    end_runner(&fused);
    if (heap_under_test)
        fail_in_network(build, has_fixed_shape ? &fixed : NULL, &input, 1, NULL);
}

void check_within(network *build, kilnn_list shape, const char *layers, double error) {
    compare(build, shape, layers, error, false);
}

void check(network *build, kilnn_list shape, const char *layers) {
    compare(build, shape, layers, USUAL_ERROR, false);
}

void check_with_fixed_shape(network *build, kilnn_list shape, const char *layers) {
    compare(build, shape, layers, USUAL_ERROR, true);
}
