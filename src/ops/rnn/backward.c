// The backward pass. The steps, last first, give the gradients of the gates; those of the inputs
// and the weights are then products over all the steps at once.
#include "ops/rnn/track.h"

// The steps' buffers, for the products that follow them.
typedef struct track_views {
    kn_rnn_record record;
    kn_view grads, state_grads;
} track_views;

static kn_view plain_weights(kn_script *script, int index, kn_rnn_field field) {
    kn_view weights = kn_rnn_weights(script, index, field);
    return weights.tensor.packing ? kn_script_stage_as_is(script, weights) : weights;
}

static kn_rnn_matrix prepare_transpose(kn_script *script, const kn_rnn *rnn, kn_view weights) {
    return kn_rnn_prepare_matrix(script, kn_view_transposed(weights), 1, rnn->steps * rnn->batch,
                                 KILNN_F32);
}

static void prepare_weights(kn_script *script, kn_rnn_track *track, int index) {
    const kn_rnn *rnn = &track->rnn;
    const int64_t units = rnn->cell.units;
    kn_view state = plain_weights(script, index, KN_STATE_WEIGHTS);
    if (rnn->projects)
        track->matrices[1] =
            prepare_transpose(script, rnn, plain_weights(script, index, KN_PROJECTION));
    if (rnn->cell.kind == KILNN_GRU_RESET_FIRST) {
        track->matrices[1] =
            prepare_transpose(script, rnn, kn_view_slice(state, 0, KN_GATE_N * units, units));
        state = kn_view_slice(state, 0, 0, KN_GATE_N * units);
    }
    track->matrices[0] = prepare_transpose(script, rnn, state);
    track->peephole.place = kn_rnn_staged(script, kn_rnn_weights(script, index, KN_PEEPHOLE));
}

static kn_view as_matrix(kn_view series) {
    if (kn_view_exists(&series))
        kn_view_join(&series, 0, 2);
    return series;
}

// A series as a matrix to multiply gradients by. Those past a sequence's end are zero, which is not
// enough if the series has a NaN or an infinity there.
static kn_view without_padding(kn_script *script, kn_view series) {
    const kn_view lengths = kn_operand_view(&script->base, KN_RNN_LENGTHS);
    if (!kn_view_exists(&lengths))
        return kn_script_matrix(script, series, 2);
    const kn_view masked = kn_script_scratch(script, kn_shape_of(&series.tensor));
    if (series.tensor.type != KILNN_F32) {
        kn_script_copy(script, masked, series);
        series = masked;
    }
    kn_script_mask(script, masked, series, lengths);
    return as_matrix(masked);
}

static void lay_out_grads(kn_script *script, kn_rnn_track *track, int index) {
    kn_cell_form *cell = &track->rnn.cell;
    const kn_view peephole = kn_rnn_weights(script, index, KN_PEEPHOLE);
    const int extras = kn_view_exists(&peephole) ? 3 : track->attention.place.region != KN_NOWHERE;
    cell->state_grads = cell->kind == KILNN_GRU ? track->rnn.gates * cell->units : 0;
    cell->extra_grads = cell->state_grads + track->rnn.gates * cell->units;
    cell->grads_width = cell->extra_grads + extras * cell->units;
    cell->grads_step = kn_odd_pitch(cell->grads_width);
}

// Adds the steps. Returns the cell, with the layout of the gradients that they leave in `views`.
static kn_cell_form add_steps(kn_script *script, const kn_rnn *rnn, int index, kn_view dst_grad,
                              kn_place attention, track_views *views) {
    const kilnn_plan *plan = &script->base;
    const int64_t steps = rnn->steps, batch = rnn->batch;
    kn_rnn_backward b = {.track = kn_rnn_track_of(rnn, index, &views->record, dst_grad),
                         .has_initial_grad =
                             kn_is_given(kn_plan_tensor(plan, KN_RNN_INITIAL_STATE))};
    b.track.attention.place = attention;
    lay_out_grads(script, &b.track, index);
    views->grads = kn_script_scratch(script, KILNN_LIST(steps, batch, b.track.rnn.cell.grads_step));
    if (rnn->projects)
        views->state_grads = kn_script_scratch(script, KILNN_LIST(steps, batch, rnn->outputs));
    const int64_t used = script->used;
    const kilnn_list by_unit = KILNN_LIST(1, batch, rnn->cell.units);
    kn_view carries[2] = {kn_script_scratch(script, KILNN_LIST(1, batch, rnn->outputs))};
    if (rnn->cell.kind == KILNN_LSTM)
        carries[1] = kn_script_scratch(script, by_unit);
    b.grads = kn_rnn_series_of(views->grads);
    b.state_grads = kn_rnn_series_of(views->state_grads);
    b.state_carry = kn_rnn_series_of(carries[0]);
    b.memory_carry = kn_rnn_series_of(carries[1]);
    b.cell_carry =
        kn_rnn_series_of(rnn->projects ? kn_script_scratch(script, by_unit) : carries[0]);
    prepare_weights(script, &b.track, index);

    for (int i = 0; i < 2; i++)
        kn_script_copy(script, kn_view_at(carries[i], 0),
                       kn_view_at(kn_operand_view(plan, KN_RNN_FINAL_STATE + i), index));
    if (steps > 0 && batch > 0)
        kn_script_call(script, kn_rnn_run_backward, &b, sizeof b);
    for (int i = 0; i < 2; i++)
        kn_script_copy(script, kn_view_at(kn_operand_view(plan, KN_RNN_INITIAL_STATE + i), index),
                       kn_view_at(carries[i], 0));
    script->used = used;
    return b.track.rnn.cell;
}

