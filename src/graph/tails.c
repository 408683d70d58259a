// Fusing elementwise operations and conversions into the operation that makes their input.
#include "graph/rewrite.h"

#include <string.h>

enum {
    MOST_VIEWS = 4
};

// The way back from a value to the operation that makes it, if nothing else reads along it.
typedef struct source {
    kn_node *node;
    int view_count;
    const kn_node *views[MOST_VIEWS]; // the last applied comes first
} source;

static bool is_float(const kilnn_graph *graph, kilnn_value value) {
    return kn_is_in(kn_tensor_of(graph, value)->type, KN_FLOATS);
}

static source source_of(const kilnn_graph *graph, kilnn_value value) {
    source s = {0};
    for (;;) {
        kn_node *node = kn_value_of(graph, value)->producer;
        if (!node || kn_value_of(graph, value)->holds != 1)
            return (source){0};
        if ((node->kind != KN_PERMUTE && node->kind != KN_RESHAPE) || s.view_count == MOST_VIEWS) {
            const kilnn_post *tail = kn_tail_of(node);
            const kn_port result = node->outputs[0];
            if (tail && tail->count < KILNN_MAX_POST_STEPS && node->output_count == 1 &&
                !result.scale && !result.zero_point)
                s.node = node;
            return s;
        }
        s.views[s.view_count++] = node;
        value = kn_input(node, 0);
    }
}

// An operand that varies only along the last axis passes most reshapes, and may be a bias.
static kilnn_value as_row(kilnn_graph *graph, kilnn_value operand) {
    const kilnn_tensor *tensor = kn_tensor_of(graph, operand);
    const bool is_row = tensor->rank > 1 && kn_volume(tensor->rank - 1, tensor->shape) == 1;
    return is_row ? kilnn_graph_reshape(graph, operand, KILNN_LIST(tensor->shape[tensor->rank - 1]))
                  : operand;
}

static kilnn_value undo_permute(kilnn_graph *graph, const kn_node *view, kilnn_value operand) {
    const kilnn_list *axes = view->args;
    const kilnn_tensor *tensor = kn_tensor_of(graph, operand);
    const int rank = kn_tensor_of(graph, kn_output(view))->rank;
    kilnn_list shape = {.count = rank}, inverse = {.count = axes->count};
    for (int i = 0; i < rank; i++)
        shape.values[i] = i < rank - tensor->rank ? 1 : tensor->shape[i - rank + tensor->rank];
    for (int i = 0; i < axes->count; i++)
        inverse.values[(axes->values[i] + rank) % rank] = i;
    return kilnn_graph_permute(graph, kilnn_graph_reshape(graph, operand, shape), inverse);
}

// Whether a reshape keeps the last axis, along which alone the operand varies.
static bool keeps_operand(const kilnn_graph *graph, const kn_node *view, kilnn_value operand) {
    const kilnn_tensor *before = kn_tensor_of(graph, kn_input(view, 0));
    const kilnn_tensor *tensor = kn_tensor_of(graph, operand);
    return tensor->rank == 1 && before->rank > 0 &&
           before->shape[before->rank - 1] == tensor->shape[0];
}

// The operand as the source's own result would meet it, or none.
static kilnn_value operand_for(kilnn_graph *graph, const source *s, kilnn_value operand) {
    for (int i = 0; operand && i < s->view_count; i++) {
        const kn_node *view = s->views[i];
        const kilnn_list before = kn_shape_of(kn_tensor_of(graph, kn_input(view, 0)));
        if (kn_element_count(kn_tensor_of(graph, operand)) == 1)
            return kilnn_graph_reshape(graph, operand, KILNN_EMPTY_LIST);
        if (view->kind == KN_PERMUTE)
            operand = as_row(graph, undo_permute(graph, view, operand));
        else if (kn_have_same_shape(graph, operand, kn_output(view)))
            operand = kilnn_graph_reshape(graph, operand, before);
        else if (!keeps_operand(graph, view, operand))
            return KILNN_NO_VALUE;
    }
    return operand;
}

// Puts the source and its views in the node's place, which is after all that the node reads.
static bool absorb(kilnn_graph *graph, const source *s, kn_node *node) {
    kn_unlink(graph, s->node);
    kn_link(graph, s->node);
    for (int i = s->view_count - 1; i >= 0; i--) {
        kn_unlink(graph, (kn_node *)s->views[i]);
        kn_link(graph, (kn_node *)s->views[i]);
    }
    return kn_replace(graph, node, kn_output(s->view_count ? s->views[0] : s->node));
}

// Products have a bias, and norms a scale and a shift, which cost less than steps of a tail.
static int own_input_for(const kilnn_graph *graph, const kn_node *node,
                         kilnn_binary_function function, kilnn_value operand) {
    const kilnn_tensor *tensor = kn_tensor_of(graph, operand);
    const kilnn_tensor *dst = kn_tensor_of(graph, kn_output(node));
    if (kn_tail_of(node)->count || tensor->rank != 1 || dst->rank < 1 ||
        tensor->shape[0] != dst->shape[dst->rank - 1] || !is_float(graph, operand))
        return 0;
    if (node->kind == KN_MATMUL)
        return function == KILNN_ADD && !kn_input(node, 2) ? 2 : 0;
    const kilnn_norm_args *norm = node->args;
    if (node->kind != KN_NORM || norm->kind < KILNN_NORM_LAYER || norm->inner_axes > 1 ||
        kn_input(node, 2))
        return 0;
    return function == KILNN_ADD ? 2 : function == KILNN_MULTIPLY && !kn_input(node, 1) ? 1 : 0;
}

