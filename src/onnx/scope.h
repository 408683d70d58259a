// The names of one ONNX graph, while it is being added to a kilnn graph.
#ifndef KN_ONNX_SCOPE_H
#define KN_ONNX_SCOPE_H

#include "onnx/file.h"

#define KN_NO_NODE (-1)

typedef struct kn_name {
    const char *text;
    int64_t node; // that gives it, or KN_NO_NODE
    kilnn_value value;
} kn_name;

typedef struct kn_scope {
    kilnn_graph *graph;
    const kn_onnx_graph *source;
    kn_name *names; // a hash table
    size_t name_count, name_room;
    // A body takes each name that it does not define as one more input.
    bool is_body;
    const char **captures;
    int capture_count;
} kn_scope;

// Null if the scope lacks the name. The entry lasts until the next kn_define.
kn_name *kn_find_name(const kn_scope *scope, const char *text);
kilnn_status kn_define(kn_scope *scope, const char *text, int64_t node, kilnn_value value);
// The value of a name that is defined by now, or that a body captures. "" has none.
kilnn_status kn_look_up(kn_scope *scope, const char *text, kilnn_value *value);
void kn_scope_free(kn_scope *scope);

#endif
