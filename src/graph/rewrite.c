#include "graph/rewrite.h"

#include "kilnn/reorder.h"

#include <math.h>
#include <string.h>

static void resolve(const kilnn_graph *graph, kilnn_value *value) {
    while (kn_value_of(graph, *value)->replacement)
        *value = kn_value_of(graph, *value)->replacement;
}

static bool is_needed(const kilnn_graph *graph, const kn_node *node) {
    for (int i = 0; i < node->output_count; i++)
        if (kn_value_of(graph, node->outputs[i].value)->holds > 0)
            return true;
    return false;
}

static void drop(kilnn_graph *graph, kn_node *node) {
    kn_unlink(graph, node);
    for (int i = 0; i < node->output_count; i++)
        kn_value_of(graph, node->outputs[i].value)->producer = NULL;
    kn_hold_reads(graph, node, -1);
}

// Drops the nodes behind this one that only it needed, so that later rules count readers rightly.
static void drop_behind(kilnn_graph *graph, const kn_node *node, int depth) {
    for (int i = 0; i < kn_read_count(node); i++) {
        kn_node *producer = kn_value_of(graph, *kn_read_at(node, i))->producer;
        if (depth > 0 && producer && !is_needed(graph, producer)) {
            drop(graph, producer);
            drop_behind(graph, producer, depth - 1);
        }
        kn_collect(graph, *kn_read_at(node, i));
    }
}

static void drop_unneeded(kilnn_graph *graph) {
    for (kn_node *node = graph->last; node; node = node->previous)
        if (!is_needed(graph, node))
            drop(graph, node);
    for (int i = 1; i < graph->value_count; i++)
        kn_collect(graph, i);
}

void kn_rewrite(kilnn_graph *graph, kn_rule *const *rules, int count) {
    const char *label = graph->label;
    drop_unneeded(graph);
    for (kn_node *node = graph->first, *next; node && !kn_is_stopped(graph); node = next) {
        next = node->next;
        for (int i = 0; i < kn_read_count(node); i++)
            resolve(graph, kn_read_at(node, i));
        graph->cursor = node;
        graph->label = node->label;
        for (int i = 0; i < count && node->kind != KN_EXPANSION; i++)
            if ((node->is_described || !graph->is_transient) && rules[i](graph, node))
                break;
    }
    graph->cursor = NULL;
    graph->label = label;
    for (int i = 0; i < graph->outputs.count; i++)
        resolve(graph, &graph->outputs.values[i]);
    drop_unneeded(graph);
}

bool kn_replace(kilnn_graph *graph, kn_node *node, kilnn_value value) {
    if (kn_is_stopped(graph))
        return true;
    kn_value *old = kn_value_of(graph, kn_output(node));
    kn_value_of(graph, value)->holds += old->holds;
    old->holds = 0;
    old->replacement = value;
    graph->cursor = node->next;
    drop(graph, node);
    drop_behind(graph, node, 16);
    return true;
}

void kn_set_input(kilnn_graph *graph, kn_node *node, int input, kn_port port) {
    kn_port old = node->inputs[input];
    const kn_node before = {.input_count = 1, .inputs = &old};
    node->inputs[input] = port;
    kn_hold_reads(graph, &(kn_node){.input_count = 1, .inputs = &port}, 1);
    kn_hold_reads(graph, &before, -1);
    drop_behind(graph, &before, 16);
}

bool kn_is_plain(const kn_node *node) {
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i].scale || node->inputs[i].zero_point)
            return false;
    const kilnn_post *tail = kn_tail_of(node);
    return node->output_count == 1 && !node->outputs->scale && !node->outputs->zero_point &&
           !(tail && tail->count);
}

kn_node *kn_made_by(const kilnn_graph *graph, kilnn_value value, kn_kind kind) {
    kn_node *node = kn_value_of(graph, value)->producer;
    return node && node->kind == kind && kn_is_plain(node) ? node : NULL;
}

kn_node *kn_made_only_for_us(const kilnn_graph *graph, kilnn_value value, kn_kind kind) {
    return kn_value_of(graph, value)->holds == 1 ? kn_made_by(graph, value, kind) : NULL;
}

float kn_number(kilnn_graph *graph, kilnn_value value) {
    const kilnn_tensor *tensor = kilnn_graph_read(graph, value);
    float number = NAN;
    if (!tensor || kn_element_count(tensor) != 1)
        return number;
    const kilnn_reorder_args copy = {*tensor, kilnn_dense(&number, KILNN_F32, kn_shape_of(tensor))};
    return kn_graph_check(graph, kilnn_reorder(&copy)) ? number : NAN;
}

bool kn_have_same_shape(const kilnn_graph *graph, kilnn_value a, kilnn_value b) {
    const kilnn_tensor *first = kn_tensor_of(graph, a), *second = kn_tensor_of(graph, b);
    return first->rank == second->rank &&
           memcmp(first->shape, second->shape, (size_t)first->rank * sizeof *first->shape) == 0;
}

int kn_concat_axis(const kilnn_graph *graph, const kn_node *concat) {
    const int axis = ((const kilnn_concat_args *)concat->args)->axis;
    return axis < 0 ? axis + kn_tensor_of(graph, kn_output(concat))->rank : axis;
}

bool kn_is_f32_constant(const kilnn_graph *graph, kilnn_value value) {
    const kilnn_tensor *tensor = kilnn_graph_read(graph, value);
    return tensor && tensor->type == KILNN_F32;
}
