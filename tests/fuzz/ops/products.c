// Matrix products and attention.
#include "ops/problems.h"

SHAPED_OPERATION(matmul);
SHAPED_OPERATION(linear);
OPERATION(linear_backward);
SHAPED_OPERATION(attention);

product_types draw_product_types(void) {
    switch (below(8)) {
    case 5:
    case 6:
        return (product_types){KN_BYTES, KN_BYTES, KN_FLOATS | KN_INTEGERS};
    case 7:
        return (product_types){KN_TYPE(KILNN_S16), KN_TYPE(KILNN_S16), KN_FLOATS | KN_INTEGERS};
    default:
        return (product_types){KN_FLOATS, KN_FLOATS, KN_FLOATS | (one_in(8) ? KN_INTEGERS : 0)};
    }
}

void draw_product_scales(kilnn_tensor *src, unsigned rows, kilnn_tensor *weights,
                         unsigned columns) {
    const bool has_bytes = kn_is_in(src->type, KN_BYTES);
    if (!has_bytes && kn_is_in(weights->type, KN_BYTES | KN_NIBBLES)) {
        draw_scale(weights, ALL_AXES, true);
        draw_zero_point(weights, KN_INTEGERS | KN_FLOATS | KN_NIBBLES, ALL_AXES, true);
    } else if (one_in(has_bytes ? 2 : 8)) {
        draw_scale(src, rows, false);
        draw_scale(weights, columns, false);
    }
    if (has_bytes) {
        draw_zero_point(src, KN_INTEGERS, 0, false);
        draw_zero_point(weights, KN_INTEGERS, columns, false);
    }
}

static product_types draw_matrix_types(void) {
    allow(CLOSE_VALUES);
    scale_budget(64);
    return one_in(5) ? (product_types){KN_FLOATS, KN_BYTES | KN_NIBBLES, KN_FLOATS}
                     : draw_product_types();
}

void try_matmul(void) {
    kilnn_matmul_args args = {0};
    const product_types types = draw_matrix_types();
    const kilnn_list sizes = draw_shape(3);
    const int64_t m = sizes.values[0], k = sizes.values[1], n = sizes.values[2];
    const kilnn_list batch = part(draw_shape(draw_rank(0, 2)), 0, KILNN_MAX_RANK - 2);
    input(&args.src, types.src,
          one_in(12) ? KILNN_LIST(k) : joined(narrowed(batch), KILNN_LIST(m, k)));
    input(&args.weights, types.weights,
          one_in(12) ? KILNN_LIST(k) : joined(narrowed(batch), KILNN_LIST(k, n)));
    const kilnn_list shape = result_shape(&matmul_calls, &args);
    draw_product_scales(&args.src, ~(1U << (args.src.rank - 1)), &args.weights,
                        args.weights.rank > 1 ? 1U << (args.weights.rank - 1) : 0);
    optional_input(&args.bias, types.result,
                   one_in(2) ? narrowed(shape) : part(shape, shape.count - 1, shape.count));
    output(&args.dst, types.result | KN_SCALED_BY_AXIS, shape);
    draw_tail(&args.post, &args.dst);
    // These weights are not of the size that paired terms need.
    args.may_pair_terms = one_in(8);
    allow(args.may_pair_terms ? ANY_RESULTS : CLOSE_VALUES);
    problem.work = volume(shape) * (double)k;
    kilnn_matmul_args hint = args;
    if (flawed())
        hint.src.type = (kilnn_type)below(KILNN_BOOL);
    kilnn_tensor packed;
    if (one_in(2) && accepted(kilnn_matmul_packed_layout(&hint, &packed)))
        use_packed(&args.weights, &packed);
    try_operation(&matmul_calls, &args);
    accepted(kilnn_matmul_packed_layout(&args, &packed));
}

typedef struct layer {
    kilnn_list src, weights, bias, dst;
} layer;

static layer draw_layer(void) {
    const kilnn_list out = draw_shape(1), in = draw_shape(one_in(2) ? draw_rank(1, 3) : 1);
    const kilnn_list batch = draw_shape(one_in(2) ? draw_rank(0, 2) : 1);
    problem.work = volume(out) * volume(in) * volume(batch);
    return (layer){joined(batch, in), joined(out, in), out, joined(batch, out)};
}

