// Recurrent networks as kilnn's plans.
#include "primitives/rnn.h"

// oneDNN stacks everything by (layers, directions). After those two axes a matrix has (inputs,
// gates, units), a projection (units, outputs), and a bias or the peepholes (gates, units).
static const arrangement MATRICES = {.moved = 2, .passed = 2, .joined = 3, .stacked = 2};
static const arrangement PROJECTIONS = {.moved = 2, .passed = 1, .stacked = 2};
static const arrangement VECTORS = {.joined = 3};
// (layers, directions, batch, size), and the attention's (steps, batch, 1).
static const arrangement STATES = {.joined = 1}, ATTENTION = {.joined = 2};

static bool resets_after_product(const problem *pd) {
    return pd->cell == dnnl_lbr_gru || pd->cell == dnnl_lbr_augru;
}

static kilnn_rnn_cell cell_of(const problem *pd) {
    if (pd->cell == dnnl_vanilla_lstm)
        return KILNN_LSTM;
    if (pd->cell != dnnl_vanilla_rnn)
        return resets_after_product(pd) ? KILNN_GRU : KILNN_GRU_RESET_FIRST;
    if (pd->activation == dnnl_eltwise_relu)
        return KILNN_RNN_RELU;
    return pd->activation == dnnl_eltwise_tanh ? KILNN_RNN_TANH : KILNN_RNN_SIGMOID;
}

static int64_t track_count(const problem *pd) {
    const desc *weights = desc_of(pd, DNNL_ARG_WEIGHTS_LAYER);
    return weights->dims[0] * weights->dims[1];
}

static kilnn_rnn_network network_of(const problem *pd, const kilnn_rnn_weights *weights) {
    static const kilnn_rnn_direction directions[] = {
        [dnnl_unidirectional_left2right] = KILNN_RNN_FORWARD,
        [dnnl_unidirectional_right2left] = KILNN_RNN_REVERSE,
        [dnnl_bidirectional_concat] = KILNN_RNN_BOTH_CONCAT,
        [dnnl_bidirectional_sum] = KILNN_RNN_BOTH_SUM};
    return (kilnn_rnn_network){cell_of(pd),
                               KILNN_GATES_ONEDNN,
                               directions[pd->direction],
                               true,
                               cell_of(pd) == KILNN_RNN_RELU ? pd->alpha : 0,
                               (int32_t)desc_of(pd, DNNL_ARG_WEIGHTS_LAYER)->dims[0],
                               weights};
}

static kilnn_tensor of_track(const problem *pd, kilnn_tensor stacked, int64_t track) {
    const int64_t directions = desc_of(pd, DNNL_ARG_WEIGHTS_LAYER)->dims[1];
    return part(part(stacked, track / directions), track % directions);
}

// `all` has the bias as src_bias. Its fourth gate, if it has one more than the cell, is state_bias.
static kilnn_rnn_weights *split_into_tracks(builder *b, const kilnn_rnn_weights *all) {
    const problem *pd = b->pd;
    const int64_t units = desc_of(pd, DNNL_ARG_WEIGHTS_LAYER)->dims[4];
    kilnn_rnn_weights *tracks = keep(b, NULL, (size_t)track_count(pd) * sizeof *tracks);
    for (int64_t i = 0; tracks && i < track_count(pd); i++) {
        kilnn_rnn_weights *w = &tracks[i];
        *w = (kilnn_rnn_weights){of_track(pd, all->src, i), of_track(pd, all->state, i),
                                 of_track(pd, all->src_bias, i),
                                 .peephole = of_track(pd, all->peephole, i),
                                 .projection = of_track(pd, all->projection, i)};
        if (resets_after_product(pd) && w->src_bias.type) {
            w->state_bias = sliced(b, w->src_bias, 0, 3 * units, 4 * units);
            w->src_bias = sliced(b, w->src_bias, 0, 0, 3 * units);
        }
    }
    return tracks;
}

static void link_tracks(builder *b, const char *name, const kilnn_rnn_weights *tracks) {
    for (int i = 0; i < track_count(b->pd); i++) {
        link_element(b, name, i, ".src", &tracks[i].src);
        link_element(b, name, i, ".state", &tracks[i].state);
        link_element(b, name, i, ".src_bias", &tracks[i].src_bias);
        link_element(b, name, i, ".state_bias", &tracks[i].state_bias);
        link_element(b, name, i, ".peephole", &tracks[i].peephole);
        link_element(b, name, i, ".projection", &tracks[i].projection);
    }
}

static kilnn_tensor sketch(const problem *pd, int id, arrangement how) {
    const desc *md = desc_of(pd, id), plain = arrangeable(md, md->type, how);
    return is_given(md) ? arranged(&(builder){0}, tensor_of(&plain, NULL), how) : (kilnn_tensor){0};
}

