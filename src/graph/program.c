// Fitting a model to its inputs' shapes: fusing, placing and planning.
#include "base/plan.h"
#include "graph/arena.h"
#include "graph/chains.h"
#include "graph/model.h"
#include "graph/parts.h"
#include "graph/rewrite.h"
#include "kilnn/names.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    BYTES_PER_THREAD = 64 << 10,
    LAYER_TEXT_BYTES = 32 * (KILNN_MAX_POST_STEPS + 2)
};

kilnn_status kn_space_reserve(kn_space *space, size_t bytes) {
    if (bytes <= space->bytes && space->memory)
        return KILNN_OK;
    free(space->block);
    // glibc's aligned blocks leave splinters in its heap, which keep it from reusing them.
    const size_t room = bytes + KN_CACHE_LINE;
    space->block = bytes < KN_HUGE_PAGE ? malloc(room) : kn_allocate_tensor(room);
    space->memory =
        space->block ? (char *)space->block + -(uintptr_t)space->block % KN_CACHE_LINE : NULL;
    space->bytes = space->memory ? bytes : 0;
    return space->memory ? KILNN_OK : KN_NO_MEMORY("session", "out of memory for %zu bytes", bytes);
}

static kilnn_status trace(kilnn_graph *graph, const kilnn_graph *model,
                          const kilnn_tensor *inputs) {
    const int input_count = model->inputs.count, output_count = model->outputs.count;
    kilnn_value *values =
        kn_graph_allocate(graph, NULL, (size_t)(input_count + output_count) * sizeof *values);
    KN_TRY(kilnn_graph_status(graph));
    graph->inputs =
        (kn_terminals){input_count, input_count, model->inputs.signatures, values, NULL};
    for (int i = 0; i < input_count; i++) {
        const kilnn_list shape = kn_shape_of(&inputs[i]);
        values[i] = kn_new_value(graph);
        KN_TRY(kilnn_graph_status(graph));
        KN_TRY(kn_labelled(model->inputs.signatures[i].name,
                           kn_describe(kn_value_of(graph, values[i]), inputs[i].type, &shape)));
    }
    kilnn_value *outputs = values + input_count;
    kn_inline(graph, model, values, outputs);
    for (int i = 0; i < output_count; i++) {
        graph->label = model->outputs.signatures[i].name;
        outputs[i] = kn_add(graph, KN_DENSE, NULL, &outputs[i], 1);
        kn_value_of(graph, outputs[i])->holds++;
    }
    graph->label = "";
    graph->outputs =
        (kn_terminals){output_count, output_count, model->outputs.signatures, outputs, NULL};
    kn_recognise_patterns(graph);
    kn_prune(graph);
    kn_fuse_tails(graph);
    kn_join_chains(graph);
    return kilnn_graph_status(graph);
}

static const char *step_name(kilnn_post_kind kind, int32_t function) {
    return kilnn_post_name((kilnn_post_step){.kind = kind, .function = function});
}

// "conv+add+relu"
static const char *operations_text(kilnn_graph *graph, const kn_node *node) {
    const char *name = kn_operation_of(node->kind)->name;
    if (node->kind == KN_UNARY)
        name = step_name(KILNN_POST_UNARY, ((const kilnn_unary_args *)node->args)->function);
    if (node->kind == KN_BINARY)
        name = step_name(KILNN_POST_BINARY, ((const kilnn_binary_args *)node->args)->function);
    const kilnn_post *tail = kn_tail_of(node);
    if (!tail || (!tail->count && !node->outputs->scale))
        return name;
    char text[LAYER_TEXT_BYTES];
    int used = snprintf(text, sizeof text, "%s", name);
    for (int i = 0; i < tail->count + (node->outputs->scale != 0); i++)
        used += snprintf(text + used, sizeof text - (size_t)used, "+%.30s",
                         i < tail->count ? step_name(tail->steps[i].kind, tail->steps[i].function)
                                         : "quantise");
    const char *copy = kn_graph_allocate(graph, text, (size_t)used + 1);
    return copy ? copy : name;
}

static kilnn_layer *add_layer(kn_program *program, const char *name, const char *operations,
                              kilnn_value result) {
    const kilnn_tensor *tensor = kn_tensor_of(program->graph, result);
    kilnn_layer *layer = &program->layers[program->layer_count++];
    *layer = (kilnn_layer){name, operations, "dynamic", tensor->type, kn_shape_of(tensor), 0, 0, 0};
    return layer;
}

// One layer, such as "conv+relu>conv+relu>conv+add".
static kilnn_status plan_chain(kn_program *program, const kn_node *node) {
    kilnn_graph *graph = program->graph;
    const kn_chain *chain = node->args;
    kilnn_plan **plan = &program->plans[program->planned_count];
    KN_TRY(kn_plan_chain(graph, chain, plan));
    program->planned_count++;
    kilnn_layer *layer = add_layer(program, node->label, "", kn_output(node));
    layer->kernel = kilnn_plan_kernel(*plan);
    char text[KN_MOST_STAGES * LAYER_TEXT_BYTES];
    size_t used = 0;
    for (int i = 0; i < chain->count; i++) {
        used += (size_t)snprintf(text + used, sizeof text - used, "%s%s", i ? ">" : "",
                                 operations_text(graph, &chain->stages[i]));
        layer->flops += kn_flops(graph, &chain->stages[i]);
    }
    layer->operations = kn_graph_allocate(graph, text, used + 1);
    return kilnn_graph_status(graph);
}

