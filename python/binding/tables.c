// Every operation's fields.
#include "operation.h"

#define ARGS(op) kilnn_##op##_args
#define AT(op, member) offsetof(ARGS(op), member)

// clang-format off
#define KIND_OF(op, member) _Generic(((ARGS(op) *)0)->member, \
    kilnn_tensor: KP_TENSOR, kilnn_list: KP_LIST, bool: KP_BOOL, int32_t: KP_INT32, \
    int64_t: KP_COUNT, float: KP_FLOAT, kilnn_scalar: KP_SCALAR, kilnn_post: KP_POST)

#define NAMED(op, keyword, member, k) {.name = #keyword, .kind = k, .offset = AT(op, member)}
#define AS(op, member, kind) NAMED(op, member, member, kind)
#define IN(op, member) AS(op, member, KIND_OF(op, member))
#define INSIDE(op, part, member) NAMED(op, member, part.member, KIND_OF(op, part.member))
#define CHOICE(op, keyword, member, ...) {.name = #keyword, .kind = KP_CHOICE, \
    .offset = AT(op, member), .choices = (const char *const[]){__VA_ARGS__, NULL}}
#define COUNTED(op, member, k) {.name = #member, .kind = k, .offset = AT(op, member), \
    .other = AT(op, src_count)}

#define OUTPUT(op, member, k, like, function, required) {.name = #member, .kind = k, \
    .offset = AT(op, member), .other = AT(op, like), .shape = function, .is_required = required}
#define SHAPE(function) ((kp_shape_function *)kilnn_##function##_shape)
// The result of a forward operation; a further one; and two that are shaped as an input, of which
// the second is required.
#define DST(op, kind, like) OUTPUT(op, dst, kind, like, SHAPE(op), true)
#define EXTRA(op, member, kind, like, function) OUTPUT(op, member, kind, like, SHAPE(function), false)
#define LIKE(op, member, like) OUTPUT(op, member, KP_OUTPUT, like, NULL, false)
#define ALIKE(op, member, like) OUTPUT(op, member, KP_OUTPUT, like, NULL, true)

#define FIELDS(...) .fields = (const kp_field[]){__VA_ARGS__, {0}}
#define OPERATION(op, ...) {.name = #op, .args_bytes = sizeof(ARGS(op)), FIELDS(__VA_ARGS__), \
    .plan = (kilnn_status (*)(const void *, kilnn_plan **))kilnn_##op##_plan}
#define PACKER(op, ...) {.name = #op "_packed", .args_bytes = sizeof(ARGS(op)), \
    FIELDS(__VA_ARGS__), .weights = AT(op, weights), \
    .describe_packed = (kilnn_status (*)(const void *, kilnn_tensor *))kilnn_##op##_packed_layout}

#define WINDOW(op) \
    AS(op, stride, KP_SPATIAL), AS(op, padding, KP_PADDING), AS(op, dilation, KP_SPATIAL)
#define CONV(op) WINDOW(op), IN(op, groups), IN(op, transposed), \
    AS(op, output_padding, KP_SPATIAL), CHOICE(op, algorithm, algorithm, "auto", "direct")
#define POOL(op) CHOICE(op, kind, kind, "", "max", "average", "average_padded"), \
    AS(op, kernel, KP_SPATIAL), WINDOW(op), IN(op, round_up), AS(op, output_size, KP_SPATIAL), \
    IN(op, divisor)
#define GRID(op) CHOICE(op, mode, kind, "", "nearest", "linear"), \
    NAMED(op, scale_factor, grid.scales, KP_SPATIAL_REALS), INSIDE(op, grid, single_precision), \
    CHOICE(op, coordinates, grid.coordinates, "half_pixel", "pytorch_half_pixel", \
           "half_pixel_symmetric", "asymmetric", "align_corners"), \
    CHOICE(op, rounding, grid.rounding, "half_up", "half_down", "floor", "ceil")
#define NORM(op) CHOICE(op, kind, kind, "", "batch", "instance", "group", "layer", "rms"), \
    IN(op, inner_axes), IN(op, groups), IN(op, epsilon), IN(op, scale), \
    IN(op, uses_given_statistics)
#define LRN(op) INSIDE(op, window, size), INSIDE(op, window, alpha), INSIDE(op, window, beta), \
    INSIDE(op, window, k), CHOICE(op, extra, window.extra, "after", "before", "nowhere")