// The matrices without data. Those of every track have the same shapes.
static kilnn_rnn_weights sketch_weights(const problem *pd) {
    return (kilnn_rnn_weights){
        part(part(sketch(pd, DNNL_ARG_WEIGHTS_LAYER, MATRICES), 0), 0),
        part(part(sketch(pd, DNNL_ARG_WEIGHTS_ITER, MATRICES), 0), 0),
        .projection = part(part(sketch(pd, DNNL_ARG_WEIGHTS_PROJECTION, PROJECTIONS), 0), 0)};
}

static void pack_matrix(problem *pd, int id, const kilnn_tensor *packed, arrangement how) {
    argument *arg = find_argument(pd, id);
    if (arg && is_any(&arg->md))
        describe_packed(&arg->md, packed, how);
}

void pack_rnn_weights(problem *pd) {
    kilnn_rnn_weights weights = sketch_weights(pd);
    if (kilnn_rnn_packed_layout(cell_of(pd), &weights, &weights) != KILNN_OK)
        return;
    pack_matrix(pd, DNNL_ARG_WEIGHTS_LAYER, &weights.src, MATRICES);
    pack_matrix(pd, DNNL_ARG_WEIGHTS_ITER, &weights.state, MATRICES);
    pack_matrix(pd, DNNL_ARG_WEIGHTS_PROJECTION, &weights.projection, PROJECTIONS);
}

desc rnn_workspace(problem *pd) {
    kilnn_rnn_weights *tracks = malloc((size_t)track_count(pd) * sizeof *tracks);
    if (!tracks) {
        (void)EXPECT_OR(dnnl_out_of_memory, pd, tracks, "out of memory");
        return zero_desc;
    }
    for (int64_t i = 0; i < track_count(pd); i++)
        tracks[i] = i ? tracks[0] : sketch_weights(pd);
    const kilnn_rnn_args args = {network_of(pd, tracks),
                                 .src = sketch(pd, DNNL_ARG_SRC_LAYER, AS_GIVEN)};
    kilnn_list shape;
    desc md = {0};
    if (reported(kilnn_rnn_workspace_shape(&args, &shape)) == dnnl_success &&
        describe(&md, shape.count, shape.values, dnnl_f32) == dnnl_success)
        lay_out_row_major(&md);
    free(tracks);
    return md;
}

// oneDNN multiplies by its scales to quantise, and kilnn to read.
static const kilnn_tensor *inverse_scales(builder *b, const rnn_scales *scales, int64_t rows) {
    if (scales->count <= 1)
        return constant_f32(b, scales->count ? 1 / scales->values[0] : 1);
    if (scales->count != rows)
        fail(b, KILNN_INVALID_ARGUMENT, "weights have one scale, or one per gate and output");
    float *inverses = keep(b, scales->values, (size_t)scales->count * sizeof(float));
    if (!inverses)
        return NULL;
    for (int64_t i = 0; i < rows; i++)
        inverses[i] = 1 / inverses[i];
    const kilnn_tensor tensor = kilnn_dense(constants(b, inverses, (size_t)rows * sizeof(float)),
                                            KILNN_F32, KILNN_LIST(rows, 1));
    return keep(b, &tensor, sizeof tensor);
}

static kilnn_tensor matrices(builder *b, int id, arrangement how, const rnn_scales *scales) {
    const bool is_quantised = desc_of(b->pd, id)->type == dnnl_s8;
    kilnn_tensor tensor = input_as(b, id, how, MAY_BE_PACKED | (is_quantised ? VERBATIM : 0));
    if (is_quantised)
        tensor.scale = inverse_scales(b, scales, tensor.shape[2]);
    return tensor;
}

static const kilnn_rnn_weights *weights_of(builder *b) {
    const struct dnnl_primitive_attr *attr = &b->pd->attr;
    kilnn_rnn_weights all = {.src =
                                 matrices(b, DNNL_ARG_WEIGHTS_LAYER, MATRICES, &attr->rnn_weights)};
    all.state = matrices(b, DNNL_ARG_WEIGHTS_ITER, MATRICES, &attr->rnn_weights);
    all.projection = matrices(b, DNNL_ARG_WEIGHTS_PROJECTION, PROJECTIONS, &attr->rnn_projection);
    all.peephole = input_as(b, DNNL_ARG_WEIGHTS_PEEPHOLE, VECTORS, 0);
    all.src_bias = input_as(b, DNNL_ARG_BIAS, VECTORS, 0);
    return split_into_tracks(b, &all);
}

// Bytes take src's scale and zero point inside kilnn, so they stay bytes.
static unsigned options_of(const builder *b, int id) {
    return type_bits(desc_of(b->pd, id)->type) == 8 ? VERBATIM : 0;
}

// oneDNN adds the two directions' bytes as they are, so that their sum holds the shift twice.
static bool shifts_twice(const problem *pd) {
    return pd->direction == dnnl_bidirectional_sum && pd->attr.rnn_data_shift != 0 &&
           type_bits(desc_of(pd, DNNL_ARG_DST_LAYER)->type) == 8;
}

