#include "graph/operations.h"

#include "kilnn/kilnn.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define AT(name, field) offsetof(kilnn_##name##_args, field)
#define OF(name) #name, sizeof(kilnn_##name##_args)
#define SRC_TO_DST(name) \
    {AT(name, src)}, {   \
        AT(name, dst)    \
    }
#define INDEXED(name)                     \
    {AT(name, src), AT(name, indices)}, { \
        AT(name, dst)                     \
    }
#define UPDATED(name)                                        \
    {AT(name, src), AT(name, indices), AT(name, updates)}, { \
        AT(name, dst)                                        \
    }
#define PRODUCT(name) \
    {AT(name, src), AT(name, weights), AT(name, bias)}, {AT(name, dst)}, AT(name, post)
#define VIEW(name) #name, sizeof(kilnn_list), 1, 0, KN_ROW_MAJOR, {0 }, {0 }, 0

// clang-format off
static const kn_operation operations[KN_KIND_COUNT] = {
    [KN_CONV] = {OF(conv), 3, 0, KN_CHANNELS_LAST, PRODUCT(conv)},
    [KN_MATMUL] = {OF(matmul), 3, 0, KN_ROW_MAJOR, PRODUCT(matmul)},
    [KN_ATTENTION] = {OF(attention), 4, 0, KN_AS_FIRST,
        {AT(attention, query), AT(attention, key), AT(attention, value), AT(attention, mask)},
        {AT(attention, dst)}, 0},
    [KN_RNN] = {OF(rnn), KN_RNN_OWN_INPUTS, 0, KN_ROW_MAJOR,
        {AT(rnn, src), AT(rnn, lengths), AT(rnn, initial_state), AT(rnn, initial_cell)},
        {AT(rnn, dst), AT(rnn, final_state), AT(rnn, final_cell)}, 0},
    [KN_CONVERT] = {OF(reorder), 1, 0, KN_AS_FIRST, SRC_TO_DST(reorder), 0},
    [KN_UNARY] = {OF(unary), 1, 1, KN_AS_FIRST, SRC_TO_DST(unary), 0},
    [KN_BINARY] = {OF(binary), 2, 2, KN_AS_LARGEST,
        {AT(binary, a), AT(binary, b)}, {AT(binary, dst)}, AT(binary, post)},
    [KN_SELECT] = {OF(select), 3, 2, KN_AS_LARGEST,
        {AT(select, a), AT(select, b), AT(select, condition)}, {AT(select, dst)}, 0},
    [KN_POOL] = {OF(pool), 1, 0, KN_AS_IMAGE,
        {AT(pool, src)}, {AT(pool, dst), AT(pool, indices)}, AT(pool, post)},
    [KN_RESAMPLE] = {OF(resample), 1, 0, KN_AS_IMAGE, SRC_TO_DST(resample), AT(resample, post)},
    [KN_NORM] = {OF(norm), 5, 1, KN_AS_FIRST,
        {AT(norm, src), AT(norm, scale), AT(norm, shift), AT(norm, mean), AT(norm, variance)},
        {AT(norm, dst)}, AT(norm, post)},
    [KN_LRN] = {OF(lrn), 1, 0, KN_AS_IMAGE, SRC_TO_DST(lrn), 0},
    [KN_SOFTMAX] = {OF(softmax), 1, 1, KN_AS_FIRST, SRC_TO_DST(softmax), AT(softmax, post)},
    [KN_REDUCE] = {OF(reduce), 1, 0, KN_AS_FIRST, SRC_TO_DST(reduce), 0},
    [KN_CONCAT] = {OF(concat), 0, 0, KN_AS_LARGEST, {0}, {AT(concat, dst)}, 0},
    [KN_PAD] = {OF(pad), 1, 0, KN_AS_FIRST, SRC_TO_DST(pad), 0},
    [KN_SHUFFLE] = {OF(shuffle), 1, 0, KN_AS_FIRST, SRC_TO_DST(shuffle), 0},
    [KN_SEQUENCE_MASK] = {OF(sequence_mask), 2, 1, KN_AS_FIRST,
        {AT(sequence_mask, src), AT(sequence_mask, lengths)}, {AT(sequence_mask, dst)}, 0},
    [KN_GATHER] = {OF(gather), 2, 0, KN_AS_FIRST, INDEXED(gather), 0},
    [KN_GATHER_ELEMENTS] = {OF(gather_elements), 2, 0, KN_ROW_MAJOR, INDEXED(gather_elements), 0},
    [KN_GATHER_ND] = {OF(gather_nd), 2, 0, KN_ROW_MAJOR, INDEXED(gather_nd), 0},
    [KN_SCATTER_ELEMENTS] = {OF(scatter_elements), 3, 1, KN_AS_FIRST, UPDATED(scatter_elements), 0},
    [KN_SCATTER_ND] = {OF(scatter_nd), 3, 1, KN_AS_FIRST, UPDATED(scatter_nd), 0},
    [KN_TOP_K] = {OF(top_k), 1, 0, KN_ROW_MAJOR,
        {AT(top_k, src)}, {AT(top_k, dst), AT(top_k, indices)}, 0},
    [KN_CUMSUM] = {OF(cumsum), 1, 1, KN_AS_FIRST, SRC_TO_DST(cumsum), 0},
    [KN_TRIANGLE] = {OF(triangle), 1, 1, KN_ROW_MAJOR, SRC_TO_DST(triangle), 0},
    [KN_ARANGE] = {OF(arange), 0, 0, KN_ROW_MAJOR, {0}, {AT(arange, dst)}, 0},
    [KN_NONZERO] = {OF(nonzero), 1, 0, KN_ROW_MAJOR,
        {AT(nonzero, src)}, {AT(nonzero, indices), AT(nonzero, count)}, 0},
    [KN_NON_MAX_SUPPRESSION] = {OF(non_max_suppression), 2, 0, KN_ROW_MAJOR,
        {AT(non_max_suppression, boxes), AT(non_max_suppression, scores)},
        {AT(non_max_suppression, selected), AT(non_max_suppression, count)}, 0},
    [KN_ROI_ALIGN] = {OF(roi_align), 3, 0, KN_CHANNELS_LAST,
        {AT(roi_align, src), AT(roi_align, regions), AT(roi_align, images)},
        {AT(roi_align, dst)}, 0},
    [KN_PERMUTE] = {VIEW(permute)},
    [KN_SLICE] = {VIEW(slice)},
    [KN_BROADCAST] = {VIEW(broadcast)},
    [KN_RESHAPE] = {VIEW(reshape)},
    [KN_DENSE] = {VIEW(output)},
    [KN_CHAIN] = {"chain", 0, 0, 0, KN_CHANNELS_LAST, {0}, {0}, 0},
    [KN_EXPANSION] = {"dynamic", sizeof(kn_expansion), 0, 0, KN_ROW_MAJOR, {0}, {0}, 0},
};
// clang-format on

