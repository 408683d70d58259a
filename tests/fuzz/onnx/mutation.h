// Changing a parsed model, so that most results are still parsed and many are still run.
#ifndef TESTS_FUZZ_ONNX_MUTATION_H
#define TESTS_FUZZ_ONNX_MUTATION_H

#include "files.h"
#include "onnx.pb-c.h"

#include <stdbool.h>
#include <string.h>

// mutator.c

// Zeroed memory, which lasts until the next mutation.
void *scratch(size_t bytes);
// Returns a copy of the array with room for one more item at its end.
void *grown(const void *items, size_t count, size_t item_bytes);
#define APPEND(message, field, item)                                                   \
    ((message)->field = grown((message)->field, (message)->n_##field, sizeof(void *)), \
     (message)->field[(message)->n_##field++] = (item))
#define ANY(state, message, field) \
    ((message)->n_##field ? (message)->field[choose(state, (message)->n_##field)] : NULL)
ProtobufCMessage *new_message(const ProtobufCMessageDescriptor *descriptor);

// fields.c: any field of any message.

int64_t choose_integer(uint64_t *state);
float choose_real(uint64_t *state);
void change_field(uint64_t *state, ProtobufCMessage *message);

// graphs.c: changes that keep a graph's parts in step.

void change_graph(uint64_t *state, Kn__Graph *graph);
// Adds the nodes of `second`, with its first input fed by a value of `first`.
void join_graphs(uint64_t *state, Kn__Graph *first, Kn__Graph *second);

#endif
