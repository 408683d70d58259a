// Adding an ONNX graph's nodes to a kilnn graph, each after those that it reads.
#include "onnx/operators.h"
#include "onnx/scope.h"

#include <stdlib.h>
#include <string.h>

// A node on its way into the graph. Its reads are its inputs, and then what its bodies capture.
typedef struct pending {
    kn_scope *bodies; // two, or null
    size_t reads_seen;
    int64_t waiting_node; // that reads it, and goes on afterwards
    bool is_started, is_added;
} pending;

static kilnn_status import_graph(kn_scope *scope, const kn_onnx_file *file);

static const char *read_name(const Kn__Node *node, const pending *p, size_t i) {
    if (i < node->n_input)
        return node->input[i];
    i -= node->n_input;
    for (int b = 0; p->bodies && b < 2; i -= (size_t)p->bodies[b++].capture_count)
        if (i < (size_t)p->bodies[b].capture_count)
            return p->bodies[b].captures[i];
    return NULL;
}

static kilnn_status import_bodies(const kn_onnx_node *node, pending *p) {
    if (!(node->op->flags & KN_HAS_BODIES))
        return KILNN_OK;
    p->bodies = calloc(2, sizeof *p->bodies);
    if (!p->bodies)
        return KN_NO_MEMORY("onnx", "out of memory");
    for (int i = 0; i < 2; i++) {
        if (!node->bodies[i])
            continue;
        p->bodies[i] = (kn_scope){.source = node->bodies[i], .is_body = true};
        KN_TRY(kilnn_graph_create(&p->bodies[i].graph));
        kn_passes(p->bodies[i].graph, import_graph(&p->bodies[i], node->file));
        KN_TRY(kilnn_graph_status(p->bodies[i].graph));
    }
    return KILNN_OK;
}

static void free_bodies(pending *p) {
    for (int i = 0; p->bodies && i < 2; i++) {
        kilnn_graph_destroy(p->bodies[i].graph);
        kn_scope_free(&p->bodies[i]);
    }
    free(p->bodies);
    p->bodies = NULL;
}

static kilnn_body take_body(kn_scope *body, const kilnn_value *inputs, int input_count) {
    const kilnn_body taken = {body->graph, inputs, input_count};
    body->graph = NULL;
    return taken;
}

static kilnn_status add_control(kilnn_graph *graph, const kn_onnx_node *node, kn_scope *bodies,
                                const kilnn_value *reads, kilnn_value *outputs) {
    const int inputs = (int)node->proto->n_input, results = (int)node->proto->n_output;
    const bool is_if = strcmp(node->op->name, "If") == 0;
    if (!bodies[0].graph || is_if != (bodies[1].graph != NULL) || inputs < (is_if ? 1 : 2))
        return KN_INVALID(node->op->name, "it lacks a body or an input");
    if (is_if) {
        const kilnn_body then_body = take_body(&bodies[0], reads + inputs, bodies[0].capture_count);
        const kilnn_body else_body = take_body(&bodies[1], then_body.inputs + then_body.input_count,
                                               bodies[1].capture_count);
        kilnn_graph_if(graph, reads[0], &then_body, &else_body, outputs, results);
    } else {
        const kilnn_body body = take_body(bodies, reads + 2, inputs - 2 + bodies->capture_count);
        kilnn_graph_loop(graph, reads[0], reads[1], &body, inputs - 2, outputs, results);
    }
    return KILNN_OK;
}

static kilnn_status add_with(kn_scope *scope, const kn_onnx_node *node, pending *p,
                             kilnn_value *reads) {
    const Kn__Node *proto = node->proto;
    kilnn_value *outputs = reads + p->reads_seen;
    for (size_t i = 0; i < p->reads_seen; i++)
        KN_TRY(kn_look_up(scope, read_name(proto, p, i), &reads[i]));
    if (proto->n_output == 0)
        return KN_INVALID(node->op->name, "it has no outputs");
    if (p->bodies)
        KN_TRY(add_control(scope->graph, node, p->bodies, reads, outputs));
    else
        kilnn_graph_expand(scope->graph, kn_expand_node, node, reads, (int)proto->n_input, outputs,
                           (int)proto->n_output);
    for (size_t i = 0; i < proto->n_output; i++)
        if (*proto->output[i])
            kn_find_name(scope, proto->output[i])->value = outputs[i];
    return KILNN_OK;
}

static void label_with(kilnn_graph *graph, const Kn__Node *node) {
    kilnn_graph_label(graph, node->name && *node->name ? node->name
                             : node->n_output          ? node->output[0]
                                                       : NULL);
}

static kilnn_status add_node(kn_scope *scope, const kn_onnx_node *node, pending *p) {
    kilnn_value *values = calloc(p->reads_seen + node->proto->n_output + 1, sizeof *values);
    label_with(scope->graph, node->proto);
    const kilnn_status status =
        values ? add_with(scope, node, p, values) : KN_NO_MEMORY("onnx", "out of memory");
    free(values);
    free_bodies(p);
    p->is_added = true;
    return status;
}

