// Builds a network twice, runs it, and compares the two; see network.h.
#include "ops/network.h"

#include "graph/graph.h"

#include <math.h>
#include <string.h>

enum {
    MOST_VALUES = 256,
    MOST_VALUE_ELEMENTS = 1 << 15
};

typedef struct value {
    kilnn_value folded, real;
    likeness likeness;
    int unscaled; // the place of the value that this one scales, if it does
} value;

static struct {
    kilnn_graph *folded, *real;
    value values[MOST_VALUES];
    kilnn_feed feeds[MOST_VALUES];
    int count, feed_count;
    double largest;  // of all finite values, which bounds the errors of differences
    bool is_certain; // the real graph must work, and give the folded one's shapes
} net;

const kilnn_tensor *like(int place) {
    static const kilnn_tensor scalar = {.type = KILNN_F32};
    if (net.values[place].unscaled)
        place = net.values[place].unscaled;
    return place ? kilnn_graph_describe(net.folded, net.values[place].folded) : &scalar;
}

int earlier_value(void) {
    return (int)kn_max(net.count - 1 - below(8), 0);
}

static char *name_of(int place) {
    char *name = allocate(16);
    snprintf(name, 16, "v%d", place);
    return name;
}

static int keep(kilnn_value folded, kilnn_value real, likeness alike) {
    const kilnn_tensor *result = kilnn_graph_read(net.folded, folded);
    REQUIRE(result, "a value of constants is not computed");
    show_tensor(name_of(net.count), result);
    const double largest = result->packing ? 0 : largest_magnitude(read_elements(result));
    if (isfinite(largest))
        net.largest = fmax(net.largest, largest);
    net.values[net.count] = (value){folded, real, isfinite(largest) ? alike : ANY_RESULTS, 0};
    return net.count++;
}

static kilnn_signature signature_of(const kilnn_tensor *tensor, int place) {
    kilnn_signature signature = {
        .name = name_of(place), .type = tensor->type, .rank = tensor->rank};
    memcpy(signature.shape, tensor->shape, sizeof signature.shape);
    return signature;
}

static kilnn_value add_input(const kilnn_tensor *tensor) {
    kilnn_signature signature = signature_of(tensor, net.count);
    const int open = below(4);
    if (open == 1)
        signature.rank = KILNN_ANY_SIZE;
    if (open == 2)
        signature.shape[0] = KILNN_ANY_SIZE;
    net.feeds[net.feed_count++] = (kilnn_feed){one_in(2) ? signature.name : NULL, *tensor};
    return kilnn_graph_input(net.real, &signature);
}

int leaf(const operand *source, bool is_constant) {
    kilnn_tensor *tensor = source->tensor;
    // The operand is needed no longer than this call.
    problem.count--;
    if (net.count == MOST_VALUES || volume(kn_shape_of(tensor)) > MOST_VALUE_ELEMENTS ||
        !give_memory(tensor, source))
        return 0;
    const kilnn_value folded = kilnn_graph_constant(net.folded, tensor);
    if (!accepted(kilnn_graph_status(net.folded)))
        return 0;
    return keep(folded, is_constant ? kilnn_graph_constant(net.real, tensor) : add_input(tensor),
                SAME_VALUES);
}

int number(float real_value) {
    const kilnn_scalar scalar = {.real = real_value};
    if (net.count == MOST_VALUES)
        return 0;
    return keep(kilnn_graph_scalar(net.folded, KILNN_F32, scalar),
                kilnn_graph_scalar(net.real, KILNN_F32, scalar), SAME_VALUES);
}

// Adds the node to a graph of inputs alone, where nothing is computed.
static bool is_too_large(const recipe *n) {
    kilnn_graph *graph;
    kilnn_value inputs[MOST_NODE_INPUTS] = {0};
    REQUIRE(accepted(kilnn_graph_create(&graph)), "no graph");
    for (int i = 0; i < n->input_count; i++) {
        const kilnn_signature signature = signature_of(like(n->inputs[i]), i);
        inputs[i] = n->inputs[i] ? kilnn_graph_input(graph, &signature) : KILNN_NO_VALUE;
    }
    const kilnn_tensor *result = kilnn_graph_describe(graph, add_node(graph, n, inputs));
    const double count = result ? volume(kn_shape_of(result)) : 0;
    const double terms =
        n->kind == CONV || n->kind == MATMUL ? volume(kn_shape_of(like(n->inputs[1]))) / 16 : 0;
    kilnn_graph_destroy(graph);
    return count > MOST_VALUE_ELEMENTS || count * terms > 1e7;
}

