#include "graph/parts.h"

#include "base/overlap.h"
#include "graph/rewrite.h"

enum {
    MOST_DEPTH = 64
};

static int64_t size_of(const kilnn_graph *graph, kilnn_value value, int axis) {
    return kn_tensor_of(graph, value)->shape[axis];
}

// What a concat takes from `first` on: one input, or the value that several are the slices of.
typedef struct source {
    kilnn_value value;
    int inputs;
} source;

static source source_at(const kilnn_graph *graph, const kn_node *concat, int first) {
    const int axis = kn_concat_axis(graph, concat);
    const kn_node *head = kn_made_by(graph, kn_input(concat, first), KN_SLICE);
    int64_t covered = 0;
    for (int i = first; head && i < concat->input_count; i++) {
        const kn_node *slice = kn_made_by(graph, kn_input(concat, i), KN_SLICE);
        const int64_t *at = slice ? ((const kilnn_list *)slice->args)->values : NULL;
        if (!slice || kn_input(slice, 0) != kn_input(head, 0) || at[1] != covered || at[3] != 1 ||
            (at[0] != axis && at[0] != axis - kn_tensor_of(graph, kn_output(slice))->rank))
            break;
        covered += size_of(graph, kn_output(slice), axis);
        if (covered == size_of(graph, kn_input(head, 0), axis))
            return (source){kn_input(head, 0), i + 1 - first};
    }
    return (source){kn_input(concat, first), 1};
}

// Whether the source lies at `start` of the concat's result, or both do in one wider concat.
static bool lies_at(const kilnn_graph *graph, const kn_part *parts, const kn_node *concat,
                    kilnn_value value, int64_t start) {
    const kn_part *part = &parts[value], *joined = &parts[kn_output(concat)];
    if (part->via == concat)
        return part->start == start;
    return part->via && part->via->kind == KN_CONCAT && part->via == joined->via &&
           part->start == joined->start + start &&
           kn_concat_axis(graph, part->via) == kn_concat_axis(graph, concat);
}

// DenseNet joins ever more of the same values, so each concat is a part of the last.
static bool lies_in_wider(const kilnn_graph *graph, kn_part *parts, const kn_node *concat) {
    const kn_part first = parts[source_at(graph, concat, 0).value];
    kn_part *joined = &parts[kn_output(concat)];
    if (joined->whole || !first.whole || first.via->kind != KN_CONCAT)
        return false;
    *joined = first;
    int64_t start = 0;
    for (int i = 0; i < concat->input_count;) {
        const source s = source_at(graph, concat, i);
        if (!lies_at(graph, parts, concat, s.value, start)) {
            *joined = (kn_part){0};
            return false;
        }
        start += size_of(graph, s.value, kn_concat_axis(graph, concat));
        i += s.inputs;
    }
    return true;
}

// A graph's input is copied in anyway, but should not impose its order on an image's channels.
// NOLINTNEXTLINE(misc-no-recursion)
static bool offer(const kilnn_graph *graph, kn_part *parts, kilnn_value value, kn_part part) {
    const kn_value *v = kn_value_of(graph, value);
    const kn_node *maker = v->producer;
    part.depth = parts[part.whole].depth + 1;
    if (part.depth > MOST_DEPTH || parts[value].whole || v->is_constant ||
        kn_element_count(&v->tensor) == 0 ||
        v->tensor.type != kn_tensor_of(graph, part.whole)->type)
        return false;
    parts[value] = part;
    bool is_taken;
    if (!maker)
        is_taken = part.via->kind == KN_CONCAT && kn_concat_axis(graph, part.via) != 1;
    else if (maker->kind == KN_PERMUTE)
        is_taken = offer(graph, parts, kn_input(maker, 0), (kn_part){.whole = value, .via = maker});
    else
        is_taken = maker->kind == KN_CONCAT ? kn_is_plain(maker) : !kn_is_view(maker->kind);
    if (!is_taken)
        parts[value] = (kn_part){0};
    return is_taken;
}

static kilnn_value outermost(const kn_part *parts, kilnn_value value) {
    while (parts[value].whole)
        value = parts[value].whole;
    return value;
}

// With `viewed`, which gives the value that each one is a view of, this takes parts back: what a
// concat must copy may not come from the memory that it writes.
static void visit_sources(const kilnn_graph *graph, kn_part *parts, const kn_node *concat,
                          const kilnn_value *viewed) {
    int64_t start = 0;
    for (int i = 0; i < concat->input_count;) {
        const source s = source_at(graph, concat, i);
        const kilnn_value base = viewed && viewed[s.value] ? viewed[s.value] : s.value;
        if (!viewed)
            offer(graph, parts, s.value, (kn_part){kn_output(concat), concat, start, 0});
        else if (!lies_at(graph, parts, concat, s.value, start) &&
                 outermost(parts, base) == outermost(parts, kn_output(concat)))
            parts[base] = (kn_part){0};
        start += size_of(graph, s.value, kn_concat_axis(graph, concat));
        i += s.inputs;
    }
}

kilnn_status kn_find_parts(kilnn_graph *graph, kn_part *parts) {
    kilnn_value *viewed =
        kn_graph_allocate(graph, NULL, (size_t)graph->value_count * sizeof *viewed);
    KN_TRY(kilnn_graph_status(graph));
    for (const kn_node *node = graph->last; node; node = node->previous)
        if (node->is_described && node->kind == KN_CONCAT && kn_is_plain(node) &&
            !lies_in_wider(graph, parts, node))
            visit_sources(graph, parts, node, NULL);
    for (const kn_node *node = graph->first; node; node = node->next) {
        if (kn_is_view(node->kind)) {
            const kilnn_value src = kn_input(node, 0);
            viewed[kn_output(node)] = viewed[src] ? viewed[src] : src;
        }
        if (node->is_described && node->kind == KN_CONCAT)
            visit_sources(graph, parts, node, viewed);
    }
    return KILNN_OK;
}

bool kn_is_already_joined(const kilnn_graph *graph, const kn_node *concat) {
    const kilnn_tensor *dst = kn_tensor_of(graph, kn_output(concat));
    const int axis = kn_concat_axis(graph, concat);
    uintptr_t place = (uintptr_t)dst->data;
    for (int i = 0; i < concat->input_count; i++) {
        const kilnn_tensor *src = kn_tensor_of(graph, kn_input(concat, i));
        if ((uintptr_t)src->data != place || src->type != dst->type || !kn_steps_alike(src, dst))
            return false;
        place += (uintptr_t)(src->shape[axis] * dst->strides[axis] * kn_type_bytes(dst->type));
    }
    return kn_is_plain(concat);
}
