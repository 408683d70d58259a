// Recurrent networks, beside oneDNN.
#include "dnnl/support/problem.h"
#include "reference/rnn.h"

#define GRADIENT (DNNL_ARG_DIFF_SRC - DNNL_ARG_SRC)

#define PLAIN(d)                                                                               \
    MD(d##SRC_LAYER), MD(d##SRC_ITER), MD(d##WEIGHTS_LAYER), MD(d##WEIGHTS_ITER), MD(d##BIAS), \
        MD(d##DST_LAYER), MD(d##DST_ITER)
#define AUGRU(d)                                                                     \
    MD(d##SRC_LAYER), MD(d##SRC_ITER), MD(d##AUGRU_ATTENTION), MD(d##WEIGHTS_LAYER), \
        MD(d##WEIGHTS_ITER), MD(d##BIAS), MD(d##DST_LAYER), MD(d##DST_ITER)
#define LSTM(d)                                                                               \
    MD(d##SRC_LAYER), MD(d##SRC_ITER), MD(d##SRC_ITER_C), MD(d##WEIGHTS_LAYER),               \
        MD(d##WEIGHTS_ITER), MD(d##WEIGHTS_PEEPHOLE), MD(d##WEIGHTS_PROJECTION), MD(d##BIAS), \
        MD(d##DST_LAYER), MD(d##DST_ITER), MD(d##DST_ITER_C)
#define CREATE_CELL(name, FORM)                                                              \
    (p->forward ? CREATE(name##_backward, p->propagation, p->direction, FORM(), FORM(DIFF_), \
                         p->flags, r->hint)                                                  \
                : CREATE(name##_forward, p->propagation, p->direction, FORM(), 0))

static dnnl_status_t create(run *r, const problem *p) {
    switch (p->algorithm) {
    case dnnl_vanilla_lstm:
        return CREATE_CELL(lstm, LSTM);
    case dnnl_vanilla_gru:
        return CREATE_CELL(gru, PLAIN);
    case dnnl_lbr_gru:
        return CREATE_CELL(lbr_gru, PLAIN);
    case dnnl_vanilla_augru:
        return CREATE_CELL(augru, AUGRU);
    case dnnl_lbr_augru:
        return CREATE_CELL(lbr_augru, AUGRU);
    default:
        return p->forward
                   ? CREATE(vanilla_rnn_backward, p->propagation, p->activation, p->direction,
                            PLAIN(), PLAIN(DIFF_), p->flags, p->alpha, 0, r->hint)
                   : CREATE(vanilla_rnn_forward, p->propagation, p->activation, p->direction,
                            PLAIN(), 0, p->alpha, 0);
    }
}

// Where oneDNN's weights are among a track's fields in the reference.
static const struct {
    int id, field;
    bool is_matrix;
} fields[] = {{DNNL_ARG_WEIGHTS_LAYER, 0, true},
              {DNNL_ARG_WEIGHTS_ITER, 1, true},
              {DNNL_ARG_BIAS, 2, false},
              {DNNL_ARG_WEIGHTS_PEEPHOLE, 4, false},
              {DNNL_ARG_WEIGHTS_PROJECTION, 5, true}};
static const int inputs[] = {DNNL_ARG_SRC_LAYER, DNNL_ARG_AUGRU_ATTENTION, DNNL_ARG_SRC_ITER,
                             DNNL_ARG_SRC_ITER_C};
static const int outputs[] = {DNNL_ARG_DST_LAYER, DNNL_ARG_DST_ITER, DNNL_ARG_DST_ITER_C};

static bool has_fourth_bias(const problem *p) {
    return p->algorithm == dnnl_lbr_gru || p->algorithm == dnnl_lbr_augru;
}

// A part of the array's elements, which it shares.
static ref_array piece(const ref_array *array, int64_t first, kilnn_list shape) {
    return (ref_array){shape, ref_count(shape), array->values + first, array->errors + first};
}

// An operand in the reference's terms: without the axis of directions, and with bytes decoded.
static ref_array data_of(const problem *p, int id) {
    const operand *o = find(p, id);
    if (!o)
        return (ref_array){0};
    const int64_t *dims = o->shape.values;
    ref_array values = o->rnn_scales ? rnn_weights_of(o) : copy_of(&o->stored);
    for (int64_t i = 0; i < values.count && is_integer(o->type) && !o->rnn_scales; i++)
        values.values[i] = (values.values[i] - p->rnn_shift) / p->rnn_scale;
    if (id == DNNL_ARG_AUGRU_ATTENTION)
        return reshaped(values, KILNN_LIST(dims[0], dims[1]));
    return o->shape.count == 3
               ? values
               : reshaped(values, KILNN_LIST(dims[0] * dims[1], dims[2],
                                             ref_count(ref_axes(o->shape, 3, o->shape.count))));
}

// Points the tracks' fields into `all`, which is (tracks, rows, columns).
static void split_tracks(const problem *p, int which, const ref_array *all, ref_array *arrays) {
    const int64_t *dims = all->shape.values, size = dims[1] * dims[2];
    for (int64_t track = 0; track < dims[0]; track++) {
        ref_array *field = &arrays[REF_RNN_WEIGHTS + track * REF_RNN_FIELDS + fields[which].field];
        const bool splits = fields[which].id == DNNL_ARG_BIAS && has_fourth_bias(p);
        *field = piece(all, track * size,
                       fields[which].is_matrix ? KILNN_LIST(dims[1], dims[2])
                                               : KILNN_LIST(splits ? 3 * dims[2] : size));
        if (splits)
            field[1] = piece(all, track * size + 3 * dims[2], KILNN_LIST(dims[2]));
    }
}

static ref_array transposed_if(bool is_matrix, ref_array array) {
    return is_matrix ? permuted(&array, KILNN_LIST(0, 2, 1)) : array;
}

static ref_rnn_problem reference_problem(const problem *p) {
    const kilnn_rnn_cell cell = p->algorithm == dnnl_vanilla_lstm    ? KILNN_LSTM
                                : has_fourth_bias(p)                 ? KILNN_GRU
                                : p->algorithm != dnnl_vanilla_rnn   ? KILNN_GRU_RESET_FIRST
                                : p->activation == dnnl_eltwise_relu ? KILNN_RNN_RELU
                                : p->activation == dnnl_eltwise_tanh ? KILNN_RNN_TANH
                                                                     : KILNN_RNN_SIGMOID;
    ref_rnn_problem ref = {
        .network = {cell, KILNN_GATES_ONEDNN, (kilnn_rnn_direction)(p->direction - 1), true,
                    p->alpha, .layers = (int32_t)find(p, DNNL_ARG_WEIGHTS_LAYER)->shape.values[0]}};
    for (int i = 0; i < COUNT_OF(inputs); i++)
        ref.inputs[i] = data_of(p, inputs[i]);
    for (int i = 0; i < COUNT_OF(outputs); i++)
        ref.output_grads[i] = data_of(p, outputs[i] + GRADIENT);
    for (int i = 0; i < COUNT_OF(fields); i++) {
        if (!find(p, fields[i].id))
            continue;
        const ref_array all = transposed_if(fields[i].is_matrix, data_of(p, fields[i].id));
        split_tracks(p, i, &all, ref.inputs);
    }
    if (p->rnn_scale != 0)
        ref.grid = (ref_rnn_grid){1 / p->rnn_scale, p->rnn_shift,
                                  find(p, DNNL_ARG_SRC)->type == dnnl_s8 ? -128 : 0};
    return ref;
}

static void expect_outputs(problem *p) {
    const ref_rnn_problem ref = reference_problem(p);
    ref_rnn_results results = ref_rnn(&ref);
    for (int i = 0; i < COUNT_OF(outputs); i++) {
        ref_array *values = &results.outputs[i];
        const operand *o = find(p, outputs[i]);
        // A state that is rounded the other way at a near tie moves what follows by a few steps.
        set_errors(values, p->rnn_scale != 0 && results.margin < 1e-3 ? 3 / p->rnn_scale : 1e-6);
        const bool sums = i == 0 && p->direction == dnnl_bidirectional_sum;
        for (int64_t at = 0; at < values->count && o && is_integer(o->type); at++) {
            values->values[at] = values->values[at] * p->rnn_scale + (1.0 + sums) * p->rnn_shift;
            values->errors[at] *= p->rnn_scale;
        }
        expect(p, outputs[i], *values);
    }
}

static void expect_gradients(problem *p) {
    const ref_rnn_problem ref = reference_problem(p);
    const ref_rnn_results results = ref_rnn(&ref);
    for (int i = 0; i < COUNT_OF(inputs); i++)
        expect(p, inputs[i] + GRADIENT, results.input_grads[i]);
    for (int i = 0; i < COUNT_OF(fields); i++) {
        const operand *o = find(p, fields[i].id + GRADIENT);
        if (!o)
            continue;
        ref_array all = transposed_if(fields[i].is_matrix, data_of(p, o->id)),
                  places[REF_RNN_INPUTS] = {0};
        split_tracks(p, i, &all, places);
        for (int field = REF_RNN_WEIGHTS; field < REF_RNN_INPUTS; field++)
            for (int64_t at = 0; at < places[field].count; at++)
                places[field].values[at] = results.input_grads[field].values[at] +
                                           (o->use == UPDATED ? places[field].values[at] : 0);
        expect(p, o->id, transposed_if(fields[i].is_matrix, all));
    }
}

static problem *backward(const problem *forward) {
    problem *p = backward_of(forward, dnnl_backward);
    p->count = 0;
    p->flags = one_in(2) ? dnnl_rnn_flags_diff_weights_overwrite : 0;
    for (const operand *o = forward->operands; o < forward->operands + forward->count; o++) {
        const bool is_weights = o->id >= DNNL_ARG_WEIGHTS_0,
                   is_matrix =
                       is_weights && o->id != DNNL_ARG_BIAS && o->id != DNNL_ARG_WEIGHTS_PEEPHOLE;
        operand *copy = add_copy(p, o->id, o);
        copy->tag = !is_matrix            ? o->tag
                    : one_in(2)           ? dnnl_format_tag_any
                    : o->shape.count == 5 ? dnnl_ldgoi
                                          : dnnl_ldoi;
        const operand_use use = o->use == WRITTEN         ? READ
                                : is_weights && !p->flags ? UPDATED
                                                          : WRITTEN;
        add(p, o->id + GRADIENT, use, dnnl_f32, o->shape,
            one_in(3) ? dnnl_format_tag_any : row_major(o->shape.count));
    }

    expect_gradients(p);
    return p;
}

static void add_matrix(problem *p, int id, dnnl_data_type_t type, kilnn_list shape) {
    const bool is_quantised = p->rnn_scale != 0;
    operand *o = add(p, id, READ, is_quantised ? dnnl_s8 : type, shape,
                     is_quantised || !one_in(3) ? dnnl_format_tag_any : row_major(shape.count));
    if (!is_quantised) {
        fill_between(o, -0.4, 0.4);
    } else if (id == DNNL_ARG_WEIGHTS_ITER) {
        o->mask = o[-1].mask;
        o->rnn_scales = o[-1].rnn_scales;
    } else {
        const int64_t count = ref_count(ref_axes(shape, 3, shape.count));
        o->mask = one_in(2) ? 0 : shape.count == 5 ? 3 << 3 : 1 << 3;
        o->rnn_scales = zeroed_memory((size_t)count * sizeof(float));
        for (int64_t i = 0; i < count; i++)
            o->rnn_scales[i] = (float)PICK(32, 64);
    }
}

static void add_activations(problem *p, int id, operand_use use, dnnl_data_type_t type,
                            kilnn_list shape) {
    const dnnl_format_tag_t tag = one_in(4)                       ? dnnl_format_tag_any
                                  : shape.count == 3 && one_in(4) ? dnnl_ntc
                                                                  : row_major(shape.count);
    operand *o = add(p, id, use, type, shape, tag);
    if (is_integer(type))
        fill_between(o, p->rnn_shift - p->rnn_scale, p->rnn_shift + p->rnn_scale);
    else
        fill_between(o, id == DNNL_ARG_AUGRU_ATTENTION ? 0 : -1, 1);
}

static void add_network(problem *p, dnnl_data_type_t type) {
    const bool is_lstm = p->algorithm == dnnl_vanilla_lstm, projects = is_lstm && one_in(3);
    const bool attends = p->algorithm >= dnnl_vanilla_augru;
    const int64_t ways = p->direction >= dnnl_bidirectional_concat ? 2 : 1,
                  layers = attends ? 1 : random_int(1, 3);
    const int64_t steps = random_int(1, 4), batch = random_int(1, 4), units = PICK(3, 8, 17);
    const int64_t width = projects ? random_int(2, 9) : units,
                  in = layers > 1 || attends ? width : random_int(1, 12);
    const int64_t gates = is_lstm ? 4 : p->algorithm == dnnl_vanilla_rnn ? 1 : 3;
    const dnnl_data_type_t state_type = is_integer(type) ? mostly(type, dnnl_f32) : type;
    add_activations(p, DNNL_ARG_SRC_LAYER, READ, type, KILNN_LIST(steps, batch, in));
    add_activations(
        p, DNNL_ARG_DST_LAYER, WRITTEN, is_integer(type) ? mostly(type, dnnl_f32) : type,
        KILNN_LIST(steps, batch, width * (p->direction == dnnl_bidirectional_concat ? 2 : 1)));
    if (attends)
        add_activations(p, DNNL_ARG_AUGRU_ATTENTION, READ, is_integer(type) ? dnnl_f32 : type,
                        KILNN_LIST(steps, batch, 1));
    for (operand_use use = READ; use <= WRITTEN; use++) {
        if (one_in(4))
            continue;
        add_activations(p, use == READ ? DNNL_ARG_SRC_ITER : DNNL_ARG_DST_ITER, use, state_type,
                        KILNN_LIST(layers, ways, batch, width));
        if (is_lstm)
            add_activations(p, use == READ ? DNNL_ARG_SRC_ITER_C : DNNL_ARG_DST_ITER_C, use,
                            dnnl_f32, KILNN_LIST(layers, ways, batch, units));
    }
    add_matrix(p, DNNL_ARG_WEIGHTS_LAYER, type, KILNN_LIST(layers, ways, in, gates, units));
    add_matrix(p, DNNL_ARG_WEIGHTS_ITER, type, KILNN_LIST(layers, ways, width, gates, units));
    if (projects)
        add_matrix(p, DNNL_ARG_WEIGHTS_PROJECTION, type, KILNN_LIST(layers, ways, units, width));
    if (is_lstm && one_in(3))
        add_activations(p, DNNL_ARG_WEIGHTS_PEEPHOLE, READ, dnnl_f32,
                        KILNN_LIST(layers, ways, 3, units));
    if (!one_in(6))
        add_activations(p, DNNL_ARG_BIAS, READ, dnnl_f32,
                        KILNN_LIST(layers, ways, gates + has_fourth_bias(p), units));
}

static problem *new_network(dnnl_alg_kind_t cell) {
    problem *p = new_problem(create);
    p->algorithm = cell;
    p->direction = cell >= dnnl_vanilla_augru
                       ? dnnl_unidirectional_left2right
                       : random_int(dnnl_unidirectional_left2right, dnnl_bidirectional_sum);
    return p;
}

static void rnn(void) {
    problem *p =
        new_network(PICK(dnnl_vanilla_rnn, dnnl_vanilla_lstm, dnnl_vanilla_lstm, dnnl_vanilla_gru,
                         dnnl_lbr_gru, dnnl_vanilla_augru, dnnl_lbr_augru));
    const dnnl_data_type_t type = mostly(dnnl_f32, PICK(dnnl_bf16, dnnl_bf16, dnnl_f16));
    if (p->algorithm == dnnl_vanilla_rnn) {
        // In a narrow type, rounding could move a sum across the corner of a ReLU.
        p->activation = type == dnnl_f32 && one_in(2)
                            ? dnnl_eltwise_relu
                            : PICK(dnnl_eltwise_tanh, dnnl_eltwise_logistic);
        p->alpha = p->activation == dnnl_eltwise_relu ? 0.25f : 0;
    }
    p->slack = type == dnnl_f32 ? 2e-5 : 2e-2;
    add_network(p, type);
    expect_outputs(p);
    check(is_training(p) ? backward(p) : p);
}

static void rnn_of_bytes(void) {
    problem *p = new_network(PICK(dnnl_vanilla_lstm, dnnl_vanilla_gru));
    const dnnl_data_type_t type = mostly(dnnl_u8, dnnl_s8);
    p->propagation = dnnl_forward_inference;
    p->rnn_scale = 32;
    p->rnn_shift = type == dnnl_u8 ? (float)PICK(64, 128) : 0;
    p->slack = 2e-5;
    add_network(p, type);
    expect_outputs(p);
    check(p);
}

DEFINE_TEST(rnn, 1000)
DEFINE_TEST(rnn_of_bytes, 300)

int main(void) {
    const struct CMUnitTest tests[] = {TEST(rnn_agrees), TEST(rnn_of_bytes_agrees)};
    return RUN_ON_BOTH(tests);
}
