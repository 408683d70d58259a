// A track's forward pass. The inputs' products are taken for many steps at once, and then the
// steps.
#include "ops/rnn/quantized.h"
#include "ops/rnn/track.h"
#include "ops/shared/recode.h"

#include <string.h>

enum {
    BUFFER_FLOATS = 256
};

static void project_inputs(const void *context, const kn_rnn_piece *piece) {
    const kn_rnn_forward *f = context;
    const kn_rnn_track *track = &f->track;
    const int64_t time = piece->turn;
    kn_rnn_sums gates = {
        kn_rnn_at(&track->gates, time - track->first_time, piece->row, piece->column),
        track->gates.row_step, track->rnn.cell.units};
    kn_rnn_multiply(&f->src_matrix, piece, kn_rnn_rows_at(&f->src, time, piece->row, 0), gates);
}

// Gives the new states to dst, and keeps the old ones of sequences that have ended.
static void finish_step(const kn_rnn_forward *f, const kn_rnn_piece *piece, int64_t time,
                        const kn_rnn_span *span) {
    static const float zeros[KN_RNN_MOST_COLUMNS];
    const kn_rnn_track *track = &f->track;
    const int64_t row = span->row, column = piece->column, step = track->states.row_step;
    const int64_t rows = span->rows, columns = piece->columns;
    float *state = kn_rnn_at(&track->states, kn_rnn_slot(track, time, true), row, column);
    kn_rnn_rows outputs = {state, KILNN_F32, step};
    if (!span->is_active) {
        kn_cell_rows()->move_rows(
            state, step, kn_rnn_at(&track->states, kn_rnn_slot(track, time, false), row, column),
            step, rows, columns, false);
        outputs = (kn_rnn_rows){zeros, KILNN_F32, 0};
    } else if (track->rnn.is_quantized) {
        kn_rnn_round(&f->coding, (kn_rnn_rounding){0}, state, step, rows, columns);
    }
    float *dst = kn_rnn_at(&track->dst, time, row, column);
    if (dst) {
        kn_cell_rows()->move_rows(dst, track->dst.row_step, outputs.data, outputs.step, rows,
                                  columns, f->adds_to_dst);
        outputs = (kn_rnn_rows){dst, KILNN_F32, track->dst.row_step};
    }
    if (f->narrow_dst.buffer.data)
        kn_rnn_convert(&f->coding, kn_rnn_rows_at(&f->narrow_dst, time, row, column), outputs, rows,
                       columns);
}

// The backward pass multiplies the extras of ended sequences by zero, so they must be finite.
static void stand_still(const kn_cell_block *block) {
    const int64_t units = block->cell->units;
    if (block->memory)
        kn_cell_rows()->move_rows(block->memory, units, block->old_memory, units, block->rows,
                                  block->columns, false);
    if (block->extra)
        kn_rnn_zero_rows(block->extra, units, block->rows, block->columns);
}

