// Operators that make tensors from attributes, shapes and scalars.
#include "onnx/operators.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

kilnn_value kn_lower_identity(const kn_call *c) {
    return c->in[0];
}

kilnn_value kn_lower_dropout(const kn_call *c) {
    if (kn_read_int(c, c->in[2], 0) && kn_read_float(c, c->in[1], 0.5F) != 0)
        return KN_REFUSE(c, "training_mode is unsupported");
    if (kn_wants(c, 1)) {
        const kilnn_tensor *x = kn_shape(c, c->in[0]);
        const kilnn_value one = kilnn_graph_scalar(c->graph, c->opset < 10 ? x->type : KILNN_BOOL,
                                                   (kilnn_scalar){.integer = 1});
        c->out[1] = kilnn_graph_broadcast(c->graph, one, kn_shape_of(x));
    }
    return c->in[0];
}

static kilnn_value vector(const kn_call *c, const void *data, kilnn_type type, int64_t count) {
    const kilnn_tensor tensor = kilnn_dense(data, type, KILNN_LIST(count));
    return kilnn_graph_constant(c->graph, &tensor);
}

// It has no inputs, so it is never postponed, and is read just once.
kilnn_value kn_lower_constant(const kn_call *c) {
    Kn__Attribute *value = kn_attribute(c, "value");
    if (value && value->t)
        return kn_take_tensor(c->graph, value->t, c->node->file->folder);
    if ((value = kn_attribute(c, "value_floats")))
        return vector(c, value->floats, KILNN_F32, (int64_t)value->n_floats);
    if ((value = kn_attribute(c, "value_ints")))
        return vector(c, value->ints, KILNN_S64, (int64_t)value->n_ints);
    if ((value = kn_attribute(c, "value_float")))
        return kilnn_graph_scalar(c->graph, KILNN_F32, (kilnn_scalar){.real = value->f});
    if ((value = kn_attribute(c, "value_int")))
        return kn_whole(c, value->i);
    return KN_REFUSE(c,
                     "it has no dense value of numbers; strings and sparse ones are unsupported");
}

kilnn_value kn_lower_constant_of_shape(const kn_call *c) {
    const Kn__Attribute *value = kn_attribute(c, "value");
    const kilnn_value element = value && value->t
                                    ? kn_copy_tensor(c->graph, value->t)
                                    : kilnn_graph_scalar(c->graph, KILNN_F32, (kilnn_scalar){0});
    const kilnn_list shape = kn_list(c, kn_read_ints(c, c->in[0]));
    return kilnn_graph_broadcast(c->graph, kilnn_graph_reshape(c->graph, element, KILNN_EMPTY_LIST),
                                 shape);
}

kilnn_value kn_lower_shape(const kn_call *c) {
    const kilnn_tensor *x = kn_shape(c, c->in[0]);
    const kilnn_value shape = vector(c, x->shape, KILNN_S64, x->rank);
    if (c->node->proto->n_attribute == 0)
        return shape;
    return kilnn_graph_slice(c->graph, shape, 0, kn_int(c, "start", 0), kn_int(c, "end", x->rank),
                             1);
}

kilnn_value kn_lower_size(const kn_call *c) {
    return kn_whole(c, kn_element_count(kn_shape(c, c->in[0])));
}

static int64_t whole_range_count(int64_t start, int64_t limit, int64_t step) {
    if (step > 0 ? limit <= start : limit >= start)
        return 0;
    const uint64_t distance =
        step > 0 ? (uint64_t)limit - (uint64_t)start : (uint64_t)start - (uint64_t)limit;
    const uint64_t count = (distance - 1) / (step > 0 ? (uint64_t)step : -(uint64_t)step) + 1;
    return count < INT64_MAX ? (int64_t)count : INT64_MAX;
}

kilnn_value kn_lower_range(const kn_call *c) {
    const kilnn_scalar start = kn_read_scalar(c, c->in[0]), limit = kn_read_scalar(c, c->in[1]),
                       step = kn_read_scalar(c, c->in[2]);
    if (step.real == 0 && step.integer == 0)
        return KN_REJECT(c, "delta is 0");
    const int64_t count =
        step.integer ? whole_range_count(start.integer, limit.integer, step.integer)
                     : (int64_t)fmin(fmax(ceil((limit.real - start.real) / step.real), 0), 0x1p62);
    return kilnn_graph_arange(c->graph, kn_shape(c, c->in[0])->type, count, start, step);
}

kilnn_value kn_lower_eye_like(const kn_call *c) {
    const kilnn_tensor *x = kn_shape(c, c->in[0]);
    kilnn_type type = x->type;
    if (x->rank != 2)
        return KN_REJECT(c, "the input has shape %s, but must be a matrix", kn_shape_text(x).text);
    if (kn_attribute(c, "dtype"))
        kn_passes(c->graph, kn_onnx_type(kn_int(c, "dtype", 0), "the result of EyeLike", &type));
    const kilnn_value ones_at =
        kn_combine(c, KILNN_ADD, kn_range(c, x->shape[0], 1), kn_whole(c, kn_int(c, "k", 0)));
    return kn_cast(c, kn_combine(c, KILNN_EQUAL, ones_at, kn_range(c, x->shape[1], 0)), type);
}

kilnn_value kn_lower_one_hot(const kn_call *c) {
    const int rank = kn_shape(c, c->in[0])->rank + 1,
              axis = kn_axis(c, kn_int(c, "axis", -1), rank);
    const int64_t depth = kn_read_int(c, kn_cast(c, c->in[1], KILNN_S64), 0);
    const kilnn_value indices = kn_unsqueeze(c, kn_cast(c, c->in[0], KILNN_S64), axis);
    const kilnn_value places = kn_range(c, depth, rank - 1 - axis);
    const kilnn_value from_end = kn_combine(c, KILNN_SUBTRACT, places, kn_whole(c, depth));
    const kilnn_value is_hot = kn_combine(c, KILNN_OR, kn_combine(c, KILNN_EQUAL, indices, places),
                                          kn_combine(c, KILNN_EQUAL, indices, from_end));
    return kilnn_graph_select(c->graph, is_hot, kn_pick(c, c->in[2], 0, 1),
                              kn_pick(c, c->in[2], 0, 0));
}
