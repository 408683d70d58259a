// Operators that rearrange a tensor, mostly as a view.
#include "onnx/operators.h"

#include <inttypes.h>

// A detector that finds nothing reshapes to (0, -1), where -1 goes by the sizes that are not 0.
static void resolve_for_empty(const kilnn_tensor *x, kilnn_list *shape) {
    int64_t given = 1, wanted = 1, *unknown = NULL;
    bool has_zero = false;
    for (int i = 0; i < x->rank; i++)
        given *= kn_max(x->shape[i], 1);
    for (int i = 0; i < shape->count; i++) {
        const int64_t size = shape->values[i] == KILNN_SAME_SIZE ? x->shape[i] : shape->values[i];
        unknown = size == -1 ? &shape->values[i] : unknown;
        has_zero |= size == 0;
        wanted = kn_saturating_mul(wanted, kn_max(size, 1));
    }
    if (unknown && has_zero && given % wanted == 0)
        *unknown = given / wanted;
}

kilnn_value kn_lower_reshape(const kn_call *c) {
    kilnn_list shape = kn_list(c, kn_ints_or_input(c, "shape", 1));
    const int rank = kn_shape(c, c->in[0])->rank;
    for (int i = 0; i < shape.count; i++)
        if (shape.values[i] < -1 ||
            (shape.values[i] == 0 && i >= rank && !kn_int(c, "allowzero", 0)))
            return KN_REJECT(c, "shape is %s, of which size %d means nothing for %d axes",
                             kn_values_text(shape.count, shape.values).text, i, rank);
    for (int i = 0; i < shape.count; i++)
        if (shape.values[i] == 0 && !kn_int(c, "allowzero", 0))
            shape.values[i] = KILNN_SAME_SIZE;
    resolve_for_empty(kn_shape(c, c->in[0]), &shape);
    return kilnn_graph_reshape(c->graph, c->in[0], shape);
}

kilnn_value kn_lower_flatten(const kn_call *c) {
    const kilnn_tensor *x = kn_shape(c, c->in[0]);
    const int64_t given = kn_int(c, "axis", 1);
    const int axis = given == x->rank ? x->rank : kn_axis(c, given, x->rank);
    return kilnn_graph_reshape(
        c->graph, c->in[0],
        KILNN_LIST(kn_volume(axis, x->shape), kn_volume(x->rank - axis, x->shape + axis)));
}

// As a set of bits.
static unsigned axis_set(const kn_call *c, kn_span axes, int rank) {
    unsigned set = 0;
    for (int64_t i = 0; i < axes.count; i++) {
        const unsigned bit = 1U << kn_axis(c, axes.values[i], rank);
        if (set & bit)
            return KN_REJECT(c, "axes names an axis twice");
        set |= bit;
    }
    return set;
}

kilnn_value kn_lower_squeeze(const kn_call *c) {
    const kilnn_tensor *x = kn_shape(c, c->in[0]);
    const unsigned axes = axis_set(c, kn_ints_or_input(c, "axes", 1), x->rank);
    kilnn_list shape = {0};
    for (int i = 0; i < x->rank; i++) {
        if (axes >> i & 1 && x->shape[i] != 1)
            return KN_REJECT(c, "axis %d of %s does not have size 1", i, kn_shape_text(x).text);
        if (axes ? !(axes >> i & 1) : x->shape[i] != 1)
            shape.values[shape.count++] = x->shape[i];
    }
    return kilnn_graph_reshape(c->graph, c->in[0], shape);
}

kilnn_value kn_lower_unsqueeze(const kn_call *c) {
    const kilnn_tensor *x = kn_shape(c, c->in[0]);
    const kn_span given = kn_ints_or_input(c, "axes", 1);
    if (x->rank + given.count > KILNN_MAX_RANK)
        return KN_REJECT(c, "the result has more than the limit of %d axes", KILNN_MAX_RANK);
    kilnn_list shape = {.count = x->rank + (int32_t)given.count};
    const unsigned axes = axis_set(c, given, shape.count);
    for (int i = 0, next = 0; i < shape.count; i++)
        shape.values[i] = axes >> i & 1 ? 1 : x->shape[next++];
    return kilnn_graph_reshape(c->graph, c->in[0], shape);
}

