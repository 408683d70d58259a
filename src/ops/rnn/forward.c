// The forward pass. The inputs' products are taken for many steps at once, and then the steps.
#include "ops/rnn/track.h"

#include <string.h>

// How many rows of gates are made ahead: enough to repay reading the weights, and no more.
enum {
    LEAST_AHEAD_ROWS = 192,
    AHEAD_FLOATS = 32768
};

typedef struct forward_track {
    kn_rnn_track track;
    kn_rnn_matrix src_matrix;
    kn_place src, bias;
    int64_t src_step, ahead; // between rows, and in steps
    int bias_slot;           // src_bias, which state_bias follows
    bool keeps_record, adds_to_dst;
} forward_track;

static void project_inputs(const void *context, const kn_rnn_piece *piece) {
    const forward_track *f = context;
    const kn_rnn_track *track = &f->track;
    const int64_t time = piece->turn, row = time * track->rnn.batch + piece->row;
    kn_rnn_sums gates = {
        kn_rnn_at(piece->run, &track->gates, time - track->first_time, piece->row, piece->column),
        track->gates.row_step, track->rnn.cell.units, kn_address(piece->run, f->bias), false};
    kn_rnn_multiply(&f->src_matrix, piece, kn_rnn_offset(piece->run, f->src, row * f->src_step),
                    f->src_step, gates);
}

// Gives the new states to dst, and keeps the old ones of sequences that have ended.
static void finish_step(const forward_track *f, const kn_rnn_piece *piece, int64_t time,
                        const kn_rnn_span *span) {
    const kn_rnn_track *track = &f->track;
    const kn_run *run = piece->run;
    const int64_t row = span->row, column = piece->column, step = track->states.row_step;
    float *state = kn_rnn_at(run, &track->states, kn_rnn_slot(track, time, true), row, column);
    float *dst = kn_rnn_at(run, &track->dst, time, row, column);
    if (span->is_active && dst)
        kn_cell_kernels()->move_rows(dst, track->dst.row_step, state, step, span->rows,
                                     piece->columns, f->adds_to_dst);
    if (span->is_active)
        return;
    kn_cell_kernels()->move_rows(
        state, step, kn_rnn_at(run, &track->states, kn_rnn_slot(track, time, false), row, column),
        step, span->rows, piece->columns, false);
    if (dst)
        kn_rnn_zero_rows(dst, track->dst.row_step, span->rows, piece->columns);
}

// The backward pass multiplies the extras of ended sequences by zero, so they must be finite.
static void stand_still(const kn_cell_block *block) {
    const int64_t units = block->cell->units;
    if (block->memory)
        kn_cell_kernels()->move_rows(block->memory, units, block->old_memory, units, block->rows,
                                     block->columns, false);
    if (block->extra)
        kn_rnn_zero_rows(block->extra, units, block->rows, block->columns);
}

static void run_cell(const forward_track *f, const kn_rnn_piece *piece, int phase) {
    const kn_rnn_track *track = &f->track;
    const int64_t time = kn_rnn_time(track, piece->turn);
    const kn_rnn_series *from = phase ? &track->extras : &track->states;
    const int64_t slot = phase ? time : kn_rnn_slot(track, time, false);
    const kn_rnn_piece active = kn_rnn_trim(piece, time);
    kn_rnn_multiply(&track->matrices[phase], &active,
                    kn_rnn_at(piece->run, from, slot, piece->row, 0), from->row_step,
                    kn_rnn_tile(piece));
    for (kn_rnn_span span = {0}; kn_rnn_next_span(piece, time, &span);) {
        const kn_cell_block block = kn_rnn_block(track, piece, time, &span);
        if (span.is_active)
            kn_cell_kernels()->forward[block.cell->kind][phase](&block);
        else if (phase == 0)
            stand_still(&block);
        if (phase == 1 || !track->matrices[1].gates)
            finish_step(f, piece, time, &span);
    }
}

static void first_phase(const void *context, const kn_rnn_piece *piece) {
    run_cell(context, piece, 0);
}