static void maybe_pack_layer(const kilnn_tensor *src, kilnn_tensor *weights) {
    const kilnn_linear_args linear = {.src = *src, .weights = *weights};
    const kilnn_matmul_args matmul = {.src = *src, .weights = *weights};
    kilnn_tensor packed;
    if (one_in(2) && accepted(flawed() ? kilnn_matmul_packed_layout(&matmul, &packed)
                                       : kilnn_linear_packed_layout(&linear, &packed)))
        use_packed(weights, &packed);
}

void try_linear(void) {
    kilnn_linear_args args = {0};
    const product_types types = draw_matrix_types();
    const layer shapes = draw_layer();
    input(&args.src, types.src, shapes.src);
    input(&args.weights, types.weights, shapes.weights);
    draw_product_scales(&args.src, 1, &args.weights, 1);
    optional_input(&args.bias, types.result, shapes.bias);
    output(&args.dst, types.result | KN_SCALED_BY_AXIS, shapes.dst);
    draw_tail(&args.post, &args.dst);
    maybe_pack_layer(&args.src, &args.weights);
    try_operation(&linear_calls, &args);
    accepted(kilnn_linear_packed_layout(&args, &(kilnn_tensor){0}));
}

void try_linear_backward(void) {
    kilnn_linear_backward_args args = {0};
    allow(CLOSE_VALUES);
    scale_budget(32);
    const bool is_whole = one_in(8);
    const unsigned terms = is_whole ? KN_TYPE(KILNN_S16) : KN_FLOATS;
    const unsigned sums = is_whole ? KN_TYPE(KILNN_S32) : KN_FLOATS;
    const layer shapes = draw_layer();
    input(&args.src, terms, shapes.src);
    input(&args.weights, terms, shapes.weights);
    input(&args.dst_grad, terms, shapes.dst);
    optional_output(&args.src_grad, sums, shapes.src);
    optional_output(&args.weights_grad, sums, shapes.weights);
    optional_output(&args.bias_grad, sums, shapes.bias);
    maybe_pack_layer(&args.src, &args.weights);
    try_operation(&linear_backward_calls, &args);
}

// Sizes that divide these.
static kilnn_list shared_heads(kilnn_list heads) {
    for (int i = 0; i < heads.count; i++) {
        const int run = 1 + below(4);
        if (heads.values[i] % run == 0)
            heads.values[i] /= run;
    }
    return heads;
}

void try_attention(void) {
    kilnn_attention_args args = {0};
    allow(CLOSE_VALUES);
    scale_budget(32);
    const kilnn_list sizes = draw_shape(3);
    const int64_t queries = sizes.values[0], keys = sizes.values[1], depth = sizes.values[2];
    const int64_t value_depth = one_in(3) ? draw_size() : depth;
    const kilnn_list heads = part(draw_shape(draw_rank(0, 2)), 0, KILNN_MAX_RANK - 2);
    input(&args.query, KN_FLOATS, joined(heads, KILNN_LIST(queries, depth)));
    input(&args.key, KN_FLOATS, joined(shared_heads(heads), KILNN_LIST(keys, depth)));
    input(&args.value, KN_FLOATS, joined(shared_heads(heads), KILNN_LIST(keys, value_depth)));
    const kilnn_list scores = joined(heads, KILNN_LIST(queries, keys));
    const unsigned mask_types = one_in(2) ? KN_TYPE(KILNN_BOOL) : KN_FLOATS;
    optional_input(&args.mask, mask_types, narrowed(scores));
    output(&args.dst, KN_FLOATS, joined(heads, KILNN_LIST(queries, value_depth)));
    optional_output(&args.log_sum_exp, KN_FLOATS, joined(heads, KILNN_LIST(queries)));
    args.causal = integer32(KILNN_CAUSAL_NONE, KILNN_CAUSAL_BOTTOM_RIGHT);
    args.has_scale = one_in(2);
    args.scale = real(0.125F);
    problem.work = volume(scores) * (8 + (double)depth + (double)value_depth);
    try_operation(&attention_calls, &args);
}