kilnn_value kn_lower_transpose(const kn_call *c) {
    return kilnn_graph_permute(c->graph, c->in[0], kn_list(c, kn_ints(c, "perm")));
}

kilnn_value kn_lower_expand(const kn_call *c) {
    const kilnn_list own = kn_shape_of(kn_shape(c, c->in[0]));
    const kilnn_list given = kn_list(c, kn_read_ints(c, c->in[1]));
    kilnn_list shape;
    if (!kn_broadcast_shapes(&own, &given, &shape))
        shape = given;
    return kilnn_graph_broadcast(c->graph, c->in[0], shape);
}

kilnn_value kn_lower_tile(const kn_call *c) {
    kilnn_value x = c->in[0];
    kilnn_list shape = kn_shape_of(kn_shape(c, x));
    const kn_span repeats = kn_read_ints(c, c->in[1]);
    if (repeats.count != shape.count)
        return KN_REJECT(c, "repeats has %" PRId64 " values, but the input has %d axes",
                         repeats.count, shape.count);
    for (int i = 0; i < shape.count; i++) {
        if (repeats.values[i] == 1)
            continue;
        x = kn_unsqueeze(c, x, i);
        kilnn_list stretched = kn_shape_of(kn_shape(c, x));
        stretched.values[i] = repeats.values[i];
        shape.values[i] = kn_saturating_mul(shape.values[i], repeats.values[i]);
        x = kilnn_graph_reshape(c->graph, kilnn_graph_broadcast(c->graph, x, stretched), shape);
    }
    return x;
}

kilnn_value kn_lower_slice(const kn_call *c) {
    const kn_span starts = kn_ints_or_input(c, "starts", 1), ends = kn_ints_or_input(c, "ends", 2);
    const kn_span axes = kn_ints_or_input(c, "axes", 3), steps = kn_read_ints(c, c->in[4]);
    const kilnn_tensor *whole = kn_shape(c, c->in[0]);
    if (ends.count != starts.count || (axes.count && axes.count != starts.count) ||
        (steps.count && steps.count != starts.count) || starts.count > whole->rank)
        return KN_REJECT(c, "starts, ends, axes and steps must have one length, of at most %d",
                         whole->rank);
    kilnn_value x = c->in[0];
    for (int i = 0; i < starts.count; i++) {
        const int axis = axes.count ? kn_axis(c, axes.values[i], whole->rank) : i;
        // Unlike Python, ONNX starts at the first element even when it steps backwards.
        const int64_t start = kn_max(starts.values[i], -whole->shape[axis]);
        x = kilnn_graph_slice(c->graph, x, axis, start, ends.values[i],
                              steps.count ? steps.values[i] : 1);
    }
    return x;
}

kilnn_value kn_lower_split(const kn_call *c) {
    const kilnn_tensor *x = kn_shape(c, c->in[0]);
    const int axis = kn_axis(c, kn_int(c, "axis", 0), x->rank);
    const kn_span sizes = kn_ints_or_input(c, "split", 1);
    const int64_t total = x->shape[axis];
    int64_t start = 0;
    for (int i = 0; i < c->output_count && (!sizes.count || sizes.count == c->output_count); i++) {
        const int64_t size = sizes.count
                                 ? sizes.values[i]
                                 : kn_min(kn_ceil_div(total, c->output_count), total - start);
        if (size < 0 || size > total - start)
            break;
        c->out[i] = kilnn_graph_slice(c->graph, c->in[0], axis, start, start + size, 1);
        start += size;
    }
    if (start != total || !c->out[c->output_count - 1])
        return KN_REJECT(c, "split does not cut axis %d of %s into %d parts", axis,
                         kn_shape_text(x).text, c->output_count);
    return c->out[0];
}

