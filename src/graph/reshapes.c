// Several reshapes with transposes between them, each of which may need a copy, become one.
#include "graph/rewrite.h"

#include <string.h>

enum {
    MOST_VIEWS = 8
};

// The source's axes cut into pieces, in the order that the views so far have left them in.
typedef struct pieces {
    int count;
    struct piece {
        int64_t size, stride; // as if the source were dense
    } at[KILNN_MAX_RANK];
    int ends[KILNN_MAX_RANK]; // of each present axis
} pieces;

// Cuts pieces further, so that each axis of the shape is a run of them. That may be impossible.
static bool regroup(pieces *p, const kilnn_tensor *shaped) {
    int next = 0;
    for (int axis = 0; axis < shaped->rank; axis++) {
        for (int64_t left = shaped->shape[axis]; left > 1; left /= p->at[next++].size) {
            struct piece *piece = &p->at[next];
            // NOLINTNEXTLINE(clang-analyzer-core.DivideZero): the pieces have the shape's volume
            if (left % piece->size == 0)
                continue;
            if (piece->size % left != 0 || p->count == KILNN_MAX_RANK)
                return false;
            memmove(piece + 1, piece, (size_t)(p->count++ - next) * sizeof *piece);
            piece[1].size /= left;
            *piece = (struct piece){left, piece[1].size * piece[1].stride};
        }
        p->ends[axis] = next;
    }
    return true;
}

static void permute(pieces *p, const kn_node *node, int rank) {
    const pieces before = *p;
    for (int axis = 0, next = 0; axis < rank; axis++) {
        const int from = kn_permuted_axis(node, rank, axis);
        for (int i = from ? before.ends[from - 1] : 0; i < before.ends[from]; i++)
            p->at[next++] = before.at[i];
        p->ends[axis] = next;
    }
}

// The first reshape only cuts axes, so it never copies.
static kilnn_value rearranged(kilnn_graph *graph, kilnn_value src, const pieces *p) {
    kilnn_list shape = {.count = p->count}, axes = {.count = p->count};
    for (int i = 0; i < p->count; i++) {
        for (int j = 0; j < p->count; j++)
            axes.values[i] += p->at[j].stride > p->at[i].stride;
        shape.values[axes.values[i]] = p->at[i].size;
    }
    return kilnn_graph_permute(graph, kilnn_graph_reshape(graph, src, shape), axes);
}

static bool merges_axes(const kilnn_graph *graph, const kn_node *reshape) {
    const kilnn_tensor *src = kn_tensor_of(graph, kn_input(reshape, 0));
    const kilnn_tensor *dst = kn_tensor_of(graph, kn_output(reshape));
    for (int i = 1; i < src->rank; i++) {
        bool is_kept = false;
        for (int j = 0; j <= dst->rank; j++)
            is_kept |= kn_volume(i, src->shape) == kn_volume(j, dst->shape);
        if (!is_kept)
            return true;
    }
    return false;
}

bool kn_join_reshapes(kilnn_graph *graph, kn_node *node) {
    if (node->kind != KN_RESHAPE)
        return false;
    const kn_node *views[MOST_VIEWS];
    int count = 0, merges = 0;
    kilnn_value src = kn_input(node, 0);
    for (; count < MOST_VIEWS; src = kn_input(views[count++], 0)) {
        const kn_node *reshape = kn_made_only_for_us(graph, src, KN_RESHAPE);
        if (!(views[count] = reshape ? reshape : kn_made_only_for_us(graph, src, KN_PERMUTE)))
            break;
        merges += reshape && merges_axes(graph, reshape);
    }
    const kilnn_tensor *source = kn_tensor_of(graph, src);
    pieces p = {.count = 1, .at = {{kn_element_count(source), 1}}};
    if (!merges || p.at->size < 2 || kn_is_in(source->type, KN_NIBBLES) || !regroup(&p, source))
        return false;
    while (count--) {
        const kilnn_tensor *shaped = kn_tensor_of(graph, kn_output(views[count]));
        if (views[count]->kind == KN_PERMUTE)
            permute(&p, views[count], shaped->rank);
        else if (!regroup(&p, shaped))
            return false;
    }
    const kilnn_list shape = kn_shape_of(kn_tensor_of(graph, kn_output(node)));
    return kn_replace(graph, node, kilnn_graph_reshape(graph, rearranged(graph, src, &p), shape));
}
