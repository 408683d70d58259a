// A graph's life, memory, failures and values.
#include "graph/graph.h"

#include "kilnn/reorder.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// With 0, each request goes to malloc, where tests can make it fail.
#ifndef KN_GRAPH_BLOCK_BYTES
#define KN_GRAPH_BLOCK_BYTES (32 << 10)
#endif

typedef struct kn_block {
    struct kn_block *next;
    size_t used, size;
    _Alignas(16) char bytes[];
} kn_block;

typedef struct kn_owned {
    struct kn_owned *next;
    void *state;
    void (*release)(void *state);
} kn_owned;

kilnn_status kilnn_graph_create(kilnn_graph **graph) {
    KN_REQUIRE_POINTER("graph", graph);
    kilnn_graph *made = calloc(1, sizeof *made);
    if (made)
        kn_new_value(made);
    if (!made || made->status != KILNN_OK) {
        kilnn_graph_destroy(made);
        return KN_NO_MEMORY("graph", "out of memory");
    }
    made->label = "";
    *graph = made;
    return KILNN_OK;
}

kilnn_status kn_graph_create_transient(const kilnn_plan_run_args *run, kilnn_graph **graph) {
    KN_TRY(kilnn_graph_create(graph));
    (*graph)->is_transient = true;
    (*graph)->run = (kilnn_plan_run_args){.threads = run->threads, .pool = run->pool};
    return KILNN_OK;
}

void kilnn_graph_destroy(kilnn_graph *graph) {
    if (!graph)
        return;
    for (const kn_owned *owned = graph->owned; owned; owned = owned->next)
        owned->release(owned->state);
    for (int i = 0; i < graph->value_count; i++)
        kn_storage_drop(graph->values[i]->storage);
    kn_storage_drop(graph->shelf.slab);
    for (kn_block *block = graph->blocks, *next; block; block = next) {
        next = block->next;
        free(block);
    }
    free(graph->values);
    free(graph);
}

kilnn_status kn_labelled(const char *label, kilnn_status status) {
    if (status != KILNN_OK && *label) {
        char name[128], cause[1024];
        (void)snprintf(name, sizeof name, "%s", label);
        (void)snprintf(cause, sizeof cause, "%s", kilnn_last_error());
        kn_set_error(name, "%s", cause);
    }
    return status;
}

bool kn_graph_check(kilnn_graph *graph, kilnn_status status) {
    if (status != KILNN_OK && !kn_is_stopped(graph)) {
        graph->status = kn_labelled(graph->label ? graph->label : "", status);
        (void)snprintf(graph->message, sizeof graph->message, "%s", kilnn_last_error());
    }
    return !kn_is_stopped(graph);
}

void kilnn_graph_fail(kilnn_graph *graph, kilnn_status status, const char *message) {
    if (kn_is_stopped(graph))
        return;
    (void)snprintf(graph->message, sizeof graph->message, "%s", message ? message : "failed");
    kn_set_message(graph->message);
    kn_graph_check(graph, status == KILNN_OK ? KILNN_INVALID_ARGUMENT : status);
}

kilnn_status kilnn_graph_status(kilnn_graph *graph) {
    KN_REQUIRE_POINTER("graph", graph);
    const kilnn_status status = graph->status;
    if (status != KILNN_OK)
        kn_set_message(graph->message);
    if (!graph->expansions)
        graph->status = KILNN_OK;
    return status;
}

void *kn_graph_allocate(kilnn_graph *graph, const void *source, size_t bytes) {
    const size_t room = (bytes + 15) / 16 * 16;
    kn_block *block = graph->blocks;
    if (!block || block->size - block->used < room) {
        const size_t size = room > KN_GRAPH_BLOCK_BYTES ? room : KN_GRAPH_BLOCK_BYTES;
        block = malloc(sizeof *block + size);
        if (!block) {
            kn_graph_check(graph, KN_NO_MEMORY("graph", "out of memory"));
            return NULL;
        }
        *block = (kn_block){.next = graph->blocks, .size = size};
        graph->blocks = block;
    }
    void *memory = block->bytes + block->used;
    block->used += room;
    return source ? memcpy(memory, source, bytes) : memset(memory, 0, bytes);
}

void kilnn_graph_label(kilnn_graph *graph, const char *label) {
    const char *copy = graph && label ? kn_graph_allocate(graph, label, strlen(label) + 1) : NULL;
    if (graph)
        graph->label = copy ? copy : "";
}

void kilnn_graph_own(kilnn_graph *graph, void *state, void (*release)(void *state)) {
    if (!release)
        return;
    kn_owned *owned = graph ? kn_graph_allocate(graph, NULL, sizeof *owned) : NULL;
    if (!owned) {
        release(state);
        return;
    }
    *owned = (kn_owned){graph->owned, state, release};
    graph->owned = owned;
}

