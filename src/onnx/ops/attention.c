// Attention and RotaryEmbedding.
#include "onnx/operators.h"

#include <inttypes.h>
#include <math.h>

// Attention's inputs.
enum {
    QUERY,
    KEY,
    VALUE,
    MASK,
    PAST_KEY,
    PAST_VALUE,
    KEY_COUNTS
};

#define SWAP_HEADS KILNN_LIST(0, 2, 1, 3)

// (batch, heads, steps, depth), from that or from (batch, steps, heads * depth).
static kilnn_value by_heads(const kn_call *c, kilnn_value x, const char *attribute) {
    const kilnn_tensor *t = kn_shape(c, x);
    if (t->rank == 4)
        return x;
    const int64_t heads = kn_int(c, attribute, 0);
    if (t->rank != 3 || heads < 1)
        return KN_REJECT(c, "an input has shape %s, but must have 4 axes, or 3 with %s",
                         kn_shape_text(t).text, attribute);
    const kilnn_list shape = KILNN_LIST(t->shape[0], t->shape[1], heads, t->shape[2] / heads);
    return kilnn_graph_permute(c->graph, kilnn_graph_reshape(c->graph, x, shape), SWAP_HEADS);
}

static kilnn_value as_first_input(const kn_call *c, kilnn_value x) {
    if (kn_shape(c, c->in[0])->rank == 4)
        return x;
    const int64_t *s = kn_shape(c, x)->shape;
    return kilnn_graph_reshape(c->graph, kilnn_graph_permute(c->graph, x, SWAP_HEADS),
                               KILNN_LIST(s[0], s[2], s[1] * s[3]));
}

static kilnn_value after_past(const kn_call *c, int input, int past) {
    const kilnn_value parts[] = {c->in[past], by_heads(c, c->in[input], "kv_num_heads")};
    return c->in[past] ? kilnn_graph_concat(c->graph, parts, 2, 2) : parts[1];
}

// Hides the keys where `seen` is false, in a mask that may be left out.
static kilnn_value narrowed(const kn_call *c, kilnn_value mask, kilnn_value seen) {
    if (!mask)
        return seen;
    if (kn_shape(c, mask)->type == KILNN_BOOL)
        return kn_combine(c, KILNN_AND, mask, seen);
    return kilnn_graph_select(c->graph, seen, mask, kn_real(c, -INFINITY, mask));
}

static kilnn_value given_mask(const kn_call *c, int64_t keys) {
    const kilnn_tensor *mask = kn_shape(c, c->in[MASK]);
    if (mask->rank == 0 || mask->shape[mask->rank - 1] >= keys)
        return c->in[MASK];
    kilnn_pad_args pad = {.after.count = mask->rank,
                          .value.real = mask->type == KILNN_BOOL ? 0 : -INFINITY};
    pad.after.values[mask->rank - 1] = keys - mask->shape[mask->rank - 1];
    return kilnn_graph_pad(c->graph, c->in[MASK], &pad);
}

static kilnn_value whole_mask(const kn_call *c, int64_t queries, int64_t keys, bool is_causal) {
    kilnn_value mask = given_mask(c, keys);
    const int64_t left = kn_int(c, "left_window_size", -1);
    const int64_t right = is_causal ? 0 : kn_int(c, "right_window_size", -1);
    kilnn_value offset = kn_whole(c, kn_shape(c, c->in[PAST_KEY])->shape[2]);
    if (c->in[KEY_COUNTS]) {
        const kilnn_value counts = kn_along(c, c->in[KEY_COUNTS], 0, 4);
        mask = narrowed(c, mask, kn_combine(c, KILNN_LESS, kn_range(c, keys, 0), counts));
        offset = kn_combine(c, KILNN_SUBTRACT, counts, kn_whole(c, queries));
    }
    if (left < 0 && right < 0)
        return mask;
    const kilnn_value ahead = kn_combine(c, KILNN_SUBTRACT, kn_range(c, keys, 0),
                                         kn_combine(c, KILNN_ADD, kn_range(c, queries, 1), offset));
    if (right >= 0)
        mask = narrowed(c, mask, kn_combine(c, KILNN_LESS_EQUAL, ahead, kn_whole(c, right)));
    if (left >= 0)
        mask = narrowed(c, mask, kn_combine(c, KILNN_GREATER_EQUAL, ahead, kn_whole(c, -left)));
    return mask;
}

static kilnn_value for_each_head(const kn_call *c, kilnn_value x, int64_t heads) {
    const int64_t *s = kn_shape(c, x)->shape;
    const kilnn_list runs = KILNN_LIST(s[0], s[1], heads / kn_max(s[1], 1), s[2], s[3]);
    x = kilnn_graph_broadcast(c->graph, kn_unsqueeze(c, x, 2), runs);
    return kilnn_graph_reshape(c->graph, x, KILNN_LIST(s[0], heads, s[2], s[3]));
}

