// What the forward and the backward pass share: a checked network, its operands and its workspace.
// A "track" is one direction of one layer.
#ifndef KN_OPS_RNN_NETWORK_H
#define KN_OPS_RNN_NETWORK_H

#include "kernels/cell.h"
#include "ops/shared/script.h"

// Slots. In the backward pass those from DST to INITIAL_CELL hold gradients. Each track's weights
// follow, and then their gradients.
enum {
    KN_RNN_SRC,
    KN_RNN_LENGTHS,
    KN_RNN_ATTENTION,
    KN_RNN_WORKSPACE,
    KN_RNN_DST,
    KN_RNN_FINAL_STATE,
    KN_RNN_FINAL_CELL,
    KN_RNN_INITIAL_STATE,
    KN_RNN_INITIAL_CELL,
    KN_RNN_SRC_GRAD,
    KN_RNN_ATTENTION_GRAD,
    KN_RNN_TENSORS
};

typedef enum kn_rnn_field {
    KN_SRC_WEIGHTS,
    KN_STATE_WEIGHTS,
    KN_SRC_BIAS,
    KN_STATE_BIAS,
    KN_PEEPHOLE,
    KN_PROJECTION,
    KN_RNN_FIELDS
} kn_rnn_field;

typedef struct kn_rnn {
    kn_cell_form cell;
    kilnn_rnn_direction direction;
    int gates, layers, directions, tracks;
    bool separate_stacks, projects, is_quantized;
    int64_t steps, batch, inputs, outputs;
} kn_rnn;

// One of a call's tensors other than the weights.
typedef struct kn_rnn_tensor {
    const char *name;
    const kilnn_tensor *tensor;
    kn_use use;
} kn_rnn_tensor;

kilnn_status kn_rnn_check(const char *operation, const kilnn_rnn_network *network,
                          const kilnn_tensor *src, kn_rnn *rnn);
// Checks the rest, and makes a script with all the operands. `weights_grad` may be null.
kilnn_status kn_rnn_start(const char *operation, const kn_rnn *rnn,
                          const kn_rnn_tensor tensors[KN_RNN_TENSORS],
                          const kilnn_rnn_weights *weights, const kilnn_rnn_weights *weights_grad,
                          kn_script **script);

static inline bool kn_rnn_is_gru(const kn_rnn *rnn) {
    return rnn->cell.kind == KILNN_GRU || rnn->cell.kind == KILNN_GRU_RESET_FIRST;
}

static inline bool kn_rnn_is_reversed(const kn_rnn *rnn, int track) {
    return rnn->direction == KILNN_RNN_REVERSE || track % rnn->directions == 1;
}

// How many sets of outputs stand side by side in what a layer gives: 1 or 2.
static inline int kn_rnn_sides(const kn_rnn *rnn, int layer) {
    bool stays_apart = rnn->separate_stacks && layer < rnn->layers - 1;
    return stays_apart || rnn->direction == KILNN_RNN_BOTH_CONCAT ? rnn->directions : 1;
}

// The gradients are those of the tracks from rnn->tracks on.
static inline int kn_rnn_weights_slot(int track, kn_rnn_field field) {
    return KN_RNN_TENSORS + track * KN_RNN_FIELDS + (int)field;
}

static inline kn_view kn_rnn_weights(const kn_script *script, int track, kn_rnn_field field) {
    return kn_operand_view(&script->base, kn_rnn_weights_slot(track, field));
}

// What a track keeps of its steps.
typedef struct kn_rnn_record {
    kn_view gates;            // (steps, batch, gates_step)
    kn_view states, memories; // (steps + 1, batch, outputs) and (steps + 1, batch, units)
    kn_view extras;           // (steps, batch, units): a GRU's, or h before its projection
} kn_rnn_record;

kilnn_list kn_rnn_workspace_shape(const kn_rnn *rnn);
kn_rnn_record kn_rnn_record_of(const kn_rnn *rnn, int track);
// (steps, batch, sides * outputs) of a layer below the last: its shape, and its workspace.
kilnn_list kn_rnn_layer_shape(const kn_rnn *rnn, int layer);
kn_view kn_rnn_layer_record(const kn_rnn *rnn, int layer);

// A track's part of its layer's outputs: (steps, batch, outputs).
kn_view kn_rnn_outputs_of(const kn_rnn *rnn, int track, kn_view layer);
// A track's part of the matrix that its layer reads.
kn_view kn_rnn_inputs_of(const kn_rnn *rnn, int track, kn_view matrix);

// Whether the last axis has no gaps, as the kernels need. True of a view that is left out.
static inline bool kn_has_dense_rows(const kn_view *view) {
    const int last = view->tensor.rank - 1;
    return last < 0 || view->tensor.shape[last] <= 1 || view->tensor.strides[last] == 1;
}

// Null if the view is left out; otherwise dense f32.
kn_place kn_rnn_staged(kn_script *script, kn_view view);

int64_t kn_rnn_length(const kn_run *run, int64_t sequence);

#endif