static void second_phase(const void *context, const kn_rnn_piece *piece) {
    run_cell(context, piece, 1);
}

static void projection_phase(const void *context, const kn_rnn_piece *piece) {
    const forward_track *f = context;
    const kn_rnn_track *track = &f->track;
    const int64_t time = kn_rnn_time(track, piece->turn);
    const kn_rnn_piece active = kn_rnn_trim(piece, time);
    kn_rnn_sums states = {.data =
                              kn_rnn_at(piece->run, &track->states, kn_rnn_slot(track, time, true),
                                        piece->row, piece->column),
                          .step = track->states.row_step};
    kn_rnn_multiply(&track->matrices[1], &active,
                    kn_rnn_at(piece->run, &track->extras, time, piece->row, 0),
                    track->extras.row_step, states);
    for (kn_rnn_span span = {0}; kn_rnn_next_span(piece, time, &span);)
        finish_step(f, piece, time, &span);
}

// Adds `count` elements of a bias, if it is given, from `first` on.
static void add_bias(const kn_run *run, int slot, int64_t first, int64_t count, float *sum) {
    const float *bias = run->data[slot];
    const int64_t step = kn_plan_tensor(run->plan, slot)->strides[0];
    if (bias && step == 1)
        kn_cell_kernels()->move_rows(sum, 0, bias + first, 0, 1, count, true);
    else if (bias)
        kn_cell_kernels()->move_rows(sum, 1, bias + first * step, step, count, 1, true);
}

// The two biases become one, except that KILNN_GRU keeps H_n's apart, after the others.
static void join_biases(const kn_run *run, const forward_track *f) {
    const kn_rnn *rnn = &f->track.rnn;
    const int64_t units = rnn->cell.units, all = rnn->gates * units;
    const int64_t apart = rnn->cell.kind == KILNN_GRU ? units : 0;
    const int64_t joined = kn_plan_tensor(run->plan, f->bias_slot + 1)->shape[0] - apart;
    float *bias = kn_address(run, f->bias);
    memset(bias, 0, (size_t)(all + apart) * sizeof(float));
    add_bias(run, f->bias_slot, 0, all, bias);
    add_bias(run, f->bias_slot + 1, 0, joined, bias);
    add_bias(run, f->bias_slot + 1, joined, apart, bias + all);
}

static void run_track(const kn_run *run, const void *context) {
    forward_track f = *(const forward_track *)context;
    kn_rnn_track *track = &f.track;
    const kn_rnn *rnn = &track->rnn;
    kn_rnn_sweep inputs = {.phases = {{&f.src_matrix, project_inputs}}, .context = &f};
    kn_rnn_sweep steps = {{{&track->matrices[0], first_phase}}, &f, rnn->batch, 0, 0};
    if (track->matrices[1].gates)
        steps.phases[1] =
            (kn_rnn_phase){&track->matrices[1], rnn->projects ? projection_phase : second_phase};
    join_biases(run, &f);
    for (; steps.first_turn < rnn->steps; steps.first_turn = steps.end_turn) {
        steps.end_turn = kn_min(steps.first_turn + f.ahead, rnn->steps);
        // To the inputs these steps are a single one, at the earliest of their times.
        inputs.first_turn = track->is_reversed ? rnn->steps - steps.end_turn : steps.first_turn;
        inputs.end_turn = inputs.first_turn + 1;
        inputs.rows = (steps.end_turn - steps.first_turn) * rnn->batch;
        track->first_time = f.keeps_record ? 0 : inputs.first_turn;
        kn_rnn_run_sweep(run, &inputs);
        kn_rnn_run_sweep(run, &steps);
    }
}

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

