// The inside of a peer, shared by descriptors.c and primitives.c.
#ifndef CLI_PEER_STATE_H
#define CLI_PEER_STATE_H

#include "builder.h"

enum {
    MAX_STEPS = 32,
    MAX_ARGUMENTS = 32,
    MAX_OBJECTS = 256
};

struct step {
    dnnl_primitive_t primitive;
    int argument_count;
    dnnl_exec_arg_t arguments[MAX_ARGUMENTS];
};

// One form of a named tensor.
struct buffer {
    const char *name;
    const_dnnl_memory_desc_t layout;
    dnnl_memory_t memory;
};

enum object_kind {
    LAYOUT,
    ATTRIBUTES,
    DESCRIPTOR,
    PRIMITIVE,
    MEMORY
};

struct object {
    enum object_kind kind;
    void *handle;
};

struct peer {
    struct job *job;
    kilnn_tensor views[MAX_OPERANDS];
    int step_count, buffer_count, object_count;
    struct step steps[MAX_STEPS];
    struct buffer buffers[MAX_OBJECTS];
    struct object objects[MAX_OBJECTS];
    __typeof__(&dnnl_primitive_execute) execute;
    __typeof__(&dnnl_stream_wait) wait;
    char kernel[128];
};

// Has peer_destroy destroy the handle, and returns it.
void *peer_own(struct peer *peer, enum object_kind kind, void *handle);

#endif