static bool is_known(const kilnn_graph *graph, kilnn_value value) {
    return !value || (kn_is_f32_constant(graph, value) && kn_tensor_of(graph, value)->rank <= 1);
}

static bool has_known_bias(const kilnn_graph *graph, const kn_node *product) {
    const kn_port bias = product->inputs[2];
    return is_known(graph, bias.value) && !bias.scale && !bias.zero_point;
}

// A product's kernel applies the weights' scale as it stores, so a factor by column joins that.
static bool scale_columns(kilnn_graph *graph, kn_node *node, kilnn_value factor) {
    if (node->kind != KN_MATMUL || kn_tail_of(node)->count)
        return false;
    const kilnn_tensor *tensor = kn_tensor_of(graph, factor);
    kn_port weights = node->inputs[1];
    const kilnn_value bias = kn_input(node, 2);
    if (tensor->type != KILNN_F32 ||
        (tensor->rank > 1 && kn_volume(tensor->rank - 1, tensor->shape) != 1) ||
        kn_tensor_of(graph, weights.value)->rank != 2 ||
        !kn_value_of(graph, weights.value)->is_constant || !is_known(graph, weights.scale) ||
        !has_known_bias(graph, node) ||
        ((weights.scale || bias) && !kn_value_of(graph, factor)->is_constant))
        return false;
    factor = kilnn_graph_reshape(graph, factor, KILNN_LIST(-1));
    weights.scale =
        weights.scale ? kilnn_graph_binary(graph, KILNN_MULTIPLY, weights.scale, factor) : factor;
    if (bias)
        kn_set_input(graph, node, 2,
                     (kn_port){.value = kilnn_graph_binary(graph, KILNN_MULTIPLY, bias, factor)});
    kn_set_input(graph, node, 1, weights);
    return true;
}

// A constant addend joins a product's constant bias.
static bool add_to_bias(kilnn_graph *graph, kn_node *node, kilnn_value addend) {
    if (node->kind != KN_MATMUL || kn_tail_of(node)->count || !kn_input(node, 2) ||
        !has_known_bias(graph, node) || !is_known(graph, addend))
        return false;
    kn_set_input(
        graph, node, 2,
        (kn_port){.value = kilnn_graph_binary(graph, KILNN_ADD, kn_input(node, 2), addend)});
    return true;
}

static void append_step(kilnn_graph *graph, kn_node *node, kilnn_binary_function function,
                        kn_port operand) {
    const size_t count = (size_t)node->input_count;
    kn_port *inputs = kn_graph_allocate(graph, NULL, (count + 1) * sizeof *inputs);
    if (!inputs)
        return;
    node->inputs = memcpy(inputs, node->inputs, count * sizeof *inputs);
    kn_set_input(graph, node, node->input_count++, operand);
    kilnn_post *tail = kn_tail_of(node);
    tail->steps[tail->count++] = (kilnn_post_step){.kind = KILNN_POST_BINARY, .function = function};
}

static bool is_same_float(const kilnn_graph *graph, kilnn_value a, kilnn_value b) {
    return is_float(graph, a) && kn_tensor_of(graph, a)->type == kn_tensor_of(graph, b)->type &&
           kn_have_same_shape(graph, a, b);
}

static bool fuse_unary(kilnn_graph *graph, kn_node *node) {
    if (node->kind != KN_UNARY || !kn_is_plain(node) ||
        !is_same_float(graph, kn_input(node, 0), kn_output(node)))
        return false;
    const source s = source_of(graph, kn_input(node, 0));
    if (!s.node)
        return false;
    const kilnn_unary_args *args = node->args;
    kilnn_post *tail = kn_tail_of(s.node);
    tail->steps[tail->count++] = kilnn_post_unary(args->function, args->alpha, args->beta);
    return absorb(graph, &s, node);
}

static bool commutes(kilnn_binary_function function) {
    return function == KILNN_ADD || function == KILNN_MULTIPLY || function == KILNN_MINIMUM ||
           function == KILNN_MAXIMUM;
}

// A step takes a scale and a zero point of one element, so it can dequantise its operand.
static kn_port coded_behind(const kilnn_graph *graph, kilnn_value value) {
    const kn_node *node = kn_value_of(graph, value)->producer;
    if (node && node->kind == KN_CONVERT && node->type == KILNN_F32 && node->inputs->scale &&
        !node->outputs->scale && !node->outputs->zero_point) {
        const kn_port port = node->inputs[0];
        if (kn_is_in(kn_tensor_of(graph, port.value)->type, KN_BYTES) &&
            !kn_varies(kn_tensor_of(graph, port.scale)) &&
            !kn_varies(kn_tensor_of(graph, port.zero_point)))
            return port;
    }
    return (kn_port){.value = value};
}

