#include "graph/arena.h"

#include "base/overlap.h"
#include "graph/rewrite.h"

#include <stdlib.h>

// A stretch of the arena, which a value and its views share.
typedef struct buffer {
    struct buffer *next; // of the live ones, by offset
    int64_t offset, bytes;
    int reads_left;
} buffer;

typedef struct place {
    buffer own, *buffer;
    int64_t offset; // of its data; KN_NOT_PLACED for a view that is not the whole buffer's start
    const kn_node *concat; // that takes the value where it lies
    int64_t concat_start;
} place;

typedef struct arena {
    kilnn_graph *graph;
    place *places;
    int64_t *offsets;
    buffer *live;
    int64_t bytes;
} arena;

static void occupy(arena *a, kilnn_value value, buffer *b) {
    a->places[value].buffer = b;
    if (b)
        b->reads_left += kn_value_of(a->graph, value)->holds;
}

// The first gap that fits was mostly freed a moment ago, and is still in cache.
static void allocate(arena *a, kilnn_value value) {
    buffer *b = &a->places[value].own, **link = &a->live;
    b->bytes = kn_round_up(kn_extent_of(kn_tensor_of(a->graph, value)).high, KN_CACHE_LINE);
    for (; *link && (*link)->offset - b->offset < b->bytes; link = &(*link)->next)
        b->offset = (*link)->offset + (*link)->bytes;
    b->next = *link;
    *link = b;
    a->bytes = kn_max(a->bytes, b->offset + b->bytes);
    a->offsets[value] = a->places[value].offset = b->offset;
    occupy(a, value, b);
}

static void free_if_read(arena *a, buffer *b) {
    if (!b || b->reads_left > 0)
        return;
    for (buffer **link = &a->live; *link; link = &(*link)->next)
        if (*link == b) {
            *link = b->next;
            return;
        }
}

static int concat_axis(const kilnn_graph *graph, const kn_node *concat) {
    const int axis = ((const kilnn_concat_args *)concat->args)->axis;
    return axis < 0 ? axis + kn_tensor_of(graph, kn_output(concat))->rank : axis;
}

// Values that only a concat reads are written straight into its result.
static void find_parts(arena *a, const kn_node *concat) {
    const int axis = concat_axis(a->graph, concat);
    int64_t start = 0;
    for (int i = 0; i < concat->input_count; i++) {
        const kn_value *part = kn_value_of(a->graph, kn_input(concat, i));
        const kn_node *producer = part->producer;
        if (producer && part->holds == 1 && producer->output_count == 1 &&
            !kn_is_view(producer->kind) && producer->kind != KN_CONCAT &&
            kn_element_count(&part->tensor) > 0) {
            a->places[kn_input(concat, i)].concat = concat;
            a->places[kn_input(concat, i)].concat_start = start;
        }
        start += part->tensor.shape[axis];
    }
}

static void place_in_concat(arena *a, kilnn_value value) {
    const place *p = &a->places[value];
    const kilnn_value joined = kn_output(p->concat);
    kilnn_tensor *part = kn_tensor_of(a->graph, value), *whole = kn_tensor_of(a->graph, joined);
    if (!a->places[joined].buffer) {
        *whole = kn_in_order_of(whole, part);
        allocate(a, joined);
    }
    for (int i = 0; i < part->rank; i++)
        part->strides[i] = whole->strides[i];
    a->offsets[value] = a->offsets[joined] + p->concat_start * kn_type_bytes(part->type) *
                                                 whole->strides[concat_axis(a->graph, p->concat)];
    a->places[value].offset = KN_NOT_PLACED;
    occupy(a, value, a->places[joined].buffer);
}

