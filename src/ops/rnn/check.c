// Checking a recurrent network, and its tensors other than the weights.
#include "ops/rnn/weights.h"

#include <inttypes.h>

static kilnn_status check_options(const char *operation, const kilnn_rnn_network *network) {
    if ((unsigned)network->gate_order > KILNN_GATES_ONNX)
        return KN_INVALID(operation, "gate_order is %d, which is not a kilnn_gate_order",
                          (int)network->gate_order);
    if ((unsigned)network->direction > KILNN_RNN_BOTH_SUM)
        return KN_INVALID(operation, "direction is %d, which is not a kilnn_rnn_direction",
                          (int)network->direction);
    if (!(network->relu_slope >= 0))
        return KN_INVALID(operation, "relu_slope is %g, but must be 0 or more",
                          network->relu_slope);
    if (network->layers < 1 || network->layers > KILNN_MAX_RNN_LAYERS)
        return KN_INVALID(operation, "layers is %d, but must be from 1 to %d", network->layers,
                          KILNN_MAX_RNN_LAYERS);
    if (!network->weights)
        return KN_INVALID(operation, "weights is null");
    return KILNN_OK;
}

static kn_cell_form describe_cell(const kilnn_rnn_network *network, int gates, int64_t units) {
    kn_cell_form cell = {.position = {0, 1, 2, 3}, .peephole_position = {0, 1, 2}};
    if (gates == 4 && network->gate_order == KILNN_GATES_ONNX)
        cell = (kn_cell_form){.position = {0, 2, 1, 3}, .peephole_position = {0, 2, 1}};
    else if (gates == 4)
        cell.position[KN_GATE_G] = 2, cell.position[KN_GATE_O] = 3;
    else if (gates == 3 && network->gate_order != KILNN_GATES_PYTORCH)
        cell.position[KN_GATE_Z] = 0, cell.position[KN_GATE_R] = 1;
    cell.kind = network->cell;
    cell.slope = network->relu_slope;
    cell.units = units;
    cell.gates_step = kn_odd_pitch(gates * units);
    return cell;
}

kilnn_status kn_rnn_check(const char *operation, const kilnn_rnn_network *network,
                          const kilnn_tensor *src, kn_rnn *rnn) {
    int gates;
    KN_TRY(kn_rnn_count_gates(operation, network->cell, &gates));
    KN_TRY(check_options(operation, network));
    KN_TRY(kn_check_tensor(operation, "src", src, KN_FLOATS | KN_BYTES | KN_SCALED));
    KN_TRY(kn_rnn_check_scale(operation, "src", src));
    if (src->rank != 3)
        return KN_INVALID(operation, "src has shape %s, but must be (steps, batch, inputs)",
                          kn_shape_text(src).text);
    const kilnn_rnn_weights *first = network->weights;
    const bool projects = network->cell == KILNN_LSTM && kn_is_given(&first->projection);
    KN_TRY(kn_rnn_check_matrix(operation, "weights[0].state", &first->state, gates));
    if (projects)
        KN_TRY(kn_rnn_check_matrix(operation, "weights[0].projection", &first->projection, 1));
    const int64_t units = first->state.shape[0] / gates;
    const int directions = network->direction >= KILNN_RNN_BOTH_CONCAT ? 2 : 1;
    *rnn = (kn_rnn){.cell = describe_cell(network, gates, units),
                    .direction = network->direction,
                    .gates = gates,
                    .layers = network->layers,
                    .directions = directions,
                    .tracks = network->layers * directions,
                    .separate_stacks = network->separate_stacks && directions == 2,
                    .projects = projects,
                    .is_quantized = kn_is_in(src->type, KN_BYTES),
                    .steps = src->shape[0],
                    .batch = src->shape[1],
                    .inputs = src->shape[2],
                    .outputs = projects ? first->projection.shape[0] : units};
    KN_TRY(kn_rnn_check_weights(operation, rnn, network->weights));
    // This bounds the workspace and every buffer in scratch space.
    const int64_t bound[] = {rnn->tracks, rnn->steps + 1, rnn->batch,
                             kn_odd_pitch(10 * kn_max(units, rnn->outputs))};
    return kn_check_sizes(operation, "the record of all the steps", KN_COUNT_OF(bound), bound);
}

static kilnn_list shape_for(const kn_rnn *rnn, int slot, const kilnn_tensor *given) {
    switch (slot) {
    case KN_RNN_LENGTHS:
        return KILNN_LIST(rnn->batch);
    case KN_RNN_ATTENTION:
    case KN_RNN_ATTENTION_GRAD:
        return KILNN_LIST(rnn->steps, rnn->batch);
    case KN_RNN_WORKSPACE:
        return kn_rnn_workspace_shape(rnn);
    case KN_RNN_DST:
        return given->rank == 4 && rnn->direction == KILNN_RNN_BOTH_CONCAT
                   ? KILNN_LIST(rnn->steps, rnn->batch, 2, rnn->outputs)
                   : kn_rnn_layer_shape(rnn, rnn->layers - 1);
    case KN_RNN_INITIAL_STATE:
    case KN_RNN_FINAL_STATE:
        return KILNN_LIST(rnn->tracks, rnn->batch, rnn->outputs);
    case KN_RNN_INITIAL_CELL:
    case KN_RNN_FINAL_CELL:
        return KILNN_LIST(rnn->tracks, rnn->batch, rnn->cell.units);
    default:
        return KILNN_LIST(rnn->steps, rnn->batch, rnn->inputs);
    }
}

