// Changes that know what a graph means.
#include "onnx/mutation.h"

#include <kilnn/kilnn.h>

enum {
    FLOAT = 1,
    INT64 = 7,
    MOST_ELEMENTS = 256
};

// ONNX's codes for the types that kilnn has, and the bits of each.
static const int32_t types[] = {FLOAT, 2, 3, 5, 6, INT64, 9, 10, 16, 21, 22};
static const int bits[] = {32, 8, 8, 16, 32, 64, 8, 16, 16, 4, 4};

static bool is_named(const char *name, const char *other) {
    return name && other && strcmp(name, other) == 0;
}

static char *new_name(uint64_t *state) {
    char *name = scratch(16);
    sprintf(name, "w%zu", choose(state, 100000));
    return name;
}

static char *any_value(uint64_t *state, const Kn__Graph *graph) {
    const Kn__Node *node = ANY(state, graph, node);
    char *name = !node              ? NULL
                 : choose(state, 2) ? ANY(state, node, input)
                                    : ANY(state, node, output);
    return name ? name : scratch(1);
}

static Kn__TensorType *type_of(const Kn__ValueInfo *info) {
    return info && info->type && info->type->tensor_type && info->type->tensor_type->shape
               ? info->type->tensor_type
               : NULL;
}

// Gives a tensor as much data as its type and shape need, unless that is a lot.
static void refill(uint64_t *state, Kn__Tensor *tensor) {
    double count = 1;
    for (size_t i = 0; i < tensor->n_dims; i++)
        count *= (double)tensor->dims[i];
    size_t type = 0;
    while (type < COUNT_OF(types) && types[type] != tensor->data_type)
        type++;
    if (!(count >= 0 && count <= MOST_ELEMENTS) || type == COUNT_OF(types))
        return;
    const size_t bytes = ((size_t)count * (size_t)bits[type] + 7) / 8;
    const size_t step = bits[type] < 8 ? 1 : (size_t)bits[type] / 8;
    uint8_t *data = scratch(bytes);
    for (size_t i = 0; i < bytes; i += step) {
        const int64_t integer = (int64_t)choose(state, 4);
        const float real = (float)integer;
        memcpy(data + i, tensor->data_type == FLOAT ? (const void *)&real : &integer, step);
    }
    tensor->n_float_data = tensor->n_int32_data = tensor->n_int64_data = 0;
    tensor->has_raw_data = tensor->has_data_type = true;
    tensor->raw_data = (ProtobufCBinaryData){bytes, data};
}

static bool replace_in(int64_t *values, size_t count, int64_t old, int64_t size) {
    bool has_changed = false;
    for (size_t i = 0; i < count; i++) {
        has_changed |= values[i] == old;
        values[i] = values[i] == old ? size : values[i];
    }
    return has_changed;
}

// One size becomes another wherever it stands, so that shapes still agree.
static void replace_size(uint64_t *state, Kn__Graph *graph) {
    const int64_t old = 1 + (int64_t)choose(state, 6), size = choose_size(state);
    for (size_t i = 0; i < graph->n_input; i++) {
        const Kn__TensorType *type = type_of(graph->input[i]);
        for (size_t j = 0; type && j < type->shape->n_dim; j++)
            replace_in(&type->shape->dim[j]->dim_value, 1, old, size);
    }
    for (size_t i = 0; i < graph->n_initializer; i++) {
        Kn__Tensor *tensor = graph->initializer[i];
        if (tensor->n_int64_data)
            replace_in(tensor->int64_data, tensor->n_int64_data, old, size);
        else if (replace_in(tensor->dims, tensor->n_dims, old, size))
            refill(state, tensor);
    }
}

// All tensors of one type get another, or only some of them do.
static void replace_type(uint64_t *state, Kn__Graph *graph) {
    const int32_t old = choose(state, 2) ? FLOAT : ONE_OF(state, types);
    const int32_t code = ONE_OF(state, types);
    const size_t odds = 1 + choose(state, 2);
    for (size_t i = 0; i < graph->n_input; i++) {
        Kn__TensorType *type = type_of(graph->input[i]);
        if (type && type->elem_type == old && choose(state, odds) == 0)
            type->elem_type = code;
    }
    for (size_t i = 0; i < graph->n_initializer; i++) {
        if (graph->initializer[i]->data_type != old || choose(state, odds))
            continue;
        graph->initializer[i]->data_type = code;
        refill(state, graph->initializer[i]);
    }
}

static void reshape_constant(uint64_t *state, Kn__Graph *graph) {
    Kn__Tensor *tensor = ANY(state, graph, initializer);
    if (!tensor)
        return;
    tensor->dims = grown(tensor->dims, tensor->n_dims, sizeof *tensor->dims);
    tensor->dims[tensor->n_dims] = 1;
    tensor->n_dims = choose(state, tensor->n_dims + 2);
    if (tensor->n_dims)
        tensor->dims[choose(state, tensor->n_dims)] = choose_size(state);
    refill(state, tensor);
}

// An input that has an initializer is a constant, so what reads it is folded.
static void make_constant(uint64_t *state, Kn__Graph *graph) {
    const Kn__ValueInfo *input = ANY(state, graph, input);
    const Kn__TensorType *type = type_of(input);
    if (!type)
        return;
    Kn__Tensor *tensor = (Kn__Tensor *)new_message(&kn__tensor__descriptor);
    tensor->name = input->name;
    tensor->data_type = type->elem_type;
    tensor->dims = scratch(type->shape->n_dim * sizeof *tensor->dims);
    for (; tensor->n_dims < type->shape->n_dim; tensor->n_dims++) {
        const Kn__Dimension *size = type->shape->dim[tensor->n_dims];
        tensor->dims[tensor->n_dims] = size->has_dim_value ? size->dim_value : 2;
    }
    refill(state, tensor);
    APPEND(graph, initializer, tensor);
}

