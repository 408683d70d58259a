// Random attributes, and making them on one side.
#include "problem.h"

#define GENTLE_FUNCTIONS 15

static const function functions[] = {{dnnl_eltwise_relu, KILNN_RELU, 0, 0},
                                     {dnnl_eltwise_relu, KILNN_RELU, 0.25f, 0},
                                     {dnnl_eltwise_tanh, KILNN_TANH, 0, 0},
                                     {dnnl_eltwise_elu, KILNN_ELU, 0.5f, 0},
                                     {dnnl_eltwise_abs, KILNN_ABS, 0, 0},
                                     {dnnl_eltwise_linear, KILNN_AFFINE, -1.5f, 0.25f},
                                     {dnnl_eltwise_soft_relu, KILNN_SOFTPLUS, 0.5f, 0},
                                     {dnnl_eltwise_hardsigmoid, KILNN_HARD_SIGMOID, 0.3f, 0.5f},
                                     {dnnl_eltwise_logistic, KILNN_SIGMOID, 0, 0},
                                     {dnnl_eltwise_gelu_tanh, KILNN_GELU_TANH, 0, 0},
                                     {dnnl_eltwise_gelu_erf, KILNN_GELU, 0, 0},
                                     {dnnl_eltwise_swish, KILNN_SWISH, 1.5f, 0},
                                     {dnnl_eltwise_clip, KILNN_CLAMP, -0.5f, 1},
                                     {dnnl_eltwise_clip_v2, KILNN_CLAMP, -1, 0.5f},
                                     {dnnl_eltwise_hardswish, KILNN_HARD_SWISH, 0.5f, 0.5f},
                                     {dnnl_eltwise_mish, KILNN_MISH, 0, 0},
                                     {dnnl_eltwise_soft_relu, KILNN_SOFTPLUS, -1, 0},
                                     {dnnl_eltwise_square, KILNN_SQUARE, 0, 0},
                                     {dnnl_eltwise_sqrt, KILNN_SQRT, 0, 0},
                                     {dnnl_eltwise_exp, KILNN_EXP, 0, 0},
                                     {dnnl_eltwise_log, KILNN_LOG, 0, 0},
                                     {dnnl_eltwise_pow, KILNN_SCALED_POWER, 0.5f, 1.5f},
                                     {dnnl_eltwise_round, KILNN_ROUND, 0, 0},
                                     {dnnl_eltwise_swish, KILNN_SWISH, 0, 0},
                                     {dnnl_eltwise_relu_use_dst_for_bwd, KILNN_RELU, 0.25f, 0},
                                     {dnnl_eltwise_tanh_use_dst_for_bwd, KILNN_TANH, 0, 0},
                                     {dnnl_eltwise_elu_use_dst_for_bwd, KILNN_ELU, 0.5f, 0},
                                     {dnnl_eltwise_sqrt_use_dst_for_bwd, KILNN_SQRT, 0, 0},
                                     {dnnl_eltwise_logistic_use_dst_for_bwd, KILNN_SIGMOID, 0, 0},
                                     {dnnl_eltwise_exp_use_dst_for_bwd, KILNN_EXP, 0, 0},
                                     {dnnl_eltwise_clip_v2_use_dst_for_bwd, KILNN_CLAMP, -1, 0.5f}};

function random_function(bool is_gentle) {
    return functions[random_int(0, (is_gentle ? GENTLE_FUNCTIONS : COUNT_OF(functions)) - 1)];
}

kilnn_unary_function code_of(dnnl_alg_kind_t algorithm) {
    int i = 0;
    while (functions[i].algorithm != algorithm)
        i++;
    return functions[i].code;
}

static kilnn_list masked(kilnn_list shape, int mask) {
    for (int axis = 0; axis < shape.count; axis++)
        shape.values[axis] = mask >> axis & 1 ? shape.values[axis] : 1;
    return shape;
}

static int random_mask(int rank) {
    const int all = (1 << rank) - 1;
    return (one_in(6) ? (int)random_int(0, all) : PICK(0, 2, 2, all, all)) & all;
}