// Writing over an input that nothing else needs keeps less in cache.
static bool place_on_input(arena *a, const kn_node *node) {
    const kn_operation *operation = kn_operation_of(node->kind);
    const kilnn_value result = kn_output(node);
    for (int i = 0; i < node->input_count; i++) {
        const bool is_operand = operation->post && i >= operation->input_count;
        const place *p = &a->places[kn_input(node, i)];
        const kilnn_tensor *input = kn_tensor_of(a->graph, kn_input(node, i));
        if ((i < operation->in_place_count || is_operand) && p->buffer &&
            p->buffer->reads_left == 1 && p->offset != KN_NOT_PLACED &&
            input->type == kn_tensor_of(a->graph, result)->type &&
            kn_same_layout(input, kn_tensor_of(a->graph, result))) {
            a->offsets[result] = a->places[result].offset = p->offset;
            occupy(a, result, p->buffer);
            return true;
        }
    }
    return false;
}

static kilnn_status place_view(arena *a, const kn_node *node) {
    const kilnn_value src = kn_input(node, 0), view = kn_output(node);
    KN_TRY(kn_view(node, kn_tensor_of(a->graph, src), kn_tensor_of(a->graph, view)));
    a->places[view].offset = node->kind == KN_SLICE ? KN_NOT_PLACED : a->places[src].offset;
    occupy(a, view, a->places[src].buffer);
    return KILNN_OK;
}

static kilnn_status place_outputs(arena *a, const kn_node *node) {
    if (kn_is_view(node->kind)) {
        const kilnn_status status = place_view(a, node);
        if (status == KILNN_OK || node->kind < KN_RESHAPE)
            return kn_labelled(node->label, status);
    }
    for (int i = 0; i < node->output_count; i++) {
        const kilnn_value value = node->outputs[i].value;
        if (a->places[value].buffer)
            continue;
        *kn_tensor_of(a->graph, value) = kn_result_layout(a->graph, node, i);
        if (a->places[value].concat)
            place_in_concat(a, value);
        else if (node->output_count > 1 || !place_on_input(a, node))
            allocate(a, value);
    }
    return KILNN_OK;
}

static kilnn_status place_node(arena *a, const kn_node *node) {
    KN_TRY(place_outputs(a, node));
    for (int i = 0; i < kn_read_count(node); i++) {
        buffer *b = a->places[*kn_read_at(node, i)].buffer;
        if (b)
            b->reads_left--;
        free_if_read(a, b);
    }
    for (int i = 0; i < node->output_count; i++)
        free_if_read(a, a->places[node->outputs[i].value].buffer);
    return KILNN_OK;
}

// An input is copied in anyway, so it may as well take the order that convolutions like.
static void lay_out_source(kilnn_graph *graph, const kn_node *conv) {
    kn_value *src = kn_value_of(graph, kn_input(conv, 0));
    if (!src->producer && !src->is_constant)
        src->tensor = kilnn_channels_last(NULL, src->tensor.type, kn_shape_of(&src->tensor));
}

// Outputs and what postponed nodes read are never counted off, so they last to the end.
kilnn_status kn_place_values(kilnn_graph *graph, int64_t *offsets, int64_t *arena_bytes) {
    arena a = {graph, calloc((size_t)graph->value_count, sizeof(place)), offsets, NULL, 0};
    if (!a.places)
        return KN_NO_MEMORY("session", "out of memory");
    for (int i = 0; i < graph->value_count; i++)
        offsets[i] = KN_NOT_PLACED;
    for (const kn_node *node = graph->first; node; node = node->next) {
        if (node->is_described && node->kind == KN_CONCAT)
            find_parts(&a, node);
        if (node->is_described && (node->kind == KN_CONV || node->kind == KN_CHAIN))
            lay_out_source(graph, node);
    }
    for (int i = 0; i < graph->inputs.count; i++)
        allocate(&a, graph->inputs.values[i]);
    kilnn_status status = KILNN_OK;
    for (const kn_node *node = graph->first; node && status == KILNN_OK; node = node->next)
        if (node->is_described)
            status = place_node(&a, node);
    free(a.places);
    *arena_bytes = a.bytes;
    return status;
}