static void make_input(uint64_t *state, Kn__Graph *graph) {
    if (!graph->n_initializer)
        return;
    Kn__Tensor **tensor = &graph->initializer[choose(state, graph->n_initializer)];
    Kn__ValueInfo *input = (Kn__ValueInfo *)new_message(&kn__value_info__descriptor);
    Kn__TensorType *type = (Kn__TensorType *)new_message(&kn__tensor_type__descriptor);
    input->name = (*tensor)->name;
    input->type = (Kn__Type *)new_message(&kn__type__descriptor);
    input->type->tensor_type = type;
    type->has_elem_type = true;
    type->elem_type = (*tensor)->data_type;
    type->shape = (Kn__Shape *)new_message(&kn__shape__descriptor);
    for (size_t i = 0; i < (*tensor)->n_dims && i <= KILNN_MAX_RANK; i++) {
        Kn__Dimension *size = (Kn__Dimension *)new_message(&kn__dimension__descriptor);
        size->has_dim_value = true;
        size->dim_value = (*tensor)->dims[i];
        APPEND(type->shape, dim, size);
    }
    APPEND(graph, input, input);
    *tensor = graph->initializer[--graph->n_initializer];
}

static char *any_operator(uint64_t *state) {
    const char *name = NULL;
    while (!name)
        name = kilnn_onnx_operator((int)choose(state, 256));
    return (char *)name;
}

static void change_node(uint64_t *state, Kn__Graph *graph) {
    Kn__Node *node = ANY(state, graph, node);
    const size_t action = choose(state, 6);
    char *value = choose(state, 6) ? any_value(state, graph) : scratch(1);
    if (!node)
        return;
    if (action == 0)
        node->op_type = any_operator(state);
    else if (action == 1)
        APPEND(node, output, *value ? new_name(state) : value);
    else if (action == 2 || !node->n_input)
        APPEND(node, input, value);
    else
        node->input[choose(state, node->n_input)] = value;
}

// Puts a node between another and one of its inputs. Views give that input unusual strides.
static void insert_node(uint64_t *state, Kn__Graph *graph) {
    static char *const usual[] = {"Transpose", "Flatten", "Squeeze", "Relu",
                                  "Concat",    "Mul",     "Add"};
    Kn__Node *reader = ANY(state, graph, node);
    if (!reader || !reader->n_input)
        return;
    char **input = &reader->input[choose(state, reader->n_input)];
    Kn__Node *node = (Kn__Node *)new_message(&kn__node__descriptor);
    node->op_type = choose(state, 2) ? ONE_OF(state, usual) : any_operator(state);
    APPEND(node, input, *input);
    if (strstr("Concat Mul Add", node->op_type) || choose(state, 4) == 0)
        APPEND(node, input, choose(state, 2) ? *input : any_value(state, graph));
    APPEND(node, output, *input = new_name(state));
    APPEND(graph, node, node);
}

static void add_output(uint64_t *state, Kn__Graph *graph) {
    Kn__ValueInfo *output = (Kn__ValueInfo *)new_message(&kn__value_info__descriptor);
    output->name = any_value(state, graph);
    graph->n_output *= choose(state, 2);
    APPEND(graph, output, output);
}

void change_graph(uint64_t *state, Kn__Graph *graph) {
    static void (*const changes[])(uint64_t *, Kn__Graph *) = {
        replace_size, replace_size, replace_type, reshape_constant, make_constant,
        make_input,   change_node,  insert_node,  add_output};
    ONE_OF(state, changes)(state, graph);
}

typedef struct renaming {
    const char *fed;
    char *feed, *suffix;
} renaming;

static void rename_value(const renaming *r, char **name) {
    if (is_named(*name, r->fed)) {
        *name = r->feed;
    } else if (*name && **name) {
        char *longer = scratch(strlen(*name) + strlen(r->suffix) + 1);
        sprintf(longer, "%s%s", *name, r->suffix);
        *name = longer;
    }
}

void join_graphs(uint64_t *state, Kn__Graph *first, Kn__Graph *second) {
    const Kn__ValueInfo *last = ANY(state, first, output);
    if (!last || !last->name || !second->n_input)
        return;
    const renaming r = {second->input[0]->name,
                        choose(state, 4) ? last->name : any_value(state, first),
                        new_name(state) + 3};
    for (size_t i = 1; i < second->n_input; i++) {
        rename_value(&r, &second->input[i]->name);
        APPEND(first, input, second->input[i]);
    }
    for (size_t i = 0; i < second->n_initializer; i++) {
        rename_value(&r, &second->initializer[i]->name);
        APPEND(first, initializer, second->initializer[i]);
    }
    for (size_t i = 0; i < second->n_node; i++) {
        Kn__Node *node = second->node[i];
        for (size_t j = 0; j < node->n_input + node->n_output; j++)
            rename_value(&r,
                         j < node->n_input ? &node->input[j] : &node->output[j - node->n_input]);
        APPEND(first, node, node);
    }
    first->n_output *= choose(state, 4) == 0;
    for (size_t i = 0; i < second->n_output; i++) {
        rename_value(&r, &second->output[i]->name);
        APPEND(first, output, second->output[i]);
    }
}
