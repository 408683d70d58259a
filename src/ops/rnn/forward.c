// Planning the forward pass: a script of layers, and of the tracks in each.
#include "ops/rnn/track.h"

// How many rows of gates are made ahead: enough to repay reading the weights, and no more.
enum {
    LEAST_AHEAD_ROWS = 192,
    AHEAD_FLOATS = 32768
};

// A layer's outputs. At the top they may be narrow, or both if two directions are added up.
typedef struct layer_outputs {
    kn_view f32, narrow;
} layer_outputs;

static kn_rnn_record scratch_record(kn_script *script, const kn_rnn *rnn, int64_t ahead) {
    const int64_t batch = rnn->batch, units = rnn->cell.units;
    kn_rnn_record record = {0};
    record.gates = kn_script_scratch(script, KILNN_LIST(ahead, batch, rnn->cell.gates_step));
    record.states = kn_script_scratch(script, KILNN_LIST(2, batch, rnn->outputs));
    if (rnn->cell.kind == KILNN_LSTM)
        record.memories = kn_script_scratch(script, KILNN_LIST(2, batch, units));
    if (rnn->projects || kn_rnn_is_gru(rnn))
        record.extras = kn_script_scratch(script, KILNN_LIST(1, batch, units));
    record.extras.tensor.strides[0] = 0;
    return record;
}

static kn_rnn_matrix prepare_matrix(kn_script *script, const kn_rnn_forward *f,
                                    kn_rnn_field field) {
    const kn_rnn *rnn = &f->track.rnn;
    const kn_view weights = kn_rnn_weights(script, f->index, field);
    const bool is_src = field == KN_SRC_WEIGHTS;
    kn_rnn_matrix matrix = kn_rnn_prepare_matrix(
        script, weights, field == KN_PROJECTION ? 1 : rnn->gates, rnn->steps * rnn->batch,
        is_src ? f->src.buffer.place.type : KILNN_F32);
    const int64_t count = weights.tensor.shape[0];
    if (rnn->is_quantized)
        matrix.scales.place = kn_script_scratch(script, KILNN_LIST(count)).place;
    if (rnn->is_quantized || is_src)
        matrix.bias.place = kn_script_scratch(script, KILNN_LIST(count + rnn->cell.units)).place;
    return matrix;
}

static void prepare_weights(kn_script *script, kn_rnn_forward *f) {
    kn_rnn_track *track = &f->track;
    const kn_rnn *rnn = &track->rnn;
    f->src_matrix = prepare_matrix(script, f, KN_SRC_WEIGHTS);
    track->matrices[0] = prepare_matrix(script, f, KN_STATE_WEIGHTS);
    if (rnn->projects)
        track->matrices[1] = prepare_matrix(script, f, KN_PROJECTION);
    if (rnn->cell.kind == KILNN_GRU_RESET_FIRST) {
        track->matrices[1] = kn_rnn_gates_of(track->matrices[0], KN_GATE_N, 1);
        track->matrices[0] = kn_rnn_gates_of(track->matrices[0], 0, KN_GATE_N);
    }
    track->peephole.place = kn_rnn_staged(script, kn_rnn_weights(script, f->index, KN_PEEPHOLE));
    track->n_bias = f->src_matrix.bias;
    track->n_bias.place.offset += rnn->gates * rnn->cell.units;
}

static void add_track(kn_script *script, const kn_rnn *rnn, int index, kn_view src,
                      const layer_outputs *dst, kn_place attention) {
    const kilnn_plan *plan = &script->base;
    const bool keeps_record = kn_is_given(kn_plan_tensor(plan, KN_RNN_WORKSPACE));
    const int64_t ahead_rows = kn_max(LEAST_AHEAD_ROWS, AHEAD_FLOATS / rnn->cell.gates_step);
    const int64_t ahead = kn_min(kn_ceil_div(ahead_rows, rnn->batch), rnn->steps);
    const kn_rnn_record record =
        keeps_record ? kn_rnn_record_of(rnn, index) : scratch_record(script, rnn, ahead);
    src = kn_rnn_inputs_of(rnn, index, src);
    kn_rnn_forward f = {
        .track = kn_rnn_track_of(rnn, index, &record, dst->f32),
        .src = {{src.place, NULL}, rnn->batch * src.tensor.strides[0], src.tensor.strides[0]},
        .index = index,
        .ahead = ahead,
        .keeps_record = keeps_record,
        .adds_to_dst =
            index % rnn->directions == 1 && kn_rnn_sides(rnn, index / rnn->directions) == 1};
    f.track.state_mask = keeps_record ? -1 : 1;
    f.track.attention.place = attention;
    if (!kn_view_exists(&dst->f32) || f.adds_to_dst)
        f.narrow_dst = kn_rnn_series_of(kn_rnn_outputs_of(rnn, index, dst->narrow));
    prepare_weights(script, &f);

    const int64_t first = kn_rnn_slot(&f.track, kn_rnn_time(&f.track, 0), false);
    const int64_t last = kn_rnn_slot(&f.track, kn_rnn_time(&f.track, rnn->steps), false);
    const kn_view *states[] = {&record.states, &record.memories};
    for (int i = 0; i < 2; i++)
        kn_script_copy(script, kn_view_at(*states[i], first),
                       kn_view_at(kn_operand_view(plan, KN_RNN_INITIAL_STATE + i), index));
    kn_script_call(script, kn_rnn_run_forward, &f, sizeof f);
    for (int i = 0; i < 2; i++)
        kn_script_copy(script, kn_view_at(kn_operand_view(plan, KN_RNN_FINAL_STATE + i), index),
                       kn_view_at(*states[i], last));
}