// For a cap on the scores, or to give them as an output.
static kilnn_value spelled_out(const kn_call *c, const kilnn_value *in, float scale) {
    const int64_t heads = kn_shape(c, in[QUERY])->shape[1];
    const kilnn_type type = kn_shape(c, in[QUERY])->type;
    const kilnn_value keys =
        kilnn_graph_permute(c->graph, for_each_head(c, in[KEY], heads), KILNN_LIST(0, 1, 3, 2));
    const float cap = kn_float(c, "softcap", 0);
    kilnn_value stages[4];
    stages[0] =
        kn_times(c, kilnn_graph_matmul(c->graph, kn_cast(c, in[QUERY], KILNN_F32), keys, 0), scale);
    stages[1] = cap > 0 ? kn_times(c, kn_apply(c, KILNN_TANH, kn_times(c, stages[0], 1 / cap)), cap)
                        : stages[0];
    stages[2] = !in[MASK] ? stages[1]
                : kn_shape(c, in[MASK])->type == KILNN_BOOL
                    ? narrowed(c, stages[1], in[MASK])
                    : kn_combine(c, KILNN_ADD, stages[1], in[MASK]);
    stages[3] =
        kilnn_graph_softmax(c->graph, stages[2], &(kilnn_softmax_args){.masked_gives_zeros = true});
    c->out[3] = kn_cast(c, stages[kn_clamp(kn_int(c, "qk_matmul_output_mode", 0), 0, 3)], type);
    return kn_cast(
        c, kilnn_graph_matmul(c->graph, stages[3], for_each_head(c, in[VALUE], heads), 0), type);
}

kilnn_value kn_lower_attention(const kn_call *c) {
    kilnn_value in[] = {by_heads(c, c->in[QUERY], "q_num_heads"), after_past(c, KEY, PAST_KEY),
                        after_past(c, VALUE, PAST_VALUE), KILNN_NO_VALUE};
    c->out[1] = in[KEY];
    c->out[2] = in[VALUE];
    const int64_t *query = kn_shape(c, in[QUERY])->shape, keys = kn_shape(c, in[KEY])->shape[2];
    const int64_t past = kn_shape(c, c->in[PAST_KEY])->shape[2];
    const bool is_fused = !kn_wants(c, 3) && !(kn_float(c, "softcap", 0) > 0);
    const bool is_causal = kn_int(c, "is_causal", 0);
    kilnn_attention_args args = {.has_scale = true,
                                 .scale = kn_float(c, "scale", 1 / sqrtf((float)query[3]))};
    if (is_causal && is_fused && !c->in[KEY_COUNTS] && (past == 0 || past == keys - query[2]))
        args.causal = past ? KILNN_CAUSAL_BOTTOM_RIGHT : KILNN_CAUSAL_TOP_LEFT;
    in[MASK] = whole_mask(c, query[2], keys, is_causal && !args.causal);
    return as_first_input(c, is_fused ? kilnn_graph_attention(c->graph, in[QUERY], in[KEY],
                                                              in[VALUE], in[MASK], &args)
                                      : spelled_out(c, in, args.scale));
}

// (batch, 1, steps, pairs)
static kilnn_value angles(const kn_call *c, kilnn_value cache, int64_t pairs) {
    cache = c->in[3] ? kilnn_graph_gather(c->graph, cache, c->in[3], 0) : cache;
    return kn_unsqueeze(c, kilnn_graph_slice(c->graph, cache, -1, 0, pairs, 1), 1);
}

kilnn_value kn_lower_rotary_embedding(const kn_call *c) {
    const kilnn_value x = by_heads(c, c->in[0], "num_heads");
    kilnn_list shape = kn_shape_of(kn_shape(c, x));
    const int64_t depth = shape.values[3], given = kn_int(c, "rotary_embedding_dim", 0);
    const int64_t turned = given ? given : depth, half = turned / 2;
    const bool alternates = kn_int(c, "interleaved", 0);
    if (turned < 0 || turned > depth || turned % 2)
        return KN_REJECT(c, "it turns %" PRId64 " of %" PRId64 " elements, but needs whole pairs",
                         turned, depth);
    const kilnn_value cosine = angles(c, c->in[1], half), sine = angles(c, c->in[2], half);
    const kilnn_value a =
        kilnn_graph_slice(c->graph, x, 3, 0, alternates ? turned : half, 1 + alternates);
    const kilnn_value b =
        kilnn_graph_slice(c->graph, x, 3, alternates ? 1 : half, turned, 1 + alternates);
    kilnn_value parts[] = {kn_combine(c, KILNN_SUBTRACT, kn_combine(c, KILNN_MULTIPLY, a, cosine),
                                      kn_combine(c, KILNN_MULTIPLY, b, sine)),
                           kn_combine(c, KILNN_ADD, kn_combine(c, KILNN_MULTIPLY, a, sine),
                                      kn_combine(c, KILNN_MULTIPLY, b, cosine))};
    for (int i = 0; i < 2; i++)
        parts[i] = kn_unsqueeze(c, parts[i], 3 + alternates);
    shape.values[3] = turned;
    parts[0] = kilnn_graph_reshape(c->graph, kilnn_graph_concat(c->graph, parts, 2, 3 + alternates),
                                   shape);
    parts[1] = kilnn_graph_slice(c->graph, x, 3, turned, depth, 1);
    return as_first_input(c, turned < depth ? kilnn_graph_concat(c->graph, parts, 2, 3) : parts[0]);
}