const kn_operation *kn_operation_of(kn_kind kind) {
    return &operations[kind];
}

// A node's arguments, with its values' tensors in them.
typedef struct bound {
    union {
#define X(KIND, name) kilnn_##name##_args name;
        KN_FOR_EACH_OPERATION(X)
#undef X
    } args;
    kilnn_tensor few[KILNN_MAX_POST_STEPS], *many; // the tail's operands, or a concat's sources
    kilnn_rnn_weights weights[2];
} bound;

static kilnn_tensor tensor_at(const kilnn_graph *graph, kn_port port) {
    kilnn_tensor tensor = *kn_tensor_of(graph, port.value);
    tensor.scale = port.scale ? kn_tensor_of(graph, port.scale) : NULL;
    tensor.zero_point = port.zero_point ? kn_tensor_of(graph, port.zero_point) : NULL;
    return tensor;
}

static kilnn_tensor *field_at(bound *b, int offset) {
    return (kilnn_tensor *)((char *)&b->args + offset);
}

static void bind_rnn(bound *b, const kilnn_tensor *tensors) {
    for (int i = 0; i < 2; i++, tensors += 6)
        b->weights[i] = (kilnn_rnn_weights){tensors[0], tensors[1], tensors[2],
                                            tensors[3], tensors[4], tensors[5]};
    b->args.rnn.network.weights = b->weights;
}

static void bind_tail(kilnn_post *post, const kilnn_tensor *operands) {
    for (int i = 0; i < post->count; i++)
        if (post->steps[i].kind == KILNN_POST_BINARY)
            post->steps[i].operand = operands++;
}