// Where a layer below the last puts its outputs. Two buffers in `spare` take turns.
static kn_view hidden_layer(kn_script *script, const kn_rnn *rnn, int layer, kn_view spare[2]) {
    if (kn_is_given(kn_plan_tensor(&script->base, KN_RNN_WORKSPACE)))
        return kn_rnn_layer_record(rnn, layer);
    if (layer < 2)
        spare[layer] = kn_script_scratch(script, kn_rnn_layer_shape(rnn, layer));
    return spare[layer % 2];
}

static layer_outputs top_layer(kn_script *script, const kn_rnn *rnn, kn_view dst) {
    if (!kn_view_exists(&dst) || dst.tensor.type == KILNN_F32)
        return (layer_outputs){.f32 = dst};
    layer_outputs outputs = {.narrow = dst};
    if (rnn->direction == KILNN_RNN_BOTH_SUM)
        outputs.f32 = kn_script_scratch(script, kn_shape_of(&dst.tensor));
    return outputs;
}

static void add_layers(kn_script *script, const kn_rnn *rnn) {
    const kilnn_plan *plan = &script->base;
    const kn_place attention = kn_rnn_staged(script, kn_operand_view(plan, KN_RNN_ATTENTION));
    const kn_view dst = kn_operand_view(plan, KN_RNN_DST);
    const kn_view top = kn_has_dense_rows(&dst) ? dst
                                                : kn_script_scratch_of(script, dst.tensor.type,
                                                                       kn_shape_of(&dst.tensor));
    kn_view below = kn_operand_view(plan, KN_RNN_SRC), spare[2] = {0};
    if (!kn_has_dense_rows(&below))
        below = kn_script_stage_as_is(script, below);
    for (int layer = 0; layer < rnn->layers; layer++) {
        const kn_view src = kn_script_matrix(script, below, 2);
        const layer_outputs outputs =
            layer == rnn->layers - 1
                ? top_layer(script, rnn, top)
                : (layer_outputs){.f32 = hidden_layer(script, rnn, layer, spare)};
        below = outputs.f32;
        const int64_t used = script->used;
        for (int side = 0; side < rnn->directions; side++, script->used = used)
            add_track(script, rnn, layer * rnn->directions + side, src, &outputs, attention);
    }
    if (!kn_has_dense_rows(&dst))
        kn_script_copy(script, dst, top);
    script->base.kernel = "gemm";
}

static kilnn_status check(const kilnn_rnn_args *args, kn_rnn *rnn) {
    KN_REQUIRE_POINTER("rnn", args);
    return kn_rnn_check("rnn", &args->network, &args->src, rnn);
}

kilnn_status kilnn_rnn_shape(const kilnn_rnn_args *args, kilnn_list *shape) {
    KN_REQUIRE_POINTER("rnn", shape);
    kn_rnn rnn;
    KN_TRY(check(args, &rnn));
    *shape = kn_rnn_layer_shape(&rnn, rnn.layers - 1);
    return KILNN_OK;
}

kilnn_status kilnn_rnn_state_shape(const kilnn_rnn_args *args, kilnn_list *shape) {
    KN_REQUIRE_POINTER("rnn", shape);
    kn_rnn rnn;
    KN_TRY(check(args, &rnn));
    *shape = KILNN_LIST(rnn.tracks, rnn.batch, rnn.outputs);
    return KILNN_OK;
}

kilnn_status kilnn_rnn_cell_shape(const kilnn_rnn_args *args, kilnn_list *shape) {
    KN_REQUIRE_POINTER("rnn", shape);
    kn_rnn rnn;
    KN_TRY(check(args, &rnn));
    *shape = KILNN_LIST(rnn.tracks, rnn.batch, rnn.cell.units);
    return KILNN_OK;
}

kilnn_status kilnn_rnn_workspace_shape(const kilnn_rnn_args *args, kilnn_list *shape) {
    KN_REQUIRE_POINTER("rnn", shape);
    kn_rnn rnn;
    KN_TRY(check(args, &rnn));
    *shape = kn_rnn_workspace_shape(&rnn);
    return KILNN_OK;
}

kilnn_status kilnn_rnn_plan(const kilnn_rnn_args *args, kilnn_plan **plan) {
    KN_REQUIRE_POINTER("rnn", plan);
    kn_rnn rnn;
    KN_TRY(check(args, &rnn));
    const kn_rnn_tensor tensors[KN_RNN_TENSORS] = {
        {"src", &args->src, KN_INPUT},
        {"lengths", &args->lengths, KN_INPUT},
        {"attention", &args->attention, KN_INPUT},
        {"workspace", &args->workspace, KN_OUTPUT},
        {"dst", &args->dst, KN_OUTPUT},
        {"final_state", &args->final_state, KN_OUTPUT},
        {"final_cell", &args->final_cell, KN_OUTPUT},
        {"initial_state", &args->initial_state, KN_INPUT_IN_PLACE},
        {"initial_cell", &args->initial_cell, KN_INPUT_IN_PLACE}};
    kn_script *script;
    KN_TRY(kn_rnn_start("rnn", &rnn, tensors, args->network.weights, NULL, &script));
    if (!kn_plan_is_empty(&script->base))
        add_layers(script, &rnn);
    return kn_script_finish(script, plan);
}

KN_DEFINE_CALL(rnn)