static kn_view as_bf16(kn_script *script, kn_view matrix) {
    if (matrix.tensor.type == KILNN_BF16)
        return matrix;
    const kn_view copy = kn_script_scratch_of(script, KILNN_BF16, kn_shape_of(&matrix.tensor));
    kn_script_copy(script, copy, matrix);
    return copy;
}

// A product that belongs to some weights, in bf16 if they are and that is faster.
static void add_product(kn_script *script, const kn_view *weights, kn_view dst, kn_view a,
                        kn_view b, bool adds) {
    const int64_t used = script->used;
    if (kn_view_exists(&dst) && weights->tensor.type == KILNN_BF16 && kn_gemm_bf16()) {
        a = as_bf16(script, a);
        b = as_bf16(script, b);
    }
    kn_script_product(script, dst, a, b, adds);
    script->used = used;
}

static void add_weights_grads(kn_script *script, const kn_rnn *rnn, const kn_cell_form *cell,
                              int index, const track_views *views, kn_view src, bool adds) {
    kn_view weights[KN_RNN_FIELDS], dst[KN_RNN_FIELDS];
    for (int field = 0; field < KN_RNN_FIELDS; field++) {
        weights[field] = kn_rnn_weights(script, index, (kn_rnn_field)field);
        dst[field] = kn_rnn_weights(script, rnn->tracks + index, (kn_rnn_field)field);
    }
    const int64_t units = cell->units, all = rnn->gates * units;
    const kn_view grads = as_matrix(views->grads), extras = as_matrix(views->record.extras);
    const kn_view of_x = kn_view_slice(grads, 1, 0, all);
    const kn_view of_h = kn_view_slice(grads, 1, cell->state_grads, all);
    const kn_view old_states = without_padding(
        script, kn_view_slice(views->record.states, 0, kn_rnn_is_reversed(rnn, index), rnn->steps));
    add_product(script, &weights[KN_SRC_WEIGHTS], dst[KN_SRC_WEIGHTS], kn_view_transposed(of_x),
                src, adds);
    // The rows before `split` met the old states, and the others r * h.
    const int64_t split = cell->kind == KILNN_GRU_RESET_FIRST ? KN_GATE_N * units : all;
    add_product(script, &weights[KN_STATE_WEIGHTS],
                kn_view_slice(dst[KN_STATE_WEIGHTS], 0, 0, split),
                kn_view_transposed(kn_view_slice(of_h, 1, 0, split)), old_states, adds);
    if (split < all)
        add_product(script, &weights[KN_STATE_WEIGHTS],
                    kn_view_slice(dst[KN_STATE_WEIGHTS], 0, split, units),
                    kn_view_transposed(kn_view_slice(of_h, 1, split, units)), extras, adds);
    add_product(script, &weights[KN_PROJECTION], dst[KN_PROJECTION],
                kn_view_transposed(as_matrix(views->state_grads)), extras, adds);
    const int64_t biased = dst[KN_STATE_BIAS].tensor.shape[0];
    kn_script_sum_rows(script, dst[KN_SRC_BIAS], of_x, adds);
    kn_script_sum_rows(script, dst[KN_STATE_BIAS], kn_view_slice(of_h, 1, all - biased, biased),
                       adds);
    kn_script_sum_rows(script, dst[KN_PEEPHOLE],
                       kn_view_slice(grads, 1, cell->extra_grads, 3 * units), adds);
}

// What a layer reads and writes besides its weights and states.
typedef struct layer_views {
    kn_view src, src_grad; // matrices
    kn_view dst_grad, attention_grad;
    kn_place attention;
} layer_views;

