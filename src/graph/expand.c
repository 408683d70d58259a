// Expanders, and adding one graph's nodes to another.
#include "graph/rewrite.h"

#include <stdlib.h>
#include <string.h>

void kilnn_graph_postpone(kilnn_graph *graph) {
    if (kn_is_stopped(graph))
        return;
    if (graph->expansions)
        graph->is_postponed = true;
    else
        kn_graph_check(graph, KN_INVALID("graph", "only an expander can be postponed"));
}

static void hold(kilnn_graph *graph, const kilnn_value *values, int count, int change) {
    for (int i = 0; i < count; i++)
        kn_value_of(graph, values[i])->holds += change;
}

static bool are_plain_values(kilnn_graph *graph, const kilnn_value *values, int count) {
    for (int i = 0; i < count; i++)
        if (kn_check_value(graph, values[i]) && kn_value_of(graph, values[i])->scaled.value)
            kn_graph_check(graph, KN_INVALID("graph", "an expander's or a body's input or output "
                                                      "has a scale: convert it"));
    return !kn_is_stopped(graph);
}

static void drop_nodes_after(kilnn_graph *graph, const kn_node *last) {
    while (graph->last != last) {
        kn_hold_reads(graph, graph->last, -1);
        kn_unlink(graph, graph->last);
    }
}

static void add_postponed(kilnn_graph *graph, kn_expansion expansion, const kilnn_value *inputs,
                          int input_count, kilnn_value *outputs, int output_count) {
    kn_port *ports = kn_graph_allocate(graph, NULL, (size_t)input_count * sizeof *ports);
    for (int i = 0; ports && i < input_count; i++)
        ports[i].value = inputs[i];
    const kn_node *node = kn_add_node(graph, &(kn_node){.kind = KN_EXPANSION,
                                                        .args = &expansion,
                                                        .input_count = input_count,
                                                        .output_count = output_count,
                                                        .inputs = ports});
    for (int i = 0; node && i < output_count; i++)
        outputs[i] = node->outputs[i].value;
}

static void clear(kilnn_value *values, int count) {
    for (int i = 0; values && i < count; i++)
        values[i] = KILNN_NO_VALUE;
}

void kilnn_graph_expand(kilnn_graph *graph, kilnn_expander *expander, const void *state,
                        const kilnn_value *inputs, int input_count, kilnn_value *outputs,
                        int output_count) {
    clear(outputs, output_count);
    if (!expander || input_count < 0 || (input_count && !inputs) || output_count < 1 || !outputs) {
        kn_graph_check(graph, KN_INVALID("graph", "an expander, its inputs or its outputs are "
                                                  "missing"));
        return;
    }
    if (!are_plain_values(graph, inputs, input_count))
        return;
    const kn_node *last = graph->last;
    const int first_value = graph->value_count;
    hold(graph, inputs, input_count, 1);
    graph->expansions++;
    expander(state, graph, inputs, outputs);
    graph->expansions--;
    if (!are_plain_values(graph, outputs, output_count)) {
        clear(outputs, output_count);
        drop_nodes_after(graph, last);
    }
    hold(graph, outputs, output_count, 1);
    for (int value = first_value; value < graph->value_count; value++)
        kn_collect(graph, value);
    hold(graph, outputs, output_count, -1);
    hold(graph, inputs, input_count, -1);
    if (graph->is_postponed) {
        graph->is_postponed = false;
        add_postponed(graph, (kn_expansion){expander, state}, inputs, input_count, outputs,
                      output_count);
    }
}

bool kn_copy_begin(kn_copy *copy, kilnn_graph *to, const kilnn_graph *from) {
    const size_t count = (size_t)from->value_count;
    *copy = (kn_copy){to, from, calloc(count, sizeof *copy->map), calloc(count, sizeof(int))};
    if (!copy->map || !copy->reads_left) {
        free(copy->map);
        free(copy->reads_left);
        kn_graph_check(to, KN_NO_MEMORY("graph", "out of memory"));
        return false;
    }
    for (size_t i = 0; i < count; i++)
        copy->reads_left[i] = from->values[i]->holds;
    return true;
}

// The map holds each of its values until the last reader is copied.
static void map_to(kn_copy *copy, kilnn_value value, kilnn_value mapped) {
    copy->map[value] = mapped;
    kn_value_of(copy->to, mapped)->holds++;
}

