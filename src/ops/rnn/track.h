// One direction of one layer as it runs, forward or backward: where each step finds its data.
#ifndef KN_OPS_RNN_TRACK_H
#define KN_OPS_RNN_TRACK_H

#include "ops/rnn/sweep.h"

// Rows, by slot and sequence.
typedef struct kn_rnn_series {
    kn_rnn_buffer buffer;
    int64_t slot_step, row_step;
} kn_rnn_series;

typedef struct kn_rnn_track {
    kn_rnn rnn;
    bool is_reversed;
    // Without a workspace, states take turns in two slots, and the gates are those of a few steps.
    int64_t state_mask, first_time;
    kn_rnn_series gates, states, memories, extras;
    kn_rnn_series dst; // or its gradient
    kn_rnn_buffer peephole, n_bias, attention;
    kn_rnn_matrix matrices[2]; // by phase
} kn_rnn_track;

typedef struct kn_rnn_forward {
    kn_rnn_track track;
    kn_rnn_matrix src_matrix;
    kn_rnn_series src;
    kn_rnn_series narrow_dst; // gets a copy of the track's dst, or without that of the states
    int64_t ahead;            // in steps
    int index;
    bool keeps_record, adds_to_dst;
    kn_coding coding; // src's, in a run
} kn_rnn_forward;

typedef struct kn_rnn_backward {
    kn_rnn_track track;
    kn_rnn_series grads, state_grads; // the second with a projection: of h, for every step
    kn_rnn_series state_carry, memory_carry, cell_carry; // the last: of h before its projection
    bool has_initial_grad;
} kn_rnn_backward;

// Steps of a script, whose contexts are the two structs above.
void kn_rnn_run_forward(const kn_run *run, const void *context);
void kn_rnn_run_backward(const kn_run *run, const void *context);

static inline kn_rnn_series kn_rnn_series_of(kn_view view) {
    return (kn_rnn_series){{view.place, NULL}, view.tensor.strides[0], view.tensor.strides[1]};
}

static inline kn_rnn_track kn_rnn_track_of(const kn_rnn *rnn, int index,
                                           const kn_rnn_record *record, kn_view layer) {
    return (kn_rnn_track){.rnn = *rnn,
                          .is_reversed = kn_rnn_is_reversed(rnn, index),
                          .state_mask = -1,
                          .gates = kn_rnn_series_of(record->gates),
                          .states = kn_rnn_series_of(record->states),
                          .memories = kn_rnn_series_of(record->memories),
                          .extras = kn_rnn_series_of(record->extras),
                          .dst = kn_rnn_series_of(kn_rnn_outputs_of(rnn, index, layer))};
}

// The time of the step that the forward pass takes after `turn` others.
static inline int64_t kn_rnn_time(const kn_rnn_track *track, int64_t turn) {
    return track->is_reversed ? track->rnn.steps - 1 - turn : turn;
}

// The step at time t lies between the states in slots t and t + 1.
static inline int64_t kn_rnn_slot(const kn_rnn_track *track, int64_t time, bool is_after) {
    return (time + (is_after != track->is_reversed)) & track->state_mask;
}

static inline void kn_rnn_bind_track(const kn_run *run, kn_rnn_track *track,
                                     const kn_coding *coding) {
    kn_rnn_buffer *all[] = {&track->gates.buffer,  &track->states.buffer, &track->memories.buffer,
                            &track->extras.buffer, &track->dst.buffer,    &track->peephole,
                            &track->n_bias,        &track->attention};
    for (int i = 0; i < KN_COUNT_OF(all); i++)
        kn_rnn_bind(run, all[i]);
    for (int phase = 0; phase < 2; phase++)
        kn_rnn_bind_matrix(run, &track->matrices[phase], coding);
}

static inline float *kn_rnn_at(const kn_rnn_series *series, int64_t slot, int64_t row,
                               int64_t column) {
    return kn_rnn_floats(&series->buffer,
                         slot * series->slot_step + row * series->row_step + column);
}

// The same for a series of any type, which must exist.
static inline kn_rnn_rows kn_rnn_rows_at(const kn_rnn_series *series, int64_t slot, int64_t row,
                                         int64_t column) {
    const kilnn_type type = series->buffer.place.type;
    const int64_t offset = slot * series->slot_step + row * series->row_step + column;
    return (kn_rnn_rows){kn_element_at(series->buffer.data, type, offset), type, series->row_step};
}

// All but what only the backward pass has. The sums are in the piece's tile.
static inline kn_cell_block kn_rnn_block(const kn_rnn_track *track, const kn_rnn_piece *piece,
                                         int64_t time, const kn_rnn_span *span) {
    const int64_t row = span->row, column = piece->column;
    const int64_t before = kn_rnn_slot(track, time, false), after = kn_rnn_slot(track, time, true);
    const kn_rnn_sums tile = kn_rnn_tile(piece);
    kn_cell_block block = {.cell = &track->rnn.cell,
                           .rows = span->rows,
                           .columns = piece->columns,
                           .sums = tile.data + (row - piece->row) * tile.step,
                           .sums_step = tile.step,
                           .sums_gate_step = tile.gate_step,
                           .gates = kn_rnn_at(&track->gates, time - track->first_time, row, column),
                           .old_memory = kn_rnn_at(&track->memories, before, row, column),
                           .memory = kn_rnn_at(&track->memories, after, row, column),
                           .extra = kn_rnn_at(&track->extras, time, row, column),
                           .peephole = kn_rnn_floats(&track->peephole, column),
                           .n_bias = kn_rnn_floats(&track->n_bias, column),
                           .attention =
                               kn_rnn_floats(&track->attention, time * track->rnn.batch + row)};
    block.state = block.extra;
    if (!track->rnn.projects) {
        block.old_state = kn_rnn_at(&track->states, before, row, column);
        block.state = kn_rnn_at(&track->states, after, row, column);
    }
    return block;
}

#endif
