// A first look at every node, so that one message names all the operators that are missing.
#include "onnx/operators.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct survey {
    kn_onnx_file *file;
    char missing[900]; // ", A, B,"
    bool has_more;
} survey;

static void note_missing(survey *s, const Kn__Node *node) {
    const bool is_standard = kn_is_standard_domain(node->domain);
    char name[168];
    (void)snprintf(name, sizeof name, " %.80s%s%.80s,", is_standard ? "" : node->domain,
                   is_standard ? "" : ".", node->op_type ? node->op_type : "(unnamed)");
    const size_t used = strlen(s->missing);
    if (strstr(s->missing, name))
        return;
    if (used + strlen(name) < sizeof s->missing)
        memcpy(s->missing + used, name, strlen(name) + 1);
    else
        s->has_more = true;
}

static kilnn_status survey_graph(survey *s, Kn__Graph *proto, int depth, kn_onnx_graph **result);

static kilnn_status survey_bodies(survey *s, kn_onnx_node *node, int depth) {
    for (size_t i = 0; i < node->proto->n_attribute; i++) {
        Kn__Attribute *attribute = node->proto->attribute[i];
        kn_onnx_graph **body = &node->bodies[!strcmp(kn_or_empty(attribute->name), "else_branch")];
        if (!attribute->has_g || *body)
            continue;
        if (depth == KILNN_MAX_GRAPH_DEPTH)
            return KN_INVALID("onnx", "bodies lie more than the limit of %d deep",
                              KILNN_MAX_GRAPH_DEPTH);
        Kn__Graph *proto;
        if (attribute->g.len)
            KN_TRY(kn_count_graph(attribute->g.data, attribute->g.len, &s->file->node_count));
        KN_TRY(kn_parse_body(node->proto, attribute->g, &proto));
        free(attribute->g.data);
        attribute->g = (ProtobufCBinaryData){0};
        KN_TRY(survey_graph(s, proto, depth + 1, body));
    }
    return KILNN_OK;
}

static kilnn_status survey_graph(survey *s, Kn__Graph *proto, int depth, kn_onnx_graph **result) {
    kn_onnx_graph *graph = *result =
        calloc(1, sizeof *graph + proto->n_node * sizeof(kn_onnx_node));
    if (!graph) {
        if (depth > 0)
            kn__graph__free_unpacked(proto, NULL);
        return KN_NO_MEMORY("onnx", "out of memory");
    }
    graph->proto = proto;
    graph->owns_proto = depth > 0;
    if (proto->n_sparse_initializer)
        return KN_UNSUPPORTED("onnx", "sparse initializers are unsupported");
    for (size_t i = 0; i < proto->n_node; i++) {
        kn_onnx_node *node = &graph->nodes[i];
        *node = (kn_onnx_node){.proto = proto->node[i], .file = s->file};
        if (kn_is_standard_domain(node->proto->domain))
            node->op = kn_find_operator(kn_or_empty(node->proto->op_type));
        if (!node->op)
            note_missing(s, node->proto);
        else if (!s->file->opset)
            return KN_INVALID("onnx", "the model uses %s, but names no standard opset",
                              node->op->name);
        KN_TRY(survey_bodies(s, node, depth));
    }
    return KILNN_OK;
}

kilnn_status kn_survey(kn_onnx_file *file) {
    survey s = {.file = file};
    KN_TRY(survey_graph(&s, file->model->graph, 0, &file->graph));
    if (*s.missing)
        return KN_UNSUPPORTED("onnx", "unsupported operators:%.*s%s", (int)strlen(s.missing) - 1,
                              s.missing, s.has_more ? " and more" : "");
    return KILNN_OK;
}

void kn_onnx_graph_free(kn_onnx_graph *graph) {
    if (!graph)
        return;
    for (size_t i = 0; i < graph->proto->n_node; i++)
        for (int j = 0; j < 2; j++)
            kn_onnx_graph_free(graph->nodes[i].bodies[j]);
    if (graph->owns_proto)
        kn__graph__free_unpacked(graph->proto, NULL);
    free(graph);
}