static bool fuse_side(kilnn_graph *graph, kn_node *node, int side) {
    const kilnn_binary_function function = ((const kilnn_binary_args *)node->args)->function;
    if ((side == 1 && !commutes(function)) ||
        !is_same_float(graph, kn_input(node, side), kn_output(node)))
        return false;
    const source s = source_of(graph, kn_input(node, side));
    const kilnn_value operand = s.node ? operand_for(graph, &s, kn_input(node, 1 - side)) : 0;
    if (!operand)
        return false;
    const int own = own_input_for(graph, s.node, function, operand);
    if (own)
        kn_set_input(graph, s.node, own, (kn_port){.value = operand});
    else if (!(function == KILNN_MULTIPLY && scale_columns(graph, s.node, operand)) &&
             !(function == KILNN_ADD && add_to_bias(graph, s.node, operand)))
        append_step(graph, s.node, function, coded_behind(graph, operand));
    return absorb(graph, &s, node);
}

static bool fuse_binary(kilnn_graph *graph, kn_node *node) {
    if (node->kind != KN_BINARY || !kn_is_plain(node))
        return false;
    // Of two sources the later one is best, since its input is still in cache.
    const int first = kn_input(node, 1) > kn_input(node, 0);
    if (fuse_side(graph, node, first) || fuse_side(graph, node, 1 - first))
        return true;
    for (int i = 0; i < 2 && is_float(graph, kn_output(node)); i++)
        kn_set_input(graph, node, i, coded_behind(graph, kn_input(node, i)));
    return false;
}

static bool takes_bytes(kn_kind kind) {
    return kind == KN_UNARY || kind == KN_POOL || kind == KN_RESAMPLE || kind == KN_CONCAT;
}

// Between a dequantising and a quantising conversion, these operations can do both themselves.
static bool stay_in_bytes(kilnn_graph *graph, kn_node *maker) {
    if (!takes_bytes(maker->kind) || !kn_is_plain(maker))
        return false;
    for (int i = 0; i < maker->input_count; i++)
        if (!coded_behind(graph, kn_input(maker, i)).scale)
            return false;
    for (int i = 0; i < maker->input_count; i++)
        kn_set_input(graph, maker, i, coded_behind(graph, kn_input(maker, i)));
    return true;
}

// Quantising a result, or turning a product's integer sums into floats.
static bool fuse_conversion(kilnn_graph *graph, kn_node *node) {
    if (node->kind != KN_CONVERT || node->inputs->scale || node->inputs->zero_point)
        return false;
    const kn_port result = node->outputs[0];
    const kn_value *src = kn_value_of(graph, kn_input(node, 0));
    source s = source_of(graph, kn_input(node, 0));
    if (src->holds == 1 && src->producer && takes_bytes(src->producer->kind))
        s.node = src->producer;
    if (!s.node || s.view_count)
        return false;
    const kilnn_type from = kn_tensor_of(graph, kn_input(node, 0))->type;
    const kilnn_type to = kn_tensor_of(graph, result.value)->type;
    const bool is_product = s.node->kind == KN_CONV || s.node->kind == KN_MATMUL;
    const bool quantises =
        from == KILNN_F32 && kn_is_in(to, KN_BYTES) && result.scale &&
        !kn_varies(kn_tensor_of(graph, result.scale)) &&
        !kn_varies(kn_tensor_of(graph, result.zero_point)) &&
        (is_product || s.node->kind == KN_BINARY || stay_in_bytes(graph, s.node));
    if (!quantises && !(is_product && from == KILNN_S32 && to == KILNN_F32 && kn_is_plain(node)))
        return false;
    kn_hold_reads(graph, s.node, -1);
    s.node->outputs->scale = result.scale;
    s.node->outputs->zero_point = result.zero_point;
    kn_hold_reads(graph, s.node, 1);
    s.node->type = kn_tensor_of(graph, kn_output(s.node))->type = to;
    return absorb(graph, &s, node);
}

// An output that is enlarged from another order is cheaper to put in order beforehand.
static bool order_before_enlarging(kilnn_graph *graph, kn_node *node) {
    kn_node *resample =
        node->kind == KN_DENSE ? kn_made_only_for_us(graph, kn_input(node, 0), KN_RESAMPLE) : NULL;
    if (!resample || kn_element_count(kn_tensor_of(graph, kn_input(resample, 0))) >=
                         kn_element_count(kn_tensor_of(graph, kn_output(node))))
        return false;
    graph->cursor = resample;
    const kilnn_value small = kn_input(resample, 0),
                      dense = kn_add(graph, KN_DENSE, NULL, &small, 1);
    if (dense)
        kn_set_input(graph, resample, 0, (kn_port){.value = dense});
    return true;
}

void kn_fuse_tails(kilnn_graph *graph) {
    static kn_rule *const rules[] = {fuse_unary, fuse_binary, fuse_conversion,
                                     order_before_enlarging};
    kn_rewrite(graph, rules, KN_COUNT_OF(rules));
}
