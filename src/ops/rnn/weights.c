#include "ops/rnn/weights.h"

#include "kernels/gemm.h"
#include "kernels/gemm_words.h"
#include "ops/shared/packed.h"

#include <stdio.h>

static const char *const field_names[] = {"src",        "state",    "src_bias",
                                          "state_bias", "peephole", "projection"};

static const kilnn_tensor *field_of(const kilnn_rnn_weights *weights, int field) {
    const kilnn_tensor *fields[] = {&weights->src,        &weights->state,    &weights->src_bias,
                                    &weights->state_bias, &weights->peephole, &weights->projection};
    return fields[field];
}

static kn_text name_of(const char *array, int track, int field) {
    kn_text name;
    (void)snprintf(name.text, sizeof name.text, "%s[%d].%s", array, track, field_names[field]);
    return name;
}

kilnn_status kn_rnn_count_gates(const char *operation, kilnn_rnn_cell cell, int *gates) {
    if (cell < KILNN_RNN_TANH || cell > KILNN_GRU_RESET_FIRST)
        return KN_INVALID(operation, "cell is %d, which is not a kilnn_rnn_cell", (int)cell);
    *gates = cell == KILNN_LSTM ? 4 : cell > KILNN_LSTM ? 3 : 1;
    return KILNN_OK;
}

#define MATRIX_TYPES (KN_FLOATS | KN_TYPE(KILNN_S8) | KN_SCALED_BY_AXIS)

kilnn_status kn_rnn_check_scale(const char *operation, const char *name,
                                const kilnn_tensor *tensor) {
    if (kn_is_scaled(tensor) && kn_is_in(tensor->type, KN_FLOATS))
        return KN_UNSUPPORTED(operation,
                              "%s has type %s and a scale or a zero point, which only bytes take",
                              name, kilnn_type_name(tensor->type));
    return KILNN_OK;
}

kilnn_status kn_rnn_check_matrix(const char *operation, const char *name,
                                 const kilnn_tensor *matrix, int gates) {
    KN_TRY(kn_check_tensor_or_packed(operation, name, matrix, MATRIX_TYPES));
    KN_TRY(kn_rnn_check_scale(operation, name, matrix));
    if (matrix->zero_point)
        return KN_UNSUPPORTED(operation, "%s.zero_point is given, but weights take none", name);
    if (matrix->rank != 2 || matrix->shape[0] == 0 || matrix->shape[0] % gates != 0)
        return KN_INVALID(operation,
                          "%s has shape %s, but must have 2 axes, of which the first is a positive "
                          "multiple of %d",
                          name, kn_shape_text(matrix).text, gates);
    KN_TRY(kn_check_varies_along(operation, name, matrix, matrix->scale, 1, "the rows"));
    KN_TRY(kn_check_packing(operation, name, matrix));
    if (matrix->packing && matrix->packing != kn_rnn_packed_like(matrix, gates).packing)
        return KN_INVALID(operation, "%s is packed for another operation or cell", name);
    return KILNN_OK;
}

kilnn_tensor kn_rnn_packed_like(const kilnn_tensor *matrix, int gates) {
    kn_packing packing = {
        .form = KN_PACKED_LINEAR, .width = kn_gemm()->panel_columns, .groups = gates};
    if (kn_word_gemm_for(matrix->type))
        kn_pack_in_words(&packing, matrix->type);
    else if (matrix->type != KILNN_F32)
        packing.stored = KILNN_F32;
    return kn_packed_like(matrix, packing);
}

kilnn_status kilnn_rnn_packed_layout(kilnn_rnn_cell cell, const kilnn_rnn_weights *weights,
                                     kilnn_rnn_weights *packed) {
    KN_REQUIRE_POINTER("rnn", weights);
    KN_REQUIRE_POINTER("rnn", packed);
    int gates;
    KN_TRY(kn_rnn_count_gates("rnn", cell, &gates));
    KN_TRY(kn_rnn_check_matrix("rnn", "weights.src", &weights->src, gates));
    KN_TRY(kn_rnn_check_matrix("rnn", "weights.state", &weights->state, gates));
    kilnn_rnn_weights result = *weights;
    result.src = kn_rnn_packed_like(&weights->src, gates);
    result.state = kn_rnn_packed_like(&weights->state, gates);
    if (kn_is_given(&weights->projection)) {
        KN_TRY(kn_rnn_check_matrix("rnn", "weights.projection", &weights->projection, 1));
        result.projection = kn_rnn_packed_like(&weights->projection, 1);
    }
    *packed = result;
    return KILNN_OK;
}