static void add_binary(problem *p, post_op *op, int base, kilnn_list shape) {
    op->algorithm = one_in(2) ? PICK(dnnl_binary_add, dnnl_binary_mul)
                              : random_int(dnnl_binary_add, dnnl_binary_select);
    const dnnl_data_type_t type = mostly(dnnl_f32, random_type());
    operand *o =
        add_free(p, base | DNNL_ARG_SRC_1, READ, type, masked(shape, random_mask(shape.count)));
    if (op->algorithm == dnnl_binary_div)
        fill_between(o, 1, 4);
    if (op->algorithm == dnnl_binary_select)
        fill_between(add_data(p, base | DNNL_ARG_SRC_2, READ, dnnl_s8, shape), 0, 1);
}

static void add_sum(problem *p, post_op *op) {
    operand *dst = find(p, DNNL_ARG_DST);
    dst->use = UPDATED;
    op->alpha = one_in(2) ? 1 : -0.5f;
    if (is_integer(dst->type) && one_in(3))
        op->zero_point = 3;
    if (dst->type == dnnl_s8 && one_in(3))
        op->types[0] = dnnl_u8;
}

static void add_post_op(problem *p, unsigned kind, kilnn_list shape) {
    const int base = DNNL_ARG_ATTR_MULTIPLE_POST_OP(p->post_op_count);
    post_op *op = &p->post_ops[p->post_op_count++];
    if (kind == SUMS) {
        op->kind = dnnl_sum;
        add_sum(p, op);
    } else if (kind == BINARY) {
        op->kind = dnnl_binary;
        add_binary(p, op, base, shape);
    } else if (kind == PRELU) {
        const int mask = random_mask(shape.count);
        op->kind = dnnl_prelu;
        operand *o = add(p, base | DNNL_ARG_WEIGHTS, READ, dnnl_f32, masked(shape, mask),
                         channels_last(shape.count));
        o->is_parameter = true;
        o->mask = mask;
    } else {
        const function f = random_function(true);
        *op = (post_op){dnnl_eltwise, f.algorithm, f.alpha, .beta = f.beta};
    }
}

void add_post_ops(problem *p, unsigned kinds, kilnn_list shape) {
    for (int count = PICK(0, 0, 1, 1, 2, 3); count > 0; count--) {
        const unsigned kind = PICK(SUMS, ELTWISE, ELTWISE, BINARY, BINARY, PRELU);
        if (kinds & kind)
            add_post_op(p, kind, shape);
        kinds &= ~(kind & SUMS);
    }
}

operand *add_coding(problem *p, int id, kilnn_list owner_shape, int mask, dnnl_data_type_t type,
                    const dnnl_dim_t *groups) {
    kilnn_list shape = masked(owner_shape, mask);
    for (int i = 0; i < 2 && groups; i++)
        shape.values[shape.count - 2 + i] /= groups[i];
    operand *o = add(p, id, READ, type, shape, row_major(shape.count));
    o->is_parameter = true;
    o->is_on_host = mask == 0 && one_in(10);
    o->mask = mask;
    if (groups)
        memcpy(o->groups, groups, sizeof o->groups);
    // An s32 zero point need not be a value of its tensor's type.
    const int64_t lowest = type == dnnl_u8 || type == dnnl_u4 || !one_in(4) ? 0 : -3;
    for (int64_t i = 0; i < o->stored.count; i++)
        o->stored.values[i] = id & DNNL_ARG_ATTR_SCALES ? ldexp(1, (int)random_int(-3, 1))
                                                        : (double)random_int(lowest, 5);
    return o;
}

void maybe_scale(problem *p, int id, int mask) {
    if (one_in(2))
        add_coding(p, DNNL_ARG_ATTR_SCALES | id, find(p, id)->shape, mask, dnnl_f32, NULL);
}

void maybe_zero_point(problem *p, int id, int mask) {
    if (is_integer(find(p, id)->type) && one_in(3))
        add_coding(p, DNNL_ARG_ATTR_ZERO_POINTS | id, find(p, id)->shape, mask, dnnl_s32, NULL);
}