// Free b->many afterwards.
static kilnn_status bind(const kilnn_graph *graph, const kn_node *node, bound *b) {
    const kn_operation *operation = &operations[node->kind];
    const int own = operation->input_count, extra = node->input_count - own;
    b->many = NULL;
    if (extra > KN_COUNT_OF(b->few) && !(b->many = malloc((size_t)extra * sizeof *b->many)))
        return KN_NO_MEMORY("graph", "out of memory");
    kilnn_tensor *others = b->many ? b->many : b->few;
    memcpy(&b->args, node->args, operation->args_bytes);
    for (int i = 0; i < node->input_count; i++)
        *(i < own ? field_at(b, operation->inputs[i]) : &others[i - own]) =
            tensor_at(graph, node->inputs[i]);
    for (int i = 0; i < node->output_count; i++)
        *field_at(b, operation->outputs[i]) = tensor_at(graph, node->outputs[i]);
    if (operation->post)
        bind_tail((kilnn_post *)((char *)&b->args + operation->post), others);
    if (node->kind == KN_RNN)
        bind_rnn(b, others);
    if (node->kind == KN_CONCAT) {
        b->args.concat.src = others;
        b->args.concat.src_count = extra;
    }
    return KILNN_OK;
}

static kilnn_status shape_of(const kn_node *node, bound *b, kilnn_list *shape) {
    const kilnn_tensor *first = field_at(b, operations[node->kind].inputs[0]);
    switch (node->kind) {
#define ASK(KIND, name) \
    case KN_##KIND:     \
        return kilnn_##name##_shape(&b->args.name, shape);
        // clang-format off
    ASK(CONV, conv) ASK(MATMUL, matmul) ASK(ATTENTION, attention) ASK(RNN, rnn)
    ASK(CONVERT, reorder) ASK(UNARY, unary) ASK(BINARY, binary) ASK(SELECT, select) ASK(POOL, pool)
    ASK(RESAMPLE, resample) ASK(NORM, norm) ASK(LRN, lrn) ASK(SOFTMAX, softmax) ASK(REDUCE, reduce)
    ASK(CONCAT, concat) ASK(PAD, pad) ASK(SHUFFLE, shuffle) ASK(SEQUENCE_MASK, sequence_mask)
    ASK(GATHER, gather) ASK(GATHER_ELEMENTS, gather_elements) ASK(GATHER_ND, gather_nd)
    ASK(TOP_K, top_k) ASK(NON_MAX_SUPPRESSION, non_max_suppression) ASK(ROI_ALIGN, roi_align)
            // clang-format on
            case KN_ARANGE : *shape = kn_shape_of(&((const kilnn_arange_args *)node->args)->dst);
        return KILNN_OK;
    case KN_NONZERO:
        *shape = KILNN_LIST(first->rank, kn_element_count(first));
        return KILNN_OK;
    default:
        *shape = kn_shape_of(first);
        return kn_check_tensor(operations[node->kind].name, "src", first, KN_ANY_TYPE);
    }
}

static kilnn_type real_type(const kilnn_graph *graph, kn_port port) {
    return port.scale ? KILNN_F32 : kn_tensor_of(graph, port.value)->type;
}

static kilnn_type reduced_type(kilnn_reduce_kind kind, kilnn_type type) {
    if (kind == KILNN_REDUCE_ARGMIN || kind == KILNN_REDUCE_ARGMAX)
        return KILNN_S64;
    const bool is_real = kind == KILNN_REDUCE_MEAN || kind >= KILNN_REDUCE_NORM;
    return is_real && !kn_is_in(type, KN_FLOATS) ? KILNN_F32 : type;
}

static kilnn_type type_of(const kilnn_graph *graph, const kn_node *node, const bound *b) {
    if (node->type != KILNN_NO_TYPE)
        return node->type;
    const kilnn_type type = real_type(graph, node->inputs[0]);
    const bool is_float = kn_is_in(type, KN_FLOATS);
    switch (node->kind) {
    case KN_CONV:
    case KN_MATMUL:
        return is_float ? type : node->inputs[1].scale ? KILNN_F32 : KILNN_S32;
    case KN_UNARY: {
        const kilnn_unary_function function = b->args.unary.function;
        return function >= KILNN_NOT && function <= KILNN_IS_INFINITE ? KILNN_BOOL : type;
    }
    case KN_BINARY:
        if (b->args.binary.function >= KILNN_EQUAL && b->args.binary.function <= KILNN_XOR)
            return KILNN_BOOL;
        return !is_float && kn_is_in(real_type(graph, node->inputs[1]), KN_FLOATS)
                   ? real_type(graph, node->inputs[1])
                   : type;
    case KN_REDUCE:
        return reduced_type(b->args.reduce.kind, type);
    default:
        return type;
    }
}

