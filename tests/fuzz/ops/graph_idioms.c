// Runs of nodes that the graph's rewrites look for, and near misses of them.
#include "ops/network.h"

static int unary(kilnn_unary_function function, int x) {
    return emit(&(recipe){UNARY, {x}, .input_count = 1, .unary.function = function});
}

static int binary(kilnn_binary_function function, int a, int b) {
    return emit(&(recipe){BINARY, {a, b}, .input_count = 2, .function = function});
}

// A number, which may come with more axes than x has; or seldom any tensor that broadcasts.
static int with_number(kilnn_binary_function function, int x, float value) {
    if (one_in(12) && function != KILNN_DIVIDE && function != KILNN_POWER)
        return binary(function, x, draw_leaf(KN_F32, narrowed(kn_shape_of(like(x)))));
    int other = number(value);
    if (one_in(8))
        other = emit(&(recipe){RESHAPE,
                               {other},
                               .input_count = 1,
                               .list = part(KILNN_LIST(1, 1, 1, 1, 1), 0, below(6))});
    return binary(function, x, other);
}

static int reduced(kilnn_reduce_kind kind, int x, int axis) {
    const kilnn_reduce_args args = {.kind = kind, .axes = {1, {axis}}, .keep_axes = !one_in(12)};
    return emit(&(recipe){REDUCE, {x}, .input_count = 1, .reduce = args});
}

static int reshaped(int x, kilnn_list shape) {
    return emit(&(recipe){RESHAPE, {x}, .input_count = 1, .list = shape});
}

static int swapped(int x, int axis) {
    recipe n = {PERMUTE, {x}, .input_count = 1, .list.count = like(x)->rank};
    for (int i = 0; i < n.list.count; i++)
        n.list.values[i] = i == axis ? i + 1 : i == axis + 1 ? axis : i;
    return emit(&n);
}

static int gelu(int x) {
    const int gate =
        with_number(KILNN_ADD, unary(KILNN_ERF, with_number(KILNN_DIVIDE, x, 1.41421356F)), 1);
    return with_number(KILNN_MULTIPLY, binary(KILNN_MULTIPLY, x, gate), 0.5F);
}

static int swish(int x) {
    return binary(KILNN_MULTIPLY, x, unary(KILNN_SIGMOID, x));
}

static int layer_norm(int x) {
    const int axis = one_in(4) ? draw_axis(like(x)->rank) : -1;
    if (!one_in(3))
        x = binary(KILNN_SUBTRACT, x, reduced(KILNN_REDUCE_MEAN, x, axis));
    const int variance = reduced(KILNN_REDUCE_MEAN, with_number(KILNN_POWER, x, 2), axis);
    x = binary(KILNN_DIVIDE, x, unary(KILNN_SQRT, binary(KILNN_ADD, variance, number(0.5F))));
    for (int function = KILNN_MULTIPLY; function >= KILNN_ADD && !one_in(4); function--)
        x = binary(
            function, x,
            draw_leaf(KN_F32, part(kn_shape_of(like(x)), like(x)->rank - 1, KILNN_MAX_RANK)));
    return x;
}

static int softmax(int x) {
    const int axis = draw_axis(like(x)->rank);
    x = unary(KILNN_EXP, binary(KILNN_SUBTRACT, x, reduced(KILNN_REDUCE_MAX, x, axis)));
    return binary(KILNN_DIVIDE, x, reduced(KILNN_REDUCE_SUM, x, axis));
}

static int attention(int x) {
    const int key = leaf(input(NULL, KN_TYPE(like(x)->type), kn_shape_of(like(x))), false);
    int scores = emit(&(recipe){MATMUL, {x, swapped(key, like(key)->rank - 2)}, .input_count = 2});
    scores = with_number(KILNN_MULTIPLY, scores, 0.125F);
    if (one_in(2))
        scores =
            binary(KILNN_ADD, scores, draw_leaf(KN_FLOATS, narrowed(kn_shape_of(like(scores)))));
    scores = emit(&(recipe){SOFTMAX, {scores}, .input_count = 1});
    return emit(&(recipe){MATMUL, {scores, one_in(2) ? x : key}, .input_count = 2});
}

static int quantised(int x) {
    const kilnn_type type = one_in(2) ? KILNN_S8 : KILNN_U8;
    x = emit(&(recipe){CONVERT, {x, number(0.25F)}, .input_count = 2, .type = type});
    return emit(&(recipe){CONVERT, {x}, .input_count = 1, .type = KILNN_F32});
}

static int quantised_layer(int x) {
    return quantised(draw_node(quantised(x)));
}

static int shuffled(int x) {
    const kilnn_list shape = kn_shape_of(like(x));
    const kilnn_list groups = KILNN_LIST(shape.values[0], 2, shape.values[1] / 2);
    return reshaped(swapped(reshaped(x, joined(groups, part(shape, 2, shape.count))), 1), shape);
}

static int by_channel(int x) {
    for (int steps = 1 + below(3); steps > 0; steps--) {
        kilnn_list shape = part(kn_shape_of(like(x)), 1, KILNN_MAX_RANK);
        for (int i = 1; i < shape.count; i++)
            shape.values[i] = 1;
        const int factors = draw_leaf(KN_F32, shape);
        x = binary(KILNN_ADD + below(3), x, factors);
    }
    return x;
}

static int scaled_conv(int x) {
    return by_channel(draw_conv_node(x));
}

static int group_norm(int x) {
    const kilnn_list shape = kn_shape_of(like(x));
    x = reshaped(x, KILNN_LIST(shape.values[0], 2, -1));
    x = emit(&(recipe){
        NORM, {x}, .input_count = 1, .norm = {.kind = KILNN_NORM_INSTANCE, .epsilon = 1}});
    return by_channel(reshaped(x, shape));
}

static int residual_block(int x) {
    const int y = draw_conv_node(unary(KILNN_RELU, draw_conv_node(x)));
    return one_in(2) ? binary(KILNN_ADD, y, x) : draw_conv_node(y);
}

int draw_idiom(int x) {
    static int (*const idioms[])(int) = {gelu,        swish,      layer_norm,      softmax,
                                         attention,   quantised,  quantised_layer, shuffled,
                                         scaled_conv, group_norm, residual_block};
    return idioms[below(KN_COUNT_OF(idioms))](x);
}
