// Draws a node that suits its first input.
#include "ops/network.h"

int draw_leaf(unsigned types, kilnn_list shape) {
    const bool is_constant = !one_in(3);
    return leaf(input(NULL, types, shape), is_constant);
}

static int optional_leaf(unsigned types, kilnn_list shape) {
    return one_in(2) ? draw_leaf(types, shape) : 0;
}

static int special_leaf(unsigned types, kilnn_list shape, contents wanted, int64_t high) {
    operand *source = input(NULL, types, shape);
    source->contents = wanted;
    source->high = kn_max(high, 0);
    source->has_wild_values = flawed();
    return leaf(source, !one_in(3));
}

static int index_leaf(kilnn_list shape, int64_t count) {
    return special_leaf(INDEX_TYPES, shape, WHOLE_NUMBERS, count - 1);
}

static int partner(unsigned types, kilnn_list shape) {
    return one_in(2) ? earlier_value() : draw_leaf(types, shape);
}

static void draw_coding(recipe *n, kilnn_type type) {
    if (!one_in(4))
        n->inputs[1] = special_leaf(KN_F32, KILNN_EMPTY_LIST, POWERS_OF_TWO, 0);
    if (one_in(2) && kn_is_in(type, KN_INTEGERS))
        n->inputs[2] = special_leaf(KN_TYPE(type), KILNN_EMPTY_LIST, WHOLE_NUMBERS, 7);
}

// Weights for a product with src. Those of bytes have a scale.
static int draw_weights(const kilnn_tensor *src, kilnn_list shape) {
    if (!kn_is_in(src->type, KN_BYTES) && !one_in(8))
        return draw_leaf(KN_TYPE(src->type), shape);
    recipe scaled = {SCALED, {draw_leaf(KN_TYPE(KILNN_S8), shape)}, .input_count = 3};
    draw_coding(&scaled, KILNN_S8);
    const int weights = emit(&scaled);
    if (kn_is_in(src->type, KN_BYTES))
        return weights;
    return emit(&(recipe){CONVERT, {weights}, .input_count = 1, .type = src->type});
}

int draw_conv_node(int x) {
    const kilnn_tensor *src = like(x);
    recipe n = {CONV, {x}, .input_count = 3};
    const int axes = (int)kn_clamp(src->rank - 2, 1, 3);
    kilnn_list kernel = part(KILNN_LIST(1, 1, 1), 0, axes);
    if (!one_in(3))
        kernel = draw_conv_settings(&n.conv, axes);
    n.conv.groups = one_in(3) ? kn_max(src->shape[1], 1) : 1;
    const int64_t in = src->shape[1] / n.conv.groups, out = n.conv.groups > 1 ? 1 : draw_size();
    const kilnn_list filters = n.conv.transposed ? KILNN_LIST(src->shape[1], out)
                                                 : KILNN_LIST(times(out, n.conv.groups), in);
    n.inputs[1] = draw_weights(src, joined(filters, kernel));
    n.inputs[2] = optional_leaf(KN_F32, KILNN_LIST(times(out, n.conv.groups)));
    return emit(&n);
}

static void draw_view(recipe *n, kilnn_list shape) {
    if (n->kind == PERMUTE) {
        n->list = spoiled(draw_permutation(shape.count));
    } else if (n->kind == RESHAPE) {
        n->list = draw_reshaping(shape);
        if (one_in(4))
            n->list.values[0] = KILNN_SAME_SIZE;
    } else if (n->kind == BROADCAST) {
        n->list = spoiled(joined(draw_shape(below(2)), shape));
    } else {
        n->start = integer(0, 2);
        n->stop = one_in(2) ? INT64_MAX : integer(1, 9);
        n->step = one_in(4) ? integer(-2, 3) : 1;
    }
}

static void draw_indexing(recipe *n, kilnn_list shape, unsigned type) {
    const int64_t size = shape.values[place_of(n->axis, shape.count)];
    if (n->kind == SEQUENCE_MASK) {
        n->inputs[1] = index_leaf(part(shape, 0, 1), size + 1);
    } else if (n->kind == GATHER) {
        n->inputs[1] = index_leaf(draw_shape(below(3)), size);
    } else if (n->kind == GATHER_ELEMENTS || n->kind == SCATTER_ELEMENTS) {
        n->inputs[1] = index_leaf(shape, size);
    } else {
        n->inputs[1] = index_leaf(KILNN_LIST(2, 1), shape.values[0]);
        shape.values[0] = 2;
    }
    if (n->kind == SCATTER_ELEMENTS || n->kind == SCATTER_ND) {
        n->inputs[2] = draw_leaf(type, shape);
        n->function = draw_combination();
    }
}