static void forward(builder *b) {
    const problem *pd = b->pd;
    kilnn_rnn_args args = {.network = network_of(pd, weights_of(b))};
    args.src = input_as(b, DNNL_ARG_SRC_LAYER, AS_GIVEN, options_of(b, DNNL_ARG_SRC_LAYER));
    if (kilnn_type_bits(args.src.type) == 8) {
        args.src.scale = constant_f32(b, 1 / pd->attr.rnn_data_scale);
        args.src.zero_point = constant_f32(b, pd->attr.rnn_data_shift);
    }
    args.attention = input_as(b, DNNL_ARG_AUGRU_ATTENTION, ATTENTION, 0);
    args.initial_state = input_as(b, DNNL_ARG_SRC_ITER, STATES, options_of(b, DNNL_ARG_SRC_ITER));
    args.initial_cell = input_as(b, DNNL_ARG_SRC_ITER_C, STATES, 0);
    const kilnn_tensor dst =
        output_as(b, DNNL_ARG_DST_LAYER, AS_GIVEN, options_of(b, DNNL_ARG_DST_LAYER));
    args.dst = shifts_twice(pd) ? temporary_like(b, &dst, KILNN_F32, AS_GIVEN) : dst;
    args.final_state = output_as(b, DNNL_ARG_DST_ITER, STATES, options_of(b, DNNL_ARG_DST_ITER));
    args.final_cell = output_as(b, DNNL_ARG_DST_ITER_C, STATES, 0);
    if (find_argument(pd, DNNL_ARG_WORKSPACE))
        args.workspace = plain_tensor(b, find_argument(pd, DNNL_ARG_WORKSPACE));
    STEP(rnn, LINK(src), LINK(attention), LINK(initial_state), LINK(initial_cell), LINK(dst),
         LINK(final_state), LINK(final_cell), LINK(workspace),
         link_tracks(b, "weights", args.network.weights));
    if (shifts_twice(pd))
        map(b, args.dst,
            &KILNN_POST(kilnn_post_unary(KILNN_AFFINE, pd->attr.rnn_data_scale,
                                         2 * pd->attr.rnn_data_shift)),
            dst);
}

static const kilnn_rnn_weights *weight_gradients(builder *b, unsigned options) {
    kilnn_rnn_weights all = {.src = output_as(b, DNNL_ARG_DIFF_WEIGHTS_LAYER, MATRICES, options)};
    all.state = output_as(b, DNNL_ARG_DIFF_WEIGHTS_ITER, MATRICES, options);
    all.projection = output_as(b, DNNL_ARG_DIFF_WEIGHTS_PROJECTION, PROJECTIONS, options);
    all.peephole = output_as(b, DNNL_ARG_DIFF_WEIGHTS_PEEPHOLE, VECTORS, options);
    all.src_bias = output_as(b, DNNL_ARG_DIFF_BIAS, VECTORS, options);
    return split_into_tracks(b, &all);
}

static void backward(builder *b) {
    kilnn_rnn_backward_args args = {.network = network_of(b->pd, weights_of(b)),
                                    .accumulates =
                                        !(b->pd->flags & dnnl_rnn_flags_diff_weights_overwrite)};
    args.src = input(b, DNNL_ARG_SRC_LAYER);
    args.attention = input_as(b, DNNL_ARG_AUGRU_ATTENTION, ATTENTION, 0);
    args.workspace = input(b, DNNL_ARG_WORKSPACE);
    args.dst_grad = input(b, DNNL_ARG_DIFF_DST_LAYER);
    args.final_state_grad = input_as(b, DNNL_ARG_DIFF_DST_ITER, STATES, 0);
    args.final_cell_grad = input_as(b, DNNL_ARG_DIFF_DST_ITER_C, STATES, 0);
    args.src_grad = output(b, DNNL_ARG_DIFF_SRC_LAYER);
    args.attention_grad = output_as(b, DNNL_ARG_DIFF_AUGRU_ATTENTION, ATTENTION, 0);
    args.initial_state_grad = output_as(b, DNNL_ARG_DIFF_SRC_ITER, STATES, 0);
    args.initial_cell_grad = output_as(b, DNNL_ARG_DIFF_SRC_ITER_C, STATES, 0);
    args.weights_grad = weight_gradients(b, args.accumulates ? UPDATED : 0);
    STEP(rnn_backward, LINK(src), LINK(attention), LINK(workspace), LINK(dst_grad),
         LINK(final_state_grad), LINK(final_cell_grad), LINK(src_grad), LINK(attention_grad),
         LINK(initial_state_grad), LINK(initial_cell_grad),
         link_tracks(b, "weights", args.network.weights),
         link_tracks(b, "weights_grad", args.weights_grad));
}

void translate_rnn(builder *b) {
    if (is_forward(b->pd))
        forward(b);
    else
        backward(b);
}
