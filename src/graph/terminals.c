// A graph's inputs and outputs.
#include "base/hash.h"
#include "graph/operations.h"

#include <string.h>

enum {
    MOST_TERMINALS = 16384
};

// The name's entry, or the empty one where it belongs.
static int *entry_of(const kn_terminals *terminals, const char *name) {
    for (uint64_t hash = kn_hash_text(name);; hash++) {
        int *entry = &terminals->by_name[hash & (2 * (uint64_t)terminals->capacity - 1)];
        if (!*entry || strcmp(terminals->signatures[*entry - 1].name, name) == 0)
            return entry;
    }
}

int kn_find_terminal(const kn_terminals *terminals, const char *name) {
    return terminals->count ? *entry_of(terminals, name) - 1 : -1;
}

static kilnn_status check_signature(const kn_terminals *terminals, const char *role,
                                    const kilnn_signature *signature) {
    KN_REQUIRE_POINTER("graph", signature);
    const char *name = signature->name;
    if (!name)
        return KN_INVALID("graph", "an %s has no name", role);
    if (terminals->count == MOST_TERMINALS)
        return KN_INVALID("graph", "it has more than the limit of %d %ss", MOST_TERMINALS, role);
    if (kn_find_terminal(terminals, name) >= 0)
        return KN_INVALID("graph", "two %ss are named \"%.200s\"", role, name);
    if (signature->type != KILNN_NO_TYPE && !kilnn_type_bits(signature->type))
        return KN_INVALID("graph", "%s \"%.200s\" has the unknown type %d", role, name,
                          (int)signature->type);
    if (signature->rank < KILNN_ANY_SIZE || signature->rank > KILNN_MAX_RANK)
        return KN_INVALID("graph", "%s \"%.200s\" has rank %d, but the limit is %d", role, name,
                          signature->rank, KILNN_MAX_RANK);
    for (int i = 0; i < signature->rank; i++)
        if (signature->shape[i] < KILNN_ANY_SIZE)
            return KN_INVALID("graph", "%s \"%.200s\" has shape %s, with a negative size", role,
                              name, kn_values_text(signature->rank, signature->shape).text);
    return KILNN_OK;
}

static bool make_room(kilnn_graph *graph, kn_terminals *terminals) {
    const size_t count = (size_t)terminals->count, capacity = count ? 2 * count : 4;
    kilnn_signature *signatures = kn_graph_allocate(graph, NULL, capacity * sizeof *signatures);
    kilnn_value *values = kn_graph_allocate(graph, NULL, capacity * sizeof *values);
    int *by_name = kn_graph_allocate(graph, NULL, 2 * capacity * sizeof *by_name);
    if (!signatures || !values || !by_name)
        return false;
    if (count) {
        memcpy(signatures, terminals->signatures, count * sizeof *signatures);
        memcpy(values, terminals->values, count * sizeof *values);
    }
    *terminals = (kn_terminals){(int)count, (int)capacity, signatures, values, by_name};
    for (int i = 0; i < terminals->count; i++)
        *entry_of(terminals, signatures[i].name) = i + 1;
    return true;
}

static const char *copy_text(kilnn_graph *graph, const char *text) {
    return text ? kn_graph_allocate(graph, text, strlen(text) + 1) : NULL;
}

static kilnn_value append(kilnn_graph *graph, kn_terminals *terminals,
                          const kilnn_signature *signature, kilnn_value value) {
    kilnn_signature copy = {
        copy_text(graph, signature->name), signature->type, signature->rank, {0}, {0}};
    for (int i = 0; i < signature->rank; i++) {
        copy.shape[i] = signature->shape[i];
        if (copy.shape[i] == KILNN_ANY_SIZE)
            copy.symbols[i] = copy_text(graph, signature->symbols[i]);
    }
    if (kn_is_stopped(graph) ||
        (terminals->count == terminals->capacity && !make_room(graph, terminals)))
        return KILNN_NO_VALUE;
    terminals->signatures[terminals->count] = copy;
    terminals->values[terminals->count++] = value;
    *entry_of(terminals, copy.name) = terminals->count;
    return value;
}

static bool is_fixed(const kilnn_signature *signature) {
    for (int i = 0; i < signature->rank; i++)
        if (signature->shape[i] == KILNN_ANY_SIZE)
            return false;
    return signature->type != KILNN_NO_TYPE && signature->rank != KILNN_ANY_SIZE;
}

kilnn_value kilnn_graph_input(kilnn_graph *graph, const kilnn_signature *signature) {
    if (kn_is_stopped(graph) ||
        !kn_graph_check(graph, check_signature(&graph->inputs, "input", signature)))
        return KILNN_NO_VALUE;
    const kilnn_value value = kn_new_value(graph);
    if (value && is_fixed(signature)) {
        kilnn_list shape = {.count = signature->rank};
        memcpy(shape.values, signature->shape, sizeof shape.values);
        const kilnn_status status = kn_describe(kn_value_of(graph, value), signature->type, &shape);
        kn_graph_check(graph, kn_labelled(signature->name, status));
    }
    return append(graph, &graph->inputs, signature, value);
}

kilnn_value kilnn_graph_declared_output(kilnn_graph *graph, const kilnn_signature *signature,
                                        kilnn_value value) {
    if (!kn_check_value(graph, value) ||
        !kn_graph_check(graph, check_signature(&graph->outputs, "output", signature)))
        return KILNN_NO_VALUE;
    kn_value *v = kn_value_of(graph, value);
    if (!value || v->scaled.value) {
        kn_graph_check(graph, KN_INVALID("graph", "output \"%.200s\" %s", signature->name,
                                         value ? "has a scale: convert it" : "has no value"));
        return KILNN_NO_VALUE;
    }
    kilnn_signature known = *signature;
    if (v->is_described) {
        known.type = v->tensor.type;
        known.rank = v->tensor.rank;
        memcpy(known.shape, v->tensor.shape, sizeof known.shape);
    }
    value = append(graph, &graph->outputs, &known, value);
    v->holds += value != KILNN_NO_VALUE;
    return value;
}

kilnn_value kilnn_graph_output(kilnn_graph *graph, const char *name, kilnn_value value) {
    const kilnn_signature unknown = {.name = name, .rank = KILNN_ANY_SIZE};
    return kilnn_graph_declared_output(graph, &unknown, value);
}