static kilnn_list field_shape(const kn_rnn *rnn, int track, int field, const kilnn_tensor *given) {
    const int64_t units = rnn->cell.units, rows = rnn->gates * units;
    const int layer = track / rnn->directions;
    const int sides = rnn->separate_stacks ? 1 : kn_rnn_sides(rnn, layer - 1);
    switch (field) {
    case KN_SRC_WEIGHTS:
        return KILNN_LIST(rows, layer ? sides * rnn->outputs : rnn->inputs);
    case KN_STATE_WEIGHTS:
        return KILNN_LIST(rows, rnn->outputs);
    case KN_STATE_BIAS:
        return KILNN_LIST(rnn->cell.kind == KILNN_GRU && given->shape[0] == units ? units : rows);
    case KN_PEEPHOLE:
        return KILNN_LIST(3 * units);
    case KN_PROJECTION:
        return KILNN_LIST(rnn->outputs, units);
    default:
        return KILNN_LIST(rows);
    }
}

static kilnn_status check_weights(const char *operation, const kn_rnn *rnn, int track, int field,
                                  const kilnn_rnn_weights *weights) {
    kilnn_tensor tensor = *field_of(weights, field);
    const bool is_needed = field <= KN_STATE_WEIGHTS || (field == KN_PROJECTION && rnn->projects);
    if (!is_needed && !kn_is_given(&tensor))
        return KILNN_OK;
    const kn_text name = name_of("weights", track, field);
    if (field >= KN_PEEPHOLE && rnn->cell.kind != KILNN_LSTM)
        return KN_INVALID(operation, "%s is given, but only an LSTM has one", name.text);
    if (field == KN_PROJECTION && !rnn->projects)
        return KN_INVALID(operation, "%s is given, but weights[0] has none", name.text);
    if (is_needed) {
        KN_TRY(kn_rnn_check_matrix(operation, name.text, &tensor,
                                   field == KN_PROJECTION ? 1 : rnn->gates));
        if ((tensor.type == KILNN_S8) != rnn->is_quantized)
            return KN_UNSUPPORTED(operation,
                                  "%s has type %s, but the supported types are s8 if src is s8 or "
                                  "u8, and otherwise f32, bf16 and f16",
                                  name.text, kilnn_type_name(tensor.type));
        tensor.packing = 0;
    }
    const kilnn_list shape = field_shape(rnn, track, field, &tensor);
    return kn_check_shaped(operation, name.text, &tensor, is_needed ? MATRIX_TYPES : KN_FLOATS,
                           &shape);
}

static kilnn_status check_grad(const char *operation, const kn_rnn *rnn, int track, int field,
                               const kilnn_rnn_weights *weights, const kilnn_tensor *grad) {
    if (!kn_is_given(grad))
        return KILNN_OK;
    const kn_text name = name_of("weights_grad", track, field);
    if (field >= KN_PEEPHOLE && !kn_is_given(field_of(weights, field)))
        return KN_INVALID(operation, "%s is given, but %s is not", name.text,
                          name_of("weights", track, field).text);
    const kilnn_list shape = field_shape(rnn, track, field, grad);
    return kn_check_shaped(operation, name.text, grad, KN_FLOATS, &shape);
}

static void add_weights(kilnn_plan *plan, const char *array, const kilnn_rnn_weights *weights,
                        int tracks, kn_use use) {
    static const kilnn_tensor none;
    for (int track = 0; track < tracks; track++)
        for (int field = 0; field < KN_RNN_FIELDS; field++) {
            if (weights && kn_is_given(field_of(&weights[track], field)))
                kn_plan_add(plan, name_of(array, track, field).text,
                            field_of(&weights[track], field), use);
            else
                kn_plan_add(plan, "", &none, use);
        }
}

kilnn_status kn_rnn_check_weights(const char *operation, const kn_rnn *rnn,
                                  const kilnn_rnn_weights *weights) {
    for (int track = 0; track < rnn->tracks; track++)
        for (int field = 0; field < KN_RNN_FIELDS; field++)
            KN_TRY(check_weights(operation, rnn, track, field, &weights[track]));
    return KILNN_OK;
}

kilnn_status kn_rnn_check_weights_grad(const char *operation, const kn_rnn *rnn,
                                       const kilnn_rnn_weights *weights,
                                       const kilnn_rnn_weights *weights_grad) {
    for (int track = 0; weights_grad && track < rnn->tracks; track++)
        for (int field = 0; field < KN_RNN_FIELDS; field++)
            KN_TRY(check_grad(operation, rnn, track, field, &weights[track],
                              field_of(&weights_grad[track], field)));
    return KILNN_OK;
}

void kn_rnn_add_weights(kilnn_plan *plan, const kn_rnn *rnn, const kilnn_rnn_weights *weights,
                        const kilnn_rnn_weights *weights_grad) {
    add_weights(plan, "weights", weights, rnn->tracks, KN_INPUT);
    add_weights(plan, "weights_grad", weights_grad, rnn->tracks, KN_OUTPUT);
}
