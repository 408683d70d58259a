// Where things are: in the workspace, and in the tensors between layers.
#include "ops/rnn/network.h"

// Takes a dense tensor from the workspace, of which `*used` floats are taken.
static kn_view take(int64_t *used, kilnn_list shape) {
    kn_view view = {.tensor = kilnn_dense(NULL, KILNN_F32, shape),
                    .place = {KN_IN_OPERAND, KN_RNN_WORKSPACE, *used, KILNN_F32}};
    *used += kn_round_up(kn_element_count(&view.tensor), KN_CACHE_LINE / sizeof(float));
    return view;
}

static kn_rnn_record take_record(const kn_rnn *rnn, int64_t *used) {
    const int64_t steps = rnn->steps, batch = rnn->batch, units = rnn->cell.units;
    kn_rnn_record record = {0};
    record.gates = take(used, KILNN_LIST(steps, batch, rnn->cell.gates_step));
    record.states = take(used, KILNN_LIST(steps + 1, batch, rnn->outputs));
    if (rnn->cell.kind == KILNN_LSTM)
        record.memories = take(used, KILNN_LIST(steps + 1, batch, units));
    if (rnn->projects || kn_rnn_is_gru(rnn))
        record.extras = take(used, KILNN_LIST(steps, batch, units));
    return record;
}

kilnn_list kn_rnn_layer_shape(const kn_rnn *rnn, int layer) {
    return KILNN_LIST(rnn->steps, rnn->batch, kn_rnn_sides(rnn, layer) * rnn->outputs);
}

// The tracks' records come first, and then the layers' outputs.
static int64_t floats_before(const kn_rnn *rnn, int tracks, int layers) {
    int64_t per_track = 0, per_layer = 0;
    take_record(rnn, &per_track);
    take(&per_layer, kn_rnn_layer_shape(rnn, 0));
    return tracks * per_track + layers * per_layer;
}

kilnn_list kn_rnn_workspace_shape(const kn_rnn *rnn) {
    return KILNN_LIST(floats_before(rnn, rnn->tracks, rnn->layers - 1));
}

kn_rnn_record kn_rnn_record_of(const kn_rnn *rnn, int track) {
    int64_t used = floats_before(rnn, track, 0);
    return take_record(rnn, &used);
}

kn_view kn_rnn_layer_record(const kn_rnn *rnn, int layer) {
    int64_t used = floats_before(rnn, rnn->tracks, layer);
    return take(&used, kn_rnn_layer_shape(rnn, layer));
}

kn_view kn_rnn_outputs_of(const kn_rnn *rnn, int track, kn_view layer) {
    const int side = track % kn_rnn_sides(rnn, track / rnn->directions);
    if (layer.tensor.rank < 4)
        return kn_view_slice(layer, 2, side * rnn->outputs, rnn->outputs);
    layer = kn_view_slice(layer, 2, side, 1);
    kn_view_join(&layer, 2, 4);
    return layer;
}

kn_view kn_rnn_inputs_of(const kn_rnn *rnn, int track, kn_view matrix) {
    if (!rnn->separate_stacks || track < rnn->directions)
        return matrix;
    return kn_view_slice(matrix, 1, track % 2 * rnn->outputs, rnn->outputs);
}

kn_place kn_rnn_staged(kn_script *script, kn_view view) {
    return kn_view_exists(&view) ? kn_script_stage(script, view).place : view.place;
}

int64_t kn_rnn_length(const kn_run *run, int64_t sequence) {
    const kilnn_tensor *lengths = kn_plan_tensor(run->plan, KN_RNN_LENGTHS);
    const int64_t at = sequence * lengths->strides[0];
    return lengths->type == KILNN_S32 ? ((const int32_t *)run->data[KN_RNN_LENGTHS])[at]
                                      : ((const int64_t *)run->data[KN_RNN_LENGTHS])[at];
}
