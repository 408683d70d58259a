// libFuzzer's hooks: parse, change, and write again.
#include "onnx/mutation.h"

static _Alignas(16) char pool[32 << 20];
static size_t pool_used;

void *scratch(size_t bytes) {
    void *memory = pool + pool_used;
    pool_used += (bytes / 16 + 1) * 16;
    REQUIRE(pool_used <= sizeof pool, "the mutator is out of memory: lower -max_len");
    return memset(memory, 0, bytes);
}

void *grown(const void *items, size_t count, size_t item_bytes) {
    void *copy = scratch((count + 1) * item_bytes);
    return count ? memcpy(copy, items, count * item_bytes) : copy;
}

ProtobufCMessage *new_message(const ProtobufCMessageDescriptor *descriptor) {
    ProtobufCMessage *message = scratch(descriptor->sizeof_message);
    protobuf_c_message_init(descriptor, message);
    return message;
}

static void *allocate(void *unused, size_t bytes) {
    (void)unused;
    return bytes < sizeof pool / 4 && pool_used < sizeof pool / 4 ? scratch(bytes) : NULL;
}

static void keep(void *unused, void *memory) {
    (void)unused, (void)memory;
}

static ProtobufCAllocator allocator = {allocate, keep, NULL};

// Changes the graph, or else one of its bodies.
static void change_within(uint64_t *state, Kn__Graph *graph) {
    const Kn__Node *node = ANY(state, graph, node);
    Kn__Attribute *attribute = node ? ANY(state, node, attribute) : NULL;
    Kn__Graph *body = attribute && attribute->has_g
                          ? kn__graph__unpack(&allocator, attribute->g.len, attribute->g.data)
                          : NULL;
    if (body && choose(state, 4)) {
        change_within(state, body);
        attribute->g.data = scratch(kn__graph__get_packed_size(body));
        attribute->g.len = kn__graph__pack(body, attribute->g.data);
    } else if (choose(state, 2)) {
        change_graph(state, graph);
    } else {
        change_field(state, &graph->base);
    }
}

static Kn__Model *parse(const uint8_t *data, size_t size) {
    Kn__Model *model = kn__model__unpack(&allocator, size, data);
    return model && model->graph ? model : NULL;
}

// Returns 0 if the model does not fit.
static size_t write_model(const Kn__Model *model, uint8_t *data, size_t most) {
    return kn__model__get_packed_size(model) <= most ? kn__model__pack(model, data) : 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed) {
    uint64_t state = seed;
    pool_used = 0;
    Kn__Model *model = choose(&state, 20) ? parse(data, size) : NULL;
    if (!model)
        return LLVMFuzzerMutate(data, size, most);
    Kn__Opset *opset = ANY(&state, model, opset_import);
    if (opset && choose(&state, 40) == 0)
        opset->version = (int64_t)choose(&state, 31);
    else
        change_within(&state, model->graph);
    return write_model(model, data, most);
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t first_size, const uint8_t *second,
                                 size_t second_size, uint8_t *child, size_t most, unsigned seed) {
    uint64_t state = seed;
    pool_used = 0;
    Kn__Model *model = parse(first, first_size), *other = parse(second, second_size);
    if (!model || !other || choose(&state, 2))
        return 0;
    join_graphs(&state, model->graph, other->graph);
    return write_model(model, child, most);
}
