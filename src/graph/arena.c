#include "graph/arena.h"

#include "base/overlap.h"
#include "graph/gaps.h"
#include "graph/parts.h"
#include "graph/rewrite.h"

#include <stdlib.h>

// A stretch of the arena, which a value and its views share.
typedef struct buffer {
    int64_t offset, bytes; // no bytes, once it is freed
    int reads_left;
} buffer;

typedef struct place {
    buffer own, *buffer;
    int64_t offset; // of its data; KN_NOT_PLACED for a slice or a part, which is never written over
    int64_t start;  // of its data, if it is a part or a whole
} place;

typedef struct arena {
    kilnn_graph *graph;
    place *places;
    kn_part *parts;
    int64_t *offsets;
    kn_gaps gaps;
    int64_t bytes;
} arena;

static void occupy(arena *a, kilnn_value value, buffer *b) {
    a->places[value].buffer = b;
    if (b)
        b->reads_left += kn_value_of(a->graph, value)->holds;
}

static void allocate(arena *a, kilnn_value value) {
    buffer *b = &a->places[value].own;
    b->bytes = kn_round_up(kn_extent_of(kn_tensor_of(a->graph, value)).high, KN_CACHE_LINE);
    b->offset = kn_take_gap(&a->gaps, b->bytes);
    a->bytes = kn_max(a->bytes, b->offset + b->bytes);
    a->offsets[value] = a->places[value].offset = a->places[value].start = b->offset;
    occupy(a, value, b);
}

static void free_if_read(arena *a, buffer *b) {
    if (!b || b->reads_left > 0)
        return;
    kn_leave_gap(&a->gaps, b->offset, b->bytes);
    b->bytes = 0;
}

// Whether the value has only strides of the whole, so that a run can tell their elements apart.
static bool steps_as(const kilnn_tensor *tensor, const kilnn_tensor *whole) {
    for (int i = 0; i < tensor->rank; i++) {
        bool is_found = kn_stride(tensor, i) == 0;
        for (int j = 0; j < whole->rank; j++)
            is_found |= tensor->strides[i] == whole->strides[j];
        if (!is_found)
            return false;
    }
    return true;
}

// Other readers of a part still want whole cache lines, in the order that it would have had.
static bool reads_as_well(const kilnn_tensor *part, const kilnn_tensor *alone) {
    for (int i = 0; i < part->rank; i++)
        if (kn_stride(alone, i) == 1 && kn_stride(part, i) == 1 &&
            part->shape[i] * kn_type_bytes(part->type) >= KN_CACHE_LINE)
            return true;
    return kn_steps_alike(part, alone);
}

static bool may_lie_in(const arena *a, kilnn_value value, const kilnn_tensor *part,
                       const buffer *b) {
    const kn_value *v = kn_value_of(a->graph, value);
    for (int i = 0; v->producer && i < kn_read_count(v->producer); i++) {
        const kilnn_value read = *kn_read_at(v->producer, i);
        if (a->places[read].buffer == b && !steps_as(kn_tensor_of(a->graph, read), part))
            return false;
    }
    return v->holds == 1 || reads_as_well(part, &v->tensor);
}

static bool place_in_whole(arena *a, kilnn_value value);

// The first part to be placed gives the whole its order.
// NOLINTNEXTLINE(misc-no-recursion)
static void place_whole(arena *a, const kn_part *part, const kilnn_tensor *first) {
    kilnn_tensor *whole = kn_tensor_of(a->graph, part->whole);
    if (part->via->kind == KN_PERMUTE)
        (void)kn_view(part->via, first, whole);
    else
        *whole = kn_in_order_of(whole, first);
    if (!place_in_whole(a, part->whole) && part->via->kind == KN_CONCAT)
        allocate(a, part->whole);
}

// NOLINTNEXTLINE(misc-no-recursion)
static bool place_in_whole(arena *a, kilnn_value value) {
    const kn_part *part = &a->parts[value];
    const place *outer = &a->places[part->whole];
    kilnn_tensor *tensor = kn_tensor_of(a->graph, value), inside = *tensor;
    if (part->whole && !outer->buffer)
        place_whole(a, part, tensor);
    if (!outer->buffer)
        return false;
    const kilnn_tensor *whole = kn_tensor_of(a->graph, part->whole);
    int64_t start = outer->start;
    for (int i = 0; i < whole->rank; i++)
        inside.strides[part->via->kind == KN_PERMUTE ? kn_permuted_axis(part->via, whole->rank, i)
                                                     : i] = whole->strides[i];
    if (part->via->kind == KN_CONCAT)
        start += part->start * whole->strides[kn_concat_axis(a->graph, part->via)] *
                 kn_type_bytes(whole->type);
    if (!may_lie_in(a, value, &inside, outer->buffer))
        return false;
    *tensor = inside;
    a->places[value] = (place){.offset = KN_NOT_PLACED, .start = start};
    occupy(a, value, outer->buffer);
    const kn_node *maker = kn_value_of(a->graph, value)->producer;
    if (!maker || !kn_is_view(maker->kind))
        a->offsets[value] = start;
    return true;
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
    // A permute has its place already if its source was offered to a concat, which may have
    // refused.
    if (a->places[view].buffer)
        a->places[view].buffer->reads_left -= kn_value_of(a->graph, view)->holds;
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
        if (!place_in_whole(a, value) && (node->output_count > 1 || !place_on_input(a, node)))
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
static kilnn_status place_all(arena *a) {
    kilnn_graph *graph = a->graph;
    a->gaps.list[0] = (kn_gap){0, INT64_MAX};
    for (int i = 0; i < graph->value_count; i++)
        a->offsets[i] = KN_NOT_PLACED;
    KN_TRY(kn_find_parts(graph, a->parts));
    for (const kn_node *node = graph->first; node; node = node->next)
        if (node->is_described && (node->kind == KN_CONV || node->kind == KN_CHAIN))
            lay_out_source(graph, node);
    for (int i = 0; i < graph->inputs.count; i++)
        if (!place_in_whole(a, graph->inputs.values[i]))
            allocate(a, graph->inputs.values[i]);
    for (const kn_node *node = graph->first; node; node = node->next)
        if (node->is_described)
            KN_TRY(place_node(a, node));
    return KILNN_OK;
}

kilnn_status kn_place_values(kilnn_graph *graph, int64_t *offsets, int64_t *arena_bytes) {
    const size_t count = (size_t)graph->value_count;
    arena a = {graph,   calloc(count, sizeof(place)),           calloc(count, sizeof(kn_part)),
               offsets, {calloc(count + 1, sizeof(kn_gap)), 1}, 0};
    const kilnn_status status = a.places && a.parts && a.gaps.list
                                    ? place_all(&a)
                                    : KN_NO_MEMORY("session", "out of memory");
    free(a.places);
    free(a.parts);
    free(a.gaps.list);
    *arena_bytes = a.bytes;
    return status;
}