kilnn_value kn_lower_concat(const kn_call *c) {
    const int axis = kn_axis(c, kn_int(c, "axis", 1), kn_shape(c, c->in[0])->rank);
    return c->input_count == 1 ? c->in[0]
                               : kilnn_graph_concat(c->graph, c->in, c->input_count, axis);
}

kilnn_value kn_lower_pad(const kn_call *c) {
    const int rank = kn_shape(c, c->in[0])->rank;
    const kn_span pads = kn_ints_or_input(c, "pads", 1), axes = kn_read_ints(c, c->in[3]);
    const int64_t count = c->in[3] ? axes.count : rank;
    if (pads.count != 2 * count)
        return KN_REJECT(
            c, "pads has %" PRId64 " values, but must have two for each of %" PRId64 " axes",
            pads.count, count);
    kilnn_pad_args args = {.before.count = rank,
                           .after.count = rank,
                           .mode =
                               (kilnn_pad_mode)kn_choice(c, "mode", "constant edge reflect wrap"),
                           .value = c->in[2] ? kn_read_scalar(c, c->in[2])
                                             : (kilnn_scalar){.real = kn_float(c, "value", 0)}};
    for (int64_t i = 0; i < count; i++) {
        const int64_t axis = c->in[3] ? kn_axis(c, axes.values[i], rank) : i;
        args.before.values[axis] = pads.values[i];
        args.after.values[axis] = pads.values[count + i];
    }
    return kilnn_graph_pad(c->graph, c->in[0], &args);
}

static kilnn_value regroup(const kn_call *c, kilnn_list split, kilnn_list order, kilnn_list shape) {
    const kilnn_value parts = kilnn_graph_reshape(c->graph, c->in[0], split);
    return kilnn_graph_reshape(c->graph, kilnn_graph_permute(c->graph, parts, order), shape);
}

// 0 on failure.
static int64_t block_size(const kn_call *c) {
    const int64_t size = kn_int(c, "blocksize", 0);
    if (size < 1 || size > 1 << 12 || kn_shape(c, c->in[0])->rank != 4)
        return KN_REJECT(c, "the input must have 4 axes, and blocksize must be 1 to 4096");
    return size;
}

kilnn_value kn_lower_depth_to_space(const kn_call *c) {
    const int64_t b = block_size(c), *s = kn_shape(c, c->in[0])->shape;
    if (!b)
        return KILNN_NO_VALUE;
    const int64_t depth = s[1] / (b * b);
    const kilnn_list shape =
        KILNN_LIST(s[0], depth, kn_saturating_mul(s[2], b), kn_saturating_mul(s[3], b));
    if (kn_choice(c, "mode", "DCR CRD"))
        return regroup(c, KILNN_LIST(s[0], depth, b, b, s[2], s[3]), KILNN_LIST(0, 1, 4, 2, 5, 3),
                       shape);
    return regroup(c, KILNN_LIST(s[0], b, b, depth, s[2], s[3]), KILNN_LIST(0, 3, 4, 1, 5, 2),
                   shape);
}

kilnn_value kn_lower_space_to_depth(const kn_call *c) {
    const int64_t b = block_size(c), *s = kn_shape(c, c->in[0])->shape;
    if (!b)
        return KILNN_NO_VALUE;
    return regroup(c, KILNN_LIST(s[0], s[1], s[2] / b, b, s[3] / b, b),
                   kn_choice(c, "mode", "DCR CRD") ? KILNN_LIST(0, 1, 3, 5, 2, 4)
                                                   : KILNN_LIST(0, 3, 5, 1, 2, 4),
                   KILNN_LIST(s[0], kn_saturating_mul(s[1], b * b), s[2] / b, s[3] / b));
}
