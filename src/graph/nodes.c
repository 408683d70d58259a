// Adding a node: its shapes are inferred, and its results computed, as far as they can be.
#include "graph/operations.h"

void kn_link(kilnn_graph *graph, kn_node *node) {
    node->next = graph->cursor;
    node->previous = node->next ? node->next->previous : graph->last;
    *(node->previous ? &node->previous->next : &graph->first) = node;
    *(node->next ? &node->next->previous : &graph->last) = node;
}

void kn_unlink(kilnn_graph *graph, kn_node *node) {
    *(node->previous ? &node->previous->next : &graph->first) = node->next;
    *(node->next ? &node->next->previous : &graph->last) = node->previous;
}

void kn_hold_reads(kilnn_graph *graph, const kn_node *node, int change) {
    for (int i = 0; i < kn_read_count(node); i++)
        kn_value_of(graph, *kn_read_at(node, i))->holds += change;
}

static bool reads_only(const kilnn_graph *graph, const kn_node *node, bool constants) {
    for (int i = 0; i < kn_read_count(node); i++) {
        const kilnn_value read = *kn_read_at(node, i);
        const kn_value *value = kn_value_of(graph, read);
        if (read && !(constants ? value->is_constant : value->is_described))
            return false;
    }
    return true;
}

bool kn_reads_only_constants(const kilnn_graph *graph, const kn_node *node) {
    return reads_only(graph, node, true);
}

static kilnn_status allocate_result(kilnn_graph *graph, const kn_node *node, int output) {
    kn_value *value = kn_value_of(graph, node->outputs[output].value);
    size_t bytes;
    value->tensor = kn_result_layout(graph, node, output);
    KN_TRY(kilnn_tensor_bytes(&value->tensor, &bytes));
    value->tensor.data = kn_allocate_tensor(bytes);
    if (value->tensor.data)
        value->storage = kn_storage_new(value->tensor.data, !graph->is_transient);
    if (!value->storage)
        return KN_NO_MEMORY("graph", "out of memory for a value of %zu bytes", bytes);
    value->is_constant = true;
    return KILNN_OK;
}

kilnn_status kn_evaluate(kilnn_graph *graph, const kn_node *node) {
    if (kn_is_view(node->kind)) {
        const kn_value *src = kn_value_of(graph, node->inputs[0].value);
        kn_value *view = kn_value_of(graph, node->outputs[0].value);
        const kilnn_status status = kn_view(node, &src->tensor, &view->tensor);
        if (status == KILNN_OK) {
            view->storage = kn_storage_share(src->storage);
            view->is_constant = true;
        }
        if (status == KILNN_OK || node->kind < KN_RESHAPE)
            return status;
    }
    for (int i = 0; i < node->output_count; i++)
        KN_TRY(allocate_result(graph, node, i));
    kilnn_plan *plan;
    KN_TRY(kn_plan_node(graph, node, &plan));
    const kilnn_status status = kilnn_plan_run(plan, &graph->run);
    kilnn_plan_destroy(plan);
    graph->flops += kn_flops(graph, node);
    return status;
}

// Quantised weights stay as they are until compiling, which may give them to an integer product.
static bool waits_for_compiling(const kilnn_graph *graph, const kn_node *node) {
    return !graph->is_transient && node->kind == KN_CONVERT && node->inputs[0].scale &&
           kn_tensor_of(graph, node->inputs[0].value)->rank >= 2;
}

static kn_node *copy_node(kilnn_graph *graph, const kn_node *node) {
    kn_node *copy = kn_graph_allocate(graph, node, sizeof *node);
    if (!copy)
        return NULL;
    const size_t port = sizeof(kn_port);
    copy->label = graph->label;
    copy->args = kn_graph_allocate(graph, node->args, kn_operation_of(node->kind)->args_bytes);
    copy->inputs = kn_graph_allocate(graph, node->inputs, (size_t)node->input_count * port);
    copy->outputs = kn_graph_allocate(graph, node->outputs, (size_t)node->output_count * port);
    for (int i = 0; !kn_is_stopped(graph) && i < node->output_count; i++)
        copy->outputs[i].value = kn_new_value(graph);
    return kn_is_stopped(graph) ? NULL : copy;
}

kn_node *kn_add_node(kilnn_graph *graph, const kn_node *node) {
    kn_node *added = kn_is_stopped(graph) ? NULL : copy_node(graph, node);
    if (!added)
        return NULL;
    added->is_described = added->kind != KN_EXPANSION && reads_only(graph, added, false);
    if (added->is_described && !kn_graph_check(graph, kn_infer(graph, added)))
        return NULL;
    if (added->is_described && kn_reads_only_constants(graph, added) &&
        !waits_for_compiling(graph, added))
        return kn_graph_check(graph, kn_evaluate(graph, added)) ? added : NULL;
    kn_link(graph, added);
    kn_hold_reads(graph, added, 1);
    for (int i = 0; i < added->output_count; i++)
        kn_value_of(graph, added->outputs[i].value)->producer = added;
    return added;
}

kn_port kn_port_of(kilnn_graph *graph, kilnn_value value) {
    if (!kn_check_value(graph, value))
        return (kn_port){0};
    const kn_port scaled = kn_value_of(graph, value)->scaled;
    return scaled.value ? scaled : (kn_port){.value = value};
}