// A layer's values lie in the caches of all threads. If one did a cheap layer alone, it would fetch
// them from the others, and those would fetch them back.
static void spread(const kilnn_graph *graph, const kn_node *node, kilnn_plan *plan) {
    const kilnn_tensor *src = kn_tensor_of(graph, node->input_count ? kn_input(node, 0) : 0);
    const kilnn_tensor *dst = kn_tensor_of(graph, kn_output(node));
    const bool reads_all =
        node->kind == KN_POOL || node->kind == KN_REDUCE || node->kind == KN_CONVERT;
    const kilnn_tensor *touched =
        reads_all && kn_element_count(src) >= kn_element_count(dst) ? src : dst;
    const int64_t threads =
        kn_element_count(touched) * kn_type_bytes(touched->type) / BYTES_PER_THREAD;
    plan->useful_threads = (int)kn_clamp(threads, plan->useful_threads, KILNN_MAX_THREADS);
}

static kilnn_status plan_node(kn_program *program, const kn_node *node, const int64_t *offsets) {
    kilnn_graph *graph = program->graph;
    const kilnn_value result = kn_output(node);
    if (node->kind == KN_CHAIN)
        return plan_chain(program, node);
    if (offsets[result] == KN_NOT_PLACED)
        return kn_view(node, kn_tensor_of(graph, kn_input(node, 0)), kn_tensor_of(graph, result));
    if (node->kind == KN_CONCAT && kn_is_already_joined(graph, node))
        return KILNN_OK;
    kilnn_plan **plan = &program->plans[program->planned_count];
    KN_TRY(kn_plan_node(graph, node, plan));
    spread(graph, node, *plan);
    program->planned_count++;
    kilnn_layer *layer = add_layer(program, node->label, operations_text(graph, node), result);
    layer->kernel = kilnn_plan_kernel(*plan);
    layer->flops = kn_flops(graph, node);
    return KILNN_OK;
}

// Each thread's scratch space starts at the same place in every layer, so it stays in one cache.
static void align_scratch(const kn_program *program) {
    int64_t shared = 0, own = 0;
    for (int pass = 0; pass < 2; pass++)
        for (int i = program->graph->inputs.count; i < program->planned_count; i++) {
            kilnn_plan *plan = program->plans[i];
            if (plan->useful_threads == 1)
                continue;
            shared = kn_max(shared, plan->shared_bytes);
            own = kn_max(own, plan->thread_bytes);
            plan->shared_bytes = shared;
            plan->thread_bytes = own;
        }
}

static kilnn_status plan_layers(kn_program *program, const int64_t *offsets) {
    kilnn_graph *graph = program->graph;
    size_t most = (size_t)graph->inputs.count;
    for (const kn_node *node = graph->first; node; node = node->next)
        most++;
    program->plans = kn_graph_allocate(graph, NULL, most * sizeof(kilnn_plan *));
    program->layers = kn_graph_allocate(graph, NULL, most * sizeof *program->layers);
    KN_TRY(kilnn_graph_status(graph));
    for (int i = 0; i < graph->inputs.count; i++, program->planned_count++)
        add_layer(program, graph->inputs.signatures[i].name, "input", graph->inputs.values[i]);
    for (const kn_node *node = graph->first; node; node = node->next)
        if (node->is_described)
            KN_TRY(kn_labelled(node->label, plan_node(program, node, offsets)));
    align_scratch(program);
    for (const kn_node *node = graph->first; node; node = node->next)
        if (!node->is_described)
            add_layer(program, node->label, operations_text(graph, node), kn_output(node));
    return kilnn_graph_status(graph);
}

kilnn_status kn_program_make(kn_program *program, const kilnn_model *model,
                             const kilnn_tensor *inputs, const kilnn_plan_run_args *run,
                             kn_space *arena) {
    *program = (kn_program){0};
    KN_TRY(kn_graph_create_transient(run, &program->graph));
    kilnn_graph *graph = program->graph;
    graph->lacks_batch = model->graph->lacks_batch;
    KN_TRY(trace(graph, model->graph, inputs));
    int64_t *offsets = kn_graph_allocate(graph, NULL, (size_t)graph->value_count * sizeof *offsets);
    KN_TRY(kilnn_graph_status(graph));
    int64_t bytes;
    KN_TRY(kn_place_values(graph, offsets, &bytes));
    KN_TRY(kn_space_reserve(arena, (size_t)bytes));
    for (int i = 0; i < graph->value_count; i++)
        if (offsets[i] != KN_NOT_PLACED)
            kn_tensor_of(graph, i)->data = arena->memory + offsets[i];
    return plan_layers(program, offsets);
}

void kn_program_destroy(kn_program *program) {
    for (int i = 0; i < program->planned_count; i++)
        kilnn_plan_destroy(program->plans[i]);
    kilnn_graph_destroy(program->graph);
    *program = (kn_program){0};
}