static likeness likeness_of(const recipe *n, kilnn_type type) {
    likeness worst = SAME_VALUES;
    bool is_smooth = n->kind < SCALED && !n->is_rough && type == KILNN_F32;
    for (int i = 0; i < n->input_count; i++) {
        if (net.values[n->inputs[i]].likeness > worst)
            worst = net.values[n->inputs[i]].likeness;
        is_smooth &= like(n->inputs[i])->type == KILNN_F32;
    }
    net.is_certain &= n->kind < NONZERO || worst == SAME_VALUES;
    if (n->kind < CONV || worst == ANY_RESULTS)
        return worst;
    if (n->kind == RNN || has_flaws() || problem.has_wild_values)
        return ANY_RESULTS;
    return worst == SAME_VALUES || is_smooth ? CLOSE_VALUES : ANY_RESULTS;
}

static kilnn_value add_to_real(const recipe *n, int rank) {
    kilnn_value inputs[MOST_NODE_INPUTS] = {0};
    kilnn_type types[MOST_NODE_INPUTS] = {0};
    bool is_plain =
        n->inputs[0] && rank < KILNN_MAX_RANK && n->kind != SCALED && n->kind != CONVERT;
    for (int i = 0; i < n->input_count; i++) {
        inputs[i] = net.values[n->inputs[i]].real;
        types[i] = like(n->inputs[i])->type;
        is_plain &= !kn_is_in(types[i], KN_NIBBLES) && !net.values[n->inputs[i]].unscaled;
    }
    kilnn_graph_label(net.real, name_of(net.count));
    if (!is_plain || !one_in(12))
        return add_node(net.real, n, inputs);
    recipe *lasting = malloc(sizeof *lasting);
    REQUIRE(lasting, "no memory");
    *lasting = *n;
    kilnn_graph_own(net.real, lasting, free);
    return add_node_indirectly(net.real, lasting, inputs, types);
}

int emit(const recipe *n) {
    if (is_verbose())
        fprintf(stderr, "  node %d on v%d v%d v%d\n", (int)n->kind, n->inputs[0], n->inputs[1],
                n->inputs[2]);
    if (net.count == MOST_VALUES || is_too_large(n))
        return 0;
    kilnn_value inputs[MOST_NODE_INPUTS] = {0};
    for (int i = 0; i < n->input_count; i++)
        inputs[i] = net.values[n->inputs[i]].folded;
    const kilnn_value folded = add_node(net.folded, n, inputs);
    if (!accepted(kilnn_graph_status(net.folded)) || !folded) {
        REQUIRE(!folded, "a refused node has a value");
        // The real graph may meet the fault later, or never if the node is not needed.
        if (one_in(has_flaws() ? 2 : 8)) {
            net.is_certain = false;
            kilnn_graph_output(net.real, name_of(MOST_VALUES + net.count), add_to_real(n, 0));
        }
        return 0;
    }
    const kilnn_tensor *result = kilnn_graph_describe(net.folded, folded);
    if (!result) {
        net.values[net.count] =
            (value){folded, add_to_real(n, 0), net.values[n->inputs[0]].likeness, n->inputs[0]};
        return net.count++;
    }
    if (volume(kn_shape_of(result)) > 4 * MOST_VALUE_ELEMENTS)
        return 0;
    if (folded == inputs[0] && n->kind == SCALED)
        return n->inputs[0];
    return keep(folded, add_to_real(n, result->rank), likeness_of(n, result->type));
}

static void compare(const kilnn_tensor *output, int place) {
    const kilnn_tensor *expected = kilnn_graph_read(net.folded, net.values[place].folded);
    REQUIRE(output->type == expected->type && output->rank == expected->rank &&
                !memcmp(output->shape, expected->shape, (size_t)output->rank * sizeof(int64_t)),
            "v%d is %s%s", place, kilnn_type_name(output->type), kn_shape_text(output).text);
    const likeness alike = net.values[place].likeness;
    const double tolerance = (output->type == KILNN_F32 ? 2e-3 : 0.02) * (1 + net.largest) +
                             !kn_is_in(output->type, KN_FLOATS);
    if (alike != ANY_RESULTS)
        require_close(name_of(place), read_elements(expected), read_elements(output),
                      alike == SAME_VALUES ? 0 : tolerance);
}