static void run_cell(const kn_rnn_forward *f, const kn_rnn_piece *piece, int phase) {
    const kn_rnn_track *track = &f->track;
    const int64_t time = kn_rnn_time(track, piece->turn);
    const kn_rnn_series *from = phase ? &track->extras : &track->states;
    const int64_t slot = phase ? time : kn_rnn_slot(track, time, false);
    const kn_rnn_piece active = kn_rnn_trim(piece, time);
    kn_rnn_multiply(&track->matrices[phase], &active, kn_rnn_rows_at(from, slot, piece->row, 0),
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
    const kn_rnn_forward *f = context;
    const kn_rnn_track *track = &f->track;
    const int64_t time = kn_rnn_time(track, piece->turn);
    const kn_rnn_piece active = kn_rnn_trim(piece, time);
    kn_rnn_sums states = {.data = kn_rnn_at(&track->states, kn_rnn_slot(track, time, true),
                                            piece->row, piece->column),
                          .step = track->states.row_step};
    kn_rnn_multiply(&track->matrices[1], &active,
                    kn_rnn_rows_at(&track->extras, time, piece->row, 0), states);
    for (kn_rnn_span span = {0}; kn_rnn_next_span(piece, time, &span);)
        finish_step(f, piece, time, &span);
}

// Adds `count` elements of a bias, if it is given, from `first` on.
static void add_bias(const kn_run *run, int slot, int64_t first, int64_t count, float *sum) {
    const kn_coded bias = kn_coded_operand(run, slot);
    const int64_t step = kn_plan_tensor(run->plan, slot)->strides[0];
    if (bias.data && step == 1 && bias.coding.type == KILNN_F32) {
        kn_cell_rows()->move_rows(sum, 0, (const float *)bias.data + first, 0, 1, count, true);
        return;
    }
    for (int64_t done = 0; bias.data && done < count; done += BUFFER_FLOATS) {
        float values[BUFFER_FLOATS];
        const int64_t some = kn_min(count - done, BUFFER_FLOATS);
        kn_recode_box(1, &some, kn_plain(values, KILNN_F32), &(int64_t){1},
                      kn_coded_at(bias, (first + done) * step), &step);
        kn_cell_rows()->move_rows(sum + done, 0, values, 0, 1, some, true);
    }
}

// The two biases become one, except that KILNN_GRU keeps H_n's apart, after the others.
static void join_biases(const kn_run *run, const kn_rnn_forward *f) {
    const kn_rnn *rnn = &f->track.rnn;
    const int64_t units = rnn->cell.units, all = rnn->gates * units;
    const int64_t apart = rnn->cell.kind == KILNN_GRU ? units : 0;
    const int slot = kn_rnn_weights_slot(f->index, KN_SRC_BIAS); // which state_bias follows
    const int64_t joined = kn_plan_tensor(run->plan, slot + 1)->shape[0] - apart;
    float *bias = f->src_matrix.bias.data;
    memset(bias, 0, (size_t)(all + apart) * sizeof(float));
    add_bias(run, slot, 0, all, bias);
    add_bias(run, slot + 1, 0, joined, bias);
    add_bias(run, slot + 1, joined, apart, bias + all);
}

static void list_scales(const kn_run *run, const kn_rnn_forward *f) {
    const kn_rnn_matrix *matrices = f->track.matrices;
    kn_rnn_list_scales(run, &f->src_matrix, kn_rnn_weights_slot(f->index, KN_SRC_WEIGHTS));
    for (int i = 0; i <= f->track.rnn.projects; i++) {
        const kn_rnn_matrix *m = &matrices[i];
        kn_rnn_zero_rows(m->bias.data, m->columns, m->shape.matrices, m->columns);
        kn_rnn_list_scales(run, m,
                           kn_rnn_weights_slot(f->index, i ? KN_PROJECTION : KN_STATE_WEIGHTS));
    }
}

// The script copies the numbers of a state that is bytes, and not their values.
static void round_states(const kn_run *run, const kn_rnn_forward *f, bool are_final) {
    const kn_rnn_track *track = &f->track;
    const int slot = are_final ? KN_RNN_FINAL_STATE : KN_RNN_INITIAL_STATE;
    const bool are_bytes = kn_is_in(kn_plan_tensor(run->plan, slot)->type, KN_BYTES);
    const int64_t time = kn_rnn_time(track, are_final ? track->rnn.steps : 0);
    kn_rnn_round(&f->coding, (kn_rnn_rounding){are_bytes && !are_final, are_bytes && are_final},
                 kn_rnn_at(&track->states, kn_rnn_slot(track, time, false), 0, 0),
                 track->states.row_step, track->rnn.batch, track->rnn.outputs);
}

static void bind(const kn_run *run, kn_rnn_forward *f) {
    f->coding = kn_coding_of(run, KN_RNN_SRC);
    kn_rnn_bind_track(run, &f->track, &f->coding);
    kn_rnn_bind_matrix(run, &f->src_matrix, &f->coding);
    kn_rnn_bind(run, &f->src.buffer);
    kn_rnn_bind(run, &f->narrow_dst.buffer);
}

void kn_rnn_run_forward(const kn_run *run, const void *context) {
    kn_rnn_forward f = *(const kn_rnn_forward *)context;
    kn_rnn_track *track = &f.track;
    const kn_rnn *rnn = &track->rnn;
    kn_rnn_sweep inputs = {.phases = {{&f.src_matrix, project_inputs}}, .context = &f};
    kn_rnn_sweep steps = {{{&track->matrices[0], first_phase}}, &f, rnn->batch, 0, 0};
    if (track->matrices[1].gates)
        steps.phases[1] =
            (kn_rnn_phase){&track->matrices[1], rnn->projects ? projection_phase : second_phase};
    bind(run, &f);
    join_biases(run, &f);
    if (rnn->is_quantized) {
        list_scales(run, &f);
        round_states(run, &f, false);
    }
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
    if (rnn->is_quantized)
        round_states(run, &f, true);
}