kilnn_status kn_describe(kn_value *value, kilnn_type type, const kilnn_list *shape) {
    KN_TRY(kn_check_sizes("graph", "a value", shape->count, shape->values));
    if (kn_volume(shape->count, shape->values) * kilnn_type_bits(type) / 8 > KILNN_MAX_VALUE_BYTES)
        return KN_INVALID("graph", "a value is %s %s, past the limit of %" PRId64 " bytes",
                          kilnn_type_name(type), kn_values_text(shape->count, shape->values).text,
                          KILNN_MAX_VALUE_BYTES);
    value->tensor = kilnn_dense(NULL, type, *shape);
    value->is_described = true;
    return KILNN_OK;
}

static kilnn_list rnn_state_shape(const bound *b, int output) {
    const kilnn_rnn_args *rnn = &b->args.rnn;
    const kilnn_rnn_weights *weights = b->weights;
    const int64_t size = output == 1 ? weights->state.shape[1] : weights->state.shape[0] / 4;
    return KILNN_LIST(rnn->network.direction >= KILNN_RNN_BOTH_CONCAT ? 2 : 1, rnn->src.shape[1],
                      size);
}

static kilnn_status infer_bound(const kilnn_graph *graph, const kn_node *node, bound *b) {
    kilnn_list shape;
    KN_TRY(shape_of(node, b, &shape));
    kilnn_type type = type_of(graph, node, b);
    for (int i = 0; i < node->output_count; i++) {
        if (i > 0 && node->kind == KN_RNN)
            shape = rnn_state_shape(b, i);
        else if (i > 0)
            type = KILNN_S64;
        if (i > 0 && (node->kind == KN_NONZERO || node->kind == KN_NON_MAX_SUPPRESSION))
            shape = KILNN_EMPTY_LIST;
        KN_TRY(kn_describe(kn_value_of(graph, node->outputs[i].value), type, &shape));
    }
    return KILNN_OK;
}

kilnn_status kn_infer(const kilnn_graph *graph, const kn_node *node) {
    if (kn_is_view(node->kind)) {
        const kilnn_tensor *src = kn_tensor_of(graph, node->inputs[0].value);
        kilnn_tensor view = kilnn_dense(NULL, src->type, kn_shape_of(src));
        KN_TRY(kn_view(node, &view, &view));
        const kilnn_list shape = kn_shape_of(&view);
        return kn_describe(kn_value_of(graph, node->outputs[0].value), src->type, &shape);
    }
    bound b;
    KN_TRY(bind(graph, node, &b));
    const kilnn_status status = infer_bound(graph, node, &b);
    free(b.many);
    return status;
}

// Matmul takes the first axis for a batch, and does not count it among the rows that repay pairing.
static void add_batch_axis(kilnn_tensor *tensor) {
    for (int i = tensor->rank++; i > 0; i--) {
        tensor->shape[i] = tensor->shape[i - 1];
        tensor->strides[i] = tensor->strides[i - 1];
    }
    tensor->shape[0] = 1;
}

static kilnn_status plan_bound(kilnn_graph *graph, const kn_node *node, bound *b,
                               kilnn_plan **plan) {
    if (graph->is_transient)
        KN_TRY(kn_pack_weights(graph, node, &b->args));
    kilnn_matmul_args *product = &b->args.matmul;
    if (node->kind == KN_MATMUL && product->may_pair_terms && graph->lacks_batch &&
        product->src.rank > 1 && product->src.rank < KILNN_MAX_RANK) {
        add_batch_axis(&product->src);
        add_batch_axis(&product->dst);
    }
    switch (node->kind) {
#define X(KIND, name) \
    case KN_##KIND:   \
        return kilnn_##name##_plan(&b->args.name, plan);
        KN_FOR_EACH_OPERATION(X)
#undef X
    default:
        return KN_INVALID("graph", "%s has no plan", operations[node->kind].name);
    }
}

kilnn_status kn_plan_node(kilnn_graph *graph, const kn_node *node, kilnn_plan **plan) {
    if (kn_is_view(node->kind)) {
        kilnn_reorder_args copy = {.src = *kn_tensor_of(graph, node->inputs[0].value)};
        KN_TRY(kilnn_reshape(kn_tensor_of(graph, node->outputs[0].value), kn_shape_of(&copy.src),
                             &copy.dst));
        return kilnn_reorder_plan(&copy, plan);
    }
    bound b;
    KN_TRY(bind(graph, node, &b));
    const kilnn_status status = plan_bound(graph, node, &b, plan);
    free(b.many);
    return status;
}