static dnnl_status_t append(const run *r, dnnl_post_ops_t list, int index) {
    const side *s = r->side;
    const post_op *op = &r->problem->post_ops[index];
    const int base = DNNL_ARG_ATTR_MULTIPLE_POST_OP(index);
    switch (op->kind) {
    case dnnl_sum:
        return CALL(s, post_ops_append_sum)(list, op->alpha, op->zero_point, op->types[0]);
    case dnnl_eltwise:
        return CALL(s, post_ops_append_eltwise)(list, op->algorithm, op->alpha, op->beta);
    case dnnl_prelu:
        return CALL(s, post_ops_append_prelu)(list,
                                              find(r->problem, base | DNNL_ARG_WEIGHTS)->mask);
    case dnnl_convolution:
        return CALL(s, post_ops_append_dw)(list, op->types[0], op->types[1], op->types[2],
                                           op->kernel, op->stride, op->padding);
    default:
        return CALL(s, post_ops_append_binary_v2)(list, op->algorithm,
                                                  desc_in(r, base | DNNL_ARG_SRC_1),
                                                  desc_in(r, base | DNNL_ARG_SRC_2));
    }
}

static dnnl_status_t set_coding(const run *r, const operand *o) {
    const dnnl_dims_t groups = {o->groups[0], o->groups[1]};
    const int owner = o->id & ~(DNNL_ARG_ATTR_SCALES | DNNL_ARG_ATTR_ZERO_POINTS);
    return (o->id & DNNL_ARG_ATTR_SCALES ? CALL(r->side, primitive_attr_set_scales_v2)
                                         : CALL(r->side, primitive_attr_set_zero_points_v2))(
        r->attr, owner, o->mask, groups[0] ? 2 : 0, groups, o->type, o->is_on_host);
}

static void set_rnn_scales(const run *r) {
    const problem *p = r->problem;
    const operand *weights = find(p, DNNL_ARG_WEIGHTS_LAYER),
                  *projection = find(p, DNNL_ARG_WEIGHTS_PROJECTION);
    const int64_t *dims = weights->shape.values;
    assert_success(
        CALL(r->side, primitive_attr_set_rnn_data_qparams)(r->attr, p->rnn_scale, p->rnn_shift));
    assert_success(CALL(r->side, primitive_attr_set_rnn_weights_qparams)(
        r->attr, weights->mask ? dims[3] * dims[4] : 1, weights->mask, weights->rnn_scales));
    if (projection)
        assert_success(CALL(r->side, primitive_attr_set_rnn_weights_projection_qparams)(
            r->attr, projection->mask ? projection->shape.values[3] : 1, projection->mask,
            projection->rnn_scales));
}

dnnl_status_t make_attr(run *r) {
    const side *s = r->side;
    const problem *p = r->problem;
    dnnl_post_ops_t list;
    dnnl_status_t status = dnnl_success;
    assert_success(CALL(s, primitive_attr_create)(&r->attr));
    assert_success(CALL(s, post_ops_create)(&list));
    for (int i = 0; i < p->post_op_count && status == dnnl_success; i++)
        status = append(r, list, i);
    assert_success(CALL(s, primitive_attr_set_post_ops)(r->attr, list));
    assert_success(CALL(s, post_ops_destroy)(list));
    for (const operand *o = p->operands; o < p->operands + p->count && status == dnnl_success; o++)
        if (o->is_parameter && o->id < DNNL_ARG_ATTR_MULTIPLE_POST_OP_BASE)
            status = set_coding(r, o);
    if (p->owns_scratchpad)
        assert_success(
            CALL(s, primitive_attr_set_scratchpad_mode)(r->attr, dnnl_scratchpad_mode_user));
    assert_success(
        CALL(s, primitive_attr_set_fpmath_mode_v2)(r->attr, p->math_mode, p->math_applies_to_int));
    if (p->rnn_scale != 0)
        set_rnn_scales(r);
    return status;
}