static void draw_norm(recipe *n, kilnn_list shape) {
    n->norm.kind = integer32(KILNN_NORM_BATCH, KILNN_NORM_RMS);
    n->norm.epsilon = real(1);
    n->norm.groups = n->norm.kind == KILNN_NORM_GROUP ? 2 - shape.values[1] % 2 : 0;
    const int axis = n->norm.kind >= KILNN_NORM_LAYER ? shape.count - 1 : 1;
    const kilnn_list channels = part(shape, axis, axis + 1);
    n->inputs[1] = optional_leaf(KN_FLOATS, channels);
    n->inputs[2] = optional_leaf(KN_FLOATS, channels);
    if (n->norm.kind == KILNN_NORM_BATCH && !one_in(4)) {
        n->inputs[3] = draw_leaf(KN_FLOATS, channels);
        n->inputs[4] = special_leaf(KN_FLOATS, channels, POWERS_OF_TWO, 0);
    }
}

static void draw_rnn(recipe *n, kilnn_list shape) {
    n->network.cell = integer32(KILNN_RNN_TANH, KILNN_GRU_RESET_FIRST);
    n->network.direction = integer32(KILNN_RNN_FORWARD, KILNN_RNN_BOTH_SUM);
    const int64_t units = 1 + below(20);
    const int64_t rows = units * (n->network.cell == KILNN_LSTM  ? 4
                                  : n->network.cell > KILNN_LSTM ? 3
                                                                 : 1);
    n->inputs[1] = draw_leaf(KN_FLOATS, KILNN_LIST(rows, shape.values[2]));
    n->inputs[2] = draw_leaf(KN_FLOATS, KILNN_LIST(rows, units));
    n->inputs[3] = optional_leaf(KN_FLOATS, KILNN_LIST(rows));
    n->inputs[4] = one_in(2) ? index_leaf(part(shape, 1, 2), shape.values[0] + 1) : 0;
    n->inputs[5] =
        optional_leaf(KN_FLOATS, KILNN_LIST(1 + (n->network.direction >= KILNN_RNN_BOTH_CONCAT),
                                            shape.values[1], units));
    n->gives_second = one_in(2);
}

static void draw_arithmetic(recipe *n, const kilnn_tensor *src) {
    const kilnn_list shape = kn_shape_of(src);
    const unsigned type = KN_TYPE(src->type);
    switch (n->kind) {
    case MATMUL: {
        const kilnn_list columns = draw_shape(1);
        const kilnn_list batch = one_in(4) ? part(shape, 0, shape.count - 2) : KILNN_EMPTY_LIST;
        n->inputs[1] = draw_weights(
            src, joined(joined(batch, part(shape, shape.count - 1, shape.count)), columns));
        n->inputs[2] = optional_leaf(KN_F32, columns);
        break;
    }
    case ATTENTION:
        n->inputs[1] = partner(type, shape);
        n->inputs[2] = partner(type, shape);
        n->inputs[3] = optional_leaf(type | KN_TYPE(KILNN_BOOL),
                                     part(shape, shape.count - 2, shape.count - 1));
        n->attention.causal = integer32(KILNN_CAUSAL_NONE, KILNN_CAUSAL_BOTTOM_RIGHT);
        n->is_rough = true;
        break;
    case UNARY:
        draw_function(&n->unary.function, &n->unary.alpha, &n->unary.beta);
        n->is_rough = n->unary.function > KILNN_MISH;
        break;
    case BINARY:
        n->function = integer32(KILNN_ADD, one_in(3) ? KILNN_XOR : KILNN_SUBTRACT);
        n->inputs[1] = partner(type, narrowed(shape));
        if (one_in(4)) {
            const int first = n->inputs[1];
            n->inputs[1] = n->inputs[0];
            n->inputs[0] = first;
        }
        n->is_rough = n->function > KILNN_SUBTRACT;
        break;
    case POOL:
        draw_pool_settings(&n->pool, shape);
        n->is_rough = n->gives_second = n->pool.kind == KILNN_POOL_MAX && one_in(4);
        break;
    case RESAMPLE:
        draw_resample_settings(&n->resample, (int)kn_clamp(shape.count - 2, 1, 3));
        break;
    case NORM:
        draw_norm(n, shape);
        break;
    case LRN:
        n->lrn.window = draw_lrn_window();
        break;
    case SOFTMAX:
        n->softmax.axis = KILNN_LIST(n->axis);
        n->softmax.log = one_in(4);
        break;
    case REDUCE:
        draw_reduce_settings(&n->reduce, shape.count);
        n->is_rough = n->reduce.kind > KILNN_REDUCE_MEAN;
        break;
    default:
        break;
    }
}