static unsigned types_for(int slot, const kilnn_tensor *src) {
    switch (slot) {
    case KN_RNN_LENGTHS:
        return KN_TYPE(KILNN_S32) | KN_TYPE(KILNN_S64);
    case KN_RNN_WORKSPACE:
        return KN_F32;
    case KN_RNN_DST:
    case KN_RNN_INITIAL_STATE:
    case KN_RNN_FINAL_STATE:
        return KN_FLOATS | KN_TYPE(src->type);
    default:
        return KN_FLOATS;
    }
}

static kilnn_status check_tensor(const char *operation, const kn_rnn *rnn,
                                 const kn_rnn_tensor *tensors, int slot) {
    const kilnn_tensor *tensor = tensors[slot].tensor;
    const char *name = tensors[slot].name;
    if (!tensor || !kn_is_given(tensor))
        return KILNN_OK;
    if ((slot == KN_RNN_INITIAL_CELL || slot == KN_RNN_FINAL_CELL) && rnn->cell.kind != KILNN_LSTM)
        return KN_INVALID(operation, "%s is given, but only an LSTM has one", name);
    if (slot == KN_RNN_WORKSPACE && rnn->is_quantized)
        return KN_UNSUPPORTED(
            operation,
            "src is bytes, but the supported types with a workspace are: f32, bf16, f16");
    if (slot == KN_RNN_ATTENTION && !kn_rnn_is_gru(rnn))
        return KN_INVALID(operation, "attention is given, but only a GRU takes it");
    if (slot == KN_RNN_ATTENTION_GRAD && !kn_is_given(tensors[KN_RNN_ATTENTION].tensor))
        return KN_INVALID(operation, "attention_grad is given, but attention is not");
    const kilnn_list shape = shape_for(rnn, slot, tensor);
    KN_TRY(kn_check_shaped(operation, name, tensor, types_for(slot, tensors[KN_RNN_SRC].tensor),
                           &shape));
    if (slot == KN_RNN_WORKSPACE && tensor->shape[0] > 1 && tensor->strides[0] != 1)
        return KN_INVALID(operation, "workspace has stride %" PRId64 ", but must be dense",
                          tensor->strides[0]);
    return KILNN_OK;
}

static kilnn_status check_data(const kn_run *run) {
    const kilnn_plan *plan = run->plan;
    const int64_t *shape = kn_plan_tensor(plan, KN_RNN_SRC)->shape;
    for (int64_t i = 0; run->data[KN_RNN_LENGTHS] && i < shape[1]; i++)
        if (kn_rnn_length(run, i) < 0 || kn_rnn_length(run, i) > shape[0])
            return KN_INVALID(plan->operation,
                              "lengths[%" PRId64 "] is %" PRId64 ", but must be from 0 to %" PRId64
                              ", the number of steps",
                              i, kn_rnn_length(run, i), shape[0]);
    for (int slot = KN_RNN_INITIAL_STATE; slot <= KN_RNN_INITIAL_CELL; slot++)
        if (plan->operands[slot].use == KN_INPUT_IN_PLACE && run->data[slot] &&
            run->data[slot] == run->data[KN_RNN_DST])
            return KN_INVALID(plan->operation, "dst overlaps %s, but they must be apart",
                              plan->operands[slot].name);
    return KILNN_OK;
}

kilnn_status kn_rnn_start(const char *operation, const kn_rnn *rnn,
                          const kn_rnn_tensor tensors[KN_RNN_TENSORS],
                          const kilnn_rnn_weights *weights, const kilnn_rnn_weights *weights_grad,
                          kn_script **script) {
    for (int slot = KN_RNN_SRC + 1; slot < KN_RNN_TENSORS; slot++)
        KN_TRY(check_tensor(operation, rnn, tensors, slot));
    KN_TRY(kn_rnn_check_weights_grad(operation, rnn, weights, weights_grad));
    KN_TRY(kn_script_new(operation, KN_RNN_TENSORS + 2 * rnn->tracks * KN_RNN_FIELDS, script));
    kilnn_plan *plan = &(*script)->base;
    for (const kn_rnn_tensor *t = tensors; t < tensors + KN_RNN_TENSORS; t++)
        kn_plan_add(plan, t->tensor ? t->name : "", t->tensor ? t->tensor : &(kilnn_tensor){0},
                    t->use);
    kn_rnn_add_weights(plan, rnn, weights, weights_grad);
    plan->check_data = check_data;
    return KILNN_OK;
}