static void prepare_weights(kn_script *script, forward_track *f, int index) {
    kn_rnn_track *track = &f->track;
    const kn_rnn *rnn = &track->rnn;
    const int64_t rows = rnn->steps * rnn->batch, units = rnn->cell.units;
    f->src_matrix = kn_rnn_prepare_matrix(script, kn_rnn_weights(script, index, KN_SRC_WEIGHTS),
                                          rnn->gates, rows);
    track->matrices[0] = kn_rnn_prepare_matrix(
        script, kn_rnn_weights(script, index, KN_STATE_WEIGHTS), rnn->gates, rows);
    if (rnn->projects)
        track->matrices[1] =
            kn_rnn_prepare_matrix(script, kn_rnn_weights(script, index, KN_PROJECTION), 1, rows);
    if (rnn->cell.kind == KILNN_GRU_RESET_FIRST) {
        track->matrices[1] = kn_rnn_gates_of(track->matrices[0], KN_GATE_N, 1);
        track->matrices[0] = kn_rnn_gates_of(track->matrices[0], 0, KN_GATE_N);
    }
    track->peephole = kn_rnn_staged(script, kn_rnn_weights(script, index, KN_PEEPHOLE));
    kn_view biases = kn_script_scratch(script, KILNN_LIST(rnn->gates + 1, units));
    f->bias = biases.place;
    track->n_bias = kn_view_at(biases, rnn->gates).place;
    f->bias_slot = KN_RNN_TENSORS + index * KN_RNN_FIELDS + KN_SRC_BIAS;
}

static void add_track(kn_script *script, const kn_rnn *rnn, int index, kn_view src, kn_view dst,
                      kn_place attention) {
    const kilnn_plan *plan = &script->base;
    const bool keeps_record = kn_is_given(kn_plan_tensor(plan, KN_RNN_WORKSPACE));
    const int64_t ahead_rows = kn_max(LEAST_AHEAD_ROWS, AHEAD_FLOATS / rnn->cell.gates_step);
    const int64_t ahead = kn_min(kn_ceil_div(ahead_rows, rnn->batch), rnn->steps);
    const kn_rnn_record record =
        keeps_record ? kn_rnn_record_of(rnn, index) : scratch_record(script, rnn, ahead);
    src = kn_rnn_inputs_of(rnn, index, src);
    forward_track f = {.track = kn_rnn_track_of(rnn, index, &record, dst),
                       .src = src.place,
                       .src_step = src.tensor.strides[0],
                       .ahead = ahead,
                       .keeps_record = keeps_record,
                       .adds_to_dst = index % rnn->directions == 1 &&
                                      kn_rnn_sides(rnn, index / rnn->directions) == 1};
    f.track.state_mask = keeps_record ? -1 : 1;
    f.track.attention = attention;
    prepare_weights(script, &f, index);

    const int64_t first = kn_rnn_slot(&f.track, kn_rnn_time(&f.track, 0), false);
    const int64_t last = kn_rnn_slot(&f.track, kn_rnn_time(&f.track, rnn->steps), false);
    const kn_view *states[] = {&record.states, &record.memories};
    for (int i = 0; i < 2; i++)
        kn_script_copy(script, kn_view_at(*states[i], first),
                       kn_view_at(kn_operand_view(plan, KN_RNN_INITIAL_STATE + i), index));
    kn_script_call(script, run_track, &f, sizeof f);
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

static void add_layers(kn_script *script, const kn_rnn *rnn) {
    const kilnn_plan *plan = &script->base;
    const kn_place attention = kn_rnn_staged(script, kn_operand_view(plan, KN_RNN_ATTENTION));
    const kn_view dst = kn_operand_view(plan, KN_RNN_DST);
    const kn_view top =
        kn_has_dense_rows(&dst) ? dst : kn_script_scratch(script, kn_shape_of(&dst.tensor));
    kn_view below = kn_operand_view(plan, KN_RNN_SRC), spare[2] = {0};
    if (!kn_has_dense_rows(&below))
        below = kn_script_stage(script, below);
    for (int layer = 0; layer < rnn->layers; layer++) {
        const kn_view src = kn_script_matrix(script, below, 2);
        below = layer == rnn->layers - 1 ? top : hidden_layer(script, rnn, layer, spare);
        const int64_t used = script->used;
        for (int side = 0; side < rnn->directions; side++, script->used = used)
            add_track(script, rnn, layer * rnn->directions + side, src, below, attention);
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