static kilnn_value mapped(kn_copy *copy, kilnn_value value) {
    if (value && !copy->map[value]) {
        const kn_value *v = kn_value_of(copy->from, value);
        if (v->is_described)
            map_to(copy, value,
                   kn_new_constant(copy->to, &v->tensor, kn_storage_share(v->storage)));
        else
            kn_graph_check(copy->to, KN_INVALID("graph", "a value is read that nothing gave"));
    }
    return copy->map[value];
}

static void unmap_if_read(kn_copy *copy, kilnn_value value) {
    if (copy->map[value] && copy->reads_left[value] == 0) {
        kn_release(copy->to, copy->map[value]);
        copy->map[value] = KILNN_NO_VALUE;
    }
}

// `values` has room for the inputs and then the outputs.
static void add_mapped(kn_copy *copy, const kn_node *node, kn_port *ports, kilnn_value *values) {
    kilnn_value *outputs = values + node->input_count;
    kn_node same = *node;
    same.inputs = memcpy(ports, node->inputs, (size_t)node->input_count * sizeof *ports);
    same.outputs = memcpy(ports + node->input_count, node->outputs,
                          (size_t)node->output_count * sizeof *ports);
    for (int i = 0; i < kn_read_count(node); i++)
        *kn_read_at(&same, i) = mapped(copy, *kn_read_at(node, i));
    if (node->kind == KN_EXPANSION) {
        const kn_expansion *expansion = node->args;
        for (int i = 0; i < node->input_count; i++)
            values[i] = ports[i].value;
        kilnn_graph_expand(copy->to, expansion->expander, expansion->state, values,
                           node->input_count, outputs, node->output_count);
    } else if (node->kind == KN_CONVERT && node->type && kn_is_plain(node)) {
        // Its source's type may be known by now, and be the same.
        outputs[0] = kilnn_graph_convert(copy->to, ports[0].value, node->type, 0, 0);
    } else {
        const kn_node *added = kn_add_node(copy->to, &same);
        for (int i = 0; i < node->output_count; i++)
            outputs[i] = added ? added->outputs[i].value : KILNN_NO_VALUE;
    }
    for (int i = 0; i < node->output_count; i++)
        map_to(copy, node->outputs[i].value, outputs[i]);
}

void kn_copy_node(kn_copy *copy, const kn_node *node) {
    kilnn_graph *to = copy->to;
    const size_t count = (size_t)node->input_count + (size_t)node->output_count;
    kn_port *ports = kn_graph_allocate(to, NULL, count * sizeof *ports);
    kilnn_value *values = kn_graph_allocate(to, NULL, count * sizeof *values);
    if (kn_is_stopped(to))
        return;
    const char *label = to->label;
    to->label = node->label;
    add_mapped(copy, node, ports, values);
    to->label = label;
    for (int i = 0; i < node->output_count; i++)
        unmap_if_read(copy, node->outputs[i].value);
    for (int i = 0; i < kn_read_count(node); i++) {
        copy->reads_left[*kn_read_at(node, i)]--;
        unmap_if_read(copy, *kn_read_at(node, i));
    }
}

void kn_copy_end(kn_copy *copy, kilnn_value *outputs) {
    const kn_terminals *results = &copy->from->outputs;
    for (int i = 0; i < results->count; i++)
        outputs[i] = mapped(copy, results->values[i]);
    hold(copy->to, outputs, results->count, 1);
    for (int i = 0; i < copy->from->value_count; i++)
        if (copy->map[i])
            kn_release(copy->to, copy->map[i]);
    hold(copy->to, outputs, results->count, -1);
    free(copy->map);
    free(copy->reads_left);
}

void kn_inline(kilnn_graph *to, const kilnn_graph *from, const kilnn_value *inputs,
               kilnn_value *outputs) {
    kn_copy copy;
    clear(outputs, from->outputs.count);
    if (!kn_copy_begin(&copy, to, from))
        return;
    for (int i = 0; i < from->inputs.count; i++)
        map_to(&copy, from->inputs.values[i], inputs[i]);
    for (const kn_node *node = from->first; node && !kn_is_stopped(to); node = node->next)
        kn_copy_node(&copy, node);
    kn_copy_end(&copy, outputs);
}