// Feeds that are smaller, or wrong. Whatever comes of them, the session must work afterwards.
static void feed_others(kilnn_session *session) {
    kilnn_feed feeds[MOST_VALUES];
    memcpy(feeds, net.feeds, sizeof *feeds * (size_t)net.feed_count);
    kilnn_feed *feed = &feeds[below(net.feed_count)];
    int count = net.feed_count;
    switch (below(12)) {
    case 0:
        count = -1 + below(count + 1);
        break;
    case 1:
        feed->name = "v1";
        break;
    case 2:
        feed->tensor.data = NULL;
        break;
    case 3:
        feed->tensor.type = (kilnn_type)(KILNN_U4 + 1);
        break;
    case 4:
        feed->tensor.rank = one_in(2) ? -1 : KILNN_MAX_RANK + 1;
        break;
    case 5:
        feed->tensor.shape[0] = one_in(2) ? -1 : INT64_MAX;
        break;
    default:
        feed->tensor.shape[0] /= 2;
    }
    accepted((one_in(2) ? kilnn_session_prepare : kilnn_session_run)(session, feeds, count));
}

static bool run_session(kilnn_session *session, const int *outputs, int count, elements *results) {
    if (!accepted(kilnn_session_run(session, net.feeds, net.feed_count))) {
        REQUIRE(!net.is_certain && !kilnn_session_output(session, 0), "the run is refused");
        return false;
    }
    for (int i = 0; i < count && net.is_certain; i++) {
        const kilnn_tensor *output = kilnn_session_output(session, i);
        if (results[i].bits)
            require_same_bits("two runs", results[i], read_elements(output));
        else
            compare(output, outputs[i]);
        results[i] = read_elements(output);
    }
    int layer_count;
    const kilnn_layer *layers = kilnn_session_profile(session, &layer_count);
    for (int i = 0; i < layer_count; i++)
        REQUIRE(layers[i].name && *layers[i].operations && *layers[i].kernel, "a layer is blank");
    return true;
}

static void run_model(const kilnn_model *model, const int *outputs, int count) {
    elements results[MOST_NODE_INPUTS] = {0};
    for (int threads = 1; threads <= 3; threads += 2) {
        kilnn_session *session;
        const kilnn_session_options options = {threads, &serial_pool};
        REQUIRE(accepted(kilnn_session_create(model, &options, &session)), "no session");
        if (run_session(session, outputs, count, results) && net.feed_count && one_in(3)) {
            feed_others(session);
            run_session(session, outputs, count, results);
        }
        kilnn_session_destroy(session);
    }
}

static bool add_output(int place, int index) {
    const kilnn_tensor *tensor = like(place);
    if (!place || net.values[place].unscaled || kn_is_in(tensor->type, KN_NIBBLES))
        return false;
    kilnn_graph_output(net.real, name_of(index), net.values[place].real);
    return true;
}

void try_graph(void) {
    net.count = 1;
    net.feed_count = 0;
    net.largest = 0;
    net.is_certain = true;
    // A model's graph would leave its weights quantised for now.
    REQUIRE(accepted(kn_graph_create_transient(&(kilnn_plan_run_args){0}, &net.folded)) &&
                accepted(kilnn_graph_create(&net.real)),
            "no graph");
    const kilnn_list shape = draw_shape(one_in(3) ? draw_rank(0, 5) : 4);
    int x = leaf(input(NULL, one_in(4) ? KN_ANY_TYPE : KN_F32, shape), false);
    for (int steps = 1 + below(8); steps > 0; steps--) {
        scale_budget(16);
        const int from = one_in(8) ? earlier_value() : x;
        const int made = one_in(4) ? draw_idiom(from) : draw_node(from);
        x = made ? made : x;
    }
    int outputs[MOST_NODE_INPUTS], count = 0;
    for (int more = below(3); more >= 0; more--, x = earlier_value())
        if (add_output(x, count))
            outputs[count++] = x;
    kilnn_model *model = NULL;
    if (accepted(kilnn_graph_compile(net.real, &model)))
        run_model(model, outputs, count);
    else
        REQUIRE(!net.is_certain || count == 0, "the graph is refused");
    kilnn_model_destroy(model);
    kilnn_graph_destroy(net.folded);
}
