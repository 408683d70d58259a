// Sessions: keeping a program while the shapes stay the same, and running it.
#include "graph/model.h"

#include "base/overlap.h"
#include "base/runtime.h"
#include "base/system.h"
#include "base/threads.h"
#include "kilnn/reorder.h"

#include <stdlib.h>
#include <string.h>

struct kilnn_session {
    const kilnn_model *model;
    kilnn_plan_run_args run;
    kn_space arena, scratch;
    kn_program program;
    kilnn_graph *late; // the latest run's graph of the postponed nodes
    kilnn_tensor *inputs, *planned_inputs;
    void **saved_inputs; // copies of those that lay in the session's own memory
    kilnn_value *outputs;
    bool has_results;
};

kilnn_status kilnn_session_create(const kilnn_model *model, const kilnn_session_options *options,
                                  kilnn_session **session) {
    KN_REQUIRE_POINTER("session", model);
    KN_REQUIRE_POINTER("session", session);
    const kilnn_session_options chosen = options ? *options : (kilnn_session_options){0};
    KN_TRY(kn_start("session"));
    KN_TRY(kn_check_team("session", chosen.threads, chosen.pool));
    const size_t inputs = (size_t)model->graph->inputs.count + 1;
    kilnn_session *s = malloc(sizeof *s);
    if (s)
        *s = (kilnn_session){.model = model,
                             .run = {.threads = chosen.threads, .pool = chosen.pool},
                             .inputs = calloc(inputs, sizeof *s->inputs),
                             .planned_inputs = calloc(inputs, sizeof *s->inputs),
                             .saved_inputs = calloc(inputs, sizeof(void *)),
                             .outputs =
                                 calloc((size_t)model->graph->outputs.count, sizeof *s->outputs)};
    if (!s || !s->inputs || !s->planned_inputs || !s->saved_inputs || !s->outputs) {
        kilnn_session_destroy(s);
        return KN_NO_MEMORY("session", "out of memory");
    }
    *session = s;
    return KILNN_OK;
}

void kilnn_session_destroy(kilnn_session *session) {
    if (!session)
        return;
    kilnn_graph_destroy(session->late);
    kn_program_destroy(&session->program);
    free(session->arena.block);
    free(session->scratch.block);
    free(session->inputs);
    free(session->planned_inputs);
    free(session->saved_inputs);
    free(session->outputs);
    free(session);
}

static int input_count(const kilnn_session *s) {
    return s->model->graph->inputs.count;
}

static const kilnn_tensor *arena_input(const kilnn_session *s, int i) {
    return kn_tensor_of(s->program.graph, s->program.graph->inputs.values[i]);
}

static bool program_fits(const kilnn_session *s) {
    for (int i = 0; s->program.graph && i < input_count(s); i++) {
        const kilnn_tensor *given = &s->inputs[i], *planned = arena_input(s, i);
        if (given->rank != planned->rank ||
            memcmp(given->shape, planned->shape, (size_t)given->rank * sizeof *given->shape) != 0)
            return false;
    }
    return s->program.graph != NULL;
}

static kilnn_status plan_input(kilnn_session *s, int i) {
    kilnn_plan **plan = &s->program.plans[i];
    if (*plan && kn_steps_alike(&s->inputs[i], &s->planned_inputs[i]))
        return KILNN_OK;
    kilnn_plan_destroy(*plan);
    *plan = NULL;
    KN_TRY(kilnn_reorder_plan(&(kilnn_reorder_args){s->inputs[i], *arena_input(s, i)}, plan));
    s->planned_inputs[i] = s->inputs[i];
    s->program.layers[i].kernel = kilnn_plan_kernel(*plan);
    return KILNN_OK;
}

static kilnn_status fit(kilnn_session *s) {
    kilnn_graph_destroy(s->late);
    s->late = NULL;
    if (!program_fits(s)) {
        kn_program_destroy(&s->program);
        const kilnn_status status =
            kn_program_make(&s->program, s->model, s->inputs, &s->run, &s->arena);
        if (status != KILNN_OK) {
            kn_program_destroy(&s->program);
            return status;
        }
    }
    for (int i = 0; i < input_count(s); i++)
        KN_TRY(plan_input(s, i));
    // The process's thread count may have changed since the last run.
    const int threads = kn_choose_team(s->run.threads, s->run.pool).threads;
    size_t bytes = 0;
    for (int i = 0; i < s->program.planned_count; i++) {
        const size_t needed = kilnn_plan_scratch_bytes(s->program.plans[i], threads);
        bytes = needed > bytes ? needed : bytes;
    }
    return kn_space_reserve(&s->scratch, bytes);
}

static kilnn_status take_feeds(kilnn_session *session, const kilnn_feed *feeds, int feed_count) {
    KN_REQUIRE_POINTER("run", session);
    const kilnn_status status = kn_match_feeds(session->model, feeds, feed_count, session->inputs);
    if (status != KILNN_OK)
        session->has_results = false;
    return status;
}

kilnn_status kilnn_session_prepare(kilnn_session *session, const kilnn_feed *feeds,
                                   int feed_count) {
    KN_TRY(take_feeds(session, feeds, feed_count));
    session->has_results = false;
    return fit(session);
}

