#include "support/networks.h"

#include "support/testing.h"

#include <string.h>

#define USUAL_ERROR 2e-5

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
