// Post-ops: in an operation's fused tail if possible, and otherwise as steps of their own.
#include "program/builder.h"

static kilnn_post_step binary_step(builder *b, kilnn_binary_function function,
                                   kilnn_tensor operand) {
    return kilnn_post_binary(function, keep(b, &operand, sizeof operand));
}

// A sum adds dst's stored numbers, whatever dst's own scale and zero point.
static kilnn_post_step sum_step(builder *b, const post_op *op, const argument *dst, bool is_fused) {
    const kilnn_tensor stored = coded(b, (kilnn_tensor){0}, dst);
    const bool keeps_type = !op->type || op->type == dst->md.type;
    if (is_fused && is_plain(&dst->md) && keeps_type && !op->zero_point && !stored.scale &&
        !stored.zero_point)
        return kilnn_post_accumulate(op->alpha);
    kilnn_tensor operand = contents(b, dst, AS_GIVEN);
    if (!keeps_type)
        operand.type = kilnn_type_of(op->type);
    if (op->alpha != 1)
        operand.scale = constant_f32(b, op->alpha);
    if (op->zero_point) {
        const kilnn_tensor zero_point = {
            .data = constants(b, &op->zero_point, sizeof op->zero_point), .type = KILNN_S32};
        operand.zero_point = keep(b, &zero_point, sizeof zero_point);
    }
    return binary_step(b, KILNN_ADD, stages_inputs(b) ? as_f32(b, operand) : operand);
}

static kilnn_post_step post_step(builder *b, int index, const argument *dst, bool is_fused) {
    const post_op *op = &b->pd->attr.post_ops.ops[index];
    const int base = DNNL_ARG_ATTR_MULTIPLE_POST_OP(index);
    switch (op->kind) {
    case dnnl_sum:
        return sum_step(b, op, dst, is_fused);
    case dnnl_prelu:
        return binary_step(b, KILNN_PRELU, input(b, base | DNNL_ARG_WEIGHTS));
    case dnnl_binary:
        return binary_step(b, binary_function(op->algorithm), input(b, base | DNNL_ARG_SRC_1));
    default:
        return kilnn_post_unary(unary_function(op->algorithm, op->alpha, op->beta), op->alpha,
                                op->beta);
    }
}

// Where the run of post-ops from `first` ends that a tail can hold.
static int end_of_run(const builder *b, int first, int end) {
    while (first < end && b->pd->attr.post_ops.ops[first].algorithm != dnnl_binary_select)
        first++;
    return first;
}

kilnn_tensor result_between(builder *b, int id, kilnn_post *post, int first, int end) {
    const argument *dst = find_argument(b->pd, id);
    if (first == end)
        return output(b, id);
    if (!post || stages_outputs(b) || end_of_run(b, first, end) < end ||
        post->count + end - first > KILNN_MAX_POST_STEPS)
        return staged_output(b, dst, first, end);
    for (int i = first; i < end; i++)
        post->steps[post->count++] = post_step(b, i, dst, true);
    return output(b, id);
}

kilnn_tensor result(builder *b, kilnn_post *post) {
    return result_between(b, DNNL_ARG_DST, post, 0, b->pd->attr.post_ops.count);
}

// A tail needs an operation to carry it, and a product with 1 changes nothing.
void map(builder *b, kilnn_tensor src, const kilnn_post *post, kilnn_tensor dst) {
    const kilnn_tensor *one = constant_f32(b, 1);
    if (!one)
        return;
    const kilnn_binary_args args = {KILNN_MULTIPLY, src, *one, dst, *post};
    STEP(binary, LINK(a), LINK(b), LINK(dst), LINK_TAIL);
}

void map_to_result(builder *b, kilnn_tensor src, kilnn_post *post) {
    const kilnn_tensor dst = result(b, post);
    if (post->count)
        map(b, src, post, dst);
    else
        copy(b, src, dst);
}

static void select_in_place(builder *b, kilnn_tensor values, int index) {
    const int base = DNNL_ARG_ATTR_MULTIPLE_POST_OP(index);
    const kilnn_tensor condition = as_condition(b, base | DNNL_ARG_SRC_2);
    const kilnn_select_args args = {condition, values, input(b, base | DNNL_ARG_SRC_1), values};
    STEP(select, LINK(condition), LINK(a), LINK(b), LINK(dst));
}

void apply_post_ops(builder *b, kilnn_tensor values, const argument *dst, int first, int end) {
    while (first < end) {
        const int stop = end_of_run(b, first, end);
        if (stop == first) {
            select_in_place(b, values, first++);
            continue;
        }
        kilnn_post post = {0};
        while (first < stop)
            post.steps[post.count++] = post_step(b, first++, dst, false);
        map(b, values, &post, values);
    }
}

void append_source_scale(builder *b, kilnn_post *post) {
    const kilnn_tensor src = coded(b, (kilnn_tensor){0}, find_argument(b->pd, DNNL_ARG_SRC));
    if (src.scale)
        post->steps[post->count++] = kilnn_post_multiply(src.scale);
}
