// If and Loop, as expanders that wait for the data which steers them.
#include "graph/rewrite.h"

#include <stdlib.h>
#include <string.h>

static void destroy_body(void *body) {
    kilnn_graph_destroy(body);
}

static kilnn_status check_body(const kilnn_body *body, int own_inputs, int outputs) {
    KN_REQUIRE_POINTER("graph", body->graph);
    KN_TRY(kilnn_graph_status(body->graph));
    if (body->input_count < 0 || (body->input_count && !body->inputs) ||
        body->graph->inputs.count != own_inputs + body->input_count ||
        body->graph->outputs.count != outputs)
        return KN_INVALID("graph", "a body has %d inputs and %d outputs, but must have %d and %d",
                          body->graph->inputs.count, body->graph->outputs.count,
                          own_inputs + body->input_count, outputs);
    if (body->graph->depth >= KILNN_MAX_GRAPH_DEPTH)
        return KN_INVALID("graph", "bodies lie more than the limit of %d deep",
                          KILNN_MAX_GRAPH_DEPTH);
    kn_fold_weights(body->graph);
    return kilnn_graph_status(body->graph);
}

static bool take_body(kilnn_graph *graph, const kilnn_body *body, int own_inputs, int outputs) {
    static const kilnn_body none;
    body = body ? body : &none;
    const kilnn_status status = check_body(body, own_inputs, outputs);
    if (kn_graph_check(graph, status))
        graph->depth = (int)kn_max(graph->depth, body->graph->depth + 1);
    kilnn_graph_own(graph, body->graph, destroy_body);
    return !kn_is_stopped(graph);
}

// The one element of a value. Postpones the expander if that is not yet known.
static int64_t steering(kilnn_graph *graph, kilnn_value value, const char *name) {
    const kilnn_tensor *tensor = kilnn_graph_read(graph, value);
    if (!tensor) {
        kilnn_graph_postpone(graph);
        return 0;
    }
    if (kn_element_count(tensor) != 1) {
        kn_graph_check(graph, KN_INVALID("graph", "the %s has shape %s, but must have one element",
                                         name, kn_shape_text(tensor).text));
        return 0;
    }
    const kilnn_tensor *whole =
        kilnn_graph_read(graph, kilnn_graph_convert(graph, value, KILNN_S64, 0, 0));
    return whole ? *(const int64_t *)whole->data : 0;
}

typedef struct branches {
    const kilnn_graph *then_graph, *else_graph;
} branches;

static void expand_if(const void *state, kilnn_graph *graph, const kilnn_value *inputs,
                      kilnn_value *outputs) {
    const branches *b = state;
    const bool holds = steering(graph, inputs[0], "condition") != 0;
    if (!kn_is_stopped(graph))
        kn_inline(graph, holds ? b->then_graph : b->else_graph,
                  inputs + 1 + (holds ? 0 : b->then_graph->inputs.count), outputs);
}

static int append(kilnn_value *values, int count, const kilnn_body *body) {
    for (int i = 0; i < body->input_count; i++)
        values[count++] = body->inputs[i];
    return count;
}

void kilnn_graph_if(kilnn_graph *graph, kilnn_value condition, const kilnn_body *then_body,
                    const kilnn_body *else_body, kilnn_value *outputs, int output_count) {
    const branches *state = NULL;
    kilnn_value *inputs = NULL;
    int count = 0;
    take_body(graph, then_body, 0, output_count);
    if (take_body(graph, else_body, 0, output_count)) {
        const size_t room = 1 + (size_t)then_body->input_count + (size_t)else_body->input_count;
        state = kn_graph_allocate(graph, &(branches){then_body->graph, else_body->graph},
                                  sizeof *state);
        inputs = kn_graph_allocate(graph, NULL, room * sizeof *inputs);
    }
    if (inputs) {
        inputs[0] = condition;
        count = append(inputs, append(inputs, 1, then_body), else_body);
    }
    if (!condition)
        kn_graph_check(graph, KN_INVALID("if", "the condition is missing"));
    kilnn_graph_expand(graph, expand_if, state, inputs, count, outputs, output_count);
}

typedef struct loop {
    const kilnn_graph *body;
    int carried;
} loop;

// A loop that is running. Each trip has a graph of its own, so that memory stays flat.
typedef struct looping {
    const loop *loop;
    kilnn_graph *graph, *trip;
    kilnn_value *inputs, *results; // of the body, in `trip`
    kilnn_value *stacked;          // in `graph`: by trip, then by output
    int64_t trips, room;
    bool goes_on;
} looping;

static kilnn_value moved(kilnn_graph *to, const kilnn_graph *from, kilnn_value value) {
    const kn_value *v = kn_value_of(from, value);
    return v->is_constant ? kn_new_constant(to, &v->tensor, kn_storage_share(v->storage))
                          : KILNN_NO_VALUE;
}

static int stack_count(const loop *l) {
    return l->body->outputs.count - 1 - l->carried;
}

static kilnn_status keep_stacked(looping *l) {
    const int count = stack_count(l->loop);
    if (count && l->trips == l->room) {
        l->room = 2 * l->room + 16;
        kilnn_value *grown = realloc(l->stacked, (size_t)(l->room * count) * sizeof *grown);
        if (!grown)
            return KN_NO_MEMORY("loop", "out of memory");
        l->stacked = grown;
    }
    for (int i = 0; i < count; i++)
        l->stacked[l->trips * count + i] =
            moved(l->graph, l->trip, l->results[1 + l->loop->carried + i]);
    return KILNN_OK;
}