// Depth first, without recursion. A node that is started but not added is on the way to this one.
static kilnn_status add_after_reads(kn_scope *scope, pending *all, int64_t at) {
    for (all[at].waiting_node = KN_NO_NODE; at != KN_NO_NODE;) {
        const kn_onnx_node *node = &scope->source->nodes[at];
        pending *p = &all[at];
        if (!p->is_started)
            KN_TRY(import_bodies(node, p));
        p->is_started = true;
        const char *text = read_name(node->proto, p, p->reads_seen);
        if (!text) {
            KN_TRY(add_node(scope, node, p));
            at = p->waiting_node;
            continue;
        }
        p->reads_seen++;
        const kn_name *name = kn_find_name(scope, text);
        if (!name || name->node == KN_NO_NODE || all[name->node].is_added)
            continue;
        if (all[name->node].is_started) {
            label_with(scope->graph, node->proto);
            return KN_INVALID("onnx", "the graph has a cycle through \"%.200s\"", text);
        }
        all[name->node].waiting_node = at;
        at = name->node;
    }
    return KILNN_OK;
}

static kilnn_status add_nodes(kn_scope *scope) {
    const Kn__Graph *proto = scope->source->proto;
    kilnn_graph_label(scope->graph, NULL);
    for (size_t i = 0; i < proto->n_node; i++)
        for (size_t j = 0; j < proto->node[i]->n_output; j++)
            if (*proto->node[i]->output[j])
                KN_TRY(kn_define(scope, proto->node[i]->output[j], (int64_t)i, KILNN_NO_VALUE));
    pending *all = calloc(proto->n_node + 1, sizeof *all);
    if (!all)
        return KN_NO_MEMORY("onnx", "out of memory");
    kilnn_status status = KILNN_OK;
    for (size_t i = 0; i < proto->n_node && status == KILNN_OK; i++)
        if (!all[i].is_added)
            status = add_after_reads(scope, all, (int64_t)i);
    for (size_t i = 0; i < proto->n_node; i++)
        free_bodies(&all[i]);
    free(all);
    return status;
}

static kilnn_status add_input(kn_scope *scope, const Kn__ValueInfo *info) {
    // Older files list their initializers as inputs too.
    const kn_name *known = kn_find_name(scope, kn_or_empty(info->name));
    if (known && kilnn_graph_read(scope->graph, known->value))
        return KILNN_OK;
    kilnn_signature signature;
    kilnn_graph_label(scope->graph, info->name);
    KN_TRY(kn_onnx_signature(info, &signature));
    // What a body declares often holds for its first trip alone.
    if (scope->is_body)
        signature.rank = KILNN_ANY_SIZE;
    return kn_define(scope, signature.name, KN_NO_NODE,
                     kilnn_graph_input(scope->graph, &signature));
}

static kilnn_status add_output(kn_scope *scope, const Kn__ValueInfo *info, size_t place) {
    kilnn_signature signature;
    kilnn_value value;
    kilnn_graph_label(scope->graph, info->name);
    KN_TRY(kn_onnx_signature(info, &signature));
    KN_TRY(kn_look_up(scope, signature.name, &value));
    // A body may give one value twice.
    const kn_text number = kn_sizes_text(1, &(int64_t){(int64_t)place});
    signature.name = scope->is_body ? number.text : signature.name;
    kilnn_graph_declared_output(scope->graph, &signature, value);
    return KILNN_OK;
}

static kilnn_status import_graph(kn_scope *scope, const kn_onnx_file *file) {
    const Kn__Graph *proto = scope->source->proto;
    for (size_t i = 0; i < proto->n_initializer; i++) {
        Kn__Tensor *tensor = proto->initializer[i];
        kilnn_graph_label(scope->graph, tensor->name);
        const kilnn_value value = kn_take_tensor(scope->graph, tensor, file->folder);
        if (!value)
            return KILNN_OK; // the graph has the failure
        KN_TRY(kn_define(scope, kn_or_empty(tensor->name), KN_NO_NODE, value));
    }
    for (size_t i = 0; i < proto->n_input; i++)
        KN_TRY(add_input(scope, proto->input[i]));
    KN_TRY(add_nodes(scope));
    for (size_t i = 0; i < proto->n_output; i++)
        KN_TRY(add_output(scope, proto->output[i], i));
    kilnn_graph_label(scope->graph, NULL);
    return KILNN_OK;
}

void kn_import(kilnn_graph *graph, const kn_onnx_file *file) {
    kn_scope scope = {.graph = graph, .source = file->graph};
    kn_passes(graph, import_graph(&scope, file));
    kn_scope_free(&scope);
}
