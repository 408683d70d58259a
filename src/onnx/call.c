// What the operators share: their attributes, their inputs' shapes and data, and short forms.
#include "onnx/operators.h"

#include <inttypes.h>
#include <string.h>

// The codes of AttributeProto's types.
enum {
    FLOAT = 1,
    INT = 2,
    STRING = 3,
    INTS = 7
};

static const kilnn_tensor nothing;

kilnn_value kn_fail(const kn_call *c, kilnn_status status) {
    kn_passes(c->graph, status);
    return KILNN_NO_VALUE;
}

static bool can_start(const kn_call *c) {
    const kn_operator *op = c->node->op;
    for (int i = 0; i < op->required_inputs; i++)
        if (!c->in[i])
            return KN_REJECT(c, "input %d is missing", i);
    for (int i = 0; i < c->input_count && !(op->flags & KN_ANY_SHAPE); i++)
        if (c->in[i] && kn_shape(c, c->in[i]) == &nothing)
            return false;
    return true;
}

void kn_expand_node(const void *state, kilnn_graph *graph, const kilnn_value *inputs,
                    kilnn_value *outputs) {
    const kn_onnx_node *node = state;
    const int input_count = (int)node->proto->n_input, output_count = (int)node->proto->n_output;
    kilnn_value in[8] = {0}, out[4] = {0};
    for (int i = 0; i < kn_min(input_count, KN_COUNT_OF(in)); i++)
        in[i] = inputs[i];
    const kn_call c = {graph,
                       node,
                       node->file->opset,
                       node->op->variant,
                       input_count > KN_COUNT_OF(in) ? inputs : in,
                       output_count > KN_COUNT_OF(out) ? outputs : out,
                       input_count,
                       output_count};
    if (!can_start(&c))
        return;
    c.out[0] = node->op->lower(&c);
    for (int i = 0; i < output_count; i++) {
        outputs[i] = c.out[i];
        if (!outputs[i] && kn_wants(&c, i))
            KN_REFUSE(&c, "output %d is unsupported", i);
    }
}

bool kn_wants(const kn_call *c, int output) {
    return output < c->output_count && *c->node->proto->output[output];
}

Kn__Attribute *kn_attribute(const kn_call *c, const char *name) {
    const Kn__Node *node = c->node->proto;
    for (size_t i = 0; i < node->n_attribute; i++)
        if (strcmp(kn_or_empty(node->attribute[i]->name), name) == 0)
            return node->attribute[i];
    return NULL;
}

static const Kn__Attribute *typed(const kn_call *c, const char *name, int type, const char *what) {
    const Kn__Attribute *attribute = kn_attribute(c, name);
    if (!attribute || !attribute->type || attribute->type == type)
        return attribute;
    KN_REJECT(c, "%s must be %s", name, what);
    return NULL;
}

int64_t kn_int(const kn_call *c, const char *name, int64_t otherwise) {
    const Kn__Attribute *attribute = typed(c, name, INT, "an integer");
    return attribute ? attribute->i : otherwise;
}

float kn_float(const kn_call *c, const char *name, float otherwise) {
    const Kn__Attribute *attribute = typed(c, name, FLOAT, "a float");
    return attribute ? attribute->f : otherwise;
}

int kn_choice(const kn_call *c, const char *name, const char *choices) {
    const Kn__Attribute *attribute = typed(c, name, STRING, "a string");
    const char *text = attribute ? kn_or_empty(attribute->s) : "", *choice = choices;
    for (int place = 0; *text && *choice; place++) {
        const size_t length = strcspn(choice, " ");
        if (strlen(text) == length && memcmp(text, choice, length) == 0)
            return place;
        choice += length + (choice[length] == ' ');
    }
    return *text ? KN_REFUSE(c, "%s \"%.80s\" is unsupported; kilnn has: %s", name, text, choices)
                 : 0;
}

kn_span kn_ints(const kn_call *c, const char *name) {
    const Kn__Attribute *attribute = typed(c, name, INTS, "a list of integers");
    return attribute ? (kn_span){(int64_t)attribute->n_ints, attribute->ints} : (kn_span){0};
}

kilnn_list kn_list(const kn_call *c, kn_span span) {
    kilnn_list list = {0};
    if (span.count > KILNN_MAX_RANK)
        KN_REJECT(c, "a list has %" PRId64 " values, but tensors have at most %d axes", span.count,
                  KILNN_MAX_RANK);
    else
        for (; list.count < span.count; list.count++)
            list.values[list.count] = span.values[list.count];
    return list;
}

int kn_axis(const kn_call *c, int64_t axis, int rank) {
    int checked = 0;
    return kn_passes(c->graph, kn_check_axis(c->node->op->name, "axis", axis, rank, &checked))
               ? checked
               : 0;
}

const kilnn_tensor *kn_shape(const kn_call *c, kilnn_value value) {
    const kilnn_tensor *tensor = kilnn_graph_describe(c->graph, value);
    if (!tensor && value)
        kilnn_graph_postpone(c->graph);
    return tensor ? tensor : &nothing;
}