static void add_track(kn_script *script, const kn_rnn *rnn, int index, const layer_views *layer,
                      bool accumulates) {
    track_views views = {.record = kn_rnn_record_of(rnn, index)};
    const kn_cell_form cell =
        add_steps(script, rnn, index, layer->dst_grad, layer->attention, &views);
    const kn_view grads = as_matrix(views.grads);
    const bool shares_src = !rnn->separate_stacks || index < rnn->directions;
    if (kn_view_exists(&layer->src_grad)) {
        const kn_view weights = plain_weights(script, index, KN_SRC_WEIGHTS);
        add_product(script, &weights, kn_rnn_inputs_of(rnn, index, layer->src_grad),
                    kn_view_slice(grads, 1, 0, rnn->gates * cell.units), weights,
                    shares_src && index % rnn->directions < rnn->directions - 1);
    }
    kn_script_sum_rows(script, layer->attention_grad,
                       kn_view_transposed(kn_view_slice(grads, 1, cell.extra_grads, cell.units)),
                       index < rnn->tracks - 1);
    add_weights_grads(script, rnn, &cell, index, &views, kn_rnn_inputs_of(rnn, index, layer->src),
                      accumulates);
}

// The output itself if it is f32 and its steps and sequences make one axis; otherwise scratch
// space.
static kn_view joinable(kn_script *script, kn_view output) {
    kn_view joined = output;
    return !kn_view_exists(&output) ||
                   (output.tensor.type == KILNN_F32 && kn_view_join(&joined, 0, 2))
               ? output
               : kn_script_scratch(script, kn_shape_of(&output.tensor));
}

static void add_layers(kn_script *script, const kn_rnn *rnn, bool accumulates) {
    const kilnn_plan *plan = &script->base;
    kn_view outputs[2], spare[2];
    for (int i = 0; i < 2; i++)
        outputs[i] = joinable(script, kn_operand_view(plan, KN_RNN_SRC_GRAD + i));
    for (int i = 0; i < 2 && i < rnn->layers - 1; i++)
        spare[i] = kn_script_scratch(script, kn_rnn_layer_shape(rnn, 0));
    layer_views views = {.dst_grad = kn_operand_view(plan, KN_RNN_DST),
                         .attention_grad = as_matrix(outputs[1]),
                         .attention =
                             kn_rnn_staged(script, kn_operand_view(plan, KN_RNN_ATTENTION))};
    if (kn_view_exists(&views.dst_grad) &&
        (views.dst_grad.tensor.type != KILNN_F32 || !kn_has_dense_rows(&views.dst_grad)))
        views.dst_grad = kn_script_stage(script, views.dst_grad);
    for (int layer = rnn->layers - 1; layer >= 0; layer--) {
        const kn_view src_grad = layer ? spare[(layer - 1) % 2] : outputs[0];
        views.src = layer ? as_matrix(kn_rnn_layer_record(rnn, layer - 1))
                          : without_padding(script, kn_operand_view(plan, KN_RNN_SRC));
        views.src_grad = as_matrix(src_grad);
        const int64_t used = script->used;
        for (int side = rnn->directions - 1; side >= 0; side--, script->used = used)
            add_track(script, rnn, layer * rnn->directions + side, &views, accumulates);
        views.dst_grad = src_grad;
    }
    // Zero times an infinite weight is not zero.
    const kn_view lengths = kn_operand_view(plan, KN_RNN_LENGTHS);
    if (kn_view_exists(&lengths))
        kn_script_mask(script, outputs[0], outputs[0], lengths);
    for (int i = 0; i < 2; i++)
        if (outputs[i].place.region == KN_IN_SCRATCH)
            kn_script_copy(script, kn_operand_view(plan, KN_RNN_SRC_GRAD + i), outputs[i]);
    script->base.kernel = "gemm";
}

kilnn_status kilnn_rnn_backward_plan(const kilnn_rnn_backward_args *args, kilnn_plan **plan) {
    static const char operation[] = "rnn_backward";
    KN_REQUIRE_POINTER(operation, args);
    KN_REQUIRE_POINTER(operation, plan);
    kn_rnn rnn;
    KN_TRY(kn_rnn_check(operation, &args->network, &args->src, &rnn));
    KN_TRY(kn_check_tensor(operation, "workspace", &args->workspace, KN_F32));
    const kn_rnn_tensor tensors[KN_RNN_TENSORS] = {
        {"src", &args->src, KN_INPUT},
        {"lengths", &args->lengths, KN_INPUT},
        {"attention", &args->attention, KN_INPUT},
        {"workspace", &args->workspace, KN_INPUT},
        {"dst_grad", &args->dst_grad, KN_INPUT},
        {"final_state_grad", &args->final_state_grad, KN_INPUT},
        {"final_cell_grad", &args->final_cell_grad, KN_INPUT},
        {"initial_state_grad", &args->initial_state_grad, KN_OUTPUT},
        {"initial_cell_grad", &args->initial_cell_grad, KN_OUTPUT},
        {"src_grad", &args->src_grad, KN_OUTPUT},
        {"attention_grad", &args->attention_grad, KN_OUTPUT}};
    kn_script *script;
    KN_TRY(
        kn_rnn_start(operation, &rnn, tensors, args->network.weights, args->weights_grad, &script));
    if (!kn_plan_is_empty(&script->base))
        add_layers(script, &rnn, args->accumulates);
    return kn_script_finish(script, plan);
}

KN_DEFINE_CALL(rnn_backward)