static kilnn_status grow_values(kilnn_graph *graph) {
    if (graph->value_count == KILNN_MAX_GRAPH_VALUES)
        return KN_INVALID("graph", "it has more than the limit of %d values",
                          KILNN_MAX_GRAPH_VALUES);
    const int capacity = graph->value_capacity ? 2 * graph->value_capacity : 64;
    kn_value **values = realloc(graph->values, (size_t)capacity * sizeof(kn_value *));
    if (!values)
        return KN_NO_MEMORY("graph", "out of memory");
    graph->values = values;
    graph->value_capacity = capacity;
    return KILNN_OK;
}

kilnn_value kn_new_value(kilnn_graph *graph) {
    if (graph->value_count == graph->value_capacity && !kn_graph_check(graph, grow_values(graph)))
        return KILNN_NO_VALUE;
    kn_value *value = kn_graph_allocate(graph, NULL, sizeof *value);
    if (!value)
        return KILNN_NO_VALUE;
    graph->values[graph->value_count] = value;
    return graph->value_count++;
}

static bool has_value(const kilnn_graph *graph, kilnn_value value) {
    return graph && value >= 0 && value < graph->value_count;
}

bool kn_check_value(kilnn_graph *graph, kilnn_value value) {
    if (!has_value(graph, value))
        return kn_graph_check(graph, KN_INVALID("graph", "%d is not one of its values", value));
    return !kn_is_stopped(graph);
}

const kilnn_tensor *kilnn_graph_describe(const kilnn_graph *graph, kilnn_value value) {
    return has_value(graph, value) && kn_value_of(graph, value)->is_described
               ? kn_tensor_of(graph, value)
               : NULL;
}

const kilnn_tensor *kilnn_graph_read(const kilnn_graph *graph, kilnn_value value) {
    return has_value(graph, value) && kn_value_of(graph, value)->is_constant
               ? kn_tensor_of(graph, value)
               : NULL;
}

kilnn_value kn_new_constant(kilnn_graph *graph, const kilnn_tensor *tensor, kn_storage *storage) {
    const kilnn_value value = kn_is_stopped(graph) ? KILNN_NO_VALUE : kn_new_value(graph);
    if (value)
        *kn_value_of(graph, value) = (kn_value){
            .tensor = *tensor, .is_described = true, .is_constant = true, .storage = storage};
    else
        kn_storage_drop(storage);
    return value;
}

void kn_collect(kilnn_graph *graph, kilnn_value value) {
    kn_value *v = kn_value_of(graph, value);
    if (v->holds == 0 && v->is_constant) {
        kn_storage_drop(v->storage);
        *v = (kn_value){0};
    }
}

void kn_release(kilnn_graph *graph, kilnn_value value) {
    kn_value_of(graph, value)->holds--;
    kn_collect(graph, value);
}

static kilnn_status check_constant(const kilnn_tensor *tensor) {
    KN_REQUIRE_POINTER("graph", tensor);
    KN_TRY(kn_check_tensor("graph", "the constant", tensor, KN_ANY_TYPE | KN_NIBBLES));
    if (!tensor->data && kn_element_count(tensor) > 0)
        return KN_INVALID("graph", "the constant has shape %s, but its data is null",
                          kn_shape_text(tensor).text);
    return KILNN_OK;
}

kilnn_value kilnn_graph_adopt(kilnn_graph *graph, const kilnn_tensor *tensor, void *memory) {
    if (kn_is_stopped(graph) || !kn_graph_check(graph, check_constant(tensor))) {
        free(memory);
        return KILNN_NO_VALUE;
    }
    kn_storage *storage = kn_storage_new(memory, !graph->is_transient);
    if (!storage)
        kn_graph_check(graph, KN_NO_MEMORY("graph", "out of memory"));
    return kn_new_constant(graph, tensor, storage);
}

kilnn_value kilnn_graph_constant(kilnn_graph *graph, const kilnn_tensor *tensor) {
    if (kn_is_stopped(graph) || !kn_graph_check(graph, check_constant(tensor)))
        return KILNN_NO_VALUE;
    const kilnn_value borrowed = kn_new_constant(graph, tensor, NULL);
    const kilnn_value copy = kn_add(graph, KN_CONVERT, NULL, &borrowed, 1);
    kn_collect(graph, borrowed);
    return copy;
}

kilnn_value kilnn_graph_scalar(kilnn_graph *graph, kilnn_type type, kilnn_scalar value) {
    int64_t element = 0;
    const kilnn_fill_args fill = {kilnn_dense(&element, type, KILNN_EMPTY_LIST), value};
    if (kn_is_stopped(graph) || !kn_graph_check(graph, kilnn_fill(&fill)))
        return KILNN_NO_VALUE;
    return kilnn_graph_constant(graph, &fill.dst);
}
