// Loading and running ONNX models when memory runs out, in the parser too.
//
// Given pairs of files, it tests those instead: a model, and one whose outputs are its inputs.
#include "allocation/onnx_writer.h"
#include "support/failures.h"
#include "support/graphs.h"

#include <unistd.h>

static kilnn_status parse(const void *file, kilnn_model **model) {
    return kilnn_onnx_parse(((const span *)file)->start, ((const span *)file)->bytes, NULL, model);
}

static kilnn_status load_file(const void *path, kilnn_model **model) {
    return kilnn_onnx_load(path, model);
}

static span random_data(int64_t count) {
    return raw_data(random_f32(KILNN_LIST(count), DENSE, false).data, (size_t)count * 4);
}

static span network(span bias) {
    const kilnn_list shape = KILNN_LIST(-1, 8, 5, 5);
    return JOINED(graph_input("x", ONNX_FLOAT, shape), graph_output("y", ONNX_FLOAT, shape),
                  initializer("w", ONNX_FLOAT, KILNN_LIST(8, 8, 5, 5), random_data(8 * 8 * 25)),
                  initializer("b", ONNX_FLOAT, KILNN_LIST(8), bias),
                  node("Conv", "x,w,b", "sums", ints_attribute("pads", KILNN_LIST(2, 2, 2, 2))),
                  node("Mul", "sums,factor", "scaled", NOTHING),
                  node("Constant", "", "factor",
                       tensor_attribute("value", ONNX_FLOAT, KILNN_LIST(1), random_data(1))),
                  node("Shape", "x", "shape", NOTHING),
                  node("Reshape", "scaled,shape", "y", NOTHING));
}

static void fail_on_images(kilnn_status (*make)(const void *, kilnn_model **), const void *recipe) {
    const kilnn_feed feeds[] = {{"x", random_f32(KILNN_LIST(1, 8, 5, 5), DENSE, false)},
                                {"x", random_f32(KILNN_LIST(3, 8, 5, 5), DENSE, false)}};
    fail_in_model(&(model_problem){make, recipe, {0}, feeds, 1, COUNT_OF(feeds)});
}

static void a_model_comes_from_bytes(void) {
    const span file = model_file(network(float_data((float[8]){1, 2, 3}, 8)));
    fail_on_images(parse, &file);
}

static void write_file(const char *path, span contents) {
    FILE *file = fopen(path, "wb");
    assert_non_null(file);
    assert_int_equal(fwrite(contents.start, 1, contents.bytes, file), contents.bytes);
    assert_int_equal(fclose(file), 0);
}

static void a_model_comes_from_a_file_with_external_data(void) {
    const kilnn_tensor bias = random_f32(KILNN_LIST(8), DENSE, false);
    write_file("bias.bin", span_of(&bias));
    write_file("model.onnx", model_file(network(external_data("bias.bin"))));
    fail_on_images(load_file, "model.onnx");
    assert_false(unlink("bias.bin") || unlink("model.onnx"));
}

static span scalar_output(const char *name, int type) {
    return graph_output(name, type, KILNN_EMPTY_LIST);
}

static span branch(const char *name, const char *type) {
    return graph_attribute(
        name, JOINED(node(type, "sum,x", "result", NOTHING), scalar_output("result", ONNX_FLOAT)));
}

// Adds x to a sum that is below 3, and multiplies any other by it, until that reaches 10.
static void bodies_read_the_names_around_them(void) {
    const kilnn_list scalar = KILNN_EMPTY_LIST;
    const span body =
        JOINED(graph_input("trip", ONNX_INT64, scalar), graph_input("went on", ONNX_BOOL, scalar),
               graph_input("sum", ONNX_FLOAT, scalar),
               initializer("three", ONNX_FLOAT, scalar, float_data(&(float){3}, 1)),
               node("Less", "sum,three", "is small", NOTHING),
               node("If", "is small", "next",
                    JOINED(branch("then_branch", "Add"), branch("else_branch", "Mul"))),
               node("Less", "next,ten", "goes on", NOTHING), scalar_output("goes on", ONNX_BOOL),
               scalar_output("next", ONNX_FLOAT), scalar_output("next", ONNX_FLOAT));
    const span file = model_file(
        JOINED(graph_input("x", ONNX_FLOAT, scalar), graph_output("y", ONNX_FLOAT, KILNN_LIST(-1)),
               initializer("ten", ONNX_FLOAT, scalar, float_data(&(float){10}, 1)),
               node("Loop", ",,x", "last,y", graph_attribute("body", body))));
    const kilnn_feed feed = {"x", f32_of(scalar, (float[]){2})};
    kilnn_model *model;
    assert_ok(parse(&file, &model));
    runner r = new_runner(model);
    assert_values(RUN(&r, feed.tensor), 4, 8, 16);
    end_runner(&r);
    fail_in_model(&(model_problem){parse, &file, {0}, &feed, 1, 1});
}

static void the_table_of_names_grows(void) {
    span graph = JOINED(node("Add", "A,h", "y", NOTHING), scalar_output("y", ONNX_FLOAT));
    for (char name[] = "A"; *name <= 'h'; ++*name)
        graph = JOINED(graph, initializer(name, ONNX_FLOAT, KILNN_EMPTY_LIST, random_data(1)));
    const span file = model_file(graph);
    fail_in_model(&(model_problem){parse, &file, .run_count = 1});
}

static char **given_paths;

static void the_given_models(void) {
    for (char **path = given_paths; path[0] && path[1]; path += 2) {
        note(" %s", path[0]);
        kilnn_model *source;
        assert_ok(load_file(path[1], &source));
        runner inputs = new_runner(source);
        run_on(&inputs, NULL, 0);
        int count;
        const kilnn_signature *signatures = kilnn_model_outputs(source, &count);
        kilnn_feed *feeds = zeroed_memory((size_t)count * sizeof *feeds);
        for (int i = 0; i < count; i++)
            feeds[i] = (kilnn_feed){signatures[i].name, *kilnn_session_output(inputs.session, i)};
        fail_in_model(&(model_problem){load_file, path[0], {0}, feeds, count, 1});
        end_runner(&inputs);
        end_problem();
    }
}

int main(int count, char **arguments) {
    const struct CMUnitTest given[] = {TEST(the_given_models)};
    const struct CMUnitTest tests[] = {
        TEST(a_model_comes_from_bytes), TEST(a_model_comes_from_a_file_with_external_data),
        TEST(bodies_read_the_names_around_them), TEST(the_table_of_names_grows)};
    given_paths = arguments + 1;
    return count > 1 ? RUN_TESTS(given) : RUN_TESTS(tests);
}
