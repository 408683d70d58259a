// Counting a model's nodes in its bytes, since the parser would take gigabytes for too many.
#include "onnx/file.h"

enum {
    MODEL_GRAPH = 7,
    GRAPH_NODE = 1,
    GRAPH_INITIALIZER = 5
};

typedef struct wire {
    const uint8_t *at, *end;
} wire;

static uint64_t read_number(wire *w) {
    uint64_t number = 0;
    for (int shift = 0; w->at < w->end && shift < 64; shift += 7) {
        number |= (uint64_t)(*w->at & 127) << shift;
        if (*w->at++ < 128)
            break;
    }
    return number;
}

// Steps over a field, and returns its number. Damage is left for the parser to report.
static uint64_t read_field(wire *w, wire *content) {
    const uint64_t key = read_number(w), type = key & 7;
    const uint64_t number = type == 0 || type == 2 ? read_number(w) : 0;
    const uint64_t bytes = type == 2 ? number : type == 1 ? 8 : type == 5 ? 4 : 0;
    content->at = w->at;
    content->end = w->at = bytes < (uint64_t)(w->end - w->at) ? w->at + bytes : w->end;
    return type == 2 ? key >> 3 : 0;
}

kilnn_status kn_count_graph(const void *bytes, size_t size, int64_t *count) {
    for (wire graph = {bytes, (const uint8_t *)bytes + size}, item; graph.at < graph.end;) {
        const uint64_t field = read_field(&graph, &item);
        *count += field == GRAPH_NODE || field == GRAPH_INITIALIZER;
        if (*count > KILNN_MAX_GRAPH_VALUES)
            return KN_INVALID("onnx",
                              "the model has more than the limit of %d nodes and initializers",
                              KILNN_MAX_GRAPH_VALUES);
    }
    return KILNN_OK;
}

kilnn_status kn_count_model(const void *bytes, size_t size, int64_t *count) {
    for (wire model = {bytes, (const uint8_t *)bytes + size}, graph; model.at < model.end;)
        if (read_field(&model, &graph) == MODEL_GRAPH)
            KN_TRY(kn_count_graph(graph.at, (size_t)(graph.end - graph.at), count));
    return KILNN_OK;
}