#define CELL(op, member) \
    CHOICE(op, cell, member, "", "tanh", "relu", "sigmoid", "lstm", "gru", "gru_reset_first")
#define NETWORK(op) IN(op, src), IN(op, lengths), IN(op, attention), CELL(op, network.cell), \
    CHOICE(op, gate_order, network.gate_order, "pytorch", "onednn", "onnx"), \
    CHOICE(op, direction, network.direction, "forward", "reverse", "both", "both_sum"), \
    INSIDE(op, network, layers), NAMED(op, weights, network.weights, KP_TENSORS)

// A recurrent layer's matrices are packed one at a time, each as the only one given.
typedef struct kilnn_rnn_matrix_args {
    kilnn_tensor weights;
    kilnn_rnn_cell cell;
    kilnn_rnn_weights layer;
    int32_t index; // among the layer's tensors
} kilnn_rnn_matrix_args;

static kilnn_status kilnn_rnn_matrix_packed_layout(const kilnn_rnn_matrix_args *args, kilnn_tensor *packed) {
    kilnn_rnn_weights layer;
    const kilnn_status status = kilnn_rnn_packed_layout(args->cell, &args->layer, &layer);
    if (status == KILNN_OK)
        *packed = args->index == 0 ? layer.src : args->index == 1 ? layer.state : layer.projection;
    return status;
}