// `outer` are the body's inputs in the outer graph, from the third on.
static kilnn_status run_trip(looping *l, const kilnn_value *outer) {
    if (l->trips == KILNN_MAX_LOOP_TRIPS)
        return KN_INVALID("loop", "it goes on past the limit of %d trips", KILNN_MAX_LOOP_TRIPS);
    kilnn_graph *trip;
    KN_TRY(kn_graph_create_transient(&l->graph->run, &trip));
    l->inputs[0] = kilnn_graph_scalar(trip, KILNN_S64, (kilnn_scalar){.integer = l->trips});
    l->inputs[1] = kilnn_graph_scalar(trip, KILNN_BOOL, (kilnn_scalar){.integer = 1});
    for (int i = 0; i < l->loop->body->inputs.count - 2; i++)
        l->inputs[2 + i] = l->trip && i < l->loop->carried ? moved(trip, l->trip, l->results[1 + i])
                                                           : moved(trip, l->graph, outer[i]);
    kilnn_graph_destroy(l->trip);
    l->trip = trip;
    kn_inline(trip, l->loop->body, l->inputs, l->results);
    l->goes_on = steering(trip, l->results[0], "condition") != 0;
    l->graph->flops += trip->flops;
    KN_TRY(kilnn_graph_status(trip));
    KN_TRY(keep_stacked(l));
    l->trips++;
    return KILNN_OK;
}

// Without a trip, the body's signature says what there is none of.
static kilnn_value empty_stack(kilnn_graph *graph, const kilnn_signature *signature) {
    kilnn_list shape = {.count = (int32_t)kn_clamp(signature->rank + 1, 1, KILNN_MAX_RANK)};
    for (int i = 1; i < shape.count; i++)
        shape.values[i] = kn_max(signature->shape[i - 1], 0);
    const kilnn_tensor empty =
        kilnn_dense(NULL, signature->type ? signature->type : KILNN_F32, shape);
    return kilnn_graph_constant(graph, &empty);
}

static kilnn_value stack(looping *l, int index) {
    kilnn_graph *graph = l->graph;
    if (!l->stacked)
        return empty_stack(graph, &l->loop->body->outputs.signatures[1 + l->loop->carried + index]);
    kilnn_value *parts = kn_graph_allocate(graph, NULL, (size_t)l->trips * sizeof *parts);
    for (int64_t i = 0; parts && i < l->trips; i++) {
        const kilnn_value part = l->stacked[i * stack_count(l->loop) + index];
        const kilnn_tensor *tensor = kn_tensor_of(graph, part);
        kilnn_list shape = {tensor->rank + 1, {1}};
        memcpy(shape.values + 1, tensor->shape, sizeof shape.values - sizeof *shape.values);
        parts[i] = kilnn_graph_reshape(graph, part, shape);
    }
    return kilnn_graph_concat(graph, parts, (int)l->trips, 0);
}

static void expand_loop(const void *state, kilnn_graph *graph, const kilnn_value *inputs,
                        kilnn_value *outputs) {
    looping l = {.loop = state, .graph = graph};
    const kilnn_graph *body = l.loop->body;
    for (int i = 0; i < body->inputs.count; i++)
        if (!graph->is_transient || (inputs[i] && !kilnn_graph_read(graph, inputs[i])))
            kilnn_graph_postpone(graph);
    const int64_t trips = inputs[0] ? steering(graph, inputs[0], "number of trips") : INT64_MAX;
    l.goes_on = !inputs[1] || steering(graph, inputs[1], "condition");
    if (kn_is_stopped(graph))
        return;
    l.inputs = kn_graph_allocate(graph, NULL, (size_t)body->inputs.count * sizeof *l.inputs);
    l.results = kn_graph_allocate(graph, NULL, (size_t)body->outputs.count * sizeof *l.results);
    while (!kn_is_stopped(graph) && l.trips < trips && l.goes_on)
        kn_graph_check(graph, run_trip(&l, inputs + 2));
    for (int i = 0; !kn_is_stopped(graph) && i < body->outputs.count - 1; i++)
        outputs[i] = i >= l.loop->carried ? stack(&l, i - l.loop->carried)
                     : l.trip             ? moved(graph, l.trip, l.results[1 + i])
                                          : inputs[2 + i];
    kilnn_graph_destroy(l.trip);
    free(l.stacked);
}

void kilnn_graph_loop(kilnn_graph *graph, kilnn_value trips, kilnn_value condition,
                      const kilnn_body *body, int carried, kilnn_value *outputs, int output_count) {
    const loop *state = NULL;
    kilnn_value *inputs = NULL;
    int count = 0;
    if (take_body(graph, body, 2, 1 + output_count)) {
        if (carried < 0 || carried > body->input_count || carried > output_count)
            kn_graph_check(graph, KN_INVALID("loop",
                                             "it carries %d values, but has %d inputs and "
                                             "%d outputs",
                                             carried, body->input_count, output_count));
        state = kn_graph_allocate(graph, &(loop){body->graph, carried}, sizeof *state);
        inputs = kn_graph_allocate(graph, NULL, (2 + (size_t)body->input_count) * sizeof *inputs);
    }
    if (inputs) {
        inputs[0] = trips;
        inputs[1] = condition;
        count = append(inputs, 2, body);
    }
    kilnn_graph_expand(graph, expand_loop, state, inputs, count, outputs, output_count);
}
