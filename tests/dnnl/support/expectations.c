// What oneDNN's manual says of scales, zero points and post-ops, on the references' arrays.
#include "problem.h"

#include "reference/elementwise.h"
#include "reference/functions.h"

#include <float.h>

// The error of a comparison that rounding could turn either way.
#define UNDECIDED 1e6

// The scale or zero point of element i.
static double parameter_at(const operand *parameter, const ref_array *owner, int64_t i,
                           double absent) {
    if (!parameter)
        return absent;
    const kilnn_list at = ref_coordinates(owner->shape, i);
    int64_t index = 0;
    for (int axis = 0; axis < at.count; axis++) {
        const int64_t size = parameter->shape.values[axis];
        index = index * size + at.values[axis] * size / owner->shape.values[axis];
    }
    return parameter->stored.values[index];
}

static ref_array recode(const problem *p, int id, const ref_array *from, bool decodes) {
    const operand *scales = find(p, DNNL_ARG_ATTR_SCALES | id);
    const operand *zero_points = find(p, DNNL_ARG_ATTR_ZERO_POINTS | id);
    ref_array to = copy_of(from);
    for (int64_t i = 0; i < to.count && (scales || zero_points); i++) {
        const double scale = parameter_at(scales, from, i, 1),
                     zero = parameter_at(zero_points, from, i, 0);
        to.values[i] = decodes ? (to.values[i] - zero) * scale : to.values[i] / scale + zero;
        // A tie may be rounded before or after the zero point is added.
        to.errors[i] =
            decodes ? to.errors[i] * scale : to.errors[i] / scale + FLT_EPSILON * fabs(zero);
    }
    return to;
}

ref_array decode(const problem *p, int id, const ref_array *numbers) {
    return recode(p, id, numbers, true);
}

ref_array encode(const problem *p, int id, const ref_array *values) {
    return recode(p, id, values, false);
}

ref_array meaning(const problem *p, int id) {
    const operand *o = find(p, id);
    return o ? decode(p, id, &o->stored) : (ref_array){0};
}

void combine(ref_array *x, dnnl_alg_kind_t algorithm, const ref_array *other,
             const ref_array *condition) {
    static const kilnn_binary_function codes[] = {
        KILNN_ADD,        KILNN_MULTIPLY, KILNN_MAXIMUM,       KILNN_MINIMUM,
        KILNN_DIVIDE,     KILNN_SUBTRACT, KILNN_GREATER_EQUAL, KILNN_GREATER,
        KILNN_LESS_EQUAL, KILNN_LESS,     KILNN_EQUAL,         KILNN_NOT_EQUAL};
    if (algorithm <= dnnl_binary_sub && algorithm != dnnl_binary_div) {
        ref_binary(x, codes[algorithm - dnnl_binary_add], other);
        return;
    }
    for (int64_t i = 0; i < x->count; i++) {
        const double a = x->values[i],
                     b = other->values[ref_broadcast_index(other->shape, x->shape, i)];
        if (condition->values) {
            x->values[i] =
                condition->values[ref_broadcast_index(condition->shape, x->shape, i)] != 0 ? a : b;
            continue;
        }
        x->values[i] = ref_binary_value(codes[algorithm - dnnl_binary_add], a, b);
        if (algorithm == dnnl_binary_div)
            x->errors[i] = x->errors[i] / fabs(b) + FLT_EPSILON * fabs(x->values[i]);
        else
            x->errors[i] = x->errors[i] > 0 && fabs(a - b) <= 2 * x->errors[i] ? UNDECIDED : 0;
    }
}

static ref_array summand(const problem *p, const post_op *op) {
    ref_array before = copy_of(&find(p, DNNL_ARG_DST)->stored);
    for (int64_t i = 0; i < before.count; i++) {
        const double number =
            before.values[i] + (op->types[0] == dnnl_u8 && before.values[i] < 0 ? 256 : 0);
        before.values[i] = op->alpha * (number - op->zero_point);
    }
    return before;
}

void apply_post_ops(const problem *p, ref_array *x, int first, int end) {
    for (int i = first; i < end; i++) {
        const post_op *op = &p->post_ops[i];
        const int base = DNNL_ARG_ATTR_MULTIPLE_POST_OP(i);
        if (op->kind == dnnl_eltwise) {
            ref_unary(x, code_of(op->algorithm), op->alpha, op->beta);
        } else if (op->kind == dnnl_binary) {
            const ref_array condition = meaning(p, base | DNNL_ARG_SRC_2);
            combine(x, op->algorithm, &find(p, base | DNNL_ARG_SRC_1)->stored, &condition);
        } else if (op->kind == dnnl_prelu) {
            ref_binary(x, KILNN_PRELU, &find(p, base | DNNL_ARG_WEIGHTS)->stored);
        } else {
            const ref_array before = summand(p, op);
            ref_binary(x, KILNN_ADD, &before);
        }
    }
}

static void add_slack(const problem *p, ref_array *values) {
    const double slack = p->slack * largest_magnitude(values);
    for (int64_t i = 0; i < values->count; i++)
        values->errors[i] += slack;
}

void expect(problem *p, int id, ref_array values) {
    operand *o = find(p, id);
    if (!o)
        return;
    values = reshaped(copy_of(&values), o->shape);
    add_slack(p, &values);
    o->expected = encode(p, id, &values);
}

void expect_result(problem *p, ref_array values) {
    operand *dst = find(p, DNNL_ARG_DST);
    values = reshaped(copy_of(&values), dst->shape);
    add_slack(p, &values);
    apply_post_ops(p, &values, 0, p->post_op_count);
    dst->expected = encode(p, DNNL_ARG_DST, &values);
}
