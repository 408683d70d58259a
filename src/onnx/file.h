// A parsed ONNX file.
#ifndef KN_ONNX_FILE_H
#define KN_ONNX_FILE_H

#include "base/tensor.h"
#include "kilnn/onnx.h"
#include "onnx.pb-c.h"

#include <string.h>

#define KN_NEWEST_OPSET 29

typedef struct kn_onnx_file {
    Kn__Model *model;
    struct kn_onnx_graph *graph;
    int opset;
    int64_t node_count; // with the initializers, and those of bodies
    const char *folder; // while it loads; may be null
} kn_onnx_file;

typedef struct kn_onnx_node {
    const Kn__Node *proto;
    const struct kn_operator *op;
    const kn_onnx_file *file;
    struct kn_onnx_graph *bodies[2]; // of If and Loop
} kn_onnx_node;

typedef struct kn_onnx_graph {
    Kn__Graph *proto;
    bool owns_proto;
    kn_onnx_node nodes[];
} kn_onnx_graph;

// The parser gives null for a string that is left out.
static inline const char *kn_or_empty(const char *text) {
    return text ? text : "";
}

static inline bool kn_is_standard_domain(const char *domain) {
    return !domain || !*domain || strcmp(domain, "ai.onnx") == 0;
}

// load.c
kilnn_status kn_parse_body(const Kn__Node *node, ProtobufCBinaryData bytes, Kn__Graph **body);

// census.c: add to the count of a file's nodes before they are parsed, and refuse too many.
kilnn_status kn_count_model(const void *bytes, size_t size, int64_t *count);
kilnn_status kn_count_graph(const void *bytes, size_t size, int64_t *count);

// survey.c: finds each node's operator and parses the bodies. Names all that is unsupported.
kilnn_status kn_survey(kn_onnx_file *file);
void kn_onnx_graph_free(kn_onnx_graph *graph);

// import.c: adds the surveyed file to an empty graph. It must outlive that.
void kn_import(kilnn_graph *graph, const kn_onnx_file *file);

// tensors.c

// `what` names the tensor's role, for the error.
kilnn_status kn_onnx_type(int64_t code, const char *what, kilnn_type *type);
kilnn_status kn_onnx_signature(const Kn__ValueInfo *info, kilnn_signature *signature);
// Takes the data out of `proto`, which then cannot be read again.
kilnn_value kn_take_tensor(kilnn_graph *graph, Kn__Tensor *proto, const char *folder);
kilnn_value kn_copy_tensor(kilnn_graph *graph, const Kn__Tensor *proto);

// external.c: reads exactly `bytes` bytes into new memory, for free().
kilnn_status kn_read_external(const Kn__Tensor *tensor, const char *folder, size_t bytes,
                              void **memory);

// Makes the graph fail with the thread's latest error, and returns whether the status was OK.
static inline bool kn_passes(kilnn_graph *graph, kilnn_status status) {
    if (status != KILNN_OK)
        kilnn_graph_fail(graph, status, kilnn_last_error());
    return status == KILNN_OK;
}

#endif