const kilnn_tensor *kn_elements(const kn_call *c, kilnn_value value, kilnn_type type) {
    const kilnn_tensor *tensor = kilnn_graph_read(c->graph, value);
    if (tensor && (tensor->rank != 1 || tensor->type != type)) {
        value = kilnn_graph_convert(c->graph, value, type, 0, 0);
        tensor = kilnn_graph_read(c->graph, kilnn_graph_reshape(c->graph, value, KILNN_LIST(-1)));
    }
    if (tensor && tensor->shape[0] > 1 && tensor->strides[0] != 1)
        tensor = kilnn_graph_read(c->graph, kilnn_graph_constant(c->graph, tensor));
    if (!tensor && value)
        kilnn_graph_postpone(c->graph);
    return tensor ? tensor : &nothing;
}

kn_span kn_read_ints(const kn_call *c, kilnn_value value) {
    const kilnn_tensor *tensor = kn_elements(c, value, KILNN_S64);
    return (kn_span){tensor->shape[0], tensor->data};
}

kn_span kn_ints_or_input(const kn_call *c, const char *name, int input) {
    return c->in[input] ? kn_read_ints(c, c->in[input]) : kn_ints(c, name);
}

static const void *only_element(const kn_call *c, kilnn_value value, kilnn_type type) {
    const kilnn_tensor *tensor = kn_elements(c, value, type);
    if (tensor->shape[0] > 1)
        KN_REJECT(c, "an input has %" PRId64 " elements, but must have one", tensor->shape[0]);
    return tensor->shape[0] == 1 ? tensor->data : NULL;
}

int64_t kn_read_int(const kn_call *c, kilnn_value value, int64_t otherwise) {
    const int64_t *element = only_element(c, value, KILNN_S64);
    return element ? *element : otherwise;
}

float kn_read_float(const kn_call *c, kilnn_value value, float otherwise) {
    const float *element = only_element(c, value, KILNN_F32);
    return element ? *element : otherwise;
}

kilnn_scalar kn_read_scalar(const kn_call *c, kilnn_value value) {
    return kn_is_in(kn_shape(c, value)->type, KN_FLOATS)
               ? (kilnn_scalar){.real = kn_read_float(c, value, 0)}
               : (kilnn_scalar){.integer = kn_read_int(c, value, 0)};
}

kilnn_value kn_real(const kn_call *c, double number, kilnn_value like) {
    return kilnn_graph_scalar(c->graph, kn_shape(c, like)->type, (kilnn_scalar){.real = number});
}

kilnn_value kn_whole(const kn_call *c, int64_t number) {
    return kilnn_graph_scalar(c->graph, KILNN_S64, (kilnn_scalar){.integer = number});
}

kilnn_value kn_along(const kn_call *c, kilnn_value vector, int axis, int rank) {
    kilnn_list shape = {.count = rank - axis};
    for (int i = 0; i < kn_min(shape.count, KILNN_MAX_RANK); i++)
        shape.values[i] = i ? 1 : -1;
    return kilnn_graph_reshape(c->graph, vector, shape);
}

kilnn_value kn_range(const kn_call *c, int64_t count, int axes_after) {
    const kilnn_value range = kilnn_graph_arange(c->graph, KILNN_S64, count, (kilnn_scalar){0},
                                                 (kilnn_scalar){.integer = 1});
    return kn_along(c, range, 0, 1 + axes_after);
}

kilnn_value kn_apply(const kn_call *c, kilnn_unary_function function, kilnn_value x) {
    return kilnn_graph_unary(c->graph, function, x, 0, 0);
}

kilnn_value kn_combine(const kn_call *c, kilnn_binary_function function, kilnn_value a,
                       kilnn_value b) {
    return kilnn_graph_binary(c->graph, function, a, b);
}

kilnn_value kn_times(const kn_call *c, kilnn_value x, float factor) {
    return factor == 1 || !x ? x : kilnn_graph_unary(c->graph, KILNN_AFFINE, x, factor, 0);
}

kilnn_value kn_unsqueeze(const kn_call *c, kilnn_value x, int64_t axis) {
    const kilnn_tensor *tensor = kn_shape(c, x);
    kilnn_list shape = {.count = tensor->rank + 1};
    const int at = kn_axis(c, axis, shape.count);
    for (int i = 0; i < kn_min(shape.count, KILNN_MAX_RANK); i++)
        shape.values[i] = i == at ? 1 : tensor->shape[i - (i > at)];
    return kilnn_graph_reshape(c->graph, x, shape);
}

kilnn_value kn_pick(const kn_call *c, kilnn_value x, int axis, int64_t index) {
    const kilnn_tensor *tensor = kn_shape(c, x);
    kilnn_list shape = {0};
    for (int i = 0; i < tensor->rank; i++)
        if (i != axis)
            shape.values[shape.count++] = tensor->shape[i];
    x = kilnn_graph_slice(c->graph, x, axis, index, index + 1, 1);
    return kilnn_graph_reshape(c->graph, x, shape);
}