const kp_operation kp_operations[] = {
    OPERATION(conv, IN(conv, src), IN(conv, weights), IN(conv, bias), CONV(conv), IN(conv, post),
              DST(conv, KP_OUTPUT, src)),
    PACKER(conv, IN(conv, src), IN(conv, weights), CONV(conv)),
    OPERATION(conv_backward_src, IN(conv_backward_src, dst_grad), IN(conv_backward_src, weights),
              CONV(conv_backward_src), ALIKE(conv_backward_src, src_grad, dst_grad)),
    PACKER(conv_backward_src, IN(conv_backward_src, dst_grad), IN(conv_backward_src, weights),
           IN(conv_backward_src, src_grad), CONV(conv_backward_src)),
    OPERATION(conv_backward_weights, IN(conv_backward_weights, src),
              IN(conv_backward_weights, dst_grad), CONV(conv_backward_weights),
              ALIKE(conv_backward_weights, weights_grad, src),
              LIKE(conv_backward_weights, bias_grad, src)),

    OPERATION(matmul, IN(matmul, src), IN(matmul, weights), IN(matmul, bias), IN(matmul, post),
              DST(matmul, KP_ROW_MAJOR, src)),
    PACKER(matmul, IN(matmul, src), IN(matmul, weights)),
    OPERATION(linear, IN(linear, src), IN(linear, weights), IN(linear, bias), IN(linear, post),
              DST(linear, KP_ROW_MAJOR, src)),
    PACKER(linear, IN(linear, src), IN(linear, weights)),
    OPERATION(linear_backward, IN(linear_backward, src), IN(linear_backward, weights),
              IN(linear_backward, dst_grad), LIKE(linear_backward, src_grad, src),
              LIKE(linear_backward, weights_grad, weights), LIKE(linear_backward, bias_grad, src)),
    OPERATION(attention, IN(attention, query), IN(attention, key), IN(attention, value),
              IN(attention, mask), IN(attention, has_scale), IN(attention, scale),
              CHOICE(attention, causal, causal, "none", "top_left", "bottom_right"),
              DST(attention, KP_ROW_MAJOR, query), LIKE(attention, log_sum_exp, query)),

    OPERATION(pool, IN(pool, src), POOL(pool), IN(pool, post), DST(pool, KP_OUTPUT, src),
              EXTRA(pool, indices, KP_OUTPUT, src, pool)),
    OPERATION(pool_backward, IN(pool_backward, dst_grad), IN(pool_backward, indices),
              POOL(pool_backward), ALIKE(pool_backward, src_grad, dst_grad)),
    OPERATION(resample, IN(resample, src), AS(resample, size, KP_SPATIAL), GRID(resample),
              IN(resample, post), DST(resample, KP_OUTPUT, src)),
    OPERATION(resample_backward, IN(resample_backward, dst_grad), GRID(resample_backward),
              ALIKE(resample_backward, src_grad, dst_grad)),

    OPERATION(norm, IN(norm, src), NORM(norm), IN(norm, shift), IN(norm, momentum), IN(norm, post),
              NAMED(norm, given_mean, mean, KP_TENSOR),
              NAMED(norm, given_variance, variance, KP_TENSOR), DST(norm, KP_OUTPUT, src),
              EXTRA(norm, mean, KP_ROW_MAJOR, src, norm_statistics),
              EXTRA(norm, inverse_deviation, KP_ROW_MAJOR, src, norm_statistics),
              LIKE(norm, running_mean, src), LIKE(norm, running_variance, src)),
    OPERATION(norm_backward, IN(norm_backward, src), IN(norm_backward, dst_grad),
              NORM(norm_backward), IN(norm_backward, mean), IN(norm_backward, variance),
              IN(norm_backward, inverse_deviation), LIKE(norm_backward, src_grad, src),
              LIKE(norm_backward, scale_grad, scale), LIKE(norm_backward, shift_grad, scale)),
    OPERATION(lrn, IN(lrn, src), LRN(lrn), DST(lrn, KP_OUTPUT, src)),
    OPERATION(lrn_backward, IN(lrn_backward, src), IN(lrn_backward, dst_grad), LRN(lrn_backward),
              ALIKE(lrn_backward, src_grad, src)),
    OPERATION(softmax, IN(softmax, src), IN(softmax, axis), IN(softmax, log),
              IN(softmax, masked_gives_zeros), IN(softmax, post), DST(softmax, KP_OUTPUT, src)),
    OPERATION(softmax_backward, IN(softmax_backward, dst), IN(softmax_backward, dst_grad),
              IN(softmax_backward, axis), IN(softmax_backward, log),
              ALIKE(softmax_backward, src_grad, dst)),

    OPERATION(unary, IN(unary, src), AS(unary, function, KP_UNARY), DST(unary, KP_OUTPUT, src)),
    OPERATION(unary_backward, IN(unary_backward, dst_grad), IN(unary_backward, src),
              IN(unary_backward, dst), AS(unary_backward, function, KP_UNARY),
              IN(unary_backward, passes_at_alpha), IN(unary_backward, passes_at_beta),
              ALIKE(unary_backward, src_grad, dst_grad)),
    OPERATION(binary, IN(binary, a), IN(binary, b), AS(binary, function, KP_BINARY),
              IN(binary, post), DST(binary, KP_OUTPUT, a)),
    OPERATION(select, IN(select, condition), IN(select, a), IN(select, b),
              DST(select, KP_OUTPUT, condition)),
    OPERATION(weighted_sum, COUNTED(weighted_sum, src, KP_TENSORS), COUNTED(weighted_sum, scales, KP_REALS),
              DST(weighted_sum, KP_OUTPUT, dst)),
    OPERATION(prelu, IN(prelu, src), IN(prelu, weights), DST(prelu, KP_OUTPUT, src)),
    OPERATION(prelu_backward, IN(prelu_backward, src), IN(prelu_backward, weights),
              IN(prelu_backward, dst_grad), LIKE(prelu_backward, src_grad, src),
              LIKE(prelu_backward, weights_grad, weights)),
    OPERATION(reduce, IN(reduce, src), IN(reduce, axes), IN(reduce, keep_axes),
              IN(reduce, exact_axes), IN(reduce, p),
              CHOICE(reduce, kind, kind, "", "sum", "mean", "product", "min", "max", "argmin",
                     "argmax", "norm"),
              DST(reduce, KP_OUTPUT, src)),

    OPERATION(reorder, IN(reorder, src), NAMED(reorder, elements, src, KP_ELEMENTS),
              DST(reorder, KP_OUTPUT, src)),
    OPERATION(fill, IN(fill, value), ALIKE(fill, dst, dst)),
    OPERATION(concat, COUNTED(concat, src, KP_TENSORS), IN(concat, axis),
              DST(concat, KP_OUTPUT, dst)),
    OPERATION(pad, IN(pad, src), IN(pad, before), IN(pad, after), IN(pad, value),
              CHOICE(pad, mode, mode, "constant", "edge", "reflect", "wrap"),
              DST(pad, KP_OUTPUT, src)),
    OPERATION(gather, IN(gather, src), IN(gather, indices), IN(gather, axis),
              DST(gather, KP_ROW_MAJOR, src)),
    OPERATION(shuffle, IN(shuffle, src), IN(shuffle, axis), IN(shuffle, groups),
              DST(shuffle, KP_OUTPUT, src)),
    OPERATION(shuffle_backward, IN(shuffle_backward, dst_grad), IN(shuffle_backward, axis),
              IN(shuffle_backward, groups), ALIKE(shuffle_backward, src_grad, dst_grad)),
    OPERATION(sequence_mask, IN(sequence_mask, src), IN(sequence_mask, lengths),
              IN(sequence_mask, axis), IN(sequence_mask, batch_axis), IN(sequence_mask, value),
              DST(sequence_mask, KP_OUTPUT, src)),

    OPERATION(top_k, IN(top_k, src), AS(top_k, k, KP_INT64), IN(top_k, axis), IN(top_k, smallest),
              DST(top_k, KP_ROW_MAJOR, src), EXTRA(top_k, indices, KP_ROW_MAJOR, src, top_k)),
    OPERATION(gather_elements, IN(gather_elements, src), IN(gather_elements, indices),
              IN(gather_elements, axis), DST(gather_elements, KP_ROW_MAJOR, src)),
    OPERATION(gather_nd, IN(gather_nd, src), IN(gather_nd, indices), IN(gather_nd, batch_axes),
              DST(gather_nd, KP_ROW_MAJOR, src)),
    OPERATION(scatter_elements, IN(scatter_elements, src), IN(scatter_elements, indices),
              IN(scatter_elements, updates), IN(scatter_elements, axis),
              AS(scatter_elements, combine, KP_BINARY), ALIKE(scatter_elements, dst, src)),
    OPERATION(scatter_nd, IN(scatter_nd, src), IN(scatter_nd, indices), IN(scatter_nd, updates),
              AS(scatter_nd, combine, KP_BINARY), ALIKE(scatter_nd, dst, src)),
    OPERATION(nonzero, IN(nonzero, src), LIKE(nonzero, indices, src), LIKE(nonzero, count, src)),
    OPERATION(cumsum, IN(cumsum, src), IN(cumsum, axis), IN(cumsum, exclusive), IN(cumsum, reverse),
              ALIKE(cumsum, dst, src)),
    OPERATION(triangle, IN(triangle, src), AS(triangle, diagonal, KP_INT64), IN(triangle, lower),
              ALIKE(triangle, dst, src)),
    OPERATION(non_max_suppression, IN(non_max_suppression, boxes), IN(non_max_suppression, scores),
              AS(non_max_suppression, most_per_class, KP_INT64),
              IN(non_max_suppression, iou_threshold), IN(non_max_suppression, has_score_threshold),
              IN(non_max_suppression, score_threshold),
              EXTRA(non_max_suppression, selected, KP_ROW_MAJOR, boxes, non_max_suppression),
              LIKE(non_max_suppression, count, boxes)),
    OPERATION(roi_align, IN(roi_align, src), IN(roi_align, regions), IN(roi_align, images),
              AS(roi_align, size, KP_SPATIAL), IN(roi_align, scale), IN(roi_align, samples),
              IN(roi_align, half_pixel), DST(roi_align, KP_OUTPUT, src)),

    OPERATION(rnn, NETWORK(rnn), IN(rnn, initial_state), IN(rnn, initial_cell),
              DST(rnn, KP_OUTPUT, src), EXTRA(rnn, final_state, KP_ROW_MAJOR, src, rnn_state),
              EXTRA(rnn, final_cell, KP_ROW_MAJOR, src, rnn_cell),
              EXTRA(rnn, workspace, KP_ROW_MAJOR, src, rnn_workspace)),
    PACKER(rnn_matrix, IN(rnn_matrix, weights), CELL(rnn_matrix, cell), IN(rnn_matrix, index),
           INSIDE(rnn_matrix, layer, src), INSIDE(rnn_matrix, layer, state),
           INSIDE(rnn_matrix, layer, projection)),
    OPERATION(rnn_backward, NETWORK(rnn_backward), IN(rnn_backward, workspace),
              IN(rnn_backward, dst_grad), IN(rnn_backward, final_state_grad),
              IN(rnn_backward, final_cell_grad), AS(rnn_backward, weights_grad, KP_OUTPUT_LIST),
              LIKE(rnn_backward, src_grad, src), LIKE(rnn_backward, attention_grad, attention),
              LIKE(rnn_backward, initial_state_grad, src),
              LIKE(rnn_backward, initial_cell_grad, src)),
    {0},
};
// clang-format on