static bool lies_in_arena(const kilnn_session *s, const kilnn_tensor *tensor) {
    return (uintptr_t)tensor->data - (uintptr_t)s->arena.memory < s->arena.bytes;
}

static bool has_outputs_elsewhere(const kilnn_session *s) {
    for (int i = 0; s->has_results && i < s->model->graph->outputs.count; i++)
        if (!lies_in_arena(s, kilnn_session_output(s, i)))
            return true;
    return false;
}

static bool is_an_output(const kilnn_session *s, const kilnn_tensor *input) {
    for (int i = 0; i < s->model->graph->outputs.count; i++) {
        const kilnn_tensor *output = kilnn_session_output(s, i);
        if ((uintptr_t)input->data - (uintptr_t)output->data < (uintptr_t)kn_extent_of(output).high)
            return true;
    }
    return false;
}

// The last run's outputs are about to be overwritten or freed.
static kilnn_status save_input(kilnn_session *s, int i) {
    kilnn_tensor *input = &s->inputs[i];
    kilnn_reorder_args copy = {*input, kilnn_dense(NULL, input->type, kn_shape_of(input))};
    copy.dst.data = s->saved_inputs[i] = kn_allocate_tensor((size_t)kn_extent_of(&copy.dst).high);
    if (!copy.dst.data)
        return KN_NO_MEMORY("run", "out of memory for a copy of an input");
    *input = copy.dst;
    return kilnn_reorder(&copy);
}

// Ends the layer's time, and returns when that is.
static double clock_layer(kilnn_layer *layer, double run_start, double start) {
    const double end = kn_seconds();
    layer->start = start - run_start;
    layer->seconds = end - start;
    return end;
}

static kilnn_status run_planned(kilnn_session *s, double run_start) {
    kilnn_plan_run_args args = s->run;
    args.scratch = s->scratch.memory;
    args.scratch_bytes = s->scratch.bytes;
    kilnn_binding feed = {.name = "src"};
    args.bindings = &feed;
    double now = kn_seconds();
    for (int i = 0; i < s->program.planned_count; i++) {
        args.binding_count = i < input_count(s);
        feed.data = args.binding_count ? s->inputs[i].data : NULL;
        KN_TRY(kn_labelled(s->program.layers[i].name, kilnn_plan_run(s->program.plans[i], &args)));
        now = clock_layer(&s->program.layers[i], run_start, now);
    }
    return KILNN_OK;
}

static kilnn_status run_postponed(kilnn_session *s, double run_start) {
    KN_TRY(kn_graph_create_transient(&s->run, &s->late));
    s->late->lacks_batch = s->model->graph->lacks_batch;
    kn_copy copy;
    if (!kn_copy_begin(&copy, s->late, s->program.graph))
        return kilnn_graph_status(s->late);
    kilnn_layer *layer = &s->program.layers[s->program.planned_count];
    double now = kn_seconds();
    for (const kn_node *node = s->program.graph->first; node; node = node->next) {
        if (node->is_described)
            continue;
        s->late->flops = 0;
        kn_copy_node(&copy, node);
        const kilnn_tensor *result = kn_tensor_of(s->late, copy.map[node->outputs[0].value]);
        layer->type = result->type;
        layer->shape = kn_shape_of(result);
        layer->flops = s->late->flops;
        now = clock_layer(layer++, run_start, now);
    }
    kn_copy_end(&copy, s->outputs);
    KN_TRY(kilnn_graph_status(s->late));
    if (s->late->first)
        return kn_labelled(s->late->first->label,
                           KN_INVALID("run", "an expander is postponed though all is known"));
    return KILNN_OK;
}

static kilnn_status run(kilnn_session *s) {
    const double start = kn_seconds();
    const bool must_search = has_outputs_elsewhere(s);
    for (int i = 0; i < input_count(s); i++)
        if (lies_in_arena(s, &s->inputs[i]) || (must_search && is_an_output(s, &s->inputs[i])))
            KN_TRY(save_input(s, i));
    KN_TRY(fit(s));
    KN_TRY(run_planned(s, start));
    return s->program.layer_count > s->program.planned_count ? run_postponed(s, start) : KILNN_OK;
}

kilnn_status kilnn_session_run(kilnn_session *session, const kilnn_feed *feeds, int feed_count) {
    KN_TRY(take_feeds(session, feeds, feed_count));
    const kilnn_status status = run(session);
    session->has_results = status == KILNN_OK;
    for (int i = 0; i < input_count(session); i++) {
        free(session->saved_inputs[i]);
        session->saved_inputs[i] = NULL;
    }
    return status;
}

const kilnn_tensor *kilnn_session_output(const kilnn_session *session, int index) {
    if (!session || !session->has_results || index < 0 ||
        index >= session->model->graph->outputs.count)
        return NULL;
    const kilnn_graph *graph = session->program.graph;
    return session->late ? kn_tensor_of(session->late, session->outputs[index])
                         : kn_tensor_of(graph, graph->outputs.values[index]);
}

const kilnn_layer *kilnn_session_profile(const kilnn_session *session, int *count) {
    const bool has_run = session && session->has_results;
    if (count)
        *count = has_run ? session->program.layer_count : 0;
    return has_run ? session->program.layers : NULL;
}

size_t kilnn_session_arena_bytes(const kilnn_session *session) {
    return session ? session->arena.bytes + session->scratch.bytes : 0;
}