static void draw_other(recipe *n, const kilnn_tensor *src) {
    const kilnn_list shape = kn_shape_of(src);
    switch (n->kind) {
    case CONCAT:
        n->input_count = 1 + below(4);
        for (int i = 1; i < n->input_count; i++)
            n->inputs[i] = partner(KN_TYPE(src->type), shape);
        break;
    case PAD:
        draw_pad_settings(&n->pad, shape.count);
        break;
    case SHUFFLE:
        n->step = integer(1, 4);
        break;
    case TRIANGLE:
        n->start = integer(-3, 3);
        break;
    case SCALED:
        draw_coding(n, src->type);
        break;
    case CONVERT:
        n->type = integer32(KILNN_F32, one_in(2) ? KILNN_U4 : KILNN_U8);
        if (n->type == KILNN_S8 || n->type == KILNN_U8)
            draw_coding(n, n->type);
        break;
    case SELECT:
        n->inputs[1] = partner(KN_TYPE(src->type), narrowed(shape));
        n->inputs[2] = draw_leaf(KN_TYPE(KILNN_BOOL), narrowed(shape));
        break;
    case TOP_K:
        n->stop = integer(0, shape.values[place_of(n->axis, shape.count)]);
        n->gives_second = one_in(2);
        break;
    case ARANGE:
        n->type = integer32(KILNN_F32, KILNN_BOOL);
        n->start = integer(-5, 5);
        n->step = integer(-2, 2);
        // It is computed at once, so it must be small or else past the limit.
        n->stop = flawed() ? (one_in(2) ? -1 : KILNN_MAX_VALUE_BYTES + 1) : below(40);
        break;
    case ROI_ALIGN:
        draw_roi_settings(&n->roi);
        n->roi.samples = (int32_t)kn_min(n->roi.samples, 4);
        n->inputs[1] = special_leaf(KN_FLOATS, KILNN_LIST(2, 4), WHOLE_NUMBERS, 9);
        n->inputs[2] = index_leaf(KILNN_LIST(2), shape.values[0]);
        break;
    case RNN:
        draw_rnn(n, shape);
        break;
    case SUPPRESSION:
        draw_suppression_settings(&n->suppression);
        n->inputs[1] = draw_leaf(KN_FLOATS, KILNN_LIST(shape.values[0], shape.values[2], 4));
        break;
    case NONZERO:
        break;
    default:
        draw_indexing(n, shape, KN_TYPE(src->type));
    }
}

int draw_node(int x) {
    static const node_kind common[] = {CONV,    CONV,    CONV,    BINARY, BINARY, UNARY, MATMUL,
                                       PERMUTE, RESHAPE, CONVERT, CONCAT, SLICE,  POOL,  NORM};
    recipe n = {.inputs = {x}, .input_count = MOST_NODE_INPUTS};
    n.kind = one_in(2) ? (node_kind)below(NODE_KINDS) : common[below(KN_COUNT_OF(common))];
    if (n.kind == CONV)
        return draw_conv_node(x);
    n.axis = draw_axis(like(x)->rank);
    if (n.kind <= SLICE)
        draw_view(&n, kn_shape_of(like(x)));
    else if (n.kind > CONV && n.kind <= CUMSUM)
        draw_arithmetic(&n, like(x));
    else
        draw_other(&n, like(x));
    return emit(&n);
}
